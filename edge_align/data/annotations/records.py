"""What every format is read into and written from.

A face's *marks* are float (landmarks, 3): x and y in pixels from 0, NaN for a missing point, and 1 if it is occluded.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from edge_align.data.boxes import BoxRow
from edge_align.data.pts import checked_points
from edge_align.errors import EdgeAlignError
from edge_align.kernels.layout import MAX_LANDMARKS

FACE = "face"  # The class name that we write, and that a box with no points must have.
CORNER_ORIGIN = 0.5  # Where the centre of the first pixel lies, for editors that measure from its corner.


class Part(NamedTuple):
    name: str
    x: Any
    y: Any
    occluded: bool = False


@dataclass(frozen=True)
class Annotation:
    """One face, as its file has it. It is checked on use, so that a bad one spoils only its own picture."""

    origin: str
    parts: Sequence[Part]
    box: Sequence[Any] | None = None  # Left, top, width and height.
    size: tuple[Any, Any] | None = None  # The picture's width and height, if the file states them.
    offset: float = 0.0  # The file's coordinate of the first pixel's centre.
    by_dlib: bool = False
    names: tuple[str, ...] = ()  # Of all the data set's points, in landmark order.
    by_order: bool = False  # Whether only their order names its points, so that a gap would shift the later ones.

    @property
    def row(self) -> BoxRow | None:
        return None if self.box is None else BoxRow("its face", tuple(map(str, self.box)), self.origin)

    def check_size(self, image_shape: tuple[int, ...]) -> None:
        stated, real = " x ".join(map(str, self.size or ())), f"{image_shape[1]} x {image_shape[0]}"
        if re.fullmatch(r"[1-9]\d* x [1-9]\d*", stated) and stated != real:
            raise EdgeAlignError(
                f"{self.origin} is for a picture of {stated}, not {real}. Undo its resizing or rotation."
            )

    def marks(self) -> np.ndarray:
        if len(self.names) > MAX_LANDMARKS:
            raise EdgeAlignError(f"{self.origin} has {len(self.names)} points, not 2 to {MAX_LANDMARKS}. Fix the file.")
        if self.by_order and len(self.parts) != len(self.names):
            raise EdgeAlignError(
                f"{self.origin} has a list of {len(self.parts)} points, not {len(self.names)}. Draw each, in order."
            )
        free = {name: index for index, name in enumerate(self.names)}
        marks = np.tile([np.nan, np.nan, 0], (len(free), 1))
        for name, x, y, occluded in self.parts:
            if name not in free:
                fault = "twice in one face" if name in self.names else f"that is none of the {len(marks)} landmarks"
                raise EdgeAlignError(f"{self.origin} has a point {name[:40]!r} {fault}. Fix its name or its group.")
            try:
                marks[free.pop(name)] = float(x) - self.offset, float(y) - self.offset, occluded
            except (OverflowError, TypeError, ValueError):
                raise EdgeAlignError(f"{self.origin} has a point {name[:40]!r} that is no x and y. Fix it.") from None
        checked_points(marks[:, :2], self.origin, partial=True)
        return marks


@dataclass
class Document:
    """A file's faces, by the name that it gives each picture."""

    format: str
    images: dict[str, list[Annotation]] = field(default_factory=dict)
    names: tuple[str, ...] = ()  # Of the points, in landmark order, if the file lists them.
    subsets: dict[str, str] = field(default_factory=dict)  # By picture. Each subset may lie in a folder of its own.

    def faces_of(self, image: str) -> list[Annotation]:
        if b"\0" in os.fsencode(image):
            raise ValueError(f"{image[:80]!r} is no file's name")
        return self.images.setdefault(image.replace("\\", "/"), [])


class Page(NamedTuple):
    """A picture to write, and the box and marks of each of its faces."""

    image: str
    size: tuple[int, int]
    faces: list[tuple[np.ndarray, np.ndarray]]


def marks_of(points: np.ndarray, visibility: np.ndarray | None) -> np.ndarray:
    return np.column_stack([points.astype(float), np.zeros(len(points)) if visibility is None else visibility < 0.5])


def visibility_of(marks: np.ndarray) -> np.ndarray | None:
    """As in a `.pts` file, points count as in view only if another is marked: editors call them so by default."""
    visibility = np.select([marks[:, 2] > 0, np.isnan(marks[:, 0])], [0, np.nan], 1).astype(np.float32)
    return visibility if marks[:, 2].any() else None


def parts_of(marks: np.ndarray, offset: float = 0.0) -> list[Part]:
    """Return the points that are not missing, named by their index."""
    rows = enumerate(marks.tolist())
    return [
        Part(str(at), round(x + offset, 2), round(y + offset, 2), bool(flag)) for at, (x, y, flag) in rows if x == x
    ]


def part_name(label: Any) -> str:
    """Return the name without leading zeros, so that 7 and 07 are one part."""
    name = str(label).strip()
    return name.lstrip("0") or "0" if name.isdecimal() else name


def in_order(names: Iterable[str]) -> tuple[str, ...]:
    """Numbers come first. They sort by value, within a name too."""
    return tuple(sorted(names, key=lambda name: (not name.isdecimal(), re.sub(r"\d+", _padded, name), name)))


def _padded(digits: re.Match[str]) -> str:
    return digits[0].zfill(9)


def numbered(points: Iterable[Sequence[Any]]) -> list[Part]:
    return [Part(str(index), *point) for index, point in enumerate(points)]


def names_face(label: str) -> bool:
    return label.strip().lower() == FACE


def is_set(flag: Any) -> bool:
    return str(flag).strip().lower() in ("1", "true")


class Groups:
    """Gathers an editor's separate shapes into faces, by their group ids."""

    def __init__(self) -> None:
        self.parts: dict[Any, list[Part]] = defaultdict(list)
        self._boxes: list[tuple[Any, bool, list[float]]] = []
        self._by_order: set[Any] = set()

    def add_list(self, group: Any, points: Iterable[Sequence[Any]]) -> None:
        self.parts[group] += numbered(points)
        self._by_order.add(group)

    def add_box(self, group: Any, label: str, corners: Iterable[Sequence[Any]]) -> None:
        table = np.array(list(corners), float).reshape(-1, 2)
        box = [*table.min(0) - CORNER_ORIGIN, *np.ptp(table, axis=0)]
        self._boxes.append((group, names_face(label), box))

    def faces(self, origin: str, size: tuple[Any, Any]) -> list[Annotation]:
        groups = dict(self.parts)
        if len(groups) == 2 and None in groups:  # A point that is drawn again has lost its group.
            both = [part for parts in groups.values() for part in parts]
            if len({part.name for part in both}) == len(both):
                groups = {next(key for key in groups if key is not None): both}
        for key, parts in groups.items():
            if len(parts) > 2 and len({part.name for part in parts}) == 1:  # Only their order tells these apart.
                groups[key] = numbered(part[1:] for part in parts)
                self._by_order.add(key)
        boxes = {group: box for group, _, box in self._boxes if group is not None and group in groups}
        spare = [box for group, is_face, box in self._boxes if is_face and group not in boxes]
        if len(groups) == len(spare) == 1 and not boxes:
            boxes = {next(iter(groups)): spare.pop()}
        face = partial(Annotation, origin, size=size, offset=CORNER_ORIGIN)
        marked = [face(parts, boxes.get(key), by_order=key in self._by_order) for key, parts in groups.items()]
        return marked + [face([], box) for box in spare]
