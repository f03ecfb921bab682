"""OpenCV's Viola-Jones detector, with the preprocessing that it needs in the dark and for tilted heads."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from edge_align.data.boxes import same_face
from edge_align.data.images import to_grey
from edge_align.runtime.detector import Detection
from edge_align.runtime.pixels import ImageDescriptor
from edge_align.runtime.settings import Settings

SEARCH_SIDE, _SMALLEST_FACE = 640, 32
_MARGIN = 0.08  # Padding lets the window reach a face that touches the edge.
_per_thread = threading.local()


class _Pass(NamedTuple):
    preprocess: Callable[[np.ndarray], np.ndarray]
    min_neighbours: int
    degrees: int = 0
    zoom: int = 1
    smallest: float = 0  # As a share of the shorter side. Small windows cause most false positives.


def _smoothed(grey: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 1.5)


def _logarithm(grey: np.ndarray) -> np.ndarray:
    return np.log(_smoothed(grey) + 4)


def _self_quotient(grey: np.ndarray) -> np.ndarray:
    smooth = _smoothed(grey)
    return smooth / (cv2.blur(smooth, (min(grey.shape) // 10 * 2 + 1,) * 2) + 4)


_PASSES = (
    _Pass(np.asarray, 3),
    _Pass(_logarithm, 3, smallest=0.1),
    _Pass(np.asarray, 6, zoom=2),
    _Pass(_self_quotient, 3, smallest=0.1),
    *(_Pass(_smoothed, 4, degrees, smallest=0.1) for degrees in (20, -20)),
)
_WEAK_PASSES = tuple(_Pass(preprocess, 1, smallest=0.2) for preprocess in (_smoothed, _logarithm, _self_quotient))


class ViolaJones(NamedTuple):
    """A detector for `runtime.finding.search`. It takes only grey and BGR images, and gives no scores."""

    search_side: int = SEARCH_SIDE  # Larger images are shrunk to this, or to twice this for the zoomed pass.

    def detect_in(self, image: ImageDescriptor, settings: Settings) -> list[Detection]:
        """Run passes until one yields boxes. The usual ones cover small faces, so a stricter search has none."""
        whole = to_grey(image.array)
        for each in _WEAK_PASSES if settings.strictness < 0 else () if settings.strictness else _PASSES:
            scale = min(1.0, each.zoom * self.search_side / max(whole.shape))
            if min(whole.shape) * scale < 16 or (each.zoom > 1 and max(whole.shape) <= self.search_side):
                continue
            if boxes := _run_pass(cv2.resize(whole, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), each):
                least = (settings.smallest_face or 0) * scale
                return [Detection(tuple(box / scale), 1.0) for box in boxes if box[2] >= least]
        return []


def _run_pass(grey: np.ndarray, how: _Pass) -> list[np.ndarray]:
    if not hasattr(_per_thread, "cascade"):
        folder = Path(cv2.__file__).parent / "data"
        _per_thread.cascade = cv2.CascadeClassifier(str(folder / "haarcascade_frontalface_alt2.xml"))
    margin, smallest = round(_MARGIN * min(grey.shape)), max(_SMALLEST_FACE, round(how.smallest * min(grey.shape)))
    pixels = how.preprocess(np.pad(grey, margin, "edge"))
    low, high = np.percentile(pixels[::4, ::4], (1, 99))  # The cascade skips windows of low contrast, so stretch it.
    pixels = ((pixels - np.float32(low)) * np.float32(255 / max(high - low, 1e-3))).clip(0, 255).astype(np.uint8)
    height, width = pixels.shape
    back = cv2.getRotationMatrix2D((width / 2, height / 2), how.degrees, 1)
    if how.degrees:
        pixels = cv2.warpAffine(pixels, back, (width, height), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    found, votes = _per_thread.cascade.detectMultiScale2(pixels, 1.1, how.min_neighbours, minSize=(smallest, smallest))
    ranked = sorted(zip(np.ravel(votes).tolist(), np.reshape(found, (-1, 4)).tolist(), strict=True), reverse=True)
    boxes: list[np.ndarray] = []
    for _, (left, top, side, _) in ranked[: 1 if how in _WEAK_PASSES else None]:
        box = np.array([*(back @ (left + side / 2, top + side / 2, 1) - side / 2 - margin), side, side])
        if same_face(box, boxes) is None:
            boxes.append(box)
    return sorted(boxes, key=lambda box: -box[2])
