"""int8 convolution. Each block of 16 output channels is made a band of rows at a time, in two steps.

`accumulate` sums the products in int32, and `requantise_*` scales the sums to the next tensor while they are in cache.
"""

from typing import NamedTuple

from edge_align.kernels import layout
from edge_align.kernels.file_records import LayerRecord, NetworkHeader
from edge_align.kernels.network import tiles
from edge_align.kernels.network.tensors import Tensor, clear_border, layer_at, output_layer, tensor_at
from edge_align.kernels.primitives.decorators import kernel, separate_kernel
from edge_align.kernels.primitives.pointers import advance, as_pointer, at_offset, on_stack
from edge_align.kernels.primitives.vectors import Vector, convert, load, store
from edge_align.kernels.types import Bytes, Floats, Pointer, float32, int8, int16, int32

BAND_PIXELS = layout.MAX_LAYER_SIDE  # A band holds at least one row.
MAX_REGISTER_TILE = 8
_MAX_STARTS = BAND_PIXELS + MAX_REGISTER_TILE

Ints = Pointer[int32]
Weights = Pointer[int8]


class Window(NamedTuple):
    """How a layer's filter lies over its source tensor. All distances are in bytes."""

    corner: Bytes  # Under the filter's top-left weight, for the first output pixel.
    pitch: int32  # From one source row to the next.
    rows: int32  # The filter's.
    row_bytes: int32  # What one of its rows covers: columns x source channels, rounded up to 4.
    band_rows: int32  # Output rows in a band.
    band_step: int32  # From one band's corner to the next's.
    starts: Ints  # From a band's corner to that of each of its output pixels.
    bounded: bool  # Whether the network's weights are.


class Step(NamedTuple):
    """Which version of `tiles.multiply_add` to use. It must be a constant once the kernels are inlined."""

    depth: int32  # The inputs of each pixel that it takes.
    bounded: bool


@kernel
def padding_of(extent: int, stride: int) -> int32:
    return int32(int32(extent) - int32(stride) + 1 >> 1)


@kernel
def row_bytes_of(columns: int32, channels: int32) -> int32:
    return int32(columns * channels + layout.RUN_BLOCK - 1 & -layout.RUN_BLOCK)


@kernel
def window_of(network: NetworkHeader, layer: LayerRecord, workspace: Bytes, starts: Ints) -> Window:
    source, stride, side = tensor_at(network, layer.source, workspace), int32(layer.stride), layer.side
    band_rows = side if side * side <= BAND_PIXELS else int32(side & -side)  # It must divide the side.
    while band_rows * side > BAND_PIXELS:
        band_rows = int32(band_rows >> 1)
    for row in range(band_rows):
        for column in range(side):
            starts[row * side + column] = stride * (row * source.pitch + column * source.channels)
    for spare in range(MAX_REGISTER_TILE):  # The last tile may hang over the band's end.
        starts[band_rows * side + spare] = 0
    padding = padding_of(layer.rows, stride) * source.pitch + padding_of(layer.columns, stride) * source.channels
    row_bytes, band_step = row_bytes_of(layer.columns, source.channels), int32(band_rows * stride * source.pitch)
    corner, bounded = advance(source.first, -padding), layer_at(network, 0).opcode & layout.BOUNDED_WEIGHTS != 0
    return Window(corner, source.pitch, layer.rows, row_bytes, band_rows, band_step, starts, bounded)


@kernel
def depth_of(window: Window) -> int32:
    """The inputs of each pixel in one step. Only a layer that reads the crop has rows that are too short for 16."""
    return int32(tiles.tile_depth() if window.row_bytes & 15 == 0 else 4)


@kernel
def sum_window(window: Window, weights: Weights, sums: tiles.Tile, inputs: tiles.Tile, step: Step) -> tiles.Tile:
    """Add the products under the filter to each pixel's accumulators. The weights are (rows, row_bytes / 4, 16, 4)."""
    sums, rows = tiles.pack(sums, weights, inputs, step.depth, step.bounded)[0], window.rows
    while True:
        left = window.row_bytes
        while True:
            sums, weights, inputs = tiles.multiply_add(sums, weights, inputs, step.depth, step.bounded)
            left = int32(left - step.depth)
            if left == 0:
                break
        inputs, rows = tiles.advance_all(inputs, window.pitch - window.row_bytes), int32(rows - 1)
        if rows == 0:
            return tiles.unpack(sums, weights, inputs, step.depth, step.bounded)[0]


@kernel
def sum_band(
    window: Window, corner: Bytes, pixels: int32, weights: Weights, biases: Ints, out: Ints, size: int, step: Step
) -> None:
    starts = window.starts
    while pixels > 0:
        tile = tiles.start_tile(load(biases, 0, 16), size)
        tiles.store_tile(out, sum_window(window, weights, tile, tiles.tile_inputs(tile, corner, starts), step))
        starts, out, pixels = advance(starts, size), advance(out, 16 * size), int32(pixels - size)


@kernel
def sum_tiles(
    window: Window, corner: Bytes, pixels: int32, weights: Weights, biases: Ints, out: Ints, size: int
) -> None:
    # Decided out here, so that each case is compiled by itself.
    if window.bounded and tiles.bounded_depth() and window.row_bytes & tiles.bounded_depth() - 1 == 0:
        sum_band(window, corner, pixels, weights, biases, out, size, Step(tiles.bounded_depth(), True))
    elif depth_of(window) == 16:
        sum_band(window, corner, pixels, weights, biases, out, size, Step(int32(16), False))
    else:
        sum_band(window, corner, pixels, weights, biases, out, size, Step(int32(4), False))


@separate_kernel
def accumulate(window: Window, corner: Bytes, pixels: int32, weights: Weights, biases: Ints, out: Ints) -> None:
    """Write the (pixels, 16) accumulators of the band at `corner`, and up to a tile's worth of junk after them."""
    if tiles.tile_pixels() == 8:  # A tile's size must be a literal. Two of these branches are compiled away.
        sum_tiles(window, corner, pixels, weights, biases, out, 8)
    elif tiles.tile_pixels() == 4:
        sum_tiles(window, corner, pixels, weights, biases, out, 4)
    else:
        sum_tiles(window, corner, pixels, weights, biases, out, 2)


@separate_kernel
def accumulate_one(window: Window, weights: Weights, biases: Ints, out: Ints) -> None:
    """The same for a layer with one output pixel, which cannot fill a tile."""
    step = Step(depth_of(window), False)
    tiles.store_tile(out, sum_window(window, weights, (load(biases, 0, 16),), (window.corner,), step))


@kernel
def requantise(sums: Vector, scales: Vector) -> Vector:
    """From accumulators to activations, with the ReLU. The biases hold 0.5, so truncation rounds to nearest."""
    return tiles.activations(convert(sums, float32) * scales)


@separate_kernel
def requantise_rows(sums: Ints, scales: Floats, rows: int32, target: Tensor, out: Bytes) -> None:
    scale = load(scales, 0, 16)
    for _ in range(rows):
        pixel, left = out, target.side
        while left:
            store(pixel, 0, requantise(load(sums, 0, 16), scale))
            sums, pixel, left = advance(sums, 16), advance(pixel, target.channels), int32(left - 1)
        out = advance(out, target.pitch)


@separate_kernel
def requantise_skip_row(
    sums: Ints, scales: Floats, target: Tensor, out: Bytes, skip: Bytes, skip_weights: Pointer[int16], shift: int32
) -> None:
    """One row, after adding a row of an earlier tensor. `shift` is 1 if that has half the side, and else 0."""
    scale = load(scales, 0, 16)
    for column in range(target.side):
        earlier = convert(load(as_pointer(skip, int8), int32(column >> shift) * target.channels, 16), int32)
        # The weights are loaded each time, or the A9 would hold them widened, and run out of registers.
        store(out, 0, requantise(load(sums, 0, 16) + earlier * convert(load(skip_weights, 0, 16), int32), scale))
        sums, out = advance(sums, 16), advance(out, target.channels)


@separate_kernel
def convolve(network: NetworkHeader, index: int32, workspace: Bytes, sums: Ints) -> None:
    """Make tensor `index` from its source and skip tensors. `sums` is scratch for one band's accumulators."""
    layer, target = layer_at(network, index), tensor_at(network, index, workspace)
    window = window_of(network, layer, workspace, on_stack(int32, _MAX_STARTS))
    skip = tensor_at(network, layer.skip, workspace)
    shift, weights = int32(skip.side < target.side), at_offset(network, layer.weights_at, int8)
    biases, scales = at_offset(network, layer.biases_at, int32), at_offset(network, layer.scales_at, float32)
    clear_border(target)
    for block in range(int32(target.channels >> 4)):
        skip_weights = advance(at_offset(network, layer.skip_weights_at, int16), 16 * block)
        corner, top = window.corner, int32(0)
        while top < target.side:
            if target.side == 1:
                accumulate_one(window, weights, biases, sums)
            else:
                accumulate(window, corner, int32(window.band_rows * target.side), weights, biases, sums)
            out = advance(target.first, top * target.pitch + 16 * block)
            if layer.skip == 0:
                requantise_rows(sums, scales, window.band_rows, target, out)
            else:
                for row in range(window.band_rows):
                    earlier = advance(skip.first, (int32(top + row) >> shift) * skip.pitch + 16 * block)
                    row_sums, row_out = advance(sums, 16 * row * target.side), advance(out, row * target.pitch)
                    requantise_skip_row(row_sums, scales, target, row_out, earlier, skip_weights, shift)
            corner, top = advance(corner, window.band_step), int32(top + window.band_rows)
        weights = advance(weights, 16 * window.rows * window.row_bytes)
        biases, scales = advance(biases, 16), advance(scales, 16)


@separate_kernel
def run_output_layer(network: NetworkHeader, workspace: Bytes, block: int32, sums: Ints) -> None:
    """Write the (side, side, 16) accumulators of the output layer's channels from 16 x `block` on."""
    layer = output_layer(network)
    window, side = window_of(network, layer, workspace, on_stack(int32, _MAX_STARTS)), layer.side
    weights = advance(at_offset(network, layer.weights_at, int8), 16 * block * window.rows * window.row_bytes)
    biases, corner, top = advance(at_offset(network, layer.biases_at, int32), 16 * block), window.corner, int32(0)
    while top < side:
        accumulate(window, corner, int32(window.band_rows * side), weights, biases, advance(sums, 16 * top * side))
        corner, top = advance(corner, window.band_step), int32(top + window.band_rows)
