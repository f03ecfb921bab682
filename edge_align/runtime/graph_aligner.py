"""Networks that another runtime runs. We make the crop, and the graph gives points in the crop's frame."""

import json
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from edge_align.errors import EdgeAlignError
from edge_align.kernels import layout, records
from edge_align.kernels.layout import Status
from edge_align.runtime.aligner import Aligner, CBox, c_float4
from edge_align.runtime.binding import Library, desktop_library, has_compiler
from edge_align.runtime.card import Card
from edge_align.runtime.cropping import crop_by_kernel, crop_by_numpy
from edge_align.runtime.face import Face, read_face
from edge_align.runtime.frames import as_complex, as_points, box_frame, fit_frame
from edge_align.runtime.model_file import ModelFile
from edge_align.runtime.pixels import ImageDescriptor
from edge_align.runtime.settings import Settings

# The confidence curve of a network that starts from a fitted frame, whose two answers therefore lie closer.
_SETTLED_CURVE = 0.04, 3


class Answer(NamedTuple):
    points: np.ndarray  # Complex (landmarks,)
    visibility: np.ndarray | float = np.nan


@dataclass(frozen=True)
class Convention:
    """How a graph is to be fed. Each later pass starts from the frame fitted to the last answer."""

    context: float
    passes: int
    mean: np.ndarray
    mirror: Sequence[int] | None = None  # If given, the last pass is averaged with that of its mirror image.
    kept: Sequence[int] | None = None  # The landmarks that callers get, if not all.
    in_view: int | None = None  # Which of the dense layer's outputs is the logit that an eye is in view.
    profiles: bool = False  # Whether the network has learnt them, which a graph with no visibility output cannot show.

    def to_json(self) -> str:
        return json.dumps(
            {"context": self.context, "passes": self.passes, "mean": self.mean.astype(float).round(6).tolist()}
            | {"box_centre": [0.5, layout.CENTRE_DOWN], "box_width": layout.BOX_WIDTH}
            | ({"mirror": list(self.mirror)} if self.mirror else {})
            | ({"kept": list(self.kept)} if self.kept else {})
            | ({} if self.in_view is None else {"in_view": self.in_view})
            | ({"profiles": True} if self.profiles else {})
        )

    @classmethod
    def from_json(cls, text: str | bytes) -> "Convention":
        """Raises ValueError, KeyError or TypeError for anything else."""
        stored = json.loads(text)
        read = cls(
            float(stored["context"]),
            int(stored["passes"]),
            np.array(stored["mean"], float),
            stored.get("mirror"),
            stored.get("kept"),
            profiles=bool(stored.get("profiles")),
        )
        if not (0 < read.context < 1e3 and 1 <= read.passes <= layout.MAX_PASSES and read.mean.shape[1:] == (2,)):
            raise ValueError("its crop convention is out of range")
        if read.mirror is not None and sorted(read.mirror) != list(range(len(read.mean))):
            raise ValueError("its mirror does not match its points")
        if read.kept is not None and not set(read.kept) <= set(range(len(read.mean))):
            raise ValueError("it keeps landmarks that it does not have")
        return read


class GraphAligner(Aligner):
    def __init__(self, card: Card, checksum: int, convention: Convention, side: int, library: Library | None) -> None:
        """`library` is an exported one, to use in place of the desktop's."""
        kept = convention.kept or range(len(convention.mean))
        super().__init__(card, checksum, kept)
        self._kept = np.array(kept)
        if side % layout.CROP_BLOCK or not 0 < side <= layout.MAX_CROP_SIDE:
            raise ValueError(f"its crop is {side} pixels a side")
        self.convention, self.side, self._mean = convention, side, as_complex(convention.mean)
        self._exported, self._has_kernels = library, bool(library) or has_compiler()
        self._initialiser: GraphAligner | None = None

    @property
    def library(self) -> Library:
        return self._exported or desktop_library()

    def start_from(self, initialiser: "GraphAligner") -> None:
        """A quick network then fits the frame, in place of all but one of this graph's runs."""
        if initialiser.convention.mean.shape != self.convention.mean.shape:
            raise EdgeAlignError(f"{self.card.name} and its initialiser mark different points. Copy it again.")
        self._initialiser, self.convention = initialiser, replace(self.convention, passes=1, mirror=None)

    @abstractmethod
    def infer(self, crop: np.ndarray) -> Answer:
        """From a float32 (side, side) crop of grey levels to points in the face's frame."""

    def _align(self, pixels: ImageDescriptor, box: CBox) -> np.ndarray:
        if status := _status(pixels, *(corners := box[:])):
            raise self._error(status, pixels, box)
        return as_points(self._shape(pixels, *box_frame(corners)).points[self._kept])

    def measure_in(
        self, pixels: ImageDescriptor, box: CBox, settings: Settings, number: int, eyes: ModelFile | None
    ) -> Face:
        if status := _status(pixels, *box):
            raise self._error(status, pixels, box)
        library, right = self.library, (-1j) ** (settings.rotation // 90)
        (centre, x_axis), middle = box_frame(list(box)), complex(box[0] + box[2] / 2, box[1] + box[3] / 2)
        shape, visibility = self._shape(pixels, middle + (centre - middle) * right, x_axis * right)
        centre, x_axis = map(complex, fit_frame(self._mean, shape))
        second, _ = self._shape(pixels, centre + x_axis * layout.PERTURBATION_SHIFT, x_axis * layout.PERTURBATION_SCALE)
        points, face = as_points(shape), records.Face()
        frame = c_float4(centre.real, centre.imag, x_axis.real, x_axis.imag)
        ibug = self._ibug and len(points) == 68
        apart = abs(shape[45] - shape[36]) if ibug else layout.USUAL_EYE_DISTANCE * abs(x_axis)
        if self.convention.profiles or not np.isnan(visibility).any():
            apart = max(apart, layout.LEAST_EYE_DISTANCE * abs(x_axis))
        settled = self._initialiser or self.convention.passes > 1
        midpoint, power = _SETTLED_CURVE if settled else layout.SECOND_ANSWER_CURVE
        error_ratio = abs(second - shape).mean() / (midpoint * apart + 1e-9)
        network, workspace = (eyes.handle, eyes.borrow_workspace()) if eyes and ibug else (None, None)
        library.ea_refine_eyes(network, *pixels[1:], settings.record, workspace, points.ctypes.data, face)
        if eyes and workspace:
            eyes.idle_workspaces.append(workspace)
        library.ea_describe(points.ctypes.data, ibug, frame, error_ratio, power, settings.record, face)
        visibility = np.full(len(points), visibility, np.float32)[self._kept]
        return read_face(face, number, points[self._kept], self.groups, library, tuple(box), visibility)

    def _shape(self, pixels: ImageDescriptor, centre: complex, x_axis: complex) -> Answer:
        context, mirror = self.convention.context, self.convention.mirror
        if self._initialiser:
            centre, x_axis = map(complex, fit_frame(self._mean, self._initialiser._shape(pixels, centre, x_axis)[0]))
        cropping = partial(crop_by_kernel, self.library) if self._has_kernels else crop_by_numpy
        for left in reversed(range(self.convention.passes)):
            crop = cropping(pixels, centre, x_axis * context, self.side)
            found, visibility = self.infer(crop)
            if mirror and not left:
                found = (found - self.infer(np.ascontiguousarray(crop[:, ::-1])).points[mirror].conj()) / 2
            shape = centre + x_axis * found.astype(complex)
            if left:
                centre, x_axis = map(complex, fit_frame(self._mean, shape))
        return Answer(shape, visibility)


def refuse_detector(card: Card, origin: str) -> None:
    if card.kind == "detector":
        raise EdgeAlignError(f"{origin} is one of a detector's networks, for other runtimes. Here, use its .eam.")


def _status(pixels: ImageDescriptor, left: float, top: float, width: float, height: float) -> Status:
    """What `ea_align` would say."""
    if not pixels.array.size:
        return Status.BAD_IMAGE
    if not (1 <= width <= layout.MAX_BOX_SIDE and 1 <= height <= layout.MAX_BOX_SIDE and abs(left) + abs(top) < 1e30):
        return Status.BAD_BOX
    return Status.OK if -width < left < pixels.width and -height < top < pixels.height else Status.BOX_OFF_IMAGE
