"""dlib's imglab XML: images, each with boxes, each with named parts."""

import codecs
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from edge_align.data.boxes import BoxRow
from edge_align.data.pts import checked_points
from edge_align.errors import EdgeAlignError
from edge_align.files import read_bytes

MAX_XML_MEGABYTES = 256


@dataclass(frozen=True)
class Annotation:
    row: BoxRow
    parts: dict[str, tuple[str, str]]
    names: tuple[str, ...]  # Of all the parts in the file, in landmark order.

    def points(self) -> np.ndarray:
        origin = f"{self.row.origin}: {self.row.image}"
        try:
            points = np.array([self.parts.get(name, ("nan", "nan")) for name in self.names]).astype(float)
        except ValueError as error:
            raise EdgeAlignError(f"{origin} has a bad part ({error})") from None
        return checked_points(points, origin, partial=True)


def read_imglab(path: Path) -> dict[str, list[Annotation]]:
    """Return the annotations by image name, leaving out the boxes marked `ignore`."""
    stored = read_bytes(path, MAX_XML_MEGABYTES, "Split it").removeprefix(codecs.BOM_UTF8).lstrip()
    content: bytes | str = stored
    with suppress(UnicodeDecodeError):  # dlib writes UTF-8, and declares it to be Latin-1.
        content = stored.decode()
    try:
        root = ElementTree.fromstring(content)
    except (LookupError, ValueError, ElementTree.ParseError) as error:
        raise EdgeAlignError(f"{path} cannot be read as imglab XML ({error}).") from None
    found = {_part_name(part) for box in _wanted_boxes(root) for part in box.iter("part")}
    names = tuple(sorted(found, key=lambda name: (len(name), name) if name.isdigit() else (99, name)))
    images: dict[str, list[Annotation]] = {}
    for image in root.iter("image"):
        name = image.get("file", "").replace("\\", "/")
        annotations = images.setdefault(name, [])
        for box in _wanted_boxes(image):
            row = BoxRow(name, tuple(box.get(key, "") for key in ("left", "top", "width", "height")), str(path))
            parts = {_part_name(part): (part.get("x", ""), part.get("y", "")) for part in box.iter("part")}
            annotations.append(Annotation(row, parts, names))
    return images


def _wanted_boxes(within: ElementTree.Element) -> list[ElementTree.Element]:
    return [box for box in within.iter("box") if box.get("ignore", "0").strip().lower() in ("0", "false")]


def _part_name(part: ElementTree.Element) -> str:
    """Return the name without leading zeros, so that 7 and 07 are one part."""
    name = part.get("name", "").strip()
    return name.lstrip("0") or "0" if name.isdigit() else name
