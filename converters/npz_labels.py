"""Labels kept in one `.npz` (`image` names and 0-based `points`), as a labelled folder that links to the pictures.

python -m edge_align.converters.npz_labels LABELS.npz PICTURES OUT
"""

import sys
from pathlib import Path

import numpy as np

from edge_align.data.boxes import BOXES_FILE
from edge_align.data.pts import format_pts


def link_labelled_folder(labels: Path, pictures: Path, out: Path) -> None:
    out.mkdir(parents=True)
    with np.load(labels, allow_pickle=False) as stored:
        for name, points in zip(stored["image"], stored["points"], strict=True):
            link = out / Path(name).name
            link.symlink_to((pictures / name).resolve())
            link.with_suffix(".pts").write_text(format_pts(points))
    if (pictures / BOXES_FILE).exists():
        (out / BOXES_FILE).symlink_to((pictures / BOXES_FILE).resolve())


if __name__ == "__main__":
    link_labelled_folder(*map(Path, sys.argv[1:]))
