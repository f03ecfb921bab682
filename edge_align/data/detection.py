"""Finding faces with OpenCV's Viola-Jones, which needs help in the dark and with tilted heads."""

import threading
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from edge_align.data.boxes import same_face
from edge_align.data.images import to_grey

SEARCH_SIDE = 640  # Larger pictures are shrunk to this, so the smallest face is a twentieth of their longer side.
SMALLEST_FACE = 32
_MARGIN = 0.08  # Lets the window reach a face that touches the edge.

_per_thread = threading.local()


def detect_faces(image: np.ndarray) -> list[np.ndarray]:
    """Boxes, largest first, from the first of several ever more helpful looks that finds any."""
    grey = to_grey(image)
    scale = min(1.0, SEARCH_SIDE / max(grey.shape))
    if min(grey.shape) * scale < 16:
        return []
    grey = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    margin = round(_MARGIN * min(grey.shape))
    grey = cv2.copyMakeBorder(grey, margin, margin, margin, margin, cv2.BORDER_REPLICATE)
    for look, degrees, votes, smallest in _looks(grey):
        if boxes := _search(look, degrees, votes, smallest):
            return [(box - (margin, margin, 0, 0)) / scale for box in boxes]
    return []


def _looks(grey: np.ndarray) -> Iterator[tuple[np.ndarray, int, int, int]]:
    # The cascade passes over any window of little contrast, and dark frames are mostly noise.
    stretched = _stretch(grey)
    yield stretched, 0, 3, SMALLEST_FACE
    # The desperate looks keep to large faces: small windows are where false finds come from.
    large = max(SMALLEST_FACE, min(grey.shape) // 8)
    smooth = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 1.5)
    lifted = _stretch(np.log(smooth + 4))
    yield lifted, 0, 3, large
    levelled = _stretch(smooth / (cv2.GaussianBlur(smooth, (0, 0), min(grey.shape) / 16) + 4))
    yield levelled, 0, 3, large
    smoothed = _stretch(smooth)
    for degrees in (20, -20):
        yield smoothed, degrees, 3, large
    for look in (smoothed, lifted, levelled):
        yield look, 0, 1, large


def _stretch(levels: np.ndarray) -> np.ndarray:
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
