"""Choosing the faces that distillation keeps back to judge itself by."""

from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath

SHARE = 0.15


def keep_back(names: Sequence[str]) -> set[str]:
    """Of one folder's pictures, in order: whole subfolders where there are several, else the last pictures.

    Either way, neighbouring frames of one person do not end up on both sides.
    """
    wanted = SHARE * len(names)
    paths = [PurePosixPath(name).parts[:-1] for name in names]
    for depth in range(1, max(map(len, paths), default=0) + 1):
        sizes = Counter(path[:depth] for path in paths)
        kept, total = set(), 0
        for group, size in reversed(sizes.items()):
            if abs(total + size - wanted) < abs(total - wanted):
                kept.add(group)
                total += size
        if len(sizes) > 1:
            kept = kept or {min(sizes, key=sizes.__getitem__)}
            return {name for name, path in zip(names, paths, strict=True) if path[:depth] in kept}
    return set(names[len(names) - round(wanted) :])
