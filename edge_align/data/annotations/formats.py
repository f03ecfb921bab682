"""Telling the formats apart by their content, and the table of those that `label` writes."""

import codecs
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from edge_align.data.annotations.coco import read_coco, write_coco
from edge_align.data.annotations.cvat import read_cvat, write_cvat
from edge_align.data.annotations.imglab import read_imglab, write_imglab
from edge_align.data.annotations.labelme import read_labelme, write_labelme
from edge_align.data.annotations.records import Document, Page
from edge_align.data.annotations.wflw import WFLW_LINE, read_wflw
from edge_align.errors import EdgeAlignError
from edge_align.files import decode_text, read_bytes

MAX_MEGABYTES = 256
FORMAT_NAMES = "COCO keypoints, labelme's JSON, CVAT or imglab XML, or WFLW's list"


class Format(NamedTuple):
    write: Callable[[Sequence[Page], int], bytes]
    file: str | None  # None where each picture has its own.
    relative_to_file: bool  # Or else pictures are named from their own folder.


FORMATS = {
    "coco": Format(write_coco, "annotations.json", False),
    "cvat": Format(write_cvat, "annotations.xml", False),
    "labelme": Format(write_labelme, None, True),
    "imglab": Format(write_imglab, "imglab.xml", True),
}


def may_hold_annotations(path: Path) -> bool:
    if path.suffix.lower() == ".txt" and path.is_file():
        with suppress(OSError), path.open("rb") as stream:
            return bool(WFLW_LINE.search(stream.read(1 << 15).removeprefix(codecs.BOM_UTF8)))
    return path.suffix.lower() in (".json", ".xml")


def read_content(path: Path) -> bytes:
    return read_bytes(path, MAX_MEGABYTES, "Split it")


def parse_annotations(content: bytes, path: Path) -> Document | None:
    """Return None for JSON or XML of another kind."""
    kind = {".json": "JSON labels", ".xml": "imglab XML or CVAT XML"}.get(path.suffix.lower(), "WFLW's list")
    try:
        if path.suffix.lower() == ".xml":
            root = _xml_root(content)
            reader = {"dataset": read_imglab, "annotations": read_cvat}.get(root.tag)
            return reader(root, str(path)) if reader else None
        if path.suffix.lower() != ".json":
            return read_wflw(decode_text(content, path), str(path))
        tree = json.loads(content)
        keys = tree.keys() if isinstance(tree, dict) else set()
        if keys >= {"shapes", "imagePath"}:
            return read_labelme(tree, str(path))
        return read_coco(tree, str(path)) if keys >= {"images", "annotations"} else None
    except EdgeAlignError:
        raise
    except KeyError as error:
        cause = f"it lacks the key or id {error}"
    except (AttributeError, LookupError, OverflowError, RecursionError, SyntaxError, TypeError, ValueError) as error:
        cause = str(error)
    raise EdgeAlignError(f"{path} cannot be read as {kind} ({cause[:200]}). Fix it, or save it again from its editor.")


def _xml_root(content: bytes) -> ElementTree.Element:
    if b"<!ENTITY" in content.replace(b"\0", b""):  # Without the zeros, UTF-16 matches too.
        raise ValueError("it declares entities, which can expand without limit")
    stored: bytes | str = content.removeprefix(codecs.BOM_UTF8).lstrip()
    with suppress(UnicodeDecodeError):  # dlib writes UTF-8, and declares it to be Latin-1.
        stored = content.decode("utf-8-sig").lstrip()
    return ElementTree.fromstring(stored)
