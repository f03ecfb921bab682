"""Face boxes, (left, top, width, height), and the `boxes.csv` that lists them."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from edge_align.errors import EdgeAlignError
from edge_align.files import read_text
from edge_align.kernels.layout import MAX_BOX_SIDE

BOXES_FILE = "boxes.csv"
_COLUMNS = {
    "image": ("image", "file", "filename", "file_name", "file name", "path"),
    "left": ("left", "x"),
    "top": ("top", "y"),
    "width": ("width", "w"),
    "height": ("height", "h"),
}
_HEADER_WITHIN = 20  # Lines.


@dataclass(frozen=True)
class BoxRow:
    """A box as text. It is parsed on use, so that a bad one spoils only its own picture."""

    image: str
    fields: tuple[str, ...]
    origin: str
    ambiguous_marks: str = ","  # The characters that may be thousands separators in its file.

    def box(self, image_shape: tuple[int, ...]) -> np.ndarray:
        """Parse the box, and check that it overlaps an image of that (height, width)."""
        box = np.array([self._number(field) for field in self.fields])
        shown = f"{self.origin}: the box ({', '.join(self.fields)}) of {self.image}"
        if not np.isfinite(box).all():
            raise EdgeAlignError(f"{shown} is not four finite numbers. Fix or delete it.")
        if not ((box[2:] >= 2) & (box[2:] <= MAX_BOX_SIDE)).all():
            raise EdgeAlignError(f"{shown} is not 2 to {MAX_BOX_SIDE} pixels wide and high. Fix or delete it.")
        if (box[:2] >= image_shape[1::-1]).any() or (box[:2] + box[2:] <= 0).any():
            raise EdgeAlignError(f"{shown} lies off the {image_shape[1]} x {image_shape[0]} image. Fix or delete it.")
        return box

    def _number(self, field: str) -> float:
        if re.fullmatch(rf"-?([1-9]|1[0-6])[{self.ambiguous_marks}]\d{{3}}", field):
            raise EdgeAlignError(
                f"{self.origin}: the mark in {field} may be for thousands or decimals. Write it without."
            )
        try:
            return float(re.sub(r"\s(?=\d{3}\b)", "", field).replace(",", ".").replace("\N{MINUS SIGN}", "-"))
        except ValueError:
            return float("nan")


def format_boxes(rows: Iterable[Sequence[str]]) -> bytes:
    """Return a `boxes.csv`. Each row is a picture's name and four numbers, none of which may need quoting."""
    return "".join(f"{','.join(row)}\n" for row in (_COLUMNS, *rows)).encode()


def read_boxes(path: Path) -> list[BoxRow]:
    return parse_boxes(read_text(path, 64), str(path))


def parse_boxes(text: str, origin: str) -> list[BoxRow]:
    """Parse CSV text. The header may follow a title, and shows which separator the file uses."""
    try:
        for separator in ",;\t| ":
            rows = _rows(text, separator)
            for number, row in rows:
                if number > _HEADER_WITHIN:
                    break
                if columns := _columns(row):
                    if [cell.lower() for cell in row[columns[2] + 1 :][:2]] == ["w", "h"] and columns[3] < columns[2]:
                        raise EdgeAlignError(f"{origin} has both width and w. Rename the one that is not the box's.")
                    found = [_box_row(row, columns, f"{origin}, line {at}") for at, row in rows if not _columns(row)]
                    return _with_ambiguous_marks(found, separator)
    except csv.Error as error:
        raise EdgeAlignError(f"{origin} is not a CSV file ({error}). Fix it or move it out of the folder.") from None
    raise EdgeAlignError(f"{origin} has no header with the columns {', '.join(_COLUMNS)}. Add one.")


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, None), delimiter=separator, skipinitialspace=True)
    for row in reader:
        if any(cells := [cell.strip() for cell in row]):
            yield reader.line_num, cells


def _columns(row: list[str]) -> list[int]:
    names = [cell.lower() for cell in row]
    found = [next((names.index(name) for name in known if name in names), -1) for known in _COLUMNS.values()]
    return [] if -1 in found else found


def _box_row(row: list[str], columns: list[int], origin: str) -> BoxRow:
    image, *fields = (row[column] if column < len(row) else "" for column in columns)
    return BoxRow(image.replace("\\", "/"), tuple(fields), origin)


def _with_ambiguous_marks(rows: list[BoxRow], separator: str) -> list[BoxRow]:
    """In a file with semicolons or decimal commas, treat points as ambiguous if all could be thousands separators."""
    fields = [field for row in rows for field in row.fields]
    continental = separator == ";" or any("," in field for field in fields)
    if continental and all(re.fullmatch(r"-?\d\d?\.\d{3}(,\d*)?", field) for field in fields if "." in field):
        return [replace(row, ambiguous_marks=",.") for row in rows]
    return rows


def same_face(box: np.ndarray, others: Sequence[np.ndarray]) -> int | None:
    """Return the index of the box among `others` that frames the same face as `box`, or None."""
    if not len(others):
        return None
    table = np.array(others)
    side, sides = box[2:].max(), table[:, 2:].max(1)
    distance = np.linalg.norm(table[:, :2] + table[:, 2:] / 2 - box[:2] - box[2:] / 2, axis=1) / np.maximum(side, sides)
    distance[abs(np.log(sides / side)) > np.log(1.8)] = np.inf
    return int(distance.argmin()) if distance.min() < 0.35 else None
