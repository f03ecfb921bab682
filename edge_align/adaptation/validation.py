"""The faces that distillation is scored on: a validation set split from its pictures, or the user's holdout."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from edge_align.adaptation.comparison import FEWEST_SCORED
from edge_align.adaptation.frame_storage import part_of_clip
from edge_align.data.journal import file_digest
from edge_align.data.layout_300w import test_sets
from edge_align.data.pictures import DataSet, Picture
from edge_align.errors import EdgeAlignError

VALIDATION_SHARE = 0.15


def validation_names(names: Sequence[str]) -> set[str]:
    """Pick from one folder's ordered pictures: whole subfolders where there are several, else the last pictures.

    Subfolders keep one person's frames from ending up on both sides, unless one holds nearly all the pictures.
    """
    wanted = max(VALIDATION_SHARE * len(names), min(FEWEST_SCORED, len(names) // 4) * (len(names) >= 2 * FEWEST_SCORED))
    paths = [PurePosixPath(name).parts[:-1] for name in names]
    for depth in range(1, max(map(len, paths), default=0) + 1):
        sizes = Counter(path[:depth] for path in paths)
        chosen, total = set(), 0
        for group, size in reversed(sizes.items()):
            if abs(total + size - wanted) < abs(total - wanted):
                chosen.add(group)
                total += size
        if total < wanted / 2:  # A stray picture or two cannot judge a model.
            fit = [group for group, size in sizes.items() if wanted / 2 <= size <= len(names) / 2]
            chosen = {min(fit, key=sizes.__getitem__)} if fit else set()
        if chosen:
            return {name for name, path in zip(names, paths, strict=True) if path[:depth] in chosen}
    return set(names[len(names) - round(wanted) :])


class Holdout:
    """The user's own labelled data to score on. Its pictures, and copies of them, are never learnt from."""

    def __init__(self, source: Path) -> None:
        parts = test_sets(source).values()
        pictures = [picture for part in parts for picture in part.pictures]
        self.data = DataSet(source, pictures, [problem for part in parts for problem in part.problems])
        paths = [picture.path for picture in pictures if picture.has_labels and picture.path.is_file()]
        if not paths:
            raise EdgeAlignError(f"the holdout {source} has no labels. Give each picture a .pts file.")
        self._parts_of_clips = {path.parent.parts[-2:] for path in paths if part_of_clip(path)}
        self._sizes, self._digests = {path.stat().st_size for path in paths}, set(map(file_digest, paths))

    def __contains__(self, picture: object) -> bool:
        if isinstance(picture, Picture) and part_of_clip(picture.path):
            return picture.path.parent.parts[-2:] in self._parts_of_clips
        if not isinstance(picture, Picture) or not picture.path.is_file():
            return False
        return picture.path.stat().st_size in self._sizes and file_digest(picture.path) in self._digests
