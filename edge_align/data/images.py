"""Reading and writing picture files."""

import io
import re
from collections.abc import Sequence
from pathlib import Path

import cv2
import imagesize
import numpy as np

from edge_align.data.jpeg import CorruptJpegError, decode_jpeg
from edge_align.errors import EdgeAlignError
from edge_align.files import read_bytes, write_atomically
from edge_align.kernels.layout import MAX_IMAGE_SIDE

IMAGE_SUFFIXES = (
    *(".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg"),
    *(".pbm", ".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp"),
)
MAX_PICTURE_MEGABYTES = 256
_TAGS_WITHIN = 1 << 17
# By their first bytes: GIF, AVIF and HEIC, which some or all of OpenCV's releases lack.
_FOR_PILLOW = re.compile(rb"GIF8|....ftyp(avi[fs]|hei[cxms]|hev[cx]|m[is]f1)", re.DOTALL)
_FOR_OPENCV = re.compile(
    rb"\xff\xd8\xff|\x89PNG|BM....\0\0\0\0|II\*\0|MM\0\*|RIFF....WEBP|P[4-6]\s|\0\0\0\x0cjP", re.DOTALL
)


def looks_like_picture(path: Path) -> bool:
    try:
        with path.open("rb") as stream:
            start = stream.read(32)
    except OSError:
        return False
    return bool(_FOR_PILLOW.match(start) or _FOR_OPENCV.match(start))


def read_image(path: Path, labelled_by_dlib: bool = False) -> np.ndarray:
    """Return the picture as grey (H, W) or BGR (H, W, 3) uint8, rotated upright by its EXIF tag."""
    return decode_image(read_bytes(path, MAX_PICTURE_MEGABYTES, "Shrink it"), path, labelled_by_dlib)


def decode_image(content: bytes, path: Path, labelled_by_dlib: bool = False) -> np.ndarray:
    """Decode a file's content as `read_image` does. `path` only names it in errors."""
    # Check the header first, as a small file can unpack to gigabytes.
    _check_size(path, imagesize.get(io.BytesIO(content), exif_rotation=False))
    image = _decode(path, content, oriented=True)
    _check_size(path, image.shape[:2])
    may_be_rotated = labelled_by_dlib and b"exif" in content[:_TAGS_WITHIN].lower()
    if may_be_rotated and not np.array_equal(image, _decode(path, content, oriented=False)):
        raise EdgeAlignError(
            f"{path} has an EXIF rotation, which dlib ignores and other tools apply, so its labels could mean either. "
            "Save it without that tag, oriented as it was when it was labelled."
        )
    return image if image.dtype == np.uint8 else _in_eight_bits(image)


def _decode(path: Path, content: bytes, oriented: bool) -> np.ndarray:
    flags = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH | (0 if oriented else cv2.IMREAD_IGNORE_ORIENTATION)
    try:
        if _FOR_PILLOW.match(content):
            image = _decode_with_pillow(path, content)
        elif not content.startswith(b"\xff\xd8") or (image := decode_jpeg(content, oriented)) is None:
            image = cv2.imdecode(np.frombuffer(content, np.uint8), flags)
    except (cv2.error, MemoryError, CorruptJpegError) as error:
        if isinstance(error, MemoryError) or getattr(error, "code", 0) == cv2.Error.StsNoMem:
            raise EdgeAlignError(f"{path} needs more memory than there is. Shrink it.") from None
        image = None
    if image is None:
        raise EdgeAlignError(f"{path} is damaged or is not a picture. Replace it or move it out of the folder.")
    return image


def _decode_with_pillow(path: Path, content: bytes) -> np.ndarray | None:
    from PIL import Image, ImageOps
    from pillow_heif import HeifImagePlugin  # noqa: F401  # Importing it lets Pillow open HEIC.

    try:
        with Image.open(io.BytesIO(content)) as opened:
            _check_size(path, opened.size)
            return cv2.cvtColor(np.asarray(ImageOps.exif_transpose(opened).convert("RGB")), cv2.COLOR_RGB2BGR)
    except (EdgeAlignError, MemoryError):
        raise
    except Exception:  # The plug-ins' errors share no narrower base.
        return None


def _check_size(path: Path, sides: tuple[int, ...]) -> None:
    if max(sides) > MAX_IMAGE_SIDE:
        raise EdgeAlignError(f"{path} is over the limit of {MAX_IMAGE_SIDE} pixels a side. Shrink it.")


def _in_eight_bits(image: np.ndarray) -> np.ndarray:
    """Scale an image to its own range. Cameras put 10 or 12 bits in a 16-bit file, whose top byte is nearly black."""
    pixels = np.nan_to_num(image.astype(np.float32), copy=False, posinf=0, neginf=0)
    filtered = cv2.medianBlur(pixels, 3)  # Hot and dead pixels must not set the scale.
    high = float(filtered.max())
    # A thermal camera's values lie far above 0, except in a black border and the pixels that are blended with it.
    inside = cv2.erode((filtered > 0).view(np.uint8), np.ones((5, 5), np.uint8)).view(bool)
    low = float(filtered.min(where=inside, initial=high))
    low = low if high / 2 < low < high else min(float(filtered.min()), 0)
    span = min(float(pixels.max()) - low, 1.25 * (high - low)) or 1
    pixels -= low
    pixels *= 1 / span
    np.clip(pixels, 0, 1, out=pixels)
    # A small bright patch is a lamp in a dim scene, or a lit face in a dark one. A curve keeps the contrast of both.
    if np.quantile(pixels.ravel()[:: pixels.size // 100_000 | 1], 0.99) < 0.25:
        np.sqrt(pixels, out=pixels)
    return cv2.convertScaleAbs(pixels, alpha=255)


def to_grey(image: np.ndarray) -> np.ndarray:
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)


def in_colour(image: np.ndarray) -> np.ndarray:
    """Return a BGR copy of a grey or BGR image."""
    return cv2.cvtColor(image, cv2.COLOR_GRAY2BGR) if image.ndim == 2 else image.copy()


def resample(
    image: np.ndarray, origin: complex, step: complex, size: Sequence[int], extend: bool = False
) -> np.ndarray:
    """Return the (width, height) image whose pixel x + iy is read, bilinearly, at `origin + step * (x + iy)`.

    What lies outside `image` is black, or with `extend` repeats its edge.
    """
    matrix = np.array([[step.real, -step.imag, origin.real], [step.imag, step.real, origin.imag]], float)
    border = cv2.BORDER_REPLICATE if extend else cv2.BORDER_CONSTANT
    return cv2.warpAffine(image, matrix, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, borderMode=border)


def write_image(path: Path, image: np.ndarray) -> None:
    write_atomically(path, cv2.imencode(path.suffix, image)[1].tobytes())
