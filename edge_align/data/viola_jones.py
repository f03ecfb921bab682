"""Finding faces with OpenCV's Viola-Jones, which needs help in the dark and with tilted heads."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from edge_align.data.boxes import same_face
from edge_align.data.images import to_grey

SEARCH_SIDE = 640  # Larger pictures are searched at this size, and then at twice it.
SMALLEST_FACE = 32
_MARGIN = 0.08  # Lets the window reach a face that touches the edge.

_per_thread = threading.local()


class _Look(NamedTuple):
    prepare: Callable[[np.ndarray], np.ndarray]
    votes: int  # Overlapping finds beyond the first that a face needs.
    degrees: int = 0
    zoom: int = 1
    smallest: float = 0  # As a share of the picture. Small windows are where false finds come from.


def _smoothed(grey: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 1.5)


def _lifted(grey: np.ndarray) -> np.ndarray:
    return np.log(_smoothed(grey) + 4)


def _evenly_lit(grey: np.ndarray) -> np.ndarray:
    smooth = _smoothed(grey)
    return smooth / (cv2.blur(smooth, (min(grey.shape) // 10 * 2 + 1,) * 2) + 4)


_SURE_LOOKS = (
    _Look(np.asarray, 3),
    _Look(_lifted, 3, smallest=0.1),
    _Look(np.asarray, 6, zoom=2),
    _Look(_evenly_lit, 3, smallest=0.1),
    *(_Look(_smoothed, 4, degrees, smallest=0.1) for degrees in (20, -20)),
)
_HOPEFUL_LOOKS = tuple(_Look(prepare, 1, smallest=0.2) for prepare in (_smoothed, _lifted, _evenly_lit))


def detect_faces(image: np.ndarray, sure: bool = False, search_side: int = SEARCH_SIDE) -> list[np.ndarray]:
    """Boxes, largest first, from the first of several ever more helpful looks that finds any.

    Unless it must be `sure`, the last looks make do with the best of some weak finds.
    """
    whole = to_grey(image)
    for look in _SURE_LOOKS if sure else _SURE_LOOKS + _HOPEFUL_LOOKS:
        scale = min(1.0, look.zoom * search_side / max(whole.shape))
        if min(whole.shape) * scale < 16 or (look.zoom > 1 and max(whole.shape) <= search_side):
            continue
        grey = cv2.resize(whole, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        margin = round(_MARGIN * min(grey.shape))
        smallest = max(SMALLEST_FACE, round(look.smallest * min(grey.shape)))
        grey = cv2.copyMakeBorder(grey, margin, margin, margin, margin, cv2.BORDER_REPLICATE)
        if boxes := _search(_stretch(look.prepare(grey)), look.degrees, look.votes, smallest):
            return [(box - (margin, margin, 0, 0)) / scale for box in boxes]
    return []


def _stretch(levels: np.ndarray) -> np.ndarray:
    """The cascade passes over any window of little contrast."""
    low, high = np.percentile(levels[::4, ::4], (1, 99))
    return ((levels - np.float32(low)) * np.float32(255 / max(high - low, 1e-3))).clip(0, 255).astype(np.uint8)


def _search(look: np.ndarray, degrees: int, votes: int, smallest: int) -> list[np.ndarray]:
    if not hasattr(_per_thread, "cascade"):
        folder = Path(cv2.__file__).parent / "data"
        _per_thread.cascade = cv2.CascadeClassifier(str(folder / "haarcascade_frontalface_alt2.xml"))
    height, width = look.shape
    back = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, 1)
    if degrees:
        look = cv2.warpAffine(look, back, (width, height), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    found, support = _per_thread.cascade.detectMultiScale2(look, 1.1, votes, minSize=(smallest, smallest))
    boxes: list[np.ndarray] = []
    # A lone vote counts only for the best find.
    ranked = sorted(zip(np.ravel(support).tolist(), np.reshape(found, (-1, 4)).tolist(), strict=True), reverse=True)
    for _, (left, top, side, _) in ranked[: 1 if votes < 3 else None]:
        box = np.array([*(back @ (left + side / 2, top + side / 2, 1) - side / 2), side, side])
        if same_face(box, boxes) is None:
            boxes.append(box)
    return sorted(boxes, key=lambda box: -box[2])
