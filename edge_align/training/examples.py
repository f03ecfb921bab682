"""Labelled faces as the trainers hold them: small grey patches, whatever the size of the pictures."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from edge_align.data.images import to_grey

MARGIN = 0.65  # Of the box's size, on each side.


@dataclass(frozen=True)
class Example:
    patch: np.ndarray
    box: np.ndarray
    points: np.ndarray


class Shrinking(NamedTuple):
    box_side: int
    averaged: bool = True


FOR_TREES = Shrinking(128, averaged=False)  # They read single pixels, so they should learn with the camera's noise.


def make_example(image: np.ndarray, box: np.ndarray, points: np.ndarray, how: Shrinking = FOR_TREES) -> Example:
    side = float(max(box[2:]))
    low = np.clip(np.floor(box[:2] - MARGIN * side), 0, np.array(image.shape[1::-1]) - 1).astype(int)
    high = np.maximum(np.ceil(box[:2] + box[2:] + MARGIN * side).astype(int), low + 1)
    patch = to_grey(image[low[1] : high[1], low[0] : high[0]])
    size = np.array(patch.shape[::-1])
    shrunk = np.maximum(np.round(size * min(1, how.box_side / side)), 1).astype(int)
    scale = shrunk / size
    patch = cv2.resize(
        patch, tuple(shrunk.tolist()), interpolation=cv2.INTER_AREA if how.averaged else cv2.INTER_LINEAR
    )
    corner = (box[:2] - low + 0.5) * scale - 0.5
    return Example(patch, np.concatenate([corner, box[2:] * scale]), (points - low + 0.5) * scale - 0.5)
