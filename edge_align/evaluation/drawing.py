"""Drawing landmarks on pictures."""

from collections.abc import Sequence
from itertools import groupby

import cv2
import numpy as np

from edge_align.data.images import in_colour, resample
from edge_align.data.schemes import Scheme
from edge_align.runtime.face import Face

Colour = tuple[int, int, int]  # Blue, green, red.
GREEN, ORANGE, BLUE = (90, 230, 60), (40, 150, 255), (255, 200, 90)
_RED = (70, 70, 255)
FONT = cv2.FONT_HERSHEY_SIMPLEX
TILE, _CAPTION = 200, 20  # The side of a face's close-up, and the height of its caption, in pixels.
_SUBPIXEL_BITS = 4


def draw_points(canvas: np.ndarray, points: np.ndarray, scheme: Scheme, colour: Colour) -> None:
    """Draw the points and the scheme's outlines, less what is missing."""
    known = ~np.isnan(points[:, 0])
    fixed = np.round(np.nan_to_num(points).clip(-1e5, 1e5) * (1 << _SUBPIXEL_BITS)).astype(np.int32)
    weight = max(1, round(float(np.ptp(points[known], axis=0).max()) / 250))
    runs = (list(run) for line in scheme.outlines for drawn, run in groupby(line, known.item) if drawn)
    cv2.polylines(canvas, [fixed[run] for run in runs], False, colour, min(weight, 50), cv2.LINE_AA, _SUBPIXEL_BITS)
    radius = weight * (20 if scheme.outlines else 32)
    for x, y in fixed[known].tolist():
        cv2.circle(canvas, (x, y), radius, colour, -1, cv2.LINE_AA, _SUBPIXEL_BITS)


def draw_face(canvas: np.ndarray, face: Face, scheme: Scheme, colour: Colour) -> None:
    """Draw the points, in red where they are hidden, and a ring on each iris that shows."""
    hidden = face.visibility < 0.5
    if hidden.any():
        draw_points(canvas, face.points, scheme, _RED)
    if not hidden.all():
        draw_points(canvas, np.where(hidden[:, None], np.nan, face.points), scheme, colour)
    for x, y, radius in ((*iris, face.box[2] / 40) for iris in face.irises if not np.isnan(iris[0])):
        *centre, size = (round(each * (1 << _SUBPIXEL_BITS)) for each in np.clip((x, y, radius), -1e5, 1e5))
        cv2.circle(canvas, centre, size, BLUE, 1, cv2.LINE_AA, _SUBPIXEL_BITS)


def face_tile(
    image: np.ndarray, box: np.ndarray, points: np.ndarray, scheme: Scheme, colour: Colour, caption: str
) -> np.ndarray:
    """Return a BGR close-up with its caption beneath, brightened so that a dark face can be judged."""
    step = 1.55 * max(box[2:]) / TILE
    origin = box[:2] + box[2:] * (0.5, 0.63) - step * (TILE - 1) / 2
    close_up = resample(image, complex(*origin), step, (TILE, TILE))
    tile = in_colour(cv2.convertScaleAbs(close_up, alpha=max(1, 220 / (np.percentile(close_up[::4, ::4], 99) + 1))))
    draw_points(tile, (points - origin) / step, scheme, colour)
    tile = cv2.copyMakeBorder(tile, 0, _CAPTION, 0, 0, cv2.BORDER_CONSTANT, value=(30, 30, 30))
    text = caption.encode("ascii", "replace").decode()
    cv2.putText(tile, text, (3, TILE + 14), FONT, 0.4, colour, 1, cv2.LINE_AA)
    return tile


def grid(tiles: Sequence[np.ndarray], columns: int) -> np.ndarray:
    columns = min(columns, len(tiles))
    cells = [*tiles, *[np.zeros_like(tiles[0])] * (-len(tiles) % columns)]
    return np.vstack([np.hstack(cells[start : start + columns]) for start in range(0, len(cells), columns)])
