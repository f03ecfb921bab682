"""Reading and writing picture files."""

import io
from pathlib import Path

import cv2
import imagesize
import numpy as np

from edge_align.errors import EdgeAlignError
from edge_align.files import read_bytes, write_atomically
from edge_align.kernels.layout import MAX_IMAGE_SIDE

IMAGE_SUFFIXES = (".bmp", ".jpe", ".jpeg", ".jpg", ".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp")
MAX_PICTURE_MEGABYTES = 256


def read_image(path: Path) -> np.ndarray:
    """Grey or BGR uint8, upright by its EXIF tag."""
    content = read_bytes(path, MAX_PICTURE_MEGABYTES, "Shrink it")
    # By its header first, as a small file can unpack to gigabytes.
    _check_size(path, imagesize.get(io.BytesIO(content), exif_rotation=False))
    try:
        image = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
    except cv2.error as error:
        if error.code == cv2.Error.StsNoMem:
            raise EdgeAlignError(f"{path} needs more memory than there is. Shrink it.") from None
        image = None
    if image is None:
        raise EdgeAlignError(f"{path} is damaged or is not a picture. Replace it or move it out of the folder.")
    _check_size(path, image.shape[:2])
    return image if image.dtype == np.uint8 else _in_eight_bits(image)


def _check_size(path: Path, sides: tuple[int, ...]) -> None:
    if max(sides) > MAX_IMAGE_SIDE:
        raise EdgeAlignError(f"{path} is over the limit of {MAX_IMAGE_SIDE} pixels a side. Shrink it.")


def _in_eight_bits(image: np.ndarray) -> np.ndarray:
    """Cameras put 10 or 12 bits in a 16-bit file, where the top byte alone is nearly black."""
    image = np.nan_to_num(image, copy=False, posinf=0, neginf=0)
    darkest = min(float(image.min()), 0)
    # A few hot pixels, or a lamp, must not set the scale.
    usual = float(np.quantile(image.ravel()[:: image.size // 100_000 | 1], 0.99)) - darkest
    span = min(float(image.max()) - darkest, 2 * usual or np.inf) or 1
    return cv2.convertScaleAbs(image, alpha=255 / span, beta=-darkest * 255 / span)


def to_grey(image: np.ndarray) -> np.ndarray:
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)


def write_image(path: Path, image: np.ndarray) -> None:
    write_atomically(path, cv2.imencode(path.suffix, image)[1].tobytes())
