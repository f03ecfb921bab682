"""What a face's landmarks say of it: the parts of an `ea_face`."""

from numpy import complex64, float32, int32

from edge_align.kernels import layout
from edge_align.kernels.imaging.pixels import whole
from edge_align.kernels.landmarks.alignment import Points, fit_points, mean_shape, paired, point_at
from edge_align.kernels.landmarks.pose import ANCHOR_FLOATS, ANCHORS, anchors, find_pose
from edge_align.kernels.landmarks.shapes import length, over, point, quarter_turn, squared, times
from edge_align.kernels.layout import FaceField, Handle
from edge_align.kernels.primitives.functions import degrees_of
from edge_align.kernels.primitives.pointers import (
    Pointer,
    advance,
    as_pointer,
    constant_floats,
    kernel,
    not_inlined,
    on_stack,
    separate_kernel,
)
from edge_align.kernels.settings import rightwards

# Where recognition models commonly want the eyes, the nose's tip and the mouth's corners, in a crop of 112 pixels.
_LEVELLED = (38.3, 51.7, 73.5, 51.5, 56.0, 71.7, 41.5, 92.4, 70.7, 92.2)
levelled_places = constant_floats("levelled", [(each + 0.5) / 56 - 1 for each in _LEVELLED])
_CROP_REACH = 1.3  # For other schemes, in the face's frame.
_NAN = float("nan")


@separate_kernel
def marks_ibug_points(handle: Pointer) -> bool:
    """Whether the model's mean shape is that of the average head."""
    not_inlined()
    if handle[Handle.LANDMARKS] != 68:
        return False
    mean, picked = mean_shape(handle)[0], as_pointer(on_stack(float32, 64), complex64)
    for index in range(int32(ANCHORS)):
        picked[index] = point_at(mean, whole(anchors()[ANCHOR_FLOATS * index]))
    head = Points(advance(anchors(), 1), advance(anchors(), 2), int32(ANCHOR_FLOATS), point(0, 0))
    (centre, turn), misfit = fit_points(head, paired(picked), int32(ANCHORS)), float32(0)
    for index in range(int32(ANCHORS)):
        misfit += squared(centre + turn * point_at(head, index) - picked[index])
    return bool(misfit < float32(ANCHORS * 12**2) * squared(turn))


@kernel
def span(points: Points, first: int, second: int) -> float32:
    return length(point_at(points, first) - point_at(points, second))


@kernel
def eye_openness(points: Points, first: int) -> float32:
    return (span(points, first + 1, first + 5) + span(points, first + 2, first + 4)) / (
        float32(2) * span(points, first, first + 3) + float32(1e-6)
    )


@kernel
def levelled_frame(points: Points) -> tuple[complex64, complex64]:
    """The inverse of the similarity that best sends five of iBUG's points onto the template.

    Recognition models are trained on this fit. The fit in the other direction gives a tighter crop of a turned face.
    """
    five = as_pointer(on_stack(float32, 10), complex64)
    five[0] = times(point_at(points, 36) + point_at(points, 39), 0.5)
    five[1] = times(point_at(points, 42) + point_at(points, 45), 0.5)
    five[2], five[3], five[4] = point_at(points, 30), point_at(points, 48), point_at(points, 54)
    shift, turn = fit_points(paired(five), paired(levelled_places()), int32(5))
    return over(-shift, turn), over(point(1, 0), turn)


@separate_kernel
def describe(points: Points, ibug: bool, centre: complex64, turn: complex64, settings: Pointer, face: Pointer) -> None:
    """All but its id and confidence. Other schemes than iBUG's get only a box, a roll and a crop."""
    not_inlined()
    side, box = float32(layout.BOX_WIDTH) * length(turn), advance(face, FaceField.BOX.value)
    middle = centre - times(quarter_turn(turn), (layout.CENTRE_DOWN - 0.5) * layout.BOX_WIDTH)
    box[0], box[1], box[2], box[3] = middle.real - side * float32(0.5), middle.imag - side * float32(0.5), side, side
    pose, eyes, crop = (
        advance(face, FaceField.POSE.value),
        advance(face, FaceField.EYES.value),
        advance(face, FaceField.CROP.value),
    )
    if ibug:
        find_pose(points, settings, pose)
        eyes[0], eyes[1] = eye_openness(points, 36), eye_openness(points, 42)
        gaps = span(points, 61, 67) + span(points, 62, 66) + span(points, 63, 65)
        face[FaceField.MOUTH] = gaps / (float32(3) * span(points, 60, 64) + float32(1e-6))
        centre, turn = levelled_frame(points)
    else:
        level = turn * rightwards(settings).conjugate()
        pose[0] = pose[1] = eyes[0] = eyes[1] = face[FaceField.MOUTH] = _NAN
        pose[2], turn = degrees_of(level.imag, level.real), times(turn, _CROP_REACH)
    crop[0], crop[1], crop[2], crop[3] = centre.real, centre.imag, turn.real, turn.imag
