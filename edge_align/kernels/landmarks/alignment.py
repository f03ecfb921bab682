"""A face's landmarks from either engine, the frame that fits them, and the confidence that they deserve."""

from typing import NamedTuple

from edge_align.kernels import layout
from edge_align.kernels.file_records import CascadeHeader, NetworkHeader
from edge_align.kernels.imaging.cropping import TAPS_BY_SIZE
from edge_align.kernels.imaging.pixels import Image
from edge_align.kernels.landmarks.shapes import OrientedBox, box_of, padded
from edge_align.kernels.layout import Engine
from edge_align.kernels.network.decoding import read_heads, run_network
from edge_align.kernels.primitives.decorators import kernel, separate_kernel
from edge_align.kernels.primitives.functions import exp, to_float32
from edge_align.kernels.primitives.geometry import length, point, scaled, squared
from edge_align.kernels.primitives.pointers import advance, as_pointer, at_address, at_offset
from edge_align.kernels.records import Estimate, Frame, Model
from edge_align.kernels.trees.cascade import initial_shape, run_cascade, workspace_offsets
from edge_align.kernels.types import Bytes, Floats, Pointer, complex64, float32, int32, uint16


class Points(NamedTuple):
    """Landmarks in either layout, planar or (x, y) pairs. Read them with `point_at`."""

    xs: Floats
    ys: Floats
    stride: int32  # Floats from one landmark to the next.
    origin: complex64


@kernel
def point_at(points: Points, index: int) -> complex64:
    return point(points.xs[index * points.stride], points.ys[index * points.stride]) + points.origin


@kernel
def paired(numbers: Pointer[complex64]) -> Points:
    return Points(as_pointer(numbers, float32), at_offset(numbers, 4, float32), int32(2), point(0, 0))


@kernel
def planar(model: Model, shape: Floats, origin: complex64) -> Points:
    return Points(shape, advance(shape, padded(model.landmarks)), int32(1), origin)


@kernel
def landmark_index(model: Model, output_index: int) -> int32:
    """Which of the model's landmarks the caller gets at this index. They differ if a subset was exported."""
    subset = at_offset(at_address(model.section), model.subset_at, uint16)
    return int32(subset[output_index] if model.subset_at else output_index)


@kernel
def write_points(model: Model, points: Points, out: Pointer[complex64]) -> None:
    """Write the `model.output_landmarks` points that the caller gets."""
    for index in range(model.output_landmarks):
        out[index] = point_at(points, landmark_index(model, index))


@separate_kernel
def find_landmarks(model: Model, image: Image, box: OrientedBox, workspace: Bytes) -> tuple[Points, float32]:
    """Run the network, the trees, or the one and then the other.

    Return the landmarks, which last until the workspace is used again, and the scale of the network's last crop frame.
    """
    section = at_address(model.section)
    cascade = at_offset(section, model.trees_at, CascadeHeader)
    if model.engine == Engine.TREES:
        shape, scale = initial_shape(model, cascade, box, workspace), float32(0)
    else:
        network = as_pointer(section, NetworkHeader)
        shape, scale = run_network(network, padded(model.landmarks), image, box, TAPS_BY_SIZE, workspace)
    if model.engine == Engine.TREES or model.trees_at:
        # The trees' part of the workspace comes last.
        workspace = advance(workspace, int32(model.workspace_bytes - workspace_offsets(model)[-1]))
        run_cascade(model, cascade, image, box, shape, workspace)
    return planar(model, shape, point(float32(box.left), float32(box.top))), scale


@kernel
def mean_shape(model: Model) -> tuple[Points, float32]:
    """The model's mean shape, and the factor that scales it to the face's frame."""
    section = at_address(model.section)
    if model.engine == Engine.TREES:
        shape = at_offset(section, as_pointer(section, CascadeHeader).initial_shape_at, float32)
        return planar(model, shape, point(-0.5, -layout.CENTRE_DOWN)), float32(layout.BOX_WIDTH)
    shape = at_offset(section, as_pointer(section, NetworkHeader).mean_at, float32)
    return planar(model, shape, point(0, 0)), float32(1)


@separate_kernel
def fit_points(source: Points, target: Points, count: int32) -> Frame:
    """The least-squares similarity from `source` to `target`, where no pseudo-inverse is stored for `fit_frame`."""
    source_mean, target_mean, covariance, variance = point(0, 0), point(0, 0), point(0, 0), float32(0)
    for index in range(count):
        source_mean, target_mean = source_mean + point_at(source, index), target_mean + point_at(target, index)
    weight = float32(1) / to_float32(count)
    source_mean, target_mean = scaled(source_mean, weight), scaled(target_mean, weight)
    for index in range(count):
        centred = point_at(source, index) - source_mean
        covariance += (point_at(target, index) - target_mean) * centred.conjugate()
        variance += squared(centred)
    x_axis = scaled(covariance, float32(1) / variance)
    return Frame(target_mean - x_axis * source_mean, x_axis)


@kernel
def frame_around(model: Model, points: Points) -> Frame:
    mean, factor = mean_shape(model)
    centre, x_axis = fit_points(mean, points, model.landmarks)
    return Frame(centre, scaled(x_axis, float32(1) / factor))


@kernel
def eye_distance(model: Model, points: Points, frame: Frame) -> float32:
    """Between the outer corners, in pixels."""
    usual = scaled(frame.x_axis, layout.USUAL_EYE_DISTANCE)
    return length(point_at(points, 45) - point_at(points, 36) if model.is_ibug else usual)


@kernel
def confidence_curve(ratio: float32, power: int) -> float32:
    """1 / (1 + ratio ^ power), and 0 for NaN. `ratio` is an error over the error at which the confidence is a half."""
    odds = ratio
    for _ in range(int32(power - 1)):
        odds *= ratio
    return float32(1) / (float32(1) + odds) if odds >= float32(0) else float32(0)


@separate_kernel
def assess(
    model: Model, image: Image, workspace: Bytes, found: Points, scale: float32,
    points: Pointer[complex64], tracking: bool, estimate: Estimate,
) -> None:  # fmt: skip
    """Fill in the heads and confidence of `estimate`, whose frame must fit `found`. This may overwrite `found`.

    `found` and `scale` are what `find_landmarks` has just returned. `points` holds a copy: of every landmark if
    `tracking`, or else of those that the caller gets.

    A network estimates its own error. Trees run again from a perturbed start: on a face they come back to their first
    answer, and elsewhere they do not. If `tracking`, the points and the frame become those of the two answers' mean.
    """
    frame, count = estimate.frame, model.landmarks if tracking else model.output_landmarks
    eyes, error = eye_distance(model, found, frame), float32(0)
    read_heads(model, workspace, estimate.heads)
    # The eyes meet in profile. Only a model that has learnt visibility knows such poses, and deserves a floor.
    if estimate.heads.visibility[0] == estimate.heads.visibility[0]:
        eyes = max(eyes, length(frame.x_axis) * float32(layout.LEAST_EYE_DISTANCE))
    if model.engine == Engine.TREES:
        shift = frame.x_axis * point(layout.PERTURBATION_SHIFT.real, layout.PERTURBATION_SHIFT.imag)
        start = Frame(frame.centre + shift, scaled(frame.x_axis, layout.PERTURBATION_SCALE))
        second = find_landmarks(model, image, box_of(start), workspace)[0]
        for index in range(count):
            other = point_at(second, index if tracking else landmark_index(model, index))
            error += length(other - points[index])
            if tracking:  # The two answers' noise is independent, so their mean is steadier.
                points[index] = scaled(points[index] + other, 0.5)
        error /= to_float32(count)
        if tracking:
            estimate.frame = frame_around(model, paired(points))
            eyes = eye_distance(model, paired(points), estimate.frame)
    else:
        error = exp(estimate.heads.log_error) * scale
    midpoint, power = layout.SECOND_ANSWER_CURVE if model.engine == Engine.TREES else layout.OWN_ERROR_CURVE
    estimate.confidence = confidence_curve(error / eyes / float32(midpoint), power)
