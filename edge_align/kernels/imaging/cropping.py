"""Resampling a rotated and scaled square of the caller's image, as a network's input."""

from edge_align.kernels import layout
from edge_align.kernels.imaging.pixels import Image, byte_offsets, gather, subimage
from edge_align.kernels.primitives.decorators import kernel, separate_kernel
from edge_align.kernels.primitives.functions import to_float32, to_int32
from edge_align.kernels.primitives.geometry import length, point
from edge_align.kernels.primitives.pointers import address, advance, at_address, on_stack
from edge_align.kernels.primitives.vectors import Vector, broadcast, convert, load, maximum, store
from edge_align.kernels.records import Frame
from edge_align.kernels.types import Bytes, Pointer, complex64, float32, int32, uint8, uint16, uint64

_FRACTION_BITS = 14  # Source coordinates are in fixed point.
_ONE = 1 << _FRACTION_BITS
_FEW, _MORE, _MOST = layout.TAP_PATTERNS
_MAX_TAPS = _MOST[0]
_MAX_READS = 16 * _MAX_TAPS  # Pixels are made in blocks of 16.
_MAX_ROW_READS = 8 * layout.TILE_SIDE

FEWEST_TAPS, TAPS_BY_SIZE = int32(1), int32(0)  # Typed, as Numba compiles a function anew for each literal argument.

Ints = Pointer[int32]
Fixed = tuple[int32, int32]  # x and y, in fixed point.


@kernel
def place_taps(step: complex64, xs: Ints, ys: Ints, mode: int32) -> int32:
    """Write each tap's offset from its crop pixel's centre, and return their number. `step` is one crop pixel."""
    scale = length(step)
    few = mode == FEWEST_TAPS or scale <= float32(_FEW[2])
    taps, skip, _ = _FEW if few else _MORE if scale <= float32(_MORE[2]) else _MOST
    # The taps span at least one source pixel, which interpolates a small face.
    spacing = float32(_ONE) / (to_float32(2 * taps) * min(max(scale, float32(1e-3)), float32(1)))
    for tap in range(int32(taps)):
        u = to_float32(2 * tap + 1 - taps) * spacing
        v = to_float32(2 * (tap * skip + 1 & taps - 1) + 1 - taps) * spacing
        xs[tap], ys[tap] = to_int32(u * step.real - v * step.imag), to_int32(u * step.imag + v * step.real)
    return int32(taps)


@kernel
def lies_inside(image: Image, left: int32, top: int32, frame: Frame) -> bool:
    """Whether no tap needs clamping, with a margin for rounding and for the taps of a small face."""
    x, y = frame.centre.real + float32(left), frame.centre.imag + float32(top)
    radius = abs(frame.x_axis.real) + abs(frame.x_axis.imag) + float32(3)
    return radius <= x <= float32(image.width) - radius and radius <= y <= float32(image.height) - radius


@kernel
def tap_offsets(image: Image, xs: Vector, ys: Vector, tap_xs: Ints, tap_ys: Ints, out: Ints, inside: bool) -> None:
    """Write the (8, 16) byte offsets of 8 taps around each of the 16 points (xs, ys)."""
    for tap in range(8):
        columns, rows = xs + tap_xs[tap] >> _FRACTION_BITS, ys + tap_ys[tap] >> _FRACTION_BITS
        offsets = rows * image.stride + columns * image.step if inside else byte_offsets(image, columns, rows)
        store(out, 16 * tap, offsets)


@kernel
def fixed_point(position: complex64) -> Fixed:
    return to_int32(position.real * float32(_ONE)), to_int32(position.imag * float32(_ONE))


@separate_kernel
def sample_grid(
    image: Image, first: Fixed, across: Fixed, down: Fixed, footprint: complex64, columns: int32, rows: int32,
    out: Pointer[uint16], peaks: Bytes,
) -> None:  # fmt: skip
    """Write a (rows, columns) grid as `crop` does with 8 taps, and unless `peaks` is null each pixel's brightest tap.

    The steps `across` and `down` each lie along an axis of the image, so every row has the first row's offsets plus a
    constant for each tap. The taps span `footprint`. `columns` is a multiple of 8, up to TILE_SIDE.
    """
    tap_xs, tap_ys, shifts = on_stack(int32, 8), on_stack(int32, 8), on_stack(int32, 8)
    offsets, samples = on_stack(int32, _MAX_ROW_READS), on_stack(uint8, _MAX_ROW_READS)
    place_taps(footprint, tap_xs, tap_ys, FEWEST_TAPS)
    for lane in range(8):
        shifts[lane] = lane
    lanes, xs, ys = load(shifts, 0, 8), load(tap_xs, 0, 8) + first[0], load(tap_ys, 0, 8) + first[1]
    for tap in range(8):
        for block in range(int32(columns >> 3)):
            x, y = (lanes + 8 * block) * across[0] + first[0], (lanes + 8 * block) * across[1] + first[1]
            found = byte_offsets(image, x + tap_xs[tap] >> _FRACTION_BITS, y + tap_ys[tap] >> _FRACTION_BITS)
            store(offsets, layout.TILE_SIDE * tap + 8 * block, found)
    origins = byte_offsets(image, xs >> _FRACTION_BITS, ys >> _FRACTION_BITS)
    for _ in range(rows):
        store(shifts, 0, byte_offsets(image, xs >> _FRACTION_BITS, ys >> _FRACTION_BITS) - origins)
        xs, ys = xs + down[0], ys + down[1]
        for tap in range(8):
            at = layout.TILE_SIDE * tap
            gather(subimage(image, shifts[tap], int32(0)), advance(offsets, at), columns, advance(samples, at))
        for block in range(int32(columns >> 3)):
            sums = broadcast(uint16(0), 8)
            for tap in range(8):
                sums += convert(load(samples, layout.TILE_SIDE * tap + 8 * block, 8), uint16)
            store(out, 0, sums * (layout.CROP_UNIT // 8))
            out = advance(out, 8)
        for block in range(int32(columns >> 3 if address(peaks) else 0)):
            peak = broadcast(uint8(0), 8)
            for tap in range(8):
                peak = maximum(peak, load(samples, layout.TILE_SIDE * tap + 8 * block, 8))
            store(peaks, 0, peak)
            peaks = advance(peaks, 8)


@kernel
def place_crop(left: int32, top: int32, frame: Frame, side: int32) -> tuple[complex64, Fixed]:
    """Return one crop pixel's step, and the first one's centre plus half a source pixel so that truncation rounds."""
    step = point(frame.x_axis.real * float32(2) / float32(side), frame.x_axis.imag * float32(2) / float32(side))
    (step_x, step_y), (x, y), half = fixed_point(step), fixed_point(frame.centre), (side >> 1) - 1
    first_x = int32(x + left * _ONE + (_ONE - step_x + step_y >> 1) - half * (step_x - step_y))
    first_y = int32(y + top * _ONE + (_ONE - step_x - step_y >> 1) - half * (step_x + step_y))
    return step, (first_x, first_y)


@kernel
def crop_tile(image: Image, left: int32, top: int32, frame: Frame, out: Pointer[uint16]) -> None:
    """As `crop` with TILE_SIDE and FEWEST_TAPS, but faster. The frame's x axis must lie along an axis of the image."""
    side = int32(layout.TILE_SIDE)
    step, first = place_crop(left, top, frame, side)
    x, y = fixed_point(step)
    sample_grid(image, first, (x, y), (int32(-y), x), step, side, side, out, at_address(uint64(0)))


@separate_kernel
def crop(image: Image, left: int32, top: int32, frame: Frame, side: int32, out: Pointer[uint16], mode: int32) -> None:
    """Write the square [-1, 1] of `frame` to `out`, as (side, side) grey levels times CROP_UNIT.

    The frame is measured from the pixel (left, top), and `side` is a multiple of 16. Each output pixel is the mean of
    8, 16 or 32 nearest-pixel taps, clamped to the image. The `mode` FEWEST_TAPS fixes that at 8, and so the cost.
    """
    step, (first_x, first_y) = place_crop(left, top, frame, side)
    step_x, step_y = fixed_point(step)
    tap_xs, tap_ys = on_stack(int32, _MAX_TAPS), on_stack(int32, _MAX_TAPS)
    offsets, samples = on_stack(int32, _MAX_READS), on_stack(uint8, _MAX_READS)
    taps, inside = place_taps(step, tap_xs, tap_ys, mode), lies_inside(image, left, top, frame)
    for lane in range(16):
        offsets[lane] = lane
    lanes = load(offsets, 0, 16)
    for row in range(side):
        xs, ys = lanes * step_x + (first_x - row * step_y), lanes * step_y + (first_y + row * step_x)
        blocks_left = int32(side >> 4)
        while blocks_left:
            # As many blocks as the buffers hold, since a load that closely follows a narrower store must wait for it.
            blocks, at = int32(min(blocks_left, int32(_MAX_TAPS // 8 >> (taps >> 4)))), offsets
            for _ in range(blocks):
                for group in range(int32(taps >> 3)):
                    if inside:  # Decided out here, so that each case is compiled by itself.
                        tap_offsets(image, xs, ys, advance(tap_xs, 8 * group), advance(tap_ys, 8 * group), at, True)
                    else:
                        tap_offsets(image, xs, ys, advance(tap_xs, 8 * group), advance(tap_ys, 8 * group), at, False)
                    at = advance(at, 8 * 16)
                xs, ys = xs + 16 * step_x, ys + 16 * step_y
            gather(image, offsets, int32(16 * taps * blocks), samples)
            unread = samples
            for _ in range(blocks):
                sums = broadcast(uint16(0), 16)
                for _ in range(int32(taps >> 3)):
                    for tap in range(8):
                        sums += convert(load(unread, 16 * tap, 16), uint16)
                    unread = advance(unread, 8 * 16)
                store(out, 0, sums * (layout.CROP_UNIT // 8 >> (taps >> 4)))  # Times CROP_UNIT / taps.
                out = advance(out, 16)
            blocks_left = int32(blocks_left - blocks)
