"""WFLW's list: each line has 98 x and y, a box's left, top, right and bottom, 6 attributes and the picture's name."""

import re

from edge_align.data.annotations.records import Annotation, Document, numbered

_NUMBERS = 206
WFLW_LINE = re.compile(rb"^[ \t]*+(?:[-+.\deE]++[ \t]++){%d}\S" % _NUMBERS, re.MULTILINE)


def read_wflw(text: str, origin: str) -> Document:
    document = Document("wflw")
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip(" \t\x1a"):
            continue
        *values, name = line.strip().split(None, _NUMBERS)
        try:
            left, top, right, bottom = map(float, values[196:-6])
        except ValueError:
            raise ValueError(f"line {number} is not {_NUMBERS} numbers and a picture's name") from None
        parts = numbered(zip(values[:196:2], values[1:196:2], strict=True))
        face = Annotation(f"{origin}, line {number}", parts, (left, top, right - left, bottom - top))
        document.faces_of(name).append(face)
    return document
