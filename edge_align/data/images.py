"""Reading and writing picture files."""

from pathlib import Path

import cv2
import numpy as np

from edge_align.errors import EdgeAlignError
from edge_align.files import write_atomically
from edge_align.kernels.layout import MAX_IMAGE_SIDE

IMAGE_SUFFIXES = (".bmp", ".jpe", ".jpeg", ".jpg", ".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp")
MAX_PICTURE_BYTES = 256 << 20

# We report an unreadable picture ourselves, by name.
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


def read_image(path: Path) -> np.ndarray:
    """Grey or BGR uint8, upright by its EXIF tag."""
    try:
        if path.stat().st_size > MAX_PICTURE_BYTES:
            raise EdgeAlignError(f"{path} is over the limit of {MAX_PICTURE_BYTES >> 20} MB. Shrink it.")
        image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
    except OSError as error:
        raise EdgeAlignError(f"{path} cannot be read: {error.strerror}.") from None
    except cv2.error:
        image = None
    if image is None:
        raise EdgeAlignError(f"{path} is damaged or is not a picture. Replace it or move it out of the folder.")
    if max(image.shape[:2]) > MAX_IMAGE_SIDE:
        raise EdgeAlignError(f"{path} is over the limit of {MAX_IMAGE_SIDE} pixels a side. Shrink it.")
    if image.dtype != np.uint8:
        # Cameras put 10 or 12 bits in a 16-bit file, where the top byte alone is nearly black.
        image = cv2.convertScaleAbs(image, alpha=255 / (float(image.max()) or 1))
    return image


def to_grey(image: np.ndarray) -> np.ndarray:
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)


def write_image(path: Path, image: np.ndarray) -> None:
    write_atomically(path, cv2.imencode(path.suffix, image)[1].tobytes())
