"""Writing H.264 video that browsers play, and that still plays if the writing is cut off."""

from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

# Each container's options. A fragmented MP4 needs no index at its end.
_CONTAINERS = {
    ".mp4": {"movflags": "empty_moov+default_base_moof", "frag_duration": "500000"},
    ".mkv": {"cluster_time_limit": "500"},
    ".avi": {},
}
WRITTEN_SUFFIXES = tuple(_CONTAINERS)
_TICK = Fraction(1, 90_000)
_BT_601 = 6  # FFmpeg's number for the matrix that it converts by. Without the tag, players assume another for HD.


class Encoder:
    """The first frame sets the size. Frames of other sizes are fitted into it, with black bars."""

    def __init__(self, path: Path, rate: float) -> None:
        options = _CONTAINERS[path.suffix.lower()] | {"flush_packets": "1"}
        self._container = av.open(f"file:{path.absolute()}", "w", container_options=options)
        nominal = Fraction(rate).limit_denominator(1001)
        settings = {"preset": "ultrafast", "tune": "zerolatency", "crf": "22", "g": str(round(2 * rate) + 1)}
        self._stream = self._container.add_stream("libx264", nominal, settings)
        self._codec, self._reformatter = self._stream.codec_context, VideoReformatter()
        # AVI has no timestamps, only slots of one length.
        self._tick = self._codec.time_base = 1 / nominal if path.suffix.lower() == ".avi" else _TICK
        self._codec.pix_fmt, self._codec.colorspace = "yuv420p", _BT_601
        self._step = max(round(1 / nominal / self._tick), 1)
        self._least_step = max(round(Fraction(1, 1000) / self._tick), 1)  # Matroska counts milliseconds.
        self._last: int | None = None

    def write(self, image: np.ndarray, seconds: float) -> None:
        """Append a BGR image that is shown at that time."""
        stamp = round(seconds / self._tick)
        if self._last is None:
            self._codec.height, self._codec.width = (side + side % 2 for side in image.shape[:2])  # For the chroma.
        self._last = stamp if self._last is None else max(stamp, self._last + self._least_step)
        fitted = av.VideoFrame.from_ndarray(_fitted(image, self._codec.width, self._codec.height), "bgr24")
        frame = self._reformatter.reformat(fitted, format="yuv420p", dst_colorspace="ITU601", dst_color_range="MPEG")
        frame.pts, frame.time_base = self._last, self._tick
        self._mux(frame)

    def close(self) -> None:
        try:
            if self._last is not None:
                self._mux(None)
        finally:
            self._container.close()

    def _mux(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._step
            self._container.mux(packet)


def _fitted(image: np.ndarray, width: int, height: int) -> np.ndarray:
    rows, columns = image.shape[:2]
    if (columns + columns % 2, rows + rows % 2) != (width, height):
        scale = min(width / columns, height / rows)
        columns, rows = max(round(columns * scale), 1), max(round(rows * scale), 1)
        image = cv2.resize(image, (columns, rows), interpolation=cv2.INTER_AREA)
    left, top = (width - columns) // 2, (height - rows) // 2
    return cv2.copyMakeBorder(image, top, height - rows - top, left, width - columns - left, cv2.BORDER_CONSTANT)
