"""Labelled faces as the trainers hold them: small grey patches, whatever the size of the pictures."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from edge_align.data.images import to_grey

_MARGIN = 0.65  # Of the box's size, on each side.


@dataclass(frozen=True)
class Example:
    patch: np.ndarray  # uint8 (height, width)
    box: np.ndarray  # Left, top, width and height, in the patch's pixels.
    points: np.ndarray  # (landmarks, 2), in the patch's pixels. A missing point is NaN.
    visibility: np.ndarray | None = None  # As a label's.


class Shrinking(NamedTuple):
    box_side: int  # The most pixels that a patch keeps across its face's box.
    interpolation: int = cv2.INTER_AREA


FOR_TREES = Shrinking(128, cv2.INTER_LINEAR)  # Trees read single pixels, so they should learn with the camera's noise.


def make_example(
    image: np.ndarray,
    box: np.ndarray,
    points: np.ndarray,
    how: Shrinking = FOR_TREES,
    visibility: np.ndarray | None = None,
) -> Example:
    side = float(max(box[2:]))
    low = np.clip(np.floor(box[:2] - _MARGIN * side), 0, np.array(image.shape[1::-1]) - 1).astype(int)
    high = np.maximum(np.ceil(box[:2] + box[2:] + _MARGIN * side).astype(int), low + 1)
    patch, scale = downscale(to_grey(image[low[1] : high[1], low[0] : high[0]]), how.box_side / side, how.interpolation)
    corner = (box[:2] - low + 0.5) * scale - 0.5
    return Example(patch, np.concatenate([corner, box[2:] * scale]), (points - low + 0.5) * scale - 0.5, visibility)


def downscale(image: np.ndarray, factor: float, interpolation: int = cv2.INTER_AREA) -> tuple[np.ndarray, np.ndarray]:
    """Resize by about `factor`, but never enlarge. Return an image that owns its pixels, and the exact (x, y) scale."""
    if factor >= 1 and image.flags.owndata:
        return image, np.ones(2)
    size = np.array(image.shape[1::-1])
    new_size = np.maximum(np.round(size * min(factor, 1)), 1).astype(int)
    return cv2.resize(image, tuple(new_size.tolist()), interpolation=interpolation), new_size / size
