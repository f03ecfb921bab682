"""A face that was found, and the names of its landmarks."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from edge_align.errors import EdgeAlignError
from edge_align.kernels import layout, records
from edge_align.kernels.types import floats
from edge_align.runtime.binding import Library
from edge_align.runtime.pixels import COLOUR, describe_image

IBUG, IBUG_CUT = "ibug-68", "ibug-68-cut"
EYES, EYE_SCHEME = "eyes", "eye-8"  # The eye network's kind, which is also the bundled one's name, and its scheme.

# Left and right are the person's own.
IBUG_GROUPS = {
    "jaw": range(17),
    "right_brow": range(17, 22),
    "left_brow": range(22, 27),
    "brows": range(17, 27),
    "nose": range(27, 36),
    "right_eye": range(36, 42),
    "left_eye": range(42, 48),
    "eyes": range(36, 48),
    "outer_lips": range(48, 60),
    "inner_lips": range(60, 68),
    "mouth": range(48, 68),
}


Groups = dict[str, list[int]]  # For each named group that a model gives whole, its rows of `points`.


def whole_groups(subset: Sequence[int]) -> Groups:
    rows = {landmark: row for row, landmark in enumerate(subset)}
    return {name: [rows[each] for each in group] for name, group in IBUG_GROUPS.items() if rows.keys() >= set(group)}


class Pose(NamedTuple):
    """In degrees, as the upright picture shows it: facing its right, looking up, and leaning clockwise."""

    yaw: float
    pitch: float
    roll: float


class Openness(NamedTuple):
    """Each one's height over its width."""

    right_eye: float
    left_eye: float
    mouth: float


class Closure(NamedTuple):
    """From 0, open, to 1, shut. NaN for an eye that is not in view."""

    right_eye: float
    left_eye: float


class Gaze(NamedTuple):
    """In degrees, on the axes of `Pose`. NaN if neither iris shows."""

    yaw: float
    pitch: float


@dataclass(frozen=True, eq=False)
class Face:
    id: int
    box: tuple[float, ...]  # Left, top, width, height.
    points: np.ndarray = field(repr=False)
    confidence: float  # The chance that the points' mean error is under 10% of the eye distance.
    pose: Pose
    openness: Openness
    visibility: np.ndarray = field(repr=False)  # The chance that each point is in view, or NaN.
    irises: np.ndarray = field(repr=False)  # The right and left centres. NaN for an eye that is shut or not in view.
    closure: Closure
    gaze: Gaze
    crop_frame: tuple[float, ...] = field(repr=False)  # The aligned crop's centre, and from there to its right edge.
    _groups: Groups = field(repr=False)
    _library: Library = field(repr=False)

    def group(self, name: str) -> np.ndarray:
        if name not in self._groups:
            raise EdgeAlignError(f"this model has no group {name!r}. It has {', '.join(self._groups) or 'none'}.")
        return self.points[self._groups[name]]

    def crop(self, image: np.ndarray, size: int = 112, pixel_format: str | None = None) -> np.ndarray:
        """The face aligned as recognition models take it: in the image's three colours, or else in grey."""
        if not isinstance(size, int) or size % layout.CROP_BLOCK or not 0 < size <= layout.MAX_CROP_SIDE:
            raise EdgeAlignError(f"a crop's size is a multiple of 16, up to {layout.MAX_CROP_SIDE}, not {size!r}.")
        pixels, scratch = describe_image(image, pixel_format), np.empty(size * size // 2, np.uint32)
        out = np.empty((size, size, 3) if pixels.pixel_format in COLOUR else (size, size), np.uint8)
        frame = (ctypes.c_float * 4)(*self.crop_frame)
        buffers = scratch.ctypes.data, scratch.nbytes, out.ctypes.data
        if status := self._library.ea_crop_face(*pixels[1:], frame, size, *buffers):
            raise EdgeAlignError(f"the face cannot be cropped: {self._library.message(status)}.")
        # The kernel read the bytes in their order in memory, which a NumPy view such as `[..., ::-1]` reverses.
        reversed_ = isinstance(image, np.ndarray) and image.shape[2:] == (3,) and image.strides[2] == -1
        return out[..., ::-1].copy() if reversed_ else out


def read_face(
    face: records.Face, number: int, points: np.ndarray, groups: Groups, library: Library, box: tuple[float, ...] = (),
    visibility: np.ndarray | None = None,
) -> Face:  # fmt: skip
    """From an `ea_face`. `number` is its id, and `box` and `visibility`, if given, replace its own."""
    pose, openness = Pose(face.yaw, face.pitch, face.roll), Openness(face.right_eye, face.left_eye, face.mouth)
    if visibility is None:
        own = np.frombuffer(face.visibility, np.float32)[: len(points)]  # type: ignore[call-overload]
        visibility = own.copy() if len(own) == len(points) else np.full(len(points), np.nan, np.float32)
    box, crop = box or floats(face.box), floats(face.crop)
    irises = np.frombuffer(face.irises, np.float32).reshape(2, 2).copy()  # type: ignore[call-overload]
    eyes = irises, Closure(*floats(face.closure)), Gaze(face.gaze_yaw, face.gaze_pitch)
    return Face(number, box, points, face.confidence, pose, openness, visibility, *eyes, crop, groups, library)
