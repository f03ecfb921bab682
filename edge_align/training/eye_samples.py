"""The eye network's training samples: each eye of a labelled face, upright, and the left one mirrored."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from edge_align.data.faces import Label
from edge_align.data.schemes import IBUG_68, recognise_scheme
from edge_align.errors import EdgeAlignError
from edge_align.kernels import layout
from edge_align.kernels.layout import EYE_POINTS
from edge_align.runtime.frames import as_complex, as_points
from edge_align.training.augmentation.faces import Augmentation, CropFormat, FaceSampler
from edge_align.training.examples import Example
from edge_align.training.shape_model import boxed_shapes, with_imputed_points

_PATCH_SIDE, _PATCH_UNIT = 72, 24  # The unit is the pixels in one unit of the eye's frame.
_NARROW, _RARE_REPEATS = 0.15, 3  # Few photos show an eye that is this low for its width, or is occluded.
_FACE = 68
# An eye's example keeps the face's points, which place the drawn glasses. It must not be mirrored again.
_UNMIRRORED = replace(IBUG_68, mirror=None)


class EyeBatch(NamedTuple):
    pixels: np.ndarray
    points: np.ndarray  # (count, EYE_POINTS, 2). NaN where unknown.
    lost: np.ndarray  # Whether the sample teaches no points.
    in_view: np.ndarray  # (count,), from 0 to 1.


def eye_axis(shape: np.ndarray) -> complex:
    """Return the x axis of both eyes' frames from 68 complex points, as `kernels/landmarks/eyes.py` does."""
    right, left = shape[[36, 39]].mean(), shape[[42, 45]].mean()
    across, down = left - right, shape[51] - (left + right) / 2
    return complex(np.exp(1j * np.angle(across - 1j * down)) * max(abs(across), abs(down)) * layout.EYE_FRAME_SCALE)


def with_eye_points(label: Label) -> np.ndarray:
    """Return a label's 68 points, and then the right and left eyes' EYE_POINTS, with NaN for what it does not teach."""
    if len(label.points) not in (_FACE, _FACE + 2):
        raise EdgeAlignError(f"it has {len(label.points)} points, but the eye network needs iBUG's 68. Move it out.")
    shape, eyes = as_complex(label.points), np.full((2, EYE_POINTS), complex(np.nan, np.nan))
    if len(shape) > _FACE:  # These are picks from a face mesh, whose lids lie closer together than iBUG's.
        eyes[:, layout.IRIS] = shape[_FACE:]
    else:
        eyes[:, : layout.IRIS] = shape[36:42], shape[list(IBUG_68.mirror or ())][36:42]
    if label.irises is not None:
        eyes[:, layout.IRIS] = as_complex(label.irises)
    if label.gaze is not None:
        yaw, pitch = np.radians(label.gaze)
        looking = complex(np.sin(yaw) * np.cos(pitch), -np.sin(pitch))
        eyes[:, layout.EYEBALL] = eyes[:, layout.IRIS] - looking * layout.EYEBALL_RADIUS * abs(eye_axis(shape))
    return as_points(np.r_[shape[:_FACE], eyes.ravel()])


def eye_examples(faces: Sequence[Example]) -> list[Example]:
    """Cut out both eyes of faces whose points are from `with_eye_points`. Each has the 68 points, and then its own."""
    labelled = np.array([face.points for face in faces])
    if recognise_scheme(labelled[:, :_FACE]) != IBUG_68 or np.isnan(labelled[:, _FACE:]).all(0).any():
        raise EdgeAlignError("the eye network needs iBUG's 68 points, irises and gaze. Add a folder of renders.")
    whole = with_imputed_points([replace(face, points=face.points[:_FACE]) for face in faces], IBUG_68)
    middle, box_side = (_PATCH_SIDE - 1) / 2, _PATCH_UNIT * layout.BOX_WIDTH
    box = np.array([middle - box_side / 2, middle - box_side * layout.CENTRE_DOWN, box_side, box_side])
    examples = []
    for face, shape in zip(faces, (as_complex(each.points) for each in whole), strict=True):
        step, eyes = eye_axis(shape) / _PATCH_UNIT, as_complex(face.points[_FACE:]).reshape(2, -1)
        seen = np.ones(_FACE) if face.visibility is None else np.nan_to_num(face.visibility, nan=1)
        for eye, order, sign in zip(eyes, (list(range(_FACE)), list(IBUG_68.mirror or ())), (1, -1), strict=True):
            centre = shape[order][[36, 39]].mean()
            if sign * ((shape[27] - centre) / step).real < -0.15 * _PATCH_UNIT:
                continue  # The kernels pass over an eye that is behind the nose.
            to_face = as_points(np.array([sign * step, 1j * step, centre - middle * step * (sign + 1j)])).T
            flags, size = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, (_PATCH_SIDE, _PATCH_SIDE)
            patch = cv2.warpAffine(face.patch, to_face, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
            points = as_points((np.r_[shape[order], eye] - centre) / step) * (sign, 1) + middle
            example = Example(patch, box, points, np.r_[seen[order], np.ones(EYE_POINTS)])
            narrow = abs(eye[1:3].mean() - eye[4:6].mean()) < _NARROW * abs(eye[0] - eye[3])
            examples += [example] * (_RARE_REPEATS if narrow or not seen[order][36:42].any() else 1)
    return examples


class EyeSampler(FaceSampler):
    """Draws `eye_examples`. `shapes` holds each one's complex EYE_POINTS in its frame, with none missing."""

    def __init__(self, examples: Sequence[Example], crop: CropFormat) -> None:
        self.shapes = boxed_shapes(examples, _UNMIRRORED)
        super().__init__(examples, _UNMIRRORED, self.shapes.mean(0), crop)
        self.shapes = self.shapes[:, _FACE:]

    def draw(self, how: Augmentation, count: int, seed: Sequence[int]) -> EyeBatch:  # type: ignore[override]
        batch = super().draw(how, count, seed)
        # An eye is in view with four of its six points, and occluded with two.
        in_view = np.clip(3 * batch.visibility[:, 36:42].mean(1) - 1, 0, 1) * ~batch.lost
        points = batch.points[:, _FACE:].copy()
        return EyeBatch(batch.pixels, points, (in_view < 0.25) | np.isnan(points).all((1, 2)), in_view)
