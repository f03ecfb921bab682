"""Finding faces. One network scans the tiles of a pyramid, and a second takes a closer look at what it proposes.

Both read the caller's pixels through a frame, so no picture is resized or turned. A find is 4 floats: the centre of
its box, its size, and the logit of its being a face.
"""

import math
from typing import NamedTuple

from numpy import complex64, float32, int32, uint16

from edge_align.kernels import layout
from edge_align.kernels.imaging.cropping import crop
from edge_align.kernels.imaging.pixels import Image, exactly, whole
from edge_align.kernels.landmarks.shapes import length, point, squared, times
from edge_align.kernels.layout import Setting, TensorField
from edge_align.kernels.model.handle import other_section, section_of
from edge_align.kernels.network.layers import crop_room, head_of, on_cache_line, run_head, run_layers, sums_of
from edge_align.kernels.primitives.functions import doublings, exponential
from edge_align.kernels.primitives.pointers import (
    Pointer,
    advance,
    kernel,
    not_inlined,
    on_stack,
    section,
    separate_kernel,
)
from edge_align.kernels.primitives.vectors import convert, load, store
from edge_align.kernels.settings import numbers, rightwards

FIND_FLOATS, MOST_PROPOSALS = 4, 24
_CELLS = layout.TILE_SIDE // layout.CELL_STRIDE
_CURVE_GAIN = 255 * layout.CROP_UNIT / math.log2(1 + 255 / layout.LOG_OFFSET)
_SURE = 3.0
_WITHIN_A_FACE = 2.0  # How much surer a find must be where it may only be part of a larger face.
_HOPELESS = -2.5  # A first look this far under the threshold gets no second.


class Search(NamedTuple):
    """The part of a picture that is searched, and the picture's pixels across one of the finest tiles' pixels."""

    left: float32
    top: float32
    width: float32
    height: float32
    pitch: float32
    largest_face: float32


@kernel
def plan_search(image: Image, settings: Pointer, usual_smallest: float32) -> Search:
    region, width, height, zero = (
        numbers(settings, Setting.REGION),
        float32(image.width),
        float32(image.height),
        float32(0),
    )
    left, top = zero, zero
    if region[2] > zero:
        left, top = max(region[0], zero), max(region[1], zero)
        width, height = min(region[0] + region[2], width) - left, min(region[1] + region[3], height) - top
    smallest = numbers(settings, Setting.SMALLEST_FACE)[0]
    smallest = smallest if smallest > zero else max(usual_smallest, float32(layout.TILE_MIN_FACE))
    return Search(
        left,
        top,
        width,
        height,
        smallest / float32(layout.TILE_MIN_FACE),
        float32(1.1) * float32(min(image.width, image.height)),
    )


@kernel
def tiles_along(extent: float32, pitch: float32) -> int32:
    beyond = extent / pitch - float32(layout.TILE_SIDE + layout.CELL_STRIDE // 2)
    step = float32(layout.TILE_SIDE - layout.TILE_OVERLAP)
    return int32(1 if beyond <= float32(0) else 2 + whole(beyond / step))


@kernel
def tile_middle(start: float32, extent: float32, pitch: float32, index: int32, count: int32) -> float32:
    """Tiles are spread evenly from edge to edge."""
    share = exactly(index) / exactly(count - 1) if count > 1 else float32(0.5)
    span = pitch * float32(layout.TILE_SIDE)
    return start + span * float32(0.5) + share * (extent - span) - float32(0.5)


@separate_kernel
def find_tile(search: Search, index: int32) -> tuple[complex64, float32, int32]:
    """A tile's centre and pitch, counting from the coarsest, and how many tiles there are."""
    not_inlined()
    levels, pitch = int32(0), search.pitch
    while pitch * float32(layout.TILE_MIN_FACE) <= search.largest_face and min(search.width, search.height) > float32(
        0
    ):
        levels, pitch = int32(levels + 1), pitch * float32(layout.PYRAMID_STEP)
    centre, its_pitch, passed = point(0, 0), pitch, int32(0)
    for _ in range(levels):
        pitch /= float32(layout.PYRAMID_STEP)
        columns, rows = tiles_along(search.width, pitch), tiles_along(search.height, pitch)
        if passed <= index < passed + columns * rows:
            row = whole((exactly(index - passed) + float32(0.5)) / exactly(columns))
            x = tile_middle(search.left, search.width, pitch, int32(index - passed - row * columns), columns)
            centre, its_pitch = point(x, tile_middle(search.top, search.height, pitch, row, rows)), pitch
        passed = int32(passed + columns * rows)
    return centre, its_pitch, passed


@separate_kernel
def run_spotter(
    network: Pointer, image: Image, centre: complex64, step: complex64, side: int32, room: Pointer
) -> Pointer:
    """Its sums for the square whose pixels are `step` apart. It sees logarithms, to keep a dark face's contrast."""
    not_inlined()
    memory, reach = on_cache_line(room), times(step, exactly(side >> 1))
    levels, left, top = crop_room(network, memory), whole(centre.real), whole(centre.imag)
    frame = centre.real - float32(left), centre.imag - float32(top), reach.real, reach.imag
    crop(image, left, top, frame, side, levels, side == layout.TILE_SIDE)
    for block in range(int32(side * side >> 3)):
        lifted = convert(convert(load(levels, 8 * block, 8), int32), float32) * float32(
            1 / layout.CROP_UNIT / layout.LOG_OFFSET
        )
        store(levels, 8 * block, convert(convert(doublings(lifted + float32(1)) * float32(_CURVE_GAIN), int32), uint16))
    run_layers(network, levels, memory)
    run_head(network, memory, int32(0))
    return sums_of(network, memory)


@kernel
def read_cell(network: Pointer, sums: Pointer, centre: complex64, usual: complex64, out: Pointer) -> None:
    """`usual` is as long as the size that the network expects, and points to the right of the face."""
    gains = section(network, head_of(network)[TensorField.GAINS_AT], float32)
    centre += usual * point(float32(sums[1]) * gains[1], float32(sums[2]) * gains[2])
    growth = min(max(float32(sums[3]) * gains[3], float32(-1)), float32(1))
    size = exponential(growth) * length(usual)
    out[0], out[1], out[2], out[3] = centre.real, centre.imag, size, float32(sums[0]) * gains[0]


@kernel
def centre_of(find: Pointer) -> complex64:
    return point(find[0], find[1])


@kernel
def overlap(centre: complex64, size: float32, other: complex64, other_size: float32) -> bool:
    """Whether two boxes are on one face. A far smaller face may be in front of a larger."""
    larger, smaller = max(size, other_size), min(size, other_size)
    reach = float32(0.45) * larger if larger < float32(2.2) * smaller else float32(0.3) * smaller
    return bool(squared(centre - other) < reach * reach)


@separate_kernel
def merge_find(find: Pointer, finds: Pointer, count: int32, room: int32, floats: int32) -> int32:
    """Add it to the list, in place of a weaker find of the same face or, if there is no room, of the weakest."""
    not_inlined()
    place = advance(finds, floats * count) if count < room else finds
    for index in range(count):
        other = advance(finds, floats * index)
        if overlap(centre_of(find), find[2], centre_of(other), other[2]):
            place, room = other, count
            break
        if count == room and other[3] < place[3]:
            place = other
    if count < room or (count > 0 and find[3] > place[3]):
        place[0], place[1], place[2], place[3] = find[0], find[1], find[2], find[3]
    return int32(count + (count < room))


@separate_kernel
def scan_tile(
    handle: Pointer,
    image: Image,
    settings: Pointer,
    search: Search,
    tile: int32,
    room: Pointer,
    finds: Pointer,
    count: int32,
) -> int32:
    """Add a tile's proposals to a list with room for MOST_PROPOSALS."""
    not_inlined()
    network, find = section_of(handle), on_stack(float32, 4)
    centre, pitch, _ = find_tile(search, tile)
    step = times(rightwards(settings), pitch)
    sums = run_spotter(network, image, centre, step, int32(layout.TILE_SIDE), room)
    gain = section(network, head_of(network)[TensorField.GAINS_AT], float32)[0]
    least = min(numbers(settings, Setting.STRICTNESS)[0], float32(0))
    for row in range(int32(_CELLS)):
        for column in range(int32(_CELLS)):
            if float32(sums[0]) * gain > least:
                cell = times(
                    point(exactly(2 * column + 1 - _CELLS), exactly(2 * row + 1 - _CELLS)), layout.CELL_STRIDE / 2
                )
                read_cell(network, sums, centre + step * cell, times(step, layout.TILE_ANCHOR_SIZE), find)
                if in_search(search, find):
                    count = merge_find(find, finds, count, int32(MOST_PROPOSALS), int32(FIND_FLOATS))
            sums = advance(sums, 16)
    return count


@kernel
def in_search(search: Search, find: Pointer) -> bool:
    margin = float32(0.1) * find[2]
    x, y = find[0] - search.left, find[1] - search.top
    return bool(-margin <= x <= search.width + margin and -margin <= y <= search.height + margin)


@separate_kernel
def look_closely(handle: Pointer, image: Image, find: Pointer, right: complex64, room: Pointer) -> None:
    """Replace a find by the second network's. `right` is the unit vector to the face's right."""
    not_inlined()
    network, usual = other_section(handle), times(right, find[2])
    sums = run_spotter(
        network,
        image,
        centre_of(find),
        times(usual, 1 / layout.REFINEMENT_FACE_SIZE),
        int32(layout.REFINEMENT_SIDE),
        room,
    )
    read_cell(network, sums, centre_of(find), usual, find)


@kernel
def is_settled(find: Pointer, finds: Pointer, count: int32) -> bool:
    """Whether its face has a sure find already. A weak one may only be badly framed."""
    settled = False
    for index in range(count):
        other = advance(finds, layout.DETECTION_WORDS * index)
        settled |= other[3] > float32(_SURE) and overlap(centre_of(find), find[2], centre_of(other), other[2])
    return settled


@kernel
def lies_within_a_face(find: Pointer, finds: Pointer, count: int32) -> bool:
    within = False
    for index in range(count):
        other = advance(finds, layout.DETECTION_WORDS * index)
        reach = float32(0.5) * other[2]
        within |= other[2] > float32(2.2) * find[2] and squared(centre_of(find) - centre_of(other)) < reach * reach
    return within


@kernel
def detect_all(handle: Pointer, image: Image, settings: Pointer, room: Pointer, out: Pointer, capacity: int32) -> int32:
    """Finds, DETECTION_WORDS apart. Each gets two looks, as the first frames it better for the second."""
    shorter = float32(min(image.width, image.height))
    search = plan_search(image, settings, min(shorter / float32(8), max(shorter / float32(30), float32(60))))
    proposals, least, count = on_stack(float32, 96), numbers(settings, Setting.STRICTNESS)[0], int32(0)
    for tile in range(find_tile(search, int32(-1))[2]):
        for index in range(scan_tile(handle, image, settings, search, int32(tile), room, proposals, int32(0))):
            find = advance(proposals, FIND_FLOATS * index)
            if is_settled(find, out, count):
                continue
            look_closely(handle, image, find, rightwards(settings), room)
            first = find[3]
            if first > least + float32(_HOPELESS):
                look_closely(handle, image, find, rightwards(settings), room)
                find[3] = first * float32(0.25) + find[3] * float32(0.75)
                needed = least + float32(_WITHIN_A_FACE if lies_within_a_face(find, out, count) else 0.0)
                if find[3] > needed and in_search(search, find):
                    count = merge_find(find, out, count, capacity, int32(layout.DETECTION_WORDS))
    return count
