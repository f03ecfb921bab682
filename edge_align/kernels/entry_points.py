"""The C entry points. `layout` has their signatures, and `edge_align.h` the public ones' contracts."""

from numpy import int32, uint32, uint64

from edge_align.kernels import layout
from edge_align.kernels.container import check_container, find_section
from edge_align.kernels.cropping import crop
from edge_align.kernels.layout import Engine, Handle, Header, PixelFormat, StageField, Status, Tag, Trees
from edge_align.kernels.network_checks import check_network
from edge_align.kernels.networks import align_by_network, run_layers, sums_of
from edge_align.kernels.pointers import Pointer, address, advance, as_pointer, at_address, constant_bytes, kernel
from edge_align.kernels.sampling import check_box, check_image, describe_image
from edge_align.kernels.shapes import padded
from edge_align.kernels.tree_checks import check_trees
from edge_align.kernels.trees import align_by_trees, divide_workspace, run_stage, stage_record

_MESSAGE_ROOM = max(map(len, layout.MESSAGES.values())) + 1
_MESSAGES = "".join(
    text.ljust(_MESSAGE_ROOM, "\0") for text in (*(layout.MESSAGES[status] for status in Status), "unknown status")
)
_STATUSES = len(Status)


@kernel
def misaligned(pointer: Pointer) -> bool:
    return address(pointer) & uint64(layout.BUFFER_ALIGNMENT - 1) != 0


@kernel
def is_open(handle: Pointer) -> bool:
    return address(handle) != 0 and not misaligned(handle) and handle[Handle.OPENED] == layout.MAGIC_LOW


@kernel
def section_of(handle: Pointer) -> Pointer:
    return at_address(uint64(handle[0]) | uint64(handle[1]) << uint64(32))


def ea_status_message(status: int) -> Pointer:
    return advance(constant_bytes(_MESSAGES), _MESSAGE_ROOM * (status if 0 <= status < _STATUSES else _STATUSES))


def ea_open(handle: Pointer, data: Pointer, size: int) -> int:
    if address(handle) == 0:
        return Status.BAD_ARGUMENT.value
    if misaligned(handle):
        return Status.MISALIGNED.value
    for index in range(layout.HANDLE_WORDS):
        handle[index] = 0
    if address(data) == 0:
        return Status.BAD_ARGUMENT.value
    if misaligned(data):
        return Status.MISALIGNED.value
    status = check_container(data, size)
    if status != Status.OK:
        return status.value
    header = as_pointer(data, uint32)
    trees = header[Header.ENGINE] == Engine.TREES
    if not trees and header[Header.ENGINE] != Engine.NETWORK:
        return Status.UNSUPPORTED.value
    handle[Handle.ENGINE], handle[Handle.LANDMARKS] = header[Header.ENGINE], header[Header.LANDMARKS]
    start, length = find_section(data, Tag.TREES.value if trees else Tag.NETWORK.value)
    if not (check_trees(start, length, handle) if trees else check_network(start, length, handle)):
        return Status.CORRUPT.value
    handle[0], handle[1] = address(start), address(start) >> uint64(32)
    handle[Handle.OPENED] = layout.MAGIC_LOW
    return Status.OK.value


def ea_landmark_count(handle: Pointer) -> uint32:
    return handle[Handle.LANDMARKS] if is_open(handle) else uint32(0)


def ea_workspace_size(handle: Pointer) -> uint32:
    return handle[Handle.WORKSPACE_BYTES] if is_open(handle) else uint32(0)


def ea_align(
    handle: Pointer,
    pixels: Pointer,
    width: int32,
    height: int32,
    stride: int32,
    pixel_format: int,
    box: Pointer,
    workspace: Pointer,
    workspace_size: int,
    points: Pointer,
    capacity: int,
) -> int:
    if address(handle) == 0 or address(box) == 0 or address(workspace) == 0 or address(points) == 0:
        return Status.BAD_ARGUMENT.value
    if misaligned(handle) or misaligned(box) or misaligned(workspace) or misaligned(points):
        return Status.MISALIGNED.value
    if not is_open(handle):
        return Status.NOT_OPEN.value
    if workspace_size < handle[Handle.WORKSPACE_BYTES] or capacity < handle[Handle.LANDMARKS]:
        return Status.BUFFER_TOO_SMALL.value
    image = describe_image(pixels, width, height, stride, pixel_format)
    status = check_image(pixels, image, pixel_format)
    if status == Status.OK:
        status = check_box(box, image)
    if status == Status.OK:
        if handle[Handle.ENGINE] == Engine.TREES:
            align_by_trees(handle, section_of(handle), image, box, workspace, points)
        else:
            align_by_network(handle, section_of(handle), image, box, workspace, points)
    return status.value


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
        crop(image, int32(0), int32(0), (frame[0], frame[1], frame[2], frame[3]), int32(side), out)
    return status.value


def ea_run_layers(handle: Pointer, levels: Pointer, workspace: Pointer) -> int:
    """Leave a network's tensors for one crop in the workspace, so that the trainer sees what a deployed model will."""
    network = section_of(handle)
    run_layers(network, levels, workspace, sums_of(network, workspace))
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
            turn = run_stage(trees, stage_record(trees, index), points, image, int32(0), int32(0), work)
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
