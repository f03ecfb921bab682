"""The square that a network looks at, read from the caller's pixels through a frame."""

from numpy import float32, int32, uint8, uint16

from edge_align.kernels import layout
from edge_align.kernels.imaging.pixels import Image, byte_offsets, exactly, read_levels, whole
from edge_align.kernels.landmarks.shapes import Frame
from edge_align.kernels.primitives.pointers import Pointer, advance, kernel, not_inlined, on_stack, separate_kernel
from edge_align.kernels.primitives.vectors import (
    Lanes,
    at_least,
    at_most,
    convert,
    load,
    repeat,
    square_root,
    store,
    total,
)

_ONE = 1 << layout.PLACE_BITS
_GROUPS, _MOST_READS = 4, 512  # Each group is 8 taps of 16 pixels.
_FEW, _MORE, _MOST = layout.TAP_PATTERNS


@kernel
def tap_places(across: float32, down: float32, xs: Pointer, ys: Pointer, quick: bool) -> int32:
    """Each tap's place from its pixel's centre, where one pixel's step is (across, down). Returns their number."""
    pitch = square_root(across * across + down * down)
    taps, step, _ = _FEW if quick or pitch <= float32(_FEW[2]) else _MORE if pitch <= float32(_MORE[2]) else _MOST
    # Taps cover a source pixel at least, which interpolates a small face.
    reach = float32(_ONE) / (exactly(2 * taps) * min(max(pitch, float32(1e-3)), float32(1)))
    for tap in range(int32(taps)):
        u, v = exactly(2 * tap + 1 - taps) * reach, exactly(2 * (tap * step + 1 & taps - 1) + 1 - taps) * reach
        xs[tap], ys[tap] = whole(u * across - v * down), whole(u * down + v * across)
    return int32(taps)


@kernel
def lies_inside(image: Image, left: int32, top: int32, frame: Frame) -> bool:
    """With room for rounding, and for the taps of a small face."""
    x, y, reach = frame[0] + float32(left), frame[1] + float32(top), abs(frame[2]) + abs(frame[3]) + float32(3)
    return bool(reach <= x <= float32(image.width) - reach and reach <= y <= float32(image.height) - reach)


@kernel
def tap_offsets(
    image: Image, xs: Lanes, ys: Lanes, tap_xs: Pointer, tap_ys: Pointer, out: Pointer, inside: bool
) -> None:
    """Byte offsets for 8 taps of the 16 pixels at (xs, ys)."""
    for tap in range(8):
        columns, rows = xs + tap_xs[tap] >> layout.PLACE_BITS, ys + tap_ys[tap] >> layout.PLACE_BITS
        store(
            out, 16 * tap, rows * image.stride + columns * image.step if inside else byte_offsets(image, columns, rows)
        )


@separate_kernel
def crop(image: Image, left: int32, top: int32, frame: Frame, side: int32, out: Pointer, quick: bool) -> None:
    """The square [-1, 1] of a frame, measured from (left, top), as side x side levels times CROP_UNIT.

    A `quick` crop takes the fewest taps however large it is, so that its cost is fixed.
    """
    not_inlined()
    x, y, a, b = frame
    across, down = a * float32(2) / float32(side), b * float32(2) / float32(side)
    tap_xs, tap_ys = on_stack(int32, 32), on_stack(int32, 32)
    offsets, levels = on_stack(int32, _MOST_READS), on_stack(uint8, _MOST_READS)
    taps, inside = tap_places(across, down, tap_xs, tap_ys, quick), lies_inside(image, left, top, frame)
    step_x, step_y, half = whole(across * float32(_ONE)), whole(down * float32(_ONE)), (side >> 1) - 1
    # The first pixel's centre, half a source pixel on, so that cutting a place rounds it.
    first_x = int32(whole(x * float32(_ONE)) + left * _ONE + (_ONE - step_x + step_y >> 1) - half * (step_x - step_y))
    first_y = int32(whole(y * float32(_ONE)) + top * _ONE + (_ONE - step_x - step_y >> 1) - half * (step_x + step_y))
    for lane in range(16):
        offsets[lane] = lane
    lanes = load(offsets, 0, 16)
    for row in range(side):
        xs, ys = lanes * step_x + (first_x - row * step_y), lanes * step_y + (first_y + row * step_x)
        left_in_row = int32(side >> 4)
        while left_in_row:
            # Several blocks at a time, as a load that closely follows a store of another width must wait for it.
            blocks, at = int32(min(left_in_row, int32(_GROUPS >> (taps >> 4)))), offsets
            for _ in range(blocks):
                for group in range(int32(taps >> 3)):
                    if inside:  # Decided out here, so that each way is compiled by itself.
                        tap_offsets(image, xs, ys, advance(tap_xs, 8 * group), advance(tap_ys, 8 * group), at, True)
                    else:
                        tap_offsets(image, xs, ys, advance(tap_xs, 8 * group), advance(tap_ys, 8 * group), at, False)
                    at = advance(at, 128)
                xs, ys = xs + 16 * step_x, ys + 16 * step_y
            read_levels(image, offsets, 16 * taps * blocks, levels)
            read = levels
            for _ in range(blocks):
                light = repeat(uint16(0), 16)
                for _ in range(int32(taps >> 3)):
                    for tap in range(8):
                        light += convert(load(read, 16 * tap, 16), uint16)
                    read = advance(read, 128)
                store(out, 0, light * (4 >> (taps >> 4)))
                out = advance(out, 16)
            left_in_row = int32(left_in_row - blocks)


@separate_kernel
def standardise_crop(levels: Pointer, side: int32, out: Pointer, pitch: int32) -> None:
    """A crop with zero mean and a fixed spread, as 7-bit rows `pitch` apart."""
    not_inlined()
    count = int32(side * side)
    sums = repeat(int32(0), 16)
    for block in range(int32(count >> 4)):
        sums += convert(load(levels, 16 * block, 16), int32)
    mean, squares = float32(total(sums)) / float32(count), repeat(float32(0), 16)
    for block in range(int32(count >> 4)):
        centred = convert(convert(load(levels, 16 * block, 16), int32), float32) - mean
        squares += centred * centred
    spread = square_root(total(squares) / float32(count)) + float32(layout.CROP_UNIT)
    gain = float32(layout.INPUT_STEPS_PER_SIGMA) / spread
    lift = float32(layout.INPUT_ZERO_POINT + 0.5) - mean * gain
    for _ in range(side):
        for block in range(int32(side >> 4)):
            scaled = convert(convert(convert(load(levels, 16 * block, 16), int32), float32) * gain + lift, int32)
            store(out, 16 * block, convert(at_most(at_least(scaled, 0), layout.MAX_ACTIVATION), uint8))
        levels, out = advance(levels, side), advance(out, pitch)
