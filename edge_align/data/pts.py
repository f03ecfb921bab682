"""`.pts` files. They count pixels from 1; everywhere else in the package they count from 0."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from edge_align.errors import EdgeAlignError
from edge_align.files import read_text
from edge_align.kernels.layout import MAX_LANDMARKS

FURTHEST_POINT = 1e6
_FIRST_POINT = re.compile(r"^[ \t]{0,99}(?!\d{1,9}[ \t,;]{0,99}\r?$)([-+]?\.?\d|nan\b)", re.IGNORECASE | re.MULTILINE)
_BARE_COUNT = re.compile(r"^[ \t]{0,99}(\d{1,9})", re.MULTILINE)
_WAY_OUT = "Fix the file or move it out of the folder."
_NAME = re.compile(r"(.*?)(\.face\d+)?\.pts", re.IGNORECASE | re.DOTALL)


def face_suffix(name: str) -> str:
    """Return the part of a file name that numbers the face: ".face2" for `a.face2.pts`, and "" for `a.pts`."""
    match = _NAME.fullmatch(name)
    return (match[2] or "").lower() if match else ""


def pts_by_stem(folder: Path, names: Iterable[str]) -> dict[str, tuple[Path, ...]]:
    """Group the `.pts` files among a folder's `names` by their picture's stem, in the order of their faces."""
    found: dict[str, tuple[Path, ...]] = defaultdict(tuple)
    for name in sorted(names, key=lambda name: (len(name), name)):
        if match := _NAME.fullmatch(name):
            found[match[1]] += (folder / name,)
    return dict(found)


def format_pts(points: np.ndarray) -> str:
    rows = "".join(f"{x + 1:.3f} {y + 1:.3f}\n" for x, y in points.tolist())
    return f"version: 1\nn_points: {len(points)}\n{{\n{rows}}}\n"


def read_pts(path: Path) -> np.ndarray:
    return parse_pts(read_text(path, 1), str(path))


def parse_pts(text: str, origin: str) -> np.ndarray:
    """Return float32 (landmarks, 2) points that count from 0. `origin` names the text in errors."""
    head, brace, body = text.partition("{")
    if not brace:
        # Without braces the points begin at the first line of two numbers, after any title or count.
        start = _FIRST_POINT.search(text)
        if start is None:
            raise EdgeAlignError(f"{origin} has no lines of x and y, so it is not a .pts file. {_WAY_OUT}")
        head, body = text[: start.start()], text[start.start() :] + "}"
    body, closed, rest = body.partition("}")
    lines = enumerate(body.splitlines(), len((head + "{").splitlines()))
    points = [_point(line, f"{origin}, line {number}") for number, line in lines if line.strip(" \t,;\x1a")]
    stated = re.search(r"n_points\W{0,20}(\d{1,9})", head, re.IGNORECASE) or _BARE_COUNT.search(head * (not brace))
    if stated and int(stated[1]) != len(points):
        raise EdgeAlignError(f"{origin} has {len(points)} points, but its header says {stated[1]}. {_WAY_OUT}")
    if not closed:
        raise EdgeAlignError(f"{origin} has no closing '}}', so it may be cut short. {_WAY_OUT}")
    if "{" in rest:
        raise EdgeAlignError(f"{origin} holds more than one face. Put the second in NAME.face2.pts.")
    return checked_points(np.array(points) - 1, origin)


def checked_points(points: np.ndarray, origin: str) -> np.ndarray:
    if not 2 <= len(points) <= MAX_LANDMARKS:
        raise EdgeAlignError(f"{origin} has {len(points)} points, not 2 to {MAX_LANDMARKS}. {_WAY_OUT}")
    if not (abs(points) < FURTHEST_POINT).all():
        raise EdgeAlignError(f"{origin} has a point that is NaN, infinite or far off any picture. {_WAY_OUT}")
    if np.ptp(points, axis=0).max() < 1:
        raise EdgeAlignError(f"{origin} has all its points within one pixel. Give them in pixels.")
    return points.astype(np.float32)


def _point(line: str, origin: str) -> list[float]:
    fields = [field.strip(",") for field in line.replace(";", " ").split() if field.strip(",")]
    # A comma separates x from y, unless something else does; then it is a decimal comma.
    fields = fields[0].split(",") if len(fields) == 1 else [field.replace(",", ".") for field in fields]
    try:
        x, y = map(float, fields)
    except ValueError:
        raise EdgeAlignError(f"{origin}: {line.strip()[:40]!r} is not an x and a y. {_WAY_OUT}") from None
    return [x, y]
