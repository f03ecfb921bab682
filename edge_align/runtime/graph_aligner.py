"""Networks that another runtime runs: we crop, and it answers in the crop's frame."""

import ctypes
import json
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from edge_align.kernels import layout
from edge_align.kernels.layout import Status
from edge_align.runtime.aligner import Aligner
from edge_align.runtime.binding import desktop_library, has_compiler
from edge_align.runtime.card import Card
from edge_align.runtime.cropping import crop_by_kernel, crop_by_numpy
from edge_align.runtime.frames import as_complex, as_points, box_frame, fit_frame
from edge_align.runtime.pixels import View


@dataclass(frozen=True)
class Convention:
    """How a graph is to be fed. Each later pass starts from the frame fitted to the last answer."""

    context: float
    passes: int
    mean: np.ndarray
    mirror: Sequence[int] | None = None  # If given, the last pass is averaged with that of its mirror image.

    def to_json(self) -> str:
        return json.dumps(
            {"context": self.context, "passes": self.passes, "mean": self.mean.astype(float).round(6).tolist()}
            | {"box_centre": [0.5, layout.CENTRE_DOWN], "box_width": layout.BOX_WIDTH}
            | ({"mirror": list(self.mirror)} if self.mirror else {})
        )

    @classmethod
    def from_json(cls, text: str | bytes) -> "Convention":
        """Raises ValueError, KeyError or TypeError for anything else."""
        stored = json.loads(text)
        read = cls(
            float(stored["context"]), int(stored["passes"]), np.array(stored["mean"], float), stored.get("mirror")
        )
        if not (0 < read.context < 1e3 and 1 <= read.passes <= layout.MAX_PASSES and read.mean.shape[1:] == (2,)):
            raise ValueError("its crop convention is out of range")
        if read.mirror is not None and sorted(read.mirror) != list(range(len(read.mean))):
            raise ValueError("its mirror does not match its points")
        return read


class GraphAligner(Aligner):
    def __init__(self, card: Card, checksum: int, convention: Convention, side: int) -> None:
        super().__init__(card, checksum, len(convention.mean))
        if side % layout.CROP_BLOCK or not 0 < side <= 1024:
            raise ValueError(f"its crop is {side} pixels a side")
        self.convention, self.side, self._mean = convention, side, as_complex(convention.mean)
        self._crop = partial(crop_by_kernel, desktop_library()) if has_compiler() else crop_by_numpy

    @abstractmethod
    def answer(self, crop: np.ndarray) -> np.ndarray:
        """From float grey levels to complex points in the frame."""

    def _align(self, view: View, box: ctypes.Array[ctypes.c_float]) -> np.ndarray:
        if status := _status(view, *box):
            raise self._refusal(status, view, box)
        context, mirror = self.convention.context, self.convention.mirror
        centre, turn = box_frame(list(box))
        for left in reversed(range(self.convention.passes)):
            crop = self._crop(view, centre, turn * context, self.side)
            found = self.answer(crop)
            if mirror and not left:
                found = (found - self.answer(np.ascontiguousarray(crop[:, ::-1]))[mirror].conj()) / 2
            shape = centre + turn * found.astype(complex)
            if left:
                centre, turn = map(complex, fit_frame(self._mean, shape))
        return as_points(shape)


def _status(view: View, left: float, top: float, width: float, height: float) -> Status:
    """What `ea_align` would say."""
    if not view[0].size:
        return Status.BAD_IMAGE
    if not (1 <= width <= layout.MAX_BOX_SIDE and 1 <= height <= layout.MAX_BOX_SIDE and abs(left) + abs(top) < 1e30):
        return Status.BAD_BOX
    return Status.OK if -width < left < view[2] and -height < top < view[3] else Status.BOX_OFF_IMAGE
