"""A cascade of regression trees. Each stage reads pixels around the shape, walks its trees and moves the shape."""

from typing import NamedTuple

from edge_align.kernels import layout
from edge_align.kernels.file_records import CascadeHeader, StageRecord
from edge_align.kernels.imaging.pixels import Image, byte_offsets, gather, gather_blurred, subimage
from edge_align.kernels.landmarks.shapes import OrientedBox, inner_product, padded
from edge_align.kernels.primitives.decorators import kernel, separate_kernel
from edge_align.kernels.primitives.functions import to_int32
from edge_align.kernels.primitives.geometry import length, scaled
from edge_align.kernels.primitives.pointers import advance, as_pointer, at_offset
from edge_align.kernels.primitives.vectors import broadcast, clamp, convert, load, square_root, store, sum_lanes
from edge_align.kernels.records import Model
from edge_align.kernels.types import (
    Bytes,
    Floats,
    Pointer,
    complex64,
    float32,
    int8,
    int16,
    int32,
    uint8,
    uint16,
    uint32,
)

_ROUNDING_BIAS = 1 << 15  # It makes a coordinate positive, so that adding 0.5 and truncating rounds to nearest.
_SIGMAS = 3.2  # The standard deviations each side of the mean that standardised pixels span.
_MIN_VARIANCE = 0.25  # Keeps a flat patch flat.

Ints = Pointer[int32]
Shorts = Pointer[int16]


class Workspace(NamedTuple):
    pixels: Bytes  # The stage's features: standardised grey levels.
    coefficients: Shorts  # The sum of the leaves, one for each basis shape.
    shape: Floats  # Planar.
    offsets: Ints  # Each feature's byte offset in the image.
    reached: Ints  # The node that each tree ends at.


@kernel
def workspace_offsets(model: Model) -> tuple[int, int, int, int, int]:
    """Where each part of the `Workspace` ends, in bytes."""
    pixels = layout.PIXEL_SLOTS  # Any pixel that a split's bits can name has a slot, so splits need no validation.
    coefficients = pixels + 2 * layout.MAX_COMPONENTS
    shape = coefficients + 8 * padded(model.landmarks)
    offsets = shape + 4 * model.max_pixels
    return pixels, coefficients, shape, offsets, offsets + 4 * model.max_trees


@kernel
def divide_workspace(model: Model, base: Bytes) -> Workspace:
    ends = workspace_offsets(model)
    coefficients, shape = at_offset(base, ends[0], int16), at_offset(base, ends[1], float32)
    return Workspace(base, coefficients, shape, at_offset(base, ends[2], int32), at_offset(base, ends[3], int32))


@kernel
def stage_at(cascade: CascadeHeader, index: int) -> StageRecord:
    return advance(as_pointer(advance(cascade, 1), StageRecord), index)


@separate_kernel
def place_anchors(shape: Floats, points: int, pairs: Pointer[uint16], blends: Floats, count: int, out: Floats) -> None:
    """Interpolate `count` anchors between their pairs of landmarks, and add the rounding bias.

    `out` has 32 floats for each 8 anchors: their x's, their y's, and 16 of scratch.
    """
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
            store(out, 8 * axis, between + float32(_ROUNDING_BIAS + 0.5))
        pairs, blends, out = advance(pairs, 16), advance(blends, 8), advance(out, 32)


@separate_kernel
def place_pixels(
    image: Image, left: int32, top: int32, x_axis: complex64, around: Floats, count: int, out: Ints
) -> None:
    """Replace each 8 anchors in `out`, as `place_anchors` left them, by the byte offsets of their 32 pixels.

    `around` holds the pixels' offsets from their anchors in the face's frame, and (left, top) is the shape's origin.
    """
    a, b = x_axis.real, x_axis.imag
    for _ in range(int32(count >> 3)):
        x, y = load(as_pointer(out, float32), 0, 8), load(as_pointer(out, float32), 8, 8)
        for index in range(layout.PIXELS_PER_ANCHOR):
            u, v = load(around, 16 * index, 8), load(around, 16 * index + 8, 8)
            columns = convert(x + u * a - v * b, int32) + (left - _ROUNDING_BIAS)
            rows = convert(y + u * b + v * a, int32) + (top - _ROUNDING_BIAS)
            store(out, 8 * index, byte_offsets(image, columns, rows))
        around, out = advance(around, 64), advance(out, 32)


@separate_kernel
def standardise(pixels: Bytes, count: int) -> None:
    """Stretch `count` grey levels, a multiple of 16, to a fixed variance, so that exposure does not affect splits."""
    sums, squares = broadcast(uint16(0), 16), broadcast(uint32(0), 16)
    for block in range(int32(count >> 4)):
        wide = convert(load(pixels, 16 * block, 16), uint16)
        sums += wide
        squares += convert(wide * wide, uint32)
    mean = float32(sum_lanes(convert(sums, uint32))) / float32(count)
    variance = float32(sum_lanes(squares)) / float32(count) - mean * mean
    half_range = float32(_SIGMAS) * square_root(max(variance, float32(_MIN_VARIANCE)))
    darkest = uint8(max(to_int32(mean - half_range + float32(1)), 0))
    brightest = uint8(min(to_int32(mean + half_range), 255))
    gain = uint16(to_int32(float32(255 * 128) / half_range))
    for block in range(int32(count >> 4)):
        clipped = clamp(load(pixels, 16 * block, 16), darkest, brightest) - darkest
        store(pixels, 16 * block, convert(convert(clipped, uint16) * gain >> 8, uint8))


@kernel
def descend(splits: Pointer[uint32], pixels: Bytes, node: int32) -> int32:
    """Return child 2 * node + 1 if the node's first pixel less its second exceeds its threshold, or else 2 * node."""
    split = splits[node]
    first = pixels[split >> (32 - layout.PIXEL_BITS)]
    second = pixels[(split >> layout.BIAS_BITS) & (layout.PIXEL_SLOTS - 1)]
    # The low bits hold 511 less the threshold, so bit 9 of this sum is the comparison, with no branch.
    return int32(node << 1 | (split + first - second) >> (layout.BIAS_BITS - 1) & 1)


@separate_kernel
def walk_trees(splits: Pointer[uint32], pixels: Bytes, trees: int32, depth: int32, reached: Ints) -> None:
    """Write the node that each tree ends at. The forest is one heap, in which tree t's root is node `trees + t`."""
    root = trees
    for _ in range(int32(trees >> 2)):
        # Four trees at once, so that one's loads overlap the others' arithmetic.
        first, second, third, fourth = root, int32(root + 1), int32(root + 2), int32(root + 3)
        for _ in range(depth):
            first, second = descend(splits, pixels, first), descend(splits, pixels, second)
            third, fourth = descend(splits, pixels, third), descend(splits, pixels, fourth)
        reached[0], reached[1], reached[2], reached[3] = first, second, third, fourth
        root, reached = int32(root + 4), advance(reached, 4)


@kernel
def sum_columns(leaves: Pointer[int8], components: int, reached: Ints, trees: int, columns: int, out: Shorts) -> None:
    sums = broadcast(int16(0), columns)
    for _ in range(int32(trees >> 2)):
        for index in range(4):
            sums += convert(load(leaves, reached[index] * components, columns), int16)
        reached = advance(reached, 4)
    store(out, 0, sums)


@separate_kernel
def sum_leaves(leaves: Pointer[int8], components: int32, reached: Ints, trees: int32, out: Shorts) -> None:
    """Write the sum of the rows `reached` of the (nodes, components) matrix `leaves`, 32 columns at a time."""
    for block in range(int32(components >> 5)):
        sum_columns(advance(leaves, 32 * block), components, reached, trees, 32, advance(out, 32 * block))
    if components & 16:
        sum_columns(advance(leaves, components - 16), components, reached, trees, 16, advance(out, components - 16))


@separate_kernel
def move_shape(basis: Shorts, weights: Shorts, count: int32, x_axis: complex64, shape: Floats, points: int32) -> None:
    """Add `x_axis` times the weighted sum of `count` basis shapes. The basis is (points / 8, count, 2, 8)."""
    a, b = x_axis.real, x_axis.imag
    for _ in range(int32(points >> 3)):
        right, down, weight = broadcast(int32(0), 8), broadcast(int32(0), 8), weights
        for _ in range(int32(count >> 3)):
            for index in range(8):
                factor = convert(broadcast(weight[index], 8), int32)
                right += convert(load(basis, 16 * index, 8), int32) * factor
                down += convert(load(basis, 16 * index + 8, 8), int32) * factor
            basis, weight = advance(basis, 128), advance(weight, 8)
        u, v = convert(right, float32), convert(down, float32)
        store(shape, 0, load(shape, 0, 8) + (u * a - v * b))
        store(shape, points, load(shape, points, 8) + (u * b + v * a))
        shape = advance(shape, 8)


@kernel
def run_stage(
    cascade: CascadeHeader, index: int, points: int32, image: Image, left: int32, top: int32, blur: int32,
    work: Workspace,
) -> complex64:  # fmt: skip
    """Move `work.shape`, whose origin is (left, top), by one stage. Return the x axis of the frame it had before.

    `points` is the padded number of landmarks, and `blur` a radius in pixels, for which `run_cascade` trims the image.
    """
    stage = stage_at(cascade, index)
    anchors, count, depth, components = stage.anchors, stage.trees, stage.depth, stage.components
    x_axis = inner_product(at_offset(cascade, cascade.pseudo_inverse_at, float32), work.shape, points)

    pairs, blends = at_offset(cascade, stage.pairs_at, uint16), at_offset(cascade, stage.blends_at, float32)
    place_anchors(work.shape, points, pairs, blends, anchors, as_pointer(work.offsets, float32))
    place_pixels(image, left, top, x_axis, at_offset(cascade, stage.offsets_at, float32), anchors, work.offsets)
    pixels = int32(layout.PIXELS_PER_ANCHOR * anchors)
    if blur:
        gather_blurred(image, work.offsets, pixels, int32(2 * blur + 1), work.pixels)
    else:
        gather(image, work.offsets, pixels, work.pixels)
    standardise(work.pixels, pixels)

    # Both arrays are indexed by node. The first split is node `count`, and the first leaf is node `count << depth`.
    splits = advance(at_offset(cascade, stage.splits_at, uint32), -count)
    leaves = advance(at_offset(cascade, stage.leaves_at, int8), -(count << depth) * components)
    walk_trees(splits, work.pixels, count, depth, work.reached)
    sum_leaves(leaves, components, work.reached, count, work.coefficients)
    basis = at_offset(cascade, stage.basis_at, int16)
    move_shape(basis, work.coefficients, components, scaled(x_axis, stage.scale), work.shape, points)
    return x_axis


@kernel
def initial_shape(model: Model, cascade: CascadeHeader, box: OrientedBox, workspace: Bytes) -> Floats:
    """The stored initial shape, stretched over the box. It is planar, and lies in the workspace."""
    shape, points = divide_workspace(model, workspace).shape, padded(model.landmarks)
    stored = at_offset(cascade, cascade.initial_shape_at, float32)
    for block in range(int32(points >> 3)):
        x, y = load(stored, 8 * block, 8), load(stored, points + 8 * block, 8)
        store(shape, 8 * block, x * box.across.real + y * box.down.real + box.corner.real)
        store(shape, points + 8 * block, x * box.across.imag + y * box.down.imag + box.corner.imag)
    return shape


@kernel
def run_cascade(
    model: Model, cascade: CascadeHeader, image: Image, box: OrientedBox, shape: Floats, workspace: Bytes
) -> None:
    """Move `shape` through every stage. On a very large face, or for a noisy camera, pixels are read through a blur."""
    own, points = divide_workspace(model, workspace), padded(model.landmarks)
    work = Workspace(own.pixels, own.coefficients, shape, own.offsets, own.reached)
    widest = min(int32(layout.MAX_BLUR), int32(min(image.width, image.height) - 1 >> 1))
    blur = int32(min(max(to_int32(length(box.across) * float32(1 / layout.BOX_PER_BLUR)), model.min_blur), widest))
    # The blur's window is addressed by its top-left pixel, and must lie wholly in the image.
    image, left, top = subimage(image, int32(0), int32(2 * blur)), int32(box.left - blur), int32(box.top - blur)
    for index in range(cascade.stages):
        run_stage(cascade, index, points, image, left, top, blur, work)
