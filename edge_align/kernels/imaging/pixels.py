"""Reading grey levels from the caller's pixels, in place."""

from typing import NamedTuple

from numpy import float32, int32, int64, uint8, uint16, uint32

from edge_align.kernels import layout
from edge_align.kernels.layout import PixelFormat, Status
from edge_align.kernels.primitives.pointers import Pointer, address, advance, kernel, not_inlined, separate_kernel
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

RED, GREEN, BLUE = layout.LUMA_WEIGHTS
SPREADS_KEPT = 3.2  # Standard deviations each side of the mean that standardised levels span.
LEAST_VARIANCE = 0.25  # Keeps a flat patch flat.


class Image(NamedTuple):
    pixels: Pointer  # The first luma sample, or the first colour sample.
    width: int32
    height: int32
    stride: int32
    step: int32  # Bytes from one pixel to the next.
    first_weight: int32  # 0 where the first byte is read alone.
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
    first = first if step > 2 else 0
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
    return uint8(uint32(weighted + (1 << layout.LUMA_BITS - 1)) >> layout.LUMA_BITS)


@separate_kernel
def read_levels(image: Image, offsets: Pointer, count: int, levels: Pointer) -> None:
    """The grey level at each of `count` offsets, a multiple of 8."""
    not_inlined()
    for _ in range(int32(count >> 3)):
        if image.first_weight == 0:
            for half in range(2):
                # Four offsets are read before any level is written, which lets the A9 load them at once.
                at, out, pixels = advance(offsets, 4 * half), advance(levels, 4 * half), image.pixels
                out[0], out[1], out[2], out[3] = pixels[at[0]], pixels[at[1]], pixels[at[2]], pixels[at[3]]
        else:
            for index in range(8):
                levels[index] = colour_luma(image, offsets[index])
        offsets, levels = advance(offsets, 8), advance(levels, 8)


@kernel
def moved(image: Image, offset: int32, trimmed: int32) -> Image:
    """Beginning `offset` bytes on, and narrower and lower by `trimmed` pixels."""
    width, height = int32(image.width - trimmed), int32(image.height - trimmed)
    pixels = advance(image.pixels, offset)
    return Image(pixels, width, height, image.stride, image.step, image.first_weight, image.third_weight)


@separate_kernel
def average_levels(image: Image, offsets: Pointer, count: int, side: int32, levels: Pointer) -> None:
    """The mean grey level of the square that begins at each of `count` offsets, a multiple of 32."""
    not_inlined()
    share = float32(1) / exactly(side * side)
    for _ in range(int32(count >> 5)):
        light = repeat(uint16(0), 32)
        for row in range(side):
            for column in range(side):
                read_levels(
                    moved(image, int32(row * image.stride + column * image.step), int32(0)), offsets, 32, levels
                )
                light += convert(load(levels, 0, 32), uint16)
        store(levels, 0, convert(convert(convert(convert(light, int32), float32) * share + float32(0.5), int32), uint8))
        offsets, levels = advance(offsets, 32), advance(levels, 32)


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
def exactly(number: int) -> float32:
    """`float32(number)` for a small integer, likewise."""
    return total(convert(repeat(int32(number), 1), float32))
