"""A cascade of regression trees: each stage reads pixels around the shape, walks its trees and moves the shape."""

from typing import NamedTuple

from numpy import float32, int8, int16, int32, uint16, uint32

from edge_align.kernels import layout
from edge_align.kernels.imaging.pixels import (
    Image,
    average_levels,
    byte_offsets,
    moved,
    read_levels,
    standardise,
    whole,
)
from edge_align.kernels.landmarks.shapes import Placement, length, measure, padded
from edge_align.kernels.layout import Handle, StageField, Trees
from edge_align.kernels.primitives.pointers import (
    Pointer,
    advance,
    as_pointer,
    kernel,
    not_inlined,
    section,
    separate_kernel,
)
from edge_align.kernels.primitives.vectors import convert, load, repeat, store

# Added before a coordinate is cut to an integer, so that cutting rounds to the nearest pixel on both sides of 0.
ROUNDING_LIFT = 1 << 15


class Workspace(NamedTuple):
    levels: Pointer
    weights: Pointer
    shape: Pointer
    offsets: Pointer
    leaves: Pointer


@kernel
def workspace_offsets(handle: Pointer) -> tuple[int, int, int, int, int]:
    """Where the workspace's parts after the first begin, and where it ends."""
    # Any pixel that a split's bits can name has a slot, so splits need no checking.
    weights = layout.PIXEL_SLOTS
    shape = weights + 2 * layout.MAX_COMPONENTS
    offsets = shape + 8 * padded(handle[Handle.LANDMARKS])
    leaves = offsets + 4 * int32(handle[Handle.PIXELS])
    return weights, shape, offsets, leaves, leaves + 4 * int32(handle[Handle.TREES])


@kernel
def divide_workspace(handle: Pointer, memory: Pointer) -> Workspace:
    weights, shape, offsets, leaves, _ = workspace_offsets(handle)
    return Workspace(
        memory,
        section(memory, weights, int16),
        section(memory, shape, float32),
        section(memory, offsets, int32),
        section(memory, leaves, int32),
    )


@kernel
def stage_record(trees: Pointer, index: int) -> Pointer:
    return advance(as_pointer(trees, uint32), layout.TREES_WORDS + layout.STAGE_WORDS * index)


@separate_kernel
def blend_landmarks(shape: Pointer, points: int, pairs: Pointer, blends: Pointer, count: int, out: Pointer) -> None:
    """Each anchor lies between two landmarks. `out` gets 8 x's, then 8 y's, for each 8 anchors."""
    not_inlined()
    ys = advance(shape, points)
    for _ in range(int32(count >> 3)):
        for lane in range(8):
            first, second = pairs[2 * lane], pairs[2 * lane + 1]
            out[lane], out[8 + lane] = shape[first], ys[first]
            out[16 + lane], out[24 + lane] = shape[second], ys[second]
        blend = load(blends, 0, 8)
        for axis in range(2):
            start = load(out, 8 * axis, 8)
            between = start + (load(out, 16 + 8 * axis, 8) - start) * blend
            store(out, 8 * axis, between + float32(ROUNDING_LIFT + 0.5))
        pairs, blends, out = advance(pairs, 16), advance(blends, 8), advance(out, 32)


@separate_kernel
def place_pixels(
    image: Image, left: int32, top: int32, a: float32, b: float32, around: Pointer, count: int, out: Pointer
) -> None:
    """Replace each 8 anchors in `out` by the byte offsets of their 32 pixels."""
    not_inlined()
    for _ in range(int32(count >> 3)):
        anchors = as_pointer(out, float32)
        x, y = load(anchors, 0, 8), load(anchors, 8, 8)
        for index in range(layout.PIXELS_PER_ANCHOR):
            u, v = load(around, 16 * index, 8), load(around, 16 * index + 8, 8)
            columns = convert(x + u * a - v * b, int32) + (left - ROUNDING_LIFT)
            rows = convert(y + u * b + v * a, int32) + (top - ROUNDING_LIFT)
            store(out, 8 * index, byte_offsets(image, columns, rows))
        around, out = advance(around, 64), advance(out, 32)


@kernel
def descend(splits: Pointer, levels: Pointer, node: int32) -> int32:
    split = splits[node]
    first = levels[split >> (32 - layout.PIXEL_BITS)]
    second = levels[(split >> layout.BIAS_BITS) & (layout.PIXEL_SLOTS - 1)]
    # The bias in the low bits is set so that the top one of them answers the comparison.
    return int32(node << 1 | (split + first - second) >> (layout.BIAS_BITS - 1) & 1)


@separate_kernel
def walk(splits: Pointer, levels: Pointer, trees: int32, depth: int32, reached: Pointer) -> None:
    """The forest is one heap: tree t starts at node `trees + t`, and node n leads to 2n or 2n + 1."""
    not_inlined()
    root = trees
    for _ in range(int32(trees >> 2)):
        # Four trees at once, so that one's loads overlap the others' arithmetic.
        first, second, third, fourth = root, int32(root + 1), int32(root + 2), int32(root + 3)
        for _ in range(depth):
            first, second = descend(splits, levels, first), descend(splits, levels, second)
            third, fourth = descend(splits, levels, third), descend(splits, levels, fourth)
        reached[0], reached[1], reached[2], reached[3] = first, second, third, fourth
        root, reached = int32(root + 4), advance(reached, 4)


@kernel
def add_leaves(leaves: Pointer, width: int, reached: Pointer, trees: int, lanes: int, weights: Pointer) -> None:
    sums = repeat(int16(0), lanes)
    for _ in range(int32(trees >> 2)):
        for index in range(4):
            sums += convert(load(leaves, reached[index] * width, lanes), int16)
        reached = advance(reached, 4)
    store(weights, 0, sums)


@separate_kernel
def sum_leaves(leaves: Pointer, components: int32, reached: Pointer, trees: int32, weights: Pointer) -> None:
    not_inlined()
    for block in range(int32(components >> 5)):
        add_leaves(advance(leaves, 32 * block), components, reached, trees, 32, advance(weights, 32 * block))
    if components & 16:
        rest = components - 16
        add_leaves(advance(leaves, rest), components, reached, trees, 16, advance(weights, rest))


@separate_kernel
def move_shape(
    basis: Pointer, weights: Pointer, components: int32, a: float32, b: float32, shape: Pointer, points: int32
) -> None:
    """Add the weighted basis, turned and scaled by (a, b). For each 8 points, a component has 8 x's and 8 y's."""
    not_inlined()
    for _ in range(int32(points >> 3)):
        right, down = repeat(int32(0), 8), repeat(int32(0), 8)
        weight = weights
        for _ in range(int32(components >> 3)):
            for index in range(8):
                factor = convert(repeat(weight[index], 8), int32)
                right += convert(load(basis, 16 * index, 8), int32) * factor
                down += convert(load(basis, 16 * index + 8, 8), int32) * factor
            basis, weight = advance(basis, 128), advance(weight, 8)
        u, v = convert(right, float32), convert(down, float32)
        store(shape, 0, load(shape, 0, 8) + (u * a - v * b))
        store(shape, points, load(shape, points, 8) + (u * b + v * a))
        shape = advance(shape, 8)


@kernel
def run_stage(
    trees: Pointer, stage: Pointer, points: int32, image: Image, left: int32, top: int32, blur: int32, work: Workspace
) -> tuple[float32, float32]:
    """Move `work.shape`, and return the turn and scale that the stage worked in."""
    anchors, count = int32(stage[StageField.ANCHORS]), int32(stage[StageField.TREES])
    depth, components = int32(stage[StageField.DEPTH]), int32(stage[StageField.COMPONENTS])
    pixels = int32(layout.PIXELS_PER_ANCHOR * anchors)
    a, b = measure(section(trees, as_pointer(trees, uint32)[Trees.GAUGE_AT], float32), work.shape, points)

    pairs = section(trees, stage[StageField.LANDMARKS_AT], uint16)
    blends = section(trees, stage[StageField.BLENDS_AT], float32)
    blend_landmarks(work.shape, points, pairs, blends, anchors, as_pointer(work.offsets, float32))
    place_pixels(image, left, top, a, b, section(trees, stage[StageField.OFFSETS_AT], float32), anchors, work.offsets)
    if blur:
        average_levels(image, work.offsets, pixels, int32(2 * blur + 1), work.levels)
    else:
        read_levels(image, work.offsets, pixels, work.levels)
    standardise(work.levels, pixels)

    # The heap's first split is node `count`, and its first leaf node `count << depth`.
    splits = advance(section(trees, stage[StageField.SPLITS_AT], uint32), -count)
    leaves = advance(section(trees, stage[StageField.LEAVES_AT], int8), -(count << depth) * components)
    walk(splits, work.levels, count, depth, work.leaves)
    sum_leaves(leaves, components, work.leaves, count, work.weights)

    step = as_pointer(stage, float32)[StageField.STEP]
    basis = section(trees, stage[StageField.BASIS_AT], int16)
    move_shape(basis, work.weights, components, a * step, b * step, work.shape, points)
    return a, b


@kernel
def first_guess(handle: Pointer, trees: Pointer, box: Placement, memory: Pointer) -> Pointer:
    shape, points = divide_workspace(handle, memory).shape, padded(handle[Handle.LANDMARKS])
    start = section(trees, as_pointer(trees, uint32)[Trees.START_AT], float32)
    for block in range(int32(points >> 3)):
        x, y = load(start, 8 * block, 8), load(start, points + 8 * block, 8)
        store(shape, 8 * block, x * box.across.real + y * box.down.real + box.corner.real)
        store(shape, points + 8 * block, x * box.across.imag + y * box.down.imag + box.corner.imag)
    return shape


@kernel
def run_cascade(handle: Pointer, trees: Pointer, image: Image, box: Placement, shape: Pointer, memory: Pointer) -> None:
    """On a very large face, or for a noisy camera, one pixel says little, so each level is then the mean of a few."""
    own, points = divide_workspace(handle, memory), padded(handle[Handle.LANDMARKS])
    work = Workspace(own.levels, own.weights, shape, own.offsets, own.leaves)
    least = int32(handle[Handle.LEAST_BLUR])
    widest = min(int32(layout.MOST_BLUR), int32(min(image.width, image.height) - 1 >> 1))
    blur = int32(min(max(whole(length(box.across) * float32(1 / layout.BOX_PER_BLUR)), least), widest))
    # A square is named by its first corner, and must lie wholly in the image.
    image, left, top = moved(image, int32(0), int32(2 * blur)), int32(box.left - blur), int32(box.top - blur)
    for index in range(int32(as_pointer(trees, uint32)[Trees.STAGES])):
        run_stage(trees, stage_record(trees, index), points, image, left, top, blur, work)
