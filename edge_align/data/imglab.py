"""dlib's imglab XML: images, each with boxes, each with named parts."""

from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from edge_align.data.boxes import BoxRow
from edge_align.data.pts import checked_points
from edge_align.errors import EdgeAlignError

MAX_XML_BYTES = 256 << 20


@dataclass(frozen=True)
class Annotation:
    row: BoxRow
    parts: dict[str, tuple[str, str]]
    names: tuple[str, ...]  # Of all the parts in the file, in landmark order.

    def points(self) -> np.ndarray:
        origin = f"{self.row.origin}: {self.row.image}"
        try:
            return checked_points(np.array([self.parts[name] for name in self.names]).astype(float), origin)
        except KeyError as error:
            raise EdgeAlignError(f"{origin} has a box that lacks part {error}. Add it, or delete the box.") from None
        except ValueError as error:
            raise EdgeAlignError(f"{origin} has a bad part ({error})") from None


def read_imglab(path: Path) -> dict[str, list[Annotation]]:
    """Each image's boxes, leaving out those marked `ignore`."""
    try:
        if path.stat().st_size > MAX_XML_BYTES:
            raise EdgeAlignError(f"{path} is over the limit of {MAX_XML_BYTES >> 20} MB. Split it.")
        root = ElementTree.fromstring(path.read_bytes().lstrip())
    except (OSError, LookupError, ElementTree.ParseError) as error:
        raise EdgeAlignError(f"{path} cannot be read as imglab XML ({error}).") from None
    found = {part.get("name", "") for part in root.iter("part")}
    names = tuple(sorted(found, key=lambda name: (len(name), name) if name.isdigit() else (99, name)))
    images: dict[str, list[Annotation]] = {}
    for image in root.iter("image"):
        name = image.get("file", "").replace("\\", "/")
        annotations = images.setdefault(name, [])
        for box in image.iter("box"):
            if box.get("ignore", "0").lower() in ("0", "false"):
                row = BoxRow(name, tuple(box.get(key, "") for key in ("left", "top", "width", "height")), str(path))
                parts = {part.get("name", ""): (part.get("x", ""), part.get("y", "")) for part in box.iter("part")}
                annotations.append(Annotation(row, parts, names))
    return images
