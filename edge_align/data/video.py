"""Frames from video files, cameras and raw dumps, one at a time."""

import os
import re
import sys
import time
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from edge_align.errors import EdgeAlignError
from edge_align.kernels.layout import MAX_IMAGE_SIDE

VIDEO_SUFFIXES = (".avi", ".h264", ".m4v", ".mjpeg", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".webm", ".wmv")
RAW_SUFFIXES = (".bin", ".raw", ".yuv")
USUAL_RATE = 30.0

# Each format's bytes a pixel, and how OpenCV turns it into BGR.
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

os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # We report an unreadable video ourselves.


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

    def in_colour(self) -> np.ndarray:
        conversion = _RAW_FORMATS[self.pixel_format][1]
        return self.pixels if conversion is None else cv2.cvtColor(self.pixels, conversion)


def upright(image: np.ndarray, rotation: int) -> np.ndarray:
    """Turned clockwise by that many degrees."""
    turns = {90: cv2.ROTATE_90_CLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_COUNTERCLOCKWISE}
    return cv2.rotate(image, turns[rotation]) if rotation else image


class Video:
    """A file, a camera's number or device, or with `raw` a dump or "-" for standard input."""

    def __init__(self, source: str | Path, raw: Raw | None = None) -> None:
        self.name, self.path, self.raw = str(source), Path(source), raw
        self.is_camera = raw is None and (
            self.path.is_char_device() or (self.name.isdecimal() and not self.path.exists())
        )
        self.rate = raw.rate if raw else USUAL_RATE
        self.length: int | None = None
        self.cut_short: str | None = None  # Why the frames stopped early, once they have.
        if self.name == "-" and raw is None:
            raise EdgeAlignError("frames on standard input need --raw, such as --raw yuyv:640x480.")
        if self.name != "-" and not self.is_camera and (not self.path.exists() or self.path.is_dir()):
            raise EdgeAlignError(f"{source} is not a file. Name a video, or a camera by its number.")
        if raw and self.name != "-" and self.path.suffix.lower() in VIDEO_SUFFIXES:
            raise EdgeAlignError(f"{source} is a video, not a raw dump. Leave out --raw.")

    def __iter__(self) -> Iterator[Frame]:
        frames = self._decoded() if self.raw is None else self._dumped(self.raw)
        if (first := next(frames, None)) is None:
            hint = "Check --raw." if self.raw else "For a raw dump, give --raw."
            what = f"camera {self.name} gives no frames. Check that it is plugged in and free."
            raise EdgeAlignError(what if self.is_camera else f"{self.name} holds no frame that can be read. {hint}")
        yield first
        try:
            yield from frames
        except OSError as error:
            self.cut_short = f"{self.name} can be read no further: {error.strerror}."

    def _dumped(self, raw: Raw) -> Iterator[Frame]:
        size = int(np.prod(raw.shape))
        with nullcontext(sys.stdin.buffer) if self.name == "-" else self.path.open("rb") as stream:
            for number in count():
                content = stream.read(size)
                if len(content) < size:
                    self.cut_short = (
                        f"{self.name} ends {len(content):,} bytes into a frame. Check --raw." if content else None
                    )
                    return
                yield Frame(
                    number, number / raw.rate, np.frombuffer(content, np.uint8).reshape(raw.shape), raw.pixel_format
                )

    def _decoded(self) -> Iterator[Frame]:
        # An absolute path, as the decoder would take a name such as rtsp:x for an address.
        by_number = self.is_camera and self.name.isdecimal()
        capture = (
            cv2.VideoCapture(min(int(self.name), 99)) if by_number else cv2.VideoCapture(str(self.path.absolute()))
        )
        try:
            capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # Some releases leave a phone's video on its side.
            rate, length = capture.get(cv2.CAP_PROP_FPS), capture.get(cv2.CAP_PROP_FRAME_COUNT)
            self.rate, self.length = rate if 0 < rate < 1000 else USUAL_RATE, int(length) if 0 < length < 1e9 else None
            began, seconds = time.monotonic(), -1 / self.rate
            for number in count():
                read, pixels = capture.read()
                if not read:
                    if self.is_camera:
                        self.cut_short = f"camera {self.name} went away after {number:,} frames."
                    elif number < 0.9 * (self.length or 0) - 2:
                        self.cut_short = f"{self.name} stops after {number:,} of its {self.length:,} frames."
                    return
                stamped = time.monotonic() - began if self.is_camera else capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
                seconds = stamped if stamped > seconds else seconds + 1 / self.rate
                yield Frame(number, seconds, pixels, "bgr")
        finally:
            capture.release()
