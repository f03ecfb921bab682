"""From a NumPy image to the pointer, size, stride and pixel format that the kernels take."""

import ctypes
from typing import Any, NamedTuple

import numpy as np

from edge_align.errors import EdgeAlignError
from edge_align.kernels.layout import MAX_IMAGE_BYTES, MAX_IMAGE_SIDE, PixelFormat

_CHANNELS = {"grey": 1, "nv12": 1, "nv21": 1, "i420": 1, "yuyv": 2, "uyvy": 2, "rgb": 3, "bgr": 3, "rgba": 4, "bgra": 4}
COLOUR = range(PixelFormat.RGB, PixelFormat.BGRA + 1)
_CODES = {name: PixelFormat[name.upper()].value for name in _CHANNELS}
_USUAL = {1: "grey", 3: "bgr", 4: "bgra"}
BYTES, _DEEP = np.dtype(np.uint8), np.dtype("<u2")
_PLANAR = ("nv12", "nv21", "i420")
_BY_CHANNELS: dict[str | None, dict[int, str]] = {name: {count: name} for name, count in _CHANNELS.items()}
# For each name, the format of an image with 0 to 4 channels. The kernels refuse 255.
FORMAT_TABLES = {
    name: bytes(_CODES[meant[count]] if count in meant else 255 for count in range(5))
    for name, meant in (_BY_CHANNELS | {None: _USUAL}).items()
}
_ORIENTATION = 0x0112  # The EXIF tag.
_SCALING = " Scale it to 0-255 first, as in (a * (255 / a.max())).astype('uint8')."
_REVERSED = {"rgb": "bgr", "bgr": "rgb"}

# A writable, packed array as a pointer, far quicker than by `.ctypes`.
in_place: Any = (ctypes.c_char * 0).from_buffer


class ImageDescriptor(NamedTuple):
    """`descriptor[1:]` are the five arguments by which the entry points take an image."""

    array: np.ndarray  # It owns the pixels, and must outlive the call.
    address: int
    width: int
    height: int
    stride: int
    pixel_format: int


def describe_image(image: np.ndarray, pixel_format: str | None) -> ImageDescriptor:
    """Rows may be padded or upside down. Only an array whose pixels are not side by side is copied."""
    if not isinstance(image, np.ndarray) or image.dtype not in (BYTES, _DEEP) or not 2 <= image.ndim <= 3:
        return describe_image(*_from_pillow(image, pixel_format))
    shape, strides = image.shape, image.strides
    height, width = shape[:2]
    channels = shape[2] if len(shape) == 3 else 1
    name = _USUAL.get(channels, "") if pixel_format is None else str(pixel_format).lower().replace("gray", "grey")
    name = "grey" if name == "grey16" and image.itemsize == 2 else name
    if _CHANNELS.get(name) != channels:
        raise EdgeAlignError(_mismatch(shape, pixel_format, name))
    code, step = _CODES[name], channels
    if image.itemsize == 2:
        if name != "grey":
            raise EdgeAlignError(f"a uint16 image must be grey, not {name}.{_SCALING}")
        code, step = PixelFormat.GREY16.value, 2
    if name in _PLANAR:
        if height % 3 == 1:
            raise EdgeAlignError(
                f"an {name} frame has 3/2 as many rows as its picture, not {height}. Pass a luma plane alone as grey."
            )
        height = 2 * height // 3
    if height > MAX_IMAGE_SIDE or width > MAX_IMAGE_SIDE:
        raise EdgeAlignError(f"the image is {width} x {height}; the limit is {MAX_IMAGE_SIDE} pixels a side.")
    if channels == 3 and strides[2] == -1:
        return describe_image(image[..., ::-1], _REVERSED[name])
    packed = strides[1] == step and (channels == 1 or strides[2] == 1)
    if not (packed and width * step <= abs(strides[0]) <= MAX_IMAGE_BYTES // (height or 1)):
        image = image.copy()
        strides = (width * step,)
    address = ctypes.addressof(in_place(image)) if image.flags.carray else image.ctypes.data
    return ImageDescriptor(image, address, width, height, strides[0], code)


def _from_pillow(image: Any, pixel_format: str | None) -> tuple[np.ndarray, str]:
    """Upright, as OpenCV reads a file. Anything else is refused, as are pixels of over 16 bits."""
    mode = image.mode if hasattr(image, "getbands") else None
    if mode is not None and mode not in ("I", "F"):
        if pixel_format is not None:
            raise EdgeAlignError("a PIL image knows its own format. Leave out pixel_format.")
        if image.getexif().get(_ORIENTATION, 1) != 1:
            from PIL.ImageOps import exif_transpose

            image = exif_transpose(image)
        if mode.startswith("I;16"):
            return np.asarray(image, _DEEP), "grey"
        wanted = "L" if mode in ("1", "L", "LA") else "RGB"
        return np.asarray(image if mode == wanted else image.convert(wanted)), "grey" if wanted == "L" else "rgb"
    array = isinstance(image, np.ndarray)
    given = f"a PIL image of mode {mode}" if mode else type(image).__name__
    given = f"{image.dtype} of shape {image.shape}" if array else given
    way_out = _SCALING if mode or (array and image.dtype not in (BYTES, _DEEP)) else ""
    raise EdgeAlignError(f"the image must be a uint8 or uint16 array of 2 or 3 dimensions, not {given}.{way_out}")


def _mismatch(shape: tuple[int, ...], pixel_format: str | None, name: str) -> str:
    if pixel_format is None:
        return f"an image of shape {shape} is not grey, BGR or BGRA. Name its pixel_format; give a batch as a list."
    if name not in _CHANNELS:
        return f"{pixel_format!r} is not a pixel format. Choose one of {', '.join(_CHANNELS)}."
    return f"a {name} image has {_CHANNELS[name]} values a pixel, but this one has shape {shape}."
