"""Boxes from another detector frame a face otherwise than ours do. A student should then work from both kinds."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from edge_align.runtime.frames import box_around
from edge_align.training.examples import Example

_USUAL_SHIFT, _USUAL_SCALE = 0.05, 0.1  # In box widths, and as a logarithm. Our boxes' medians are well within these.


def frames_otherwise(faces: Sequence[Example]) -> bool:
    given, ours = np.array([(each.box, box_around(each.points)) for each in faces]).swapaxes(0, 1)
    shift = np.median((given[:, :2] + given[:, 2:] / 2 - ours[:, :2] - ours[:, 2:] / 2) / ours[:, 2:], 0)
    scale = np.median(np.log(given[:, 2:] / ours[:, 2:]), 0)
    return bool(abs(shift).max() > _USUAL_SHIFT or abs(scale).max() > _USUAL_SCALE)


def in_both_framings(faces: Sequence[Example]) -> list[Example]:
    """Give every other face the box that our detector would have."""
    return [replace(each, box=np.array(box_around(each.points))) if at % 2 else each for at, each in enumerate(faces)]
