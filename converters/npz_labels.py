"""A labelled folder of links, for an `.npz` of labels that is kept apart from its pictures.

python -m edge_align.converters.npz_labels LABELS.npz PICTURES OUT
"""

import sys
from pathlib import Path

from edge_align.data.npz import NPZ_FILE


def link_labelled_folder(labels: Path, pictures: Path, out: Path) -> None:
    out.mkdir(parents=True)
    for name, target in ({path.name: path for path in pictures.iterdir()} | {NPZ_FILE: labels}).items():
        (out / name).symlink_to(target.resolve(strict=True))


if __name__ == "__main__":
    link_labelled_folder(*map(Path, sys.argv[1:]))
