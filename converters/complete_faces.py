"""A labelled folder of links to the faces that have no missing point. It keeps profiles away from the tree models.

python -m edge_align.converters.complete_faces FOLDER OUT
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from edge_align.data.boxes import BOXES_FILE, BoxRow, format_boxes, read_boxes
from edge_align.data.npz import NPZ_FILE


def link_complete_faces(folder: Path, out: Path) -> None:
    """`folder` has a `labels.npz`, a `boxes.csv`, and one face in each picture."""
    with np.load(folder / NPZ_FILE) as file:
        complete = np.isfinite(file["points"]).all((1, 2))
        arrays = {name: file[name][complete] for name in file}
    names = set(arrays["image"])
    link_pictures(folder, [row for row in read_boxes(folder / BOXES_FILE) if row.image in names], out)
    np.savez(out / NPZ_FILE, **arrays)


def link_pictures(folder: Path, rows: Sequence[BoxRow], out: Path) -> None:
    """Make a folder of links to these rows' pictures, with their `boxes.csv`."""
    out.mkdir(parents=True)
    for row in rows:
        (out / row.image).symlink_to((folder / row.image).resolve(strict=True))
    (out / BOXES_FILE).write_bytes(format_boxes((row.image, *row.fields) for row in rows))


if __name__ == "__main__":
    link_complete_faces(*map(Path, sys.argv[1:]))
