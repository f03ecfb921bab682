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
_MARKS = {"visible": 1.0, "occluded": 0.0, "unknown": np.nan}
_MARK = re.compile(rf"(?<=[\s,;])({'|'.join(_MARKS)})[\s,;]*$")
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


def format_pts(points: np.ndarray, visibility: np.ndarray | None = None) -> str:
    rows = [f"{x + 1:.3f} {y + 1:.3f}" for x, y in points.tolist()]
    if visibility is not None:
        marks = np.select([visibility >= 0.5, visibility < 0.5], ["visible", "occluded"], "unknown")
        rows = [f"{row} {mark}" for row, mark in zip(rows, marks, strict=True)]
    return "\n".join(["version: 1", f"n_points: {len(points)}", "{", *rows, "}\n"])


def read_pts(path: Path) -> np.ndarray:
    return read_marked_pts(path)[0]


def read_marked_pts(path: Path) -> tuple[np.ndarray, np.ndarray | None]:
    return parse_marked_pts(read_text(path, 1), str(path))


def parse_pts(text: str, origin: str) -> np.ndarray:
    return parse_marked_pts(text, origin)[0]


def parse_marked_pts(text: str, origin: str) -> tuple[np.ndarray, np.ndarray | None]:
    """Return float32 (landmarks, 2) points that count from 0, and their visibility if any line has a mark.

    `origin` names the text in errors.
    """
    head, brace, body = text.partition("{")
    if not brace:
        # Without braces the points begin at the first line of two numbers, after any title or count.
        start = _FIRST_POINT.search(text)
        if start is None:
            raise EdgeAlignError(f"{origin} has no lines of x and y, so it is not a .pts file. {_WAY_OUT}")
        head, body = text[: start.start()], text[start.start() :] + "}"
    body, closed, rest = body.partition("}")
    lines = enumerate(body.splitlines(), len((head + "{").splitlines()))
    rows = [_row(line, f"{origin}, line {number}") for number, line in lines if line.strip(" \t,;\x1a")]
    stated = re.search(r"n_points\W{0,20}(\d{1,9})", head, re.IGNORECASE) or _BARE_COUNT.search(head * (not brace))
    if stated and int(stated[1]) != len(rows):
        raise EdgeAlignError(f"{origin} has {len(rows)} points, but its header says {stated[1]}. {_WAY_OUT}")
    if not closed:
        raise EdgeAlignError(f"{origin} has no closing '}}', so it may be cut short. {_WAY_OUT}")
    if "{" in rest:
        raise EdgeAlignError(f"{origin} holds more than one face. Put the second in NAME.face2.pts.")
    points = checked_points(np.array([point for point, _ in rows]) - 1, origin, partial=True)
    if not any(mark for _, mark in rows):
        return points, None
    marks = (mark or ("unknown" if np.isnan(x) else "visible") for (x, _), mark in rows)
    return points, np.array([_MARKS[mark] for mark in marks], np.float32)


def labelled_points(points: np.ndarray) -> np.ndarray:
    """Return the rows of (landmarks, 2) points that are not missing."""
    return points[~np.isnan(points).all(1)]


def checked_points(points: np.ndarray, origin: str, partial: bool = False) -> np.ndarray:
    """Return the points as float32. With `partial`, one may be missing: NaN in both x and y."""
    if not 2 <= len(points) <= MAX_LANDMARKS:
        raise EdgeAlignError(f"{origin} has {len(points)} points, not 2 to {MAX_LANDMARKS}. {_WAY_OUT}")
    labelled = labelled_points(points) if partial else points
    if not (abs(labelled) < FURTHEST_POINT).all():
        nan = "NaN in only one of x and y" if partial else "NaN"
        raise EdgeAlignError(f"{origin} has a point that is {nan}, infinite or far off any picture. {_WAY_OUT}")
    if len(labelled) < 2:
        raise EdgeAlignError(f"{origin} has fewer than 2 points that are not missing. {_WAY_OUT}")
    if np.ptp(labelled, axis=0).max() < 1:
        raise EdgeAlignError(f"{origin} has all its points within one pixel. Give them in pixels.")
    return points.astype(np.float32)


def _row(line: str, origin: str) -> tuple[tuple[float, float], str]:
    """Return a line's point, and its mark or ""."""
    numbers, *mark = _MARK.split(line.lower())
    fields = [field.strip(",") for field in numbers.replace(";", " ").split() if field.strip(",")]
    # A comma separates x from y, unless something else does; then it is a decimal comma.
    fields = fields[0].split(",") if len(fields) == 1 else [field.replace(",", ".") for field in fields]
    try:
        x, y = map(float, fields)
    except ValueError:
        raise EdgeAlignError(
            f"{origin}: {line.strip()[:40]!r} is not an x and a y, with at most one of {', '.join(_MARKS)}. {_WAY_OUT}"
        ) from None
    return (x, y), "".join(mark)
