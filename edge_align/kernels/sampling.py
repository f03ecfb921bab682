"""Reading grey levels from the caller's pixels, in place."""

from typing import NamedTuple

from numpy import float32, int32, int64, uint8, uint16, uint32

from edge_align.kernels import layout
from edge_align.kernels.layout import PixelFormat, Status
from edge_align.kernels.pointers import Pointer, address, advance, kernel, not_inlined, separate_kernel
from edge_align.kernels.vectors import Lanes, at_least, at_most, convert, load, repeat, square_root, store, total

# OpenCV's weights, so that a colour image and its `cvtColor` grey give the same points.
RED, GREEN, BLUE, LUMA_BITS = 9798, 19235, 3735, 15

SPREADS_KEPT = 3.2  # Standard deviations each side of the mean that standardised levels span.
LEAST_VARIANCE = 0.25  # Keeps a flat patch flat.
MAX_TAPS = 8


class Image(NamedTuple):
    pixels: Pointer  # The first luma sample, or the first colour sample.
    width: int32
    height: int32
    stride: int32
    step: int32  # Bytes from one pixel to the next; colour takes 3 or more.
    first_weight: int32
    third_weight: int32


@kernel
def describe_image(pixels: Pointer, width: int32, height: int32, stride: int32, pixel_format: int) -> Image:
    step = 1
    if pixel_format >= PixelFormat.RGBA:
        step = 4
    elif pixel_format >= PixelFormat.RGB:
        step = 3
    elif pixel_format >= PixelFormat.YUYV:
        step = 2
    red_first = pixel_format == PixelFormat.RGB or pixel_format == PixelFormat.RGBA
    first, third = (RED, BLUE) if red_first else (BLUE, RED)
    luma_at = 1 if pixel_format == PixelFormat.UYVY else 0
    return Image(advance(pixels, luma_at), width, height, stride, int32(step), int32(first), int32(third))


@kernel
def check_image(pixels: Pointer, image: Image, pixel_format: int) -> Status:
    if address(pixels) == 0:
        return Status.BAD_ARGUMENT
    if not (0 <= pixel_format <= PixelFormat.BGRA and 1 <= image.width <= layout.MAX_IMAGE_SIDE):
        return Status.BAD_IMAGE
    if not 1 <= image.height <= layout.MAX_IMAGE_SIDE:
        return Status.BAD_IMAGE
    row_bytes = abs(int64(image.stride))
    if row_bytes < image.width * image.step or row_bytes * image.height > layout.MAX_IMAGE_BYTES:
        return Status.BAD_IMAGE
    return Status.OK


@kernel
def check_box(box: Pointer, image: Image) -> Status:
    left, top, width, height = box[0], box[1], box[2], box[3]
    least, most, far = float32(1), float32(layout.MAX_BOX_SIDE), float32(1e30)
    if not (least <= width <= most and least <= height <= most and abs(left) < far and abs(top) < far):
        return Status.BAD_BOX
    if left >= float32(image.width) or top >= float32(image.height) or left <= -width or top <= -height:
        return Status.BOX_OFF_IMAGE
    return Status.OK


@kernel
def byte_offsets(image: Image, columns: Lanes, rows: Lanes) -> Lanes:
    """Where these pixels lie; those outside take the nearest edge pixel."""
    columns = at_most(at_least(columns, 0), image.width - 1)
    rows = at_most(at_least(rows, 0), image.height - 1)
    return rows * image.stride + columns * image.step


@kernel
def colour_luma(image: Image, offset: int) -> uint8:
    pixel = advance(image.pixels, offset)
    weighted = image.first_weight * int32(pixel[0]) + GREEN * int32(pixel[1]) + image.third_weight * int32(pixel[2])
    return uint8(uint32(weighted + (1 << LUMA_BITS - 1)) >> LUMA_BITS)


@separate_kernel
def read_levels(image: Image, offsets: Pointer, count: int, levels: Pointer) -> None:
    """The grey level at each of `count` offsets, a multiple of 8."""
    not_inlined()
    for _ in range(int32(count >> 3)):
        if image.step < 3:
            for index in range(8):
                levels[index] = image.pixels[offsets[index]]
        else:
            for index in range(8):
                levels[index] = colour_luma(image, offsets[index])
        offsets, levels = advance(offsets, 8), advance(levels, 8)


@separate_kernel
def standardise(levels: Pointer, count: int) -> None:
    """Give `count` levels, a multiple of 16, a fixed spread, so that exposure does not change their differences."""
    not_inlined()
    sums, squares = repeat(uint16(0), 16), repeat(uint32(0), 16)
    for block in range(int32(count >> 4)):
        wide = convert(load(levels, 16 * block, 16), uint16)
        sums += wide
        squares += convert(wide * wide, uint32)
    mean = float32(total(convert(sums, uint32))) / float32(count)
    variance = float32(total(squares)) / float32(count) - mean * mean
    reach = float32(SPREADS_KEPT) * square_root(max(variance, float32(LEAST_VARIANCE)))
    darkest = uint8(max(whole(mean - reach + float32(1)), 0))
    brightest = uint8(min(whole(mean + reach), 255))
    gain = uint16(whole(float32(255 * 128) / reach))
    for block in range(int32(count >> 4)):
        kept = at_most(at_least(load(levels, 16 * block, 16), darkest), brightest) - darkest
        store(levels, 16 * block, convert(convert(kept, uint16) * gain >> 8, uint8))


@kernel
def whole(number: float32) -> int32:
    """`int(number)` without the 64-bit conversion, which a 32-bit processor takes from a library."""
    return total(convert(repeat(number, 1), int32))


@kernel
def level_at(image: Image, column: int, row: int) -> float32:
    offset = total(byte_offsets(image, repeat(int32(column), 1), repeat(int32(row), 1)))
    return float32(image.pixels[offset] if image.step < 3 else colour_luma(image, offset))


@kernel
def bilinear(image: Image, x: float32, y: float32) -> float32:
    x, y = min(max(x, float32(0)), float32(image.width)), min(max(y, float32(0)), float32(image.height))
    column, row = whole(x), whole(y)
    across, down = x - float32(column), y - float32(row)
    upper, lower = level_at(image, column, row), level_at(image, column, row + 1)
    upper += across * (level_at(image, column + 1, row) - upper)
    lower += across * (level_at(image, column + 1, row + 1) - lower)
    return upper + down * (lower - upper)


@kernel
def crop(image: Image, frame: Pointer, side: int, out: Pointer) -> None:
    """The square [-1, 1] of a frame (x, y, a, b) as side x side levels. Large faces are averaged, not skipped over."""
    pitch = float32(2) * square_root(frame[2] * frame[2] + frame[3] * frame[3]) / float32(side)
    taps = int32(min(max(whole(pitch + float32(0.5)), 1), MAX_TAPS))
    tick = float32(2) / float32(side * taps)
    for row in range(side):
        for column in range(side):
            light = float32(0)
            for down in range(taps):
                v = (float32(row * taps + down) + float32(0.5)) * tick - float32(1)
                for across in range(taps):
                    u = (float32(column * taps + across) + float32(0.5)) * tick - float32(1)
                    light += bilinear(
                        image, frame[0] + frame[2] * u - frame[3] * v, frame[1] + frame[3] * u + frame[2] * v
                    )
            out[row * side + column] = light / float32(taps * taps)
