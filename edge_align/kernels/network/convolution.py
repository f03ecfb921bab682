"""int8 convolutions over 7-bit tensors, held row by row with channels innermost, inside a border."""

from typing import NamedTuple

from numpy import float32, int8, int16, int32, uint8, uint32

from edge_align.kernels import layout
from edge_align.kernels.layout import TensorField
from edge_align.kernels.network.tiles import (
    Tile,
    advance_all,
    multiply_add,
    start_tile,
    store_tile,
    tile_inputs,
    tile_pixels,
)
from edge_align.kernels.primitives.pointers import (
    Pointer,
    advance,
    as_pointer,
    kernel,
    not_inlined,
    on_stack,
    section,
    separate_kernel,
)
from edge_align.kernels.primitives.vectors import Lanes, at_least, at_most, convert, load, repeat, store

BAND_PIXELS = 64  # Sums are finished a band of rows at a time, while they are in the cache.
WIDEST_TILE = 8


class Tensor(NamedTuple):
    first: Pointer  # The top-left pixel, inside the border.
    side: int32
    channels: int32
    pitch: int32


class Window(NamedTuple):
    """How a layer reads its source. Each of a kernel's `rows` lies over `run` bytes."""

    corner: Pointer
    pitch: int32
    rows: int32
    run: int32
    band_rows: int32
    band_step: int32
    starts: Pointer  # For each pixel of a band, from the corner.


@kernel
def tensor_record(network: Pointer, index: int) -> Pointer:
    return advance(as_pointer(network, uint32), layout.NET_WORDS + layout.TENSOR_WORDS * index)


@kernel
def border_of(index: int) -> int32:
    return int32(layout.CROP_BORDER if index == 0 else 1)


@kernel
def tensor_at(network: Pointer, index: int, memory: Pointer) -> Tensor:
    record, border = tensor_record(network, index), border_of(index)
    side, channels = int32(record[TensorField.SIDE]), int32(record[TensorField.CHANNELS])
    pitch = int32((side + 2 * border) * channels)
    return Tensor(advance(memory, record[TensorField.PLACE] + border * (pitch + channels)), side, channels, pitch)


@kernel
def padding_of(extent: int, stride: int) -> int32:
    return int32(int32(extent) - int32(stride) + 1 >> 1)


@kernel
def run_of(columns: int, channels: int) -> int32:
    return int32(int32(columns) * int32(channels) + layout.RUN_BLOCK - 1 & -layout.RUN_BLOCK)


@kernel
def open_window(network: Pointer, layer: Pointer, memory: Pointer, starts: Pointer) -> Window:
    source = tensor_at(network, layer[TensorField.SOURCE], memory)
    rows, columns = int32(layer[TensorField.ROWS]), int32(layer[TensorField.COLUMNS])
    stride, side = int32(layer[TensorField.STRIDE]), int32(layer[TensorField.SIDE])
    band_rows = side if side * side <= BAND_PIXELS else int32(side & -side)
    while band_rows * side > BAND_PIXELS:
        band_rows = int32(band_rows >> 1)
    for row in range(band_rows):
        for column in range(side):
            starts[row * side + column] = stride * (row * source.pitch + column * source.channels)
    for spare in range(WIDEST_TILE):  # The last tile may hang over the band's end.
        starts[band_rows * side + spare] = 0
    corner = -padding_of(rows, stride) * source.pitch - padding_of(columns, stride) * source.channels
    run, band_step = run_of(columns, source.channels), int32(band_rows * stride * source.pitch)
    return Window(advance(source.first, corner), source.pitch, rows, run, band_rows, band_step, starts)


@kernel
def sum_window(window: Window, weights: Pointer, sums: Tile, inputs: Tile) -> Tile:
    """Weights are (rows, run / 4, 16, 4)."""
    rows = window.rows
    while True:
        left = int32(window.run >> 2)
        while True:
            sums = multiply_add(sums, weights, inputs)
            weights, inputs, left = advance(weights, 64), advance_all(inputs, 4), int32(left - 1)
            if left == 0:
                break
        inputs, rows = advance_all(inputs, window.pitch - window.run), int32(rows - 1)
        if rows == 0:
            return sums


@kernel
def sum_tiles(
    window: Window, corner: Pointer, pixels: int32, weights: Pointer, biases: Pointer, out: Pointer, size: int
) -> None:
    starts = window.starts
    while pixels > 0:
        tile = start_tile(load(biases, 0, 16), size)
        store_tile(out, sum_window(window, weights, tile, tile_inputs(tile, corner, starts)))
        starts, out, pixels = advance(starts, size), advance(out, 16 * size), int32(pixels - size)


@separate_kernel
def accumulate(window: Window, corner: Pointer, pixels: int32, weights: Pointer, biases: Pointer, out: Pointer) -> None:
    """16 channels' sums for each pixel of the band at `corner`."""
    not_inlined()
    if tile_pixels() == 8:
        sum_tiles(window, corner, pixels, weights, biases, out, 8)
    elif tile_pixels() == 4:
        sum_tiles(window, corner, pixels, weights, biases, out, 4)
    else:
        sum_tiles(window, corner, pixels, weights, biases, out, 2)


@separate_kernel
def accumulate_one(window: Window, weights: Pointer, biases: Pointer, out: Pointer) -> None:
    """The same for a dense layer, which has no tile to fill."""
    not_inlined()
    store_tile(out, sum_window(window, weights, (load(biases, 0, 16),), (window.corner,)))


@kernel
def to_levels(sums: Lanes, gain: Lanes) -> Lanes:
    """The biases hold half a level, so cutting rounds."""
    levels = convert(convert(sums, float32) * gain, int32)
    return convert(at_most(at_least(levels, 0), layout.MAX_ACTIVATION), uint8)


@separate_kernel
def finish_rows(sums: Pointer, gains: Pointer, rows: int32, target: Tensor, out: Pointer) -> None:
    not_inlined()
    gain = load(gains, 0, 16)
    for _ in range(rows):
        pixel = out
        for _ in range(target.side):
            store(pixel, 0, to_levels(load(sums, 0, 16), gain))
            sums, pixel = advance(sums, 16), advance(pixel, target.channels)
        out = advance(out, target.pitch)


@separate_kernel
def finish_row_with_skip(
    sums: Pointer, gains: Pointer, target: Tensor, out: Pointer, skip: Pointer, skip_weights: Pointer, shift: int32
) -> None:
    """`shift` is 1 where the skipped tensor has half the side."""
    not_inlined()
    gain = load(gains, 0, 16)
    for column in range(target.side):
        earlier = convert(load(as_pointer(skip, int8), int32(column >> shift) * target.channels, 16), int32)
        # The weights are loaded each time, or the A9 would hold them widened, and run out of registers.
        store(out, 0, to_levels(load(sums, 0, 16) + earlier * convert(load(skip_weights, 0, 16), int32), gain))
        sums, out = advance(sums, 16), advance(out, target.channels)


@kernel
def fill(start: Pointer, count: int, level: int) -> None:
    """`count` bytes, rounded up to a multiple of 16."""
    for block in range(int32(int32(count + 15) >> 4)):
        store(start, 16 * block, repeat(uint8(level), 16))


@kernel
def clear_border(tensor: Tensor) -> None:
    row_end = tensor.pitch - 2 * tensor.channels
    fill(advance(tensor.first, -tensor.pitch - tensor.channels), tensor.pitch + tensor.channels, 0)
    for row in range(tensor.side):
        fill(advance(tensor.first, row * tensor.pitch + row_end), 2 * tensor.channels, 0)
    fill(advance(tensor.first, tensor.side * tensor.pitch), row_end + tensor.channels, 0)


@separate_kernel
def convolve(network: Pointer, index: int32, memory: Pointer, sums: Pointer) -> None:
    """Make tensor `index`."""
    not_inlined()
    layer, target = tensor_record(network, index), tensor_at(network, index, memory)
    window = open_window(network, layer, memory, on_stack(int32, 72))
    skip = tensor_at(network, layer[TensorField.SKIP], memory)
    shift = int32(skip.side < target.side)
    weights = section(network, layer[TensorField.WEIGHTS_AT], int8)
    biases = section(network, layer[TensorField.BIASES_AT], int32)
    gains = section(network, layer[TensorField.GAINS_AT], float32)
    clear_border(target)
    for block in range(int32(target.channels >> 4)):
        skip_weights = advance(section(network, layer[TensorField.SKIP_WEIGHTS_AT], int16), 16 * block)
        corner, top = window.corner, int32(0)
        while top < target.side:
            if target.side == 1:
                accumulate_one(window, weights, biases, sums)
            else:
                accumulate(window, corner, int32(window.band_rows * target.side), weights, biases, sums)
            out = advance(target.first, top * target.pitch + 16 * block)
            if layer[TensorField.SKIP] == 0:
                finish_rows(sums, gains, window.band_rows, target, out)
            else:
                for row in range(window.band_rows):
                    earlier = advance(skip.first, (int32(top + row) >> shift) * skip.pitch + 16 * block)
                    line = advance(sums, 16 * row * target.side)
                    finish_row_with_skip(
                        line, gains, target, advance(out, row * target.pitch), earlier, skip_weights, shift
                    )
            corner, top = advance(corner, window.band_step), int32(top + window.band_rows)
        weights, biases, gains = (
            advance(weights, 16 * window.rows * window.run),
            advance(biases, 16),
            advance(gains, 16),
        )
