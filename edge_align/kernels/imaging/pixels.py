"""Reading grey levels from the caller's image in place, in any pixel format."""

from typing import NamedTuple

from edge_align.kernels import layout
from edge_align.kernels.layout import PixelFormat, Status
from edge_align.kernels.primitives.decorators import kernel, separate_kernel
from edge_align.kernels.primitives.functions import to_float32
from edge_align.kernels.primitives.pointers import address, advance, on_stack
from edge_align.kernels.primitives.vectors import Vector, broadcast, clamp, convert, load, store
from edge_align.kernels.records import Box
from edge_align.kernels.types import Bytes, Pointer, complex64, float32, int32, int64, uint8, uint16, uint32

RED, GREEN, BLUE = layout.LUMA_WEIGHTS
_GRID_BITS = 5  # A 16-bit image's range is read from 32 x 32 places.


class Image(NamedTuple):
    pixels: Bytes  # The first luma sample, or the first colour sample.
    width: int32
    height: int32
    stride: int32  # Bytes from one row to the next. It may be negative.
    step: int32  # Bytes from one pixel to the next.
    first_weight: int32  # The luma weight of a colour pixel's first byte, and 0 for grey and YUV.
    window: int32  # For 16-bit grey, 16 x the value that is read as black, plus 1 + the bits to drop. Otherwise 0.


@kernel
def describe_image(pixels: Bytes, width: int32, height: int32, stride: int32, pixel_format: int) -> Image:
    step = (
        1 + (pixel_format >= PixelFormat.YUYV) + (pixel_format >= PixelFormat.RGB) + (pixel_format >= PixelFormat.RGBA)
    )
    if pixel_format == PixelFormat.GREY16:
        image = Image(pixels, width, height, stride, int32(2), int32(0), int32(0))
        return Image(pixels, width, height, stride, int32(2), int32(0), choose_window(image))
    first = RED if pixel_format == PixelFormat.RGB or pixel_format == PixelFormat.RGBA else BLUE
    luma = advance(pixels, 1 if pixel_format == PixelFormat.UYVY else 0)
    return Image(luma, width, height, stride, int32(step), int32(first if step > 2 else 0), int32(0))


@kernel
def check_image(pixels: Bytes, image: Image, pixel_format: int) -> Status:
    if address(pixels) == 0:
        return Status.BAD_ARGUMENT
    row_bytes = abs(int64(image.stride))
    sized = 1 <= image.width <= layout.MAX_IMAGE_SIDE and 1 <= image.height <= layout.MAX_IMAGE_SIDE
    strided = image.width * image.step <= row_bytes and row_bytes * image.height <= layout.MAX_IMAGE_BYTES
    return Status.OK if 0 <= pixel_format <= PixelFormat.GREY16 and sized and strided else Status.BAD_IMAGE


@kernel
def deep_value(pixels: Bytes, offset: int32) -> int32:
    """A little-endian 16-bit pixel, at any alignment."""
    pixel = advance(pixels, offset)
    return int32(int32(pixel[0]) | int32(pixel[1]) << 8)


@separate_kernel
def choose_window(image: Image) -> int32:
    """Fit a 16-bit image's range into 8 bits, as its depth is unknown and a thermal scene fills little of it."""
    if check_image(image.pixels, image, PixelFormat.GREY16.value) != Status.OK:
        return int32(1)
    low, high, neighbour = int32(0xFFFF), int32(0), int32(2 if image.width > 1 else 0)
    for row in range(1 << _GRID_BITS):
        start = int32(int32((2 * row + 1) * image.height >> _GRID_BITS + 1) * image.stride)
        for column in range(1 << _GRID_BITS):
            at = int32(start + 2 * int32((2 * column + 1) * (image.width - 1) >> _GRID_BITS + 1))
            # Two neighbours must agree, so that a stuck pixel does not count.
            left, right = deep_value(image.pixels, at), deep_value(image.pixels, int32(at + neighbour))
            if min(left, right):  # Zeros are a border or a header, far below a thermal scene.
                low, high = min(low, max(left, right)), max(high, min(left, right))
    low, shift = int32(low if 2 * low > high else 0), int32(0)  # True black is kept where that costs one bit at most.
    while high - (low & -16 << shift) >> shift > 255:  # Black moves in coarse steps, so that noise seldom moves it.
        shift = int32(shift + 1)
    return int32(16 * (low & -16 << shift) + 1 + shift)


@kernel
def check_box(box: Box, image: Image) -> Status:
    left, top, width, height = box
    least, most, far = float32(1), float32(layout.MAX_BOX_SIDE), float32(1e30)
    if not (least <= width <= most and least <= height <= most and abs(left) < far and abs(top) < far):
        return Status.BAD_BOX
    if left >= float32(image.width) or top >= float32(image.height) or left <= -width or top <= -height:
        return Status.BOX_OFF_IMAGE
    return Status.OK


@kernel
def on_image(image: Image, position: complex64, margin: float32) -> bool:
    across = -margin <= position.real <= float32(image.width) + margin
    return across and -margin <= position.imag <= float32(image.height) + margin


@kernel
def subimage(image: Image, offset: int32, trimmed: int32) -> Image:
    """The image that begins `offset` bytes on, and is `trimmed` pixels narrower and lower."""
    pixels, width, height = advance(image.pixels, offset), int32(image.width - trimmed), int32(image.height - trimmed)
    return Image(pixels, width, height, image.stride, image.step, image.first_weight, image.window)


@kernel
def byte_offsets(image: Image, columns: Vector, rows: Vector) -> Vector:
    """The int32 offsets of these pixels, clamped to the image's edges."""
    return clamp(rows, 0, image.height - 1) * image.stride + clamp(columns, 0, image.width - 1) * image.step


@kernel
def colour_luma(image: Image, offset: int) -> uint8:
    pixel, third_weight = advance(image.pixels, offset), int32(RED + BLUE - image.first_weight)
    weighted = image.first_weight * int32(pixel[0]) + GREEN * int32(pixel[1]) + third_weight * int32(pixel[2])
    return uint8(uint32(weighted + (1 << layout.LUMA_BITS - 1)) >> layout.LUMA_BITS)


@separate_kernel
def gather_deep(pixels: Bytes, window: int32, offsets: Pointer[int32], count: int32, out: Bytes) -> None:
    values = on_stack(int32, 8)
    for _ in range(int32(count >> 3)):
        for index in range(8):
            values[index] = deep_value(pixels, offsets[index])
        store(out, 0, convert(clamp(load(values, 0, 8) - (window >> 4) >> (window & 15) - 1, 0, 255), uint8))
        offsets, out = advance(offsets, 8), advance(out, 8)


@kernel
def gather_grey(pixels: Bytes, offsets: Pointer[int32], quads: int, out: Bytes) -> None:
    for quad in range(quads):
        # Four offsets are read before any pixel is written, which lets the A9 load them at once.
        at, grey = advance(offsets, 4 * quad), advance(out, 4 * quad)
        grey[0], grey[1], grey[2], grey[3] = pixels[at[0]], pixels[at[1]], pixels[at[2]], pixels[at[3]]


@separate_kernel
def gather(image: Image, offsets: Pointer[int32], count: int32, out: Bytes) -> None:
    """Write the grey level at each of `count` byte offsets to `out`. `count` is a multiple of 8."""
    if image.window:
        gather_deep(image.pixels, image.window, offsets, count, out)
        return
    if image.first_weight == 0:
        while count >= 32:
            gather_grey(image.pixels, offsets, 8, out)
            offsets, out, count = advance(offsets, 32), advance(out, 32), int32(count - 32)
    for _ in range(int32(count >> 3)):
        if image.first_weight == 0:
            gather_grey(image.pixels, offsets, 2, out)
        else:
            for index in range(8):
                out[index] = colour_luma(image, offsets[index])
        offsets, out = advance(offsets, 8), advance(out, 8)


@separate_kernel
def gather_blurred(image: Image, offsets: Pointer[int32], count: int, side: int32, out: Bytes) -> None:
    """Like `gather`, but each is the mean of the square whose top-left pixel is there. `count` is a multiple of 32."""
    weight = float32(1) / to_float32(side * side)
    for _ in range(int32(count >> 5)):
        sums = broadcast(uint16(0), 32)
        for row in range(side):
            for column in range(side):
                shifted = subimage(image, int32(row * image.stride + column * image.step), int32(0))
                gather(shifted, offsets, int32(32), out)
                sums += convert(load(out, 0, 32), uint16)
        store(out, 0, convert(convert(convert(convert(sums, int32), float32) * weight + float32(0.5), int32), uint8))
        offsets, out = advance(offsets, 32), advance(out, 32)
