"""Drawing landmarks on pictures."""

from collections.abc import Sequence

import cv2
import numpy as np

from edge_align.data.schemes import Scheme

Colour = tuple[int, int, int]  # Blue, green, red.
GREEN, ORANGE, BLUE = (90, 230, 60), (40, 150, 255), (255, 200, 90)
TILE = 200
_CAPTION = 20
_SUBPIXEL_BITS = 4


def in_colour(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(image, cv2.COLOR_GRAY2BGR) if image.ndim == 2 else image.copy()


def draw_points(canvas: np.ndarray, points: np.ndarray, scheme: Scheme, colour: Colour) -> None:
    fixed = np.round(points.clip(-1e5, 1e5) * (1 << _SUBPIXEL_BITS)).astype(np.int32)
    weight = max(1, round(float(np.ptp(points, axis=0).max()) / 250))
    outlines = [fixed[list(outline)] for outline in scheme.outlines]
    cv2.polylines(canvas, outlines, False, colour, min(weight, 50), cv2.LINE_AA, _SUBPIXEL_BITS)
    radius = weight * (20 if outlines else 32)
    for x, y in fixed.tolist():
        cv2.circle(canvas, (x, y), radius, colour, -1, cv2.LINE_AA, _SUBPIXEL_BITS)


def face_tile(
    image: np.ndarray, box: np.ndarray, points: np.ndarray, scheme: Scheme, colour: Colour, caption: str
) -> np.ndarray:
    """A close-up with its caption beneath, brightened so that a dark face can be judged."""
    scale = TILE / (1.55 * max(box[2:]))
    shift = (TILE - 1) / 2 - (box[:2] + box[2:] * (0.5, 0.63)) * scale
    close_up = cv2.warpAffine(image, np.column_stack([np.eye(2) * scale, shift]), (TILE, TILE))
    tile = in_colour(cv2.convertScaleAbs(close_up, alpha=max(1, 220 / (np.percentile(close_up[::4, ::4], 99) + 1))))
    draw_points(tile, points * scale + shift, scheme, colour)
    tile = cv2.copyMakeBorder(tile, 0, _CAPTION, 0, 0, cv2.BORDER_CONSTANT, value=(30, 30, 30))
    text = caption.encode("ascii", "replace").decode()
    cv2.putText(tile, text, (3, TILE + 14), cv2.FONT_HERSHEY_SIMPLEX, 0.4, colour, 1, cv2.LINE_AA)
    return tile


def grid(tiles: Sequence[np.ndarray], columns: int) -> np.ndarray:
    columns = min(columns, len(tiles))
    cells = [*tiles, *[np.zeros_like(tiles[0])] * (-len(tiles) % columns)]
    return np.vstack([np.hstack(cells[start : start + columns]) for start in range(0, len(cells), columns)])
