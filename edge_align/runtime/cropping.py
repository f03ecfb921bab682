"""A network's input crop, for back ends other than our kernels."""

import ctypes

import numpy as np

from edge_align.errors import EdgeAlignError
from edge_align.kernels import layout
from edge_align.kernels.layout import PixelFormat
from edge_align.runtime.binding import Library
from edge_align.runtime.pixels import ImageDescriptor


def crop_by_kernel(
    library: Library, pixels: ImageDescriptor, centre: complex, x_axis: complex, side: int
) -> np.ndarray:
    """The square [-1, 1] of the frame (centre, x_axis), as float32 (side, side) grey levels."""
    frame, grey = (ctypes.c_float * 4)(centre.real, centre.imag, x_axis.real, x_axis.imag), np.empty((side, side), "u2")
    library.ea_crop(*pixels[1:], frame, side, grey.ctypes.data)
    return grey * np.float32(1 / layout.CROP_UNIT)


def crop_by_numpy(pixels: ImageDescriptor, centre: complex, x_axis: complex, side: int) -> np.ndarray:
    """The same taps, for a board that has a network runtime but not our library."""
    image, _, width, height, _, pixel_format = pixels
    if pixel_format == PixelFormat.GREY16:
        raise EdgeAlignError("a uint16 image needs our library. Use the package that `edge-align export` writes.")
    step = 2 * x_axis / side
    count, stride, _ = next(pattern for pattern in layout.TAP_PATTERNS if not abs(step) > pattern[2])
    order, ticks = np.arange(count), np.arange(side) - (side - 1) / 2
    taps = ((order + 0.5) / count - 0.5) + 1j * (((order * stride + 1) % count + 0.5) / count - 0.5)
    positions = centre + step * (ticks + 1j * ticks[:, None] + taps[:, None, None] / np.clip(abs(step), 1e-3, 1))
    rows, columns = (
        np.fmin(np.fmax(along + 0.5, 0), limit - 1).astype(int)
        for along, limit in ((positions.imag, height), (positions.real, width))
    )
    grey = image[rows, columns].reshape(count, side, side, -1)
    if pixel_format < PixelFormat.RGB:
        return grey[..., int(pixel_format == PixelFormat.UYVY)].mean(0, dtype=np.float32)
    weights = np.array(layout.LUMA_WEIGHTS[:: 1 if pixel_format in (PixelFormat.RGB, PixelFormat.RGBA) else -1])
    return (grey[..., :3] @ weights + (1 << layout.LUMA_BITS - 1) >> layout.LUMA_BITS).mean(0, dtype=np.float32)
