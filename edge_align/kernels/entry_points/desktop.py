"""Entry points for batches, the other back ends and the trainer. Their callers are trusted to pass valid buffers."""

from typing import Any

from edge_align.kernels import layout
from edge_align.kernels.entry_points.arguments import check_settings
from edge_align.kernels.file_records import CascadeHeader, NetworkHeader
from edge_align.kernels.imaging.cropping import TAPS_BY_SIZE, crop
from edge_align.kernels.imaging.pixels import check_box, check_image, describe_image
from edge_align.kernels.landmarks.alignment import confidence_curve, find_landmarks, paired, write_points
from edge_align.kernels.landmarks.eyes import describe_eyes, refine_eyes
from edge_align.kernels.landmarks.face import describe_geometry
from edge_align.kernels.landmarks.shapes import padded, upright
from edge_align.kernels.layout import PixelFormat, Status
from edge_align.kernels.model.opening import attach_eyes, clear_model
from edge_align.kernels.network.layers import run_layers
from edge_align.kernels.primitives.decorators import kernel
from edge_align.kernels.primitives.pointers import address, advance, as_pointer, at_address, on_stack
from edge_align.kernels.records import Box, Eyes, Face, Frame, Model, Settings
from edge_align.kernels.trees.cascade import divide_workspace, run_stage, stage_at
from edge_align.kernels.types import Bytes, Floats, Pointer, complex64, float64, int32, int64, uint16, uint64


def ea_crop(
    pixels: Bytes, width: int32, height: int32, stride: int32, pixel_format: int32,
    frame: Pointer[Frame], side: int32, out: Pointer[uint16],
) -> int32:  # fmt: skip
    image = describe_image(pixels, width, height, stride, pixel_format)
    status = check_image(pixels, image, pixel_format)
    if status == Status.OK:
        crop(image, int32(0), int32(0), frame[0], side, out, TAPS_BY_SIZE)
    return status.value


def ea_align_batch(
    model: Model, images: Pointer[int64], boxes: Pointer[Box], count: int32, workspace: Bytes, out: Pointer[complex64]
) -> int32:
    """`images` is (count, 5): address, width, height, stride and format. Return how many came before an invalid one."""
    for index in range(count):
        given = advance(images, 5 * index)
        pixels, pixel_format = at_address(uint64(given[0])), int32(given[4])
        image = describe_image(pixels, int32(given[1]), int32(given[2]), int32(given[3]), pixel_format)
        if check_image(pixels, image, pixel_format) != Status.OK or check_box(boxes[index], image) != Status.OK:
            return index
        found = find_landmarks(model, image, upright(boxes[index]), workspace)[0]
        write_points(model, found, advance(out, index * model.output_landmarks))
    return count


def ea_run_layers(network: Bytes, pixels: Pointer[uint16], workspace: Bytes) -> int32:
    """Leave a valid network's tensors for one crop in the workspace, so that the trainer sees what a board will."""
    run_layers(as_pointer(network, NetworkHeader), pixels, workspace)
    return Status.OK.value


def ea_describe(
    points: Pointer[complex64], is_ibug: int32, frame: Pointer[Frame], error_ratio: float64, power: int32,
    settings: Settings, face: Face,
) -> int32:  # fmt: skip
    """Fill in a face's geometry and confidence, for another runtime. `confidence_curve` takes the ratio and power."""
    status = check_settings(settings, Status.OK)
    if status == Status.OK:
        describe_geometry(paired(points), is_ibug != 0, frame[0], settings, face)
        face.confidence = confidence_curve(error_ratio, power)
    return status.value


def ea_refine_eyes(
    eyes: Model, pixels: Bytes, width: int32, height: int32, stride: int32, pixel_format: int32, settings: Settings,
    workspace: Bytes, points: Pointer[complex64], face: Face,
) -> int32:  # fmt: skip
    """Refine 68 points that another runtime found, and fill in the face's eyes. With null `eyes`, those are NaN."""
    image, model = describe_image(pixels, width, height, stride, pixel_format), on_stack(Model, 1)
    status, seen = check_image(pixels, image, pixel_format), on_stack(Eyes, 1)
    clear_model(model)
    model.is_ibug = 1
    if address(eyes) and status == Status.OK:
        attach_eyes(model, eyes)
    refine_eyes(model.eyes, image, points, workspace, seen)
    describe_eyes(seen, settings, face)
    return status.value


def ea_trace(
    model: Model, images: Bytes, side: int32, image_of: Pointer[int32], count: int32, shapes: Floats, workspace: Bytes,
    x_axes: Pointer[complex64], pixels: Bytes, leaves: Pointer[uint16],
) -> int32:  # fmt: skip
    """Move `count` planar shapes through a tree model's stages, so that the trainer sees what a board will.

    Shape i lies on the grey (side, side) image `image_of[i]`. For the last stage, write each shape's x axis, its
    standardised pixels and the leaves that it reached. `pixels` and `leaves` may be null.
    """
    cascade, work = as_pointer(at_address(model.section), CascadeHeader), divide_workspace(model, workspace)
    last, points, zero = stage_at(cascade, cascade.stages - 1), padded(model.landmarks), int32(0)
    features = layout.PIXELS_PER_ANCHOR * last.anchors
    for sample in range(count):
        grey = advance(images, image_of[sample] * side * side)
        image = describe_image(grey, side, side, side, PixelFormat.GREY.value)
        copy(advance(shapes, 2 * points * sample), work.shape, 2 * points)
        for index in range(cascade.stages):
            x_axes[sample] = run_stage(cascade, index, points, image, zero, zero, zero, work)
        copy(work.shape, advance(shapes, 2 * points * sample), 2 * points)
        if address(pixels) != 0:
            copy(work.pixels, advance(pixels, features * sample), features)
        if address(leaves) != 0:
            for tree in range(last.trees):
                leaves[last.trees * sample + tree] = work.reached[tree] - (last.trees << last.depth)
    return Status.OK.value


@kernel
def copy(source: Pointer[Any], target: Pointer[Any], count: int) -> None:
    for index in range(count):
        target[index] = source[index]
