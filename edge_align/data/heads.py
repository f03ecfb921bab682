"""`faces.csv`: a box around every head in a folder's pictures, as detection benchmarks give them."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from edge_align.data.boxes import BoxRow, read_boxes
from edge_align.data.faces import OpenPicture
from edge_align.data.pictures import DataSet, loosely, stray_row

HEADS_FILE = "faces.csv"


class MarkedFaces:
    """The ground-truth boxes of a data set, from `faces.csv`, the points or `boxes.csv`, and never from a detector."""

    def __init__(self, data: DataSet) -> None:
        """Rows that name no picture are added to the data set's problems."""
        source = data.source
        files = [path for path in source.iterdir() if path.name.lower() == HEADS_FILE] if source.is_dir() else []
        self.as_heads = bool(files)  # Then a picture with no row has no face.
        self._heads: dict[str, list[BoxRow]] = defaultdict(list)
        for row in read_boxes(files[0]) if files else ():
            self._heads[loosely(Path(row.image).as_posix())].append(row)
        names = {loosely(picture.name) for picture in data.pictures}
        data.problems += [stray_row(row) for name, rows in self._heads.items() if name not in names for row in rows]

    def boxes(self, opened: OpenPicture) -> list[np.ndarray]:
        if self.as_heads:
            return [opened.given_box(row) for row in self._heads.get(loosely(opened.picture.name), ())]
        if labels := opened.unboxed_labels:
            labels = labels if all(label.places_box for label in labels) else opened.boxed_labels(search=False)
            return [each.points_box if each.places_box and not each.uncertain else each.some_box for each in labels]
        return opened.boxes if opened.picture.rows else []
