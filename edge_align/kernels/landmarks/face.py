"""Filling in an `ea_face`, from the landmarks and from the model's estimate."""

import numpy as np

from edge_align.kernels import layout
from edge_align.kernels.landmarks.alignment import Points, fit_points, landmark_index, mean_shape, paired, point_at
from edge_align.kernels.landmarks.pose import HEAD_POINTS, find_pose, head_points
from edge_align.kernels.landmarks.shapes import BOX_TO_FRAME_CENTRE
from edge_align.kernels.model.settings import upright_x_axis
from edge_align.kernels.primitives.decorators import kernel, separate_kernel
from edge_align.kernels.primitives.functions import atan2_degrees, exp, to_int32
from edge_align.kernels.primitives.geometry import divided, length, perpendicular, point, scaled, squared
from edge_align.kernels.primitives.pointers import constant_table, on_stack
from edge_align.kernels.primitives.vectors import square_root
from edge_align.kernels.records import Box, Estimate, Face, Frame, Model, Settings
from edge_align.kernels.types import complex64, float32, int32, uint8

# Where recognition models commonly want the eyes, the nose's tip and the mouth's corners, in a crop of 112 pixels.
_TEMPLATE = np.array([38.3, 51.7, 73.5, 51.5, 56.0, 71.7, 41.5, 92.4, 70.7, 92.2])
_TEMPLATE_POINTS = len(_TEMPLATE) // 2
_template = constant_table(((_TEMPLATE + 0.5) / 56 - 1).astype("<f4").tobytes(), complex64)
_CROP_RADIUS = 1.3  # For other schemes than iBUG's, in the face's frame.
# In the face's frame. Faces within 30 degrees of frontal seldom have less, but in profile widths fall to nothing.
_LEAST_EYE_WIDTH, _LEAST_MOUTH_WIDTH = 0.22, 0.48
_HEAD_TOLERANCE = 12  # RMS, in millimetres.
_MOST_SINE = 0.75  # Of the pitches that are tried.
_IBUG_POINTS, _visibility_outputs = 68, constant_table(bytes(layout.VISIBILITY_OUTPUTS), uint8)


@kernel
def matches_head(model: Model, sine: float32) -> bool:
    """Whether the mean shape matches the average head, seen at a pitch with this sine."""
    head, marked = on_stack(complex64, HEAD_POINTS), on_stack(complex64, HEAD_POINTS)
    cosine = square_root(float32(1) - sine * sine)
    for index in range(int32(HEAD_POINTS)):
        landmark, position, _, _ = head_points()[index]
        head[index] = point(position.x, cosine * position.y + sine * position.z)
        marked[index] = point_at(mean_shape(model)[0], to_int32(landmark))
    frame, residual = fit_points(paired(head), paired(marked), int32(HEAD_POINTS)), float32(0)
    for index in range(int32(HEAD_POINTS)):
        residual += squared(frame.centre + frame.x_axis * head[index] - marked[index])
    return residual < float32(HEAD_POINTS * _HEAD_TOLERANCE**2) * squared(frame.x_axis)


@separate_kernel
def marks_ibug_points(model: Model) -> bool:
    """Mirroring takes the yaw out of a mean shape, but a steep camera's pitch stays in it."""
    sine = float32(-_MOST_SINE)
    while model.landmarks == _IBUG_POINTS and sine <= float32(_MOST_SINE):
        if matches_head(model, sine):
            return True
        sine += float32(_MOST_SINE / 2)
    return False


@kernel
def distance(points: Points, first: int, second: int) -> float32:
    return length(point_at(points, first) - point_at(points, second))


@kernel
def eye_aspect_ratio(points: Points, first: int, least_width: float32) -> float32:
    """The height over the width of the eye whose six landmarks begin at `first`."""
    heights = distance(points, first + 1, first + 5) + distance(points, first + 2, first + 4)
    return heights / (float32(2) * max(distance(points, first, first + 3), least_width) + float32(1e-6))


@kernel
def recognition_frame(points: Points) -> Frame:
    """The inverse of the similarity that best sends five of iBUG's points onto the template.

    Recognition models are trained on this fit. The fit in the other direction gives a tighter crop of a turned face.
    """
    five = on_stack(complex64, _TEMPLATE_POINTS)
    five[0] = scaled(point_at(points, 36) + point_at(points, 39), 0.5)
    five[1] = scaled(point_at(points, 42) + point_at(points, 45), 0.5)
    five[2], five[3], five[4] = point_at(points, 30), point_at(points, 48), point_at(points, 54)
    fit = fit_points(paired(five), paired(_template()), int32(_TEMPLATE_POINTS))
    return Frame(divided(-fit.centre, fit.x_axis), divided(point(1, 0), fit.x_axis))


@separate_kernel
def describe_geometry(points: Points, is_ibug: bool, frame: Frame, settings: Settings, face: Face) -> None:
    """`frame` fits the points. Other schemes than iBUG's get only a box, a roll and a crop, and NaN for the rest."""
    side = float32(layout.BOX_WIDTH) * length(frame.x_axis)
    middle = frame.centre - scaled(perpendicular(frame.x_axis), BOX_TO_FRAME_CENTRE)
    face.box = Box(middle.real - side * float32(0.5), middle.imag - side * float32(0.5), side, side)
    if is_ibug:
        face.yaw, face.pitch, face.roll = find_pose(points, settings)
        eye, mouth = (
            length(frame.x_axis) * float32(_LEAST_EYE_WIDTH),
            length(frame.x_axis) * float32(_LEAST_MOUTH_WIDTH),
        )
        face.right_eye, face.left_eye = eye_aspect_ratio(points, 36, eye), eye_aspect_ratio(points, 42, eye)
        gaps = distance(points, 61, 67) + distance(points, 62, 66) + distance(points, 63, 65)
        face.mouth = gaps / (float32(3) * max(distance(points, 60, 64), mouth) + float32(1e-6))
        face.crop = recognition_frame(points)
    else:
        in_scene = frame.x_axis * upright_x_axis(settings).conjugate()
        face.yaw = face.pitch = face.right_eye = face.left_eye = face.mouth = np.nan
        face.roll = atan2_degrees(in_scene.imag, in_scene.real)
        face.crop = Frame(frame.centre, scaled(frame.x_axis, _CROP_RADIUS))


@separate_kernel
def describe_estimate(model: Model, estimate: Estimate, face_id: int, face: Face) -> None:
    """The fields that come from the model's heads, and not from the landmarks."""
    face.id, face.confidence, logits = face_id, estimate.confidence, estimate.heads.visibility
    known = model.output_landmarks if model.landmarks == _IBUG_POINTS and logits[0] == logits[0] else int32(0)
    for index in range(known):
        odds = exp(logits[_visibility_outputs()[landmark_index(model, index)]])
        face.visibility[index] = odds / (float32(1) + odds)
    for index in range(known, int32(_IBUG_POINTS)):
        face.visibility[index] = np.nan
