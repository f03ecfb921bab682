"""Entry points for batches, the other back ends and the trainer. They are left out of exported libraries."""

from numpy import int32, uint32, uint64

from edge_align.kernels import layout
from edge_align.kernels.entry_points.public import write_points
from edge_align.kernels.imaging.cropping import crop
from edge_align.kernels.imaging.pixels import check_box, check_image, describe_image
from edge_align.kernels.landmarks.alignment import find_landmarks, paired
from edge_align.kernels.landmarks.face import describe
from edge_align.kernels.landmarks.shapes import padded, point, upright
from edge_align.kernels.layout import Handle, PixelFormat, StageField, Status, Trees
from edge_align.kernels.model.handle import section_of
from edge_align.kernels.network.layers import run_layers
from edge_align.kernels.primitives.pointers import Pointer, address, advance, as_pointer, at_address, kernel
from edge_align.kernels.settings import settings_are_sound
from edge_align.kernels.trees.cascade import divide_workspace, run_stage, stage_record


def ea_crop(
    pixels: Pointer,
    width: int32,
    height: int32,
    stride: int32,
    pixel_format: int,
    frame: Pointer,
    side: int,
    out: Pointer,
) -> int:
    image = describe_image(pixels, width, height, stride, pixel_format)
    status = check_image(pixels, image, pixel_format)
    if status == Status.OK:
        crop(image, int32(0), int32(0), (frame[0], frame[1], frame[2], frame[3]), int32(side), out, False)
    return status.value


def ea_align_batch(
    handle: Pointer, images: Pointer, boxes: Pointer, count: int, workspace: Pointer, out: Pointer
) -> int:
    """Each image is its address, width, height, stride and format. Returns how many it did before refusing one."""
    for index in range(count):
        given, box = advance(images, 5 * index), advance(boxes, 4 * index)
        pixels, pixel_format = at_address(uint64(given[0])), int32(given[4])
        image = describe_image(pixels, int32(given[1]), int32(given[2]), int32(given[3]), pixel_format)
        if check_image(pixels, image, pixel_format) != Status.OK or check_box(box, image) != Status.OK:
            return index
        found = find_landmarks(handle, image, upright(box), workspace)[0]
        write_points(handle, found, advance(out, 2 * index * int32(handle[Handle.KEPT])))
    return count


def ea_run_layers(network: Pointer, levels: Pointer, workspace: Pointer) -> int:
    """Leave a checked network's tensors for one crop in the workspace, so that the trainer sees what a board will."""
    run_layers(network, levels, workspace)
    return Status.OK.value


def ea_describe(points: Pointer, ibug: int, frame: Pointer, settings: Pointer, face: Pointer) -> int:
    if not settings_are_sound(settings):
        return Status.BAD_SETTING.value
    describe(paired(points), ibug != 0, point(frame[0], frame[1]), point(frame[2], frame[3]), settings, face)
    return Status.OK.value


def ea_trace(
    handle: Pointer,
    views: Pointer,
    side: int32,
    view_of: Pointer,
    count: int,
    shapes: Pointer,
    workspace: Pointer,
    turns: Pointer,
    levels: Pointer,
    leaves: Pointer,
) -> int:
    """Move `count` shapes, each on a square grey view, through the model's stages.

    Each one's turn and scale, levels and leaves in the last stage are kept, where there is room for them.
    The trainer learns from these, so it sees just what a deployed model will.
    """
    trees, work, points = section_of(handle), divide_workspace(handle, workspace), padded(handle[Handle.LANDMARKS])
    stages = int32(as_pointer(trees, uint32)[Trees.STAGES])
    last = stage_record(trees, stages - 1)
    pixels, forest = layout.PIXELS_PER_ANCHOR * int32(last[StageField.ANCHORS]), int32(last[StageField.TREES])
    for sample in range(count):
        image = describe_image(advance(views, view_of[sample] * side * side), side, side, side, PixelFormat.GREY.value)
        copy(advance(shapes, 2 * points * sample), work.shape, 2 * points)
        for index in range(stages):
            turn = run_stage(trees, stage_record(trees, index), points, image, int32(0), int32(0), int32(0), work)
            turns[2 * sample], turns[2 * sample + 1] = turn
        copy(work.shape, advance(shapes, 2 * points * sample), 2 * points)
        if address(levels) != 0:
            copy(work.levels, advance(levels, pixels * sample), pixels)
        if address(leaves) != 0:
            for tree in range(forest):
                leaves[forest * sample + tree] = work.leaves[tree] - (forest << int32(last[StageField.DEPTH]))
    return Status.OK.value


@kernel
def copy(source: Pointer, target: Pointer, count: int) -> None:
    for index in range(count):
        target[index] = source[index]
