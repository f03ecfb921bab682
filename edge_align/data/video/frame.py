"""One frame of a video, and the layout of frames that come without a container."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from edge_align.errors import EdgeAlignError
from edge_align.kernels.layout import MAX_IMAGE_SIDE

USUAL_RATE = 30.0

# Each format's bytes a pixel, and OpenCV's code for converting it to BGR.
_RAW_FORMATS = {
    "grey": (1, cv2.COLOR_GRAY2BGR),
    "nv12": (1.5, cv2.COLOR_YUV2BGR_NV12),
    "nv21": (1.5, cv2.COLOR_YUV2BGR_NV21),
    "i420": (1.5, cv2.COLOR_YUV2BGR_I420),
    "yuyv": (2, cv2.COLOR_YUV2BGR_YUYV),
    "uyvy": (2, cv2.COLOR_YUV2BGR_UYVY),
    "rgb": (3, cv2.COLOR_RGB2BGR),
    "bgr": (3, None),
    "rgba": (4, cv2.COLOR_RGBA2BGR),
    "bgra": (4, cv2.COLOR_BGRA2BGR),
}


@dataclass(frozen=True)
class Raw:
    pixel_format: str
    width: int
    height: int
    rate: float = USUAL_RATE

    @classmethod
    def parse(cls, text: str) -> "Raw":
        match = re.fullmatch(
            r"(\w+):(\d{1,5})x(\d{1,5})(?:@(\d{1,4}(?:\.\d+)?))?", text.strip().lower().replace("gray", "grey")
        )
        if not match or match[1] not in _RAW_FORMATS:
            raise EdgeAlignError(
                f"{text!r} does not describe raw frames. Write FORMAT:WIDTHxHEIGHT, such as yuyv:640x480 or "
                f"nv12:1280x720@25, with one of {', '.join(_RAW_FORMATS)}."
            )
        raw = cls(match[1], int(match[2]), int(match[3]), float(match[4] or USUAL_RATE))
        pixel_bytes = _RAW_FORMATS[raw.pixel_format][0]
        odd = (pixel_bytes in (1.5, 2) and raw.width % 2) or (pixel_bytes == 1.5 and raw.height % 2)
        if odd or not (1 <= min(raw.width, raw.height) <= max(raw.width, raw.height) <= MAX_IMAGE_SIDE and raw.rate):
            raise EdgeAlignError(f"{text}: sides are 1 to {MAX_IMAGE_SIDE}, and even for YUV, and the rate is over 0.")
        return raw

    @property
    def shape(self) -> tuple[int, ...]:
        pixel_bytes = _RAW_FORMATS[self.pixel_format][0]
        if pixel_bytes < 2:
            return int(self.height * pixel_bytes), self.width
        return self.height, self.width, int(pixel_bytes)


class Frame(NamedTuple):
    number: int
    seconds: float
    pixels: np.ndarray
    pixel_format: str
    colour: Callable[[], np.ndarray] | None = None  # Where `pixels` is only the luma, which is all that tracking needs.

    def in_colour(self) -> np.ndarray:
        """Return the frame as (H, W, 3) BGR, which may share its pixels."""
        if self.colour:
            return self.colour()
        conversion = _RAW_FORMATS[self.pixel_format][1]
        return self.pixels if conversion is None else cv2.cvtColor(self.pixels, conversion)


def upright(image: np.ndarray, rotation: int) -> np.ndarray:
    """Rotate the image clockwise by 0, 90, 180 or 270 degrees."""
    codes = {90: cv2.ROTATE_90_CLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_COUNTERCLOCKWISE}
    return cv2.rotate(image, codes[rotation]) if rotation else image
