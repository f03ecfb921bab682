"""A face's landmarks from either engine, the frame that they lie in, and the confidence that they deserve."""

from typing import NamedTuple

from numpy import complex64, float32, int32, uint32

from edge_align.kernels import layout
from edge_align.kernels.imaging.pixels import Image, exactly
from edge_align.kernels.landmarks.shapes import Placement, box_in_frame, length, padded, point, squared, times
from edge_align.kernels.layout import Engine, Handle, Net, Trees
from edge_align.kernels.model.handle import section_of
from edge_align.kernels.network.decoding import shape_by_network
from edge_align.kernels.primitives.pointers import (
    Pointer,
    advance,
    as_pointer,
    kernel,
    not_inlined,
    section,
    separate_kernel,
)
from edge_align.kernels.trees.cascade import first_guess, run_cascade, workspace_offsets


class Points(NamedTuple):
    """Landmarks however they are laid out: the first x and y, the floats from one to the next, and their origin."""

    xs: Pointer
    ys: Pointer
    stride: int32
    origin: complex64


@kernel
def point_at(points: Points, index: int) -> complex64:
    return point(points.xs[index * points.stride], points.ys[index * points.stride]) + points.origin


@kernel
def paired(numbers: Pointer) -> Points:
    floats = as_pointer(numbers, float32)
    return Points(floats, advance(floats, 1), int32(2), point(0, 0))


@kernel
def planar(handle: Pointer, shape: Pointer, origin: complex64) -> Points:
    return Points(shape, advance(shape, padded(handle[Handle.LANDMARKS])), int32(1), origin)


@separate_kernel
def find_landmarks(handle: Pointer, image: Image, box: Placement, room: Pointer) -> tuple[Points, float32]:
    """They lie in the workspace. A network also gives the error that it expects; for trees, ask `second_opinion`."""
    not_inlined()
    start = section_of(handle)
    if handle[Handle.ENGINE] == Engine.TREES:
        shape, error = first_guess(handle, start, box, room), float32(0)
    else:
        shape, error = shape_by_network(handle, start, image, box, room)
    if handle[Handle.ENGINE] == Engine.TREES or handle[Handle.TREES_AT]:
        # The trees' workspace comes last.
        room = advance(room, int32(handle[Handle.WORKSPACE_BYTES] - workspace_offsets(handle)[-1]))
        run_cascade(handle, advance(start, int32(handle[Handle.TREES_AT])), image, box, shape, room)
    return planar(handle, shape, point(float32(box.left), float32(box.top))), error


@kernel
def mean_shape(handle: Pointer) -> tuple[Points, float32]:
    """Times the factor, it lies in the face's frame."""
    start, words = section_of(handle), as_pointer(section_of(handle), uint32)
    if handle[Handle.ENGINE] == Engine.TREES:
        shape = section(start, words[Trees.START_AT], float32)
        return planar(handle, shape, point(-0.5, -layout.CENTRE_DOWN)), float32(layout.BOX_WIDTH)
    return planar(handle, section(start, words[Net.MEAN_AT], float32), point(0, 0)), float32(1)


@separate_kernel
def fit_points(mean: Points, points: Points, count: int32) -> tuple[complex64, complex64]:
    """The least-squares centre and turn that send `mean` onto `points`."""
    not_inlined()
    middle, centre, turn, spread = point(0, 0), point(0, 0), point(0, 0), float32(0)
    for index in range(count):
        middle, centre = middle + point_at(mean, index), centre + point_at(points, index)
    middle, centre = times(middle, float32(1) / exactly(count)), times(centre, float32(1) / exactly(count))
    for index in range(count):
        arm = point_at(mean, index) - middle
        turn, spread = turn + (point_at(points, index) - centre) * arm.conjugate(), spread + squared(arm)
    turn = times(turn, float32(1) / spread)
    return centre - turn * middle, turn


@kernel
def frame_around(handle: Pointer, points: Points) -> tuple[complex64, complex64]:
    mean, factor = mean_shape(handle)
    centre, turn = fit_points(mean, points, int32(handle[Handle.LANDMARKS]))
    return centre, times(turn, float32(1) / factor)


@kernel
def second_opinion(handle: Pointer, image: Image, centre: complex64, turn: complex64, room: Pointer) -> Points:
    """On a face, a model begun a little aside comes back to its first answer. Elsewhere it stays aside."""
    shift = turn * point(layout.NUDGE_SHIFT.real, layout.NUDGE_SHIFT.imag)
    return find_landmarks(handle, image, box_in_frame(centre + shift, times(turn, layout.NUDGE_SCALE)), room)[0]


@kernel
def eye_distance(handle: Pointer, points: Points, turn: complex64) -> float32:
    return length(
        point_at(points, 45) - point_at(points, 36) if handle[Handle.IBUG] else times(turn, layout.USUAL_EYE_DISTANCE)
    )


@kernel
def confidence_from(handle: Pointer, doubt: float32) -> float32:
    """`doubt` is a network's expected error, or the mean gap between the trees' two answers, in eye distances."""
    even, power = layout.SECOND_ANSWER_CURVE if handle[Handle.ENGINE] == Engine.TREES else layout.OWN_ERROR_CURVE
    odds = float32(1)
    for _ in range(int32(power)):
        odds *= doubt / float32(even)
    return float32(1) / (float32(1) + odds) if odds >= float32(0) else float32(0)
