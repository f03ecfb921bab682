"""What `track`, `label` and `distill` read frames from."""

import os
import re
import stat
import sys
import time
from collections.abc import Callable
from contextlib import closing, nullcontext, suppress
from itertools import count
from pathlib import Path

import av
import numpy as np

from edge_align.data.images import read_image
from edge_align.data.media import VIDEO_SUFFIXES
from edge_align.data.pictures import find_pictures
from edge_align.data.video.decoding import Decoder
from edge_align.data.video.frame import USUAL_RATE, Frame, Raw
from edge_align.data.video.live import Connection, EndOfSourceError, LiveFrames, camera_frames
from edge_align.errors import EdgeAlignError, without_secrets

_URL = re.compile(r"[a-z][a-z\d+.-]+://", re.IGNORECASE)
_NUMBERED = re.compile(r"(.*)%\d*d(.*)", re.DOTALL)


class Video:
    """A file, a URL, a camera's number or device, a folder or pattern of numbered pictures at `rate` frames a second,
    or with `raw` a dump or "-" for standard input. A live source that goes away is tried for `patience` seconds.

    The other attributes are known once the frames have begun, and `cut_short` and `problems` once they have ended.
    """

    def __init__(
        self, source: str | Path, raw: Raw | None = None, rate: float | None = None, patience: float = 0
    ) -> None:
        self._source, self._raw, self._patience = str(source), raw, patience
        self.name, self.path = without_secrets(self._source), Path(source)
        self.rate = raw.rate if raw else rate or USUAL_RATE
        self.length: int | None = None
        self.is_live = False  # Whether it has no end of its own, so that stopping is the normal one.
        self.cut_short: str | None = None  # Why the frames stopped early.
        self.problems: list[str] = []  # What was lost on the way, each as a line.
        self._why_none = "Check --raw." if raw else "For a raw dump, give --raw."
        self._read = self._choose_reader()
        if rate and self._read != self._numbered:
            raise EdgeAlignError(f"--fps is for numbered pictures, and {self.name} has its own. Leave it out.")

    def _choose_reader(self) -> Callable[[], Connection]:
        source, path = self._source, self.path
        if _URL.match(source):
            reader = self._decoded
        elif source == "-" and not self._raw:
            raise EdgeAlignError("frames on standard input need --raw, such as --raw yuyv:640x480.")
        elif self._raw and (source == "-" or (path.exists() and not path.is_dir())):
            reader = self._decoded if path.suffix.lower() in VIDEO_SUFFIXES else self._dumped
        elif path.is_char_device() or (source.isdecimal() and not path.exists()):
            reader = self._from_camera
        elif path.is_dir() or (_NUMBERED.fullmatch(path.name) and not path.exists()):
            reader = self._numbered
        elif path.exists():
            reader = self._decoded
        else:
            raise EdgeAlignError(f"{source} is not a file. Name a video, a URL, or a camera by its number.")
        if self._raw and reader != self._dumped:
            raise EdgeAlignError(f"{source} is a video, not a raw dump. Leave out --raw.")
        return reader

    def __iter__(self) -> Connection:
        self.cut_short, self.problems = None, []
        with closing(self._read()) as frames:
            if (first := next(frames, None)) is None:
                raise EdgeAlignError(f"{self.name} holds no frame that can be read. {self._why_none}")
            yield first
            try:
                yield from frames
            except OSError as error:
                self.cut_short = f"{self.name} can be read no further: {error.strerror}."

    def _dumped(self) -> Connection:
        assert self._raw
        raw, size = self._raw, int(np.prod(self._raw.shape))
        with nullcontext(sys.stdin.buffer) if self._source == "-" else self.path.open("rb") as stream:
            self.is_live = not stat.S_ISREG(os.fstat(stream.fileno()).st_mode)
            for number in count():
                content = stream.read(size)
                if len(content) < size:
                    if content:
                        self.cut_short = f"{self.name} ends {len(content):,} bytes into a frame. Check --raw."
                    return
                pixels = np.frombuffer(content, np.uint8).reshape(raw.shape)
                yield Frame(number, number / raw.rate, pixels, raw.pixel_format)

    def _numbered(self) -> Connection:
        """Yield numbered pictures as frames. A pattern's numbers give the times, so a missing picture leaves a gap."""
        if self.path.is_dir():
            data = find_pictures(self.path)
            self.problems += data.problems
            numbered = list(enumerate(picture.path for picture in data.pictures))
        else:
            before, after = map(re.escape, _NUMBERED.findall(self.path.name)[0])
            matches = ((re.fullmatch(rf"{before}(\d+){after}", path.name), path) for path in self.path.parent.glob("*"))
            numbered = sorted((int(match[1]), path) for match, path in matches if match)
        self.length, self._why_none = len(numbered), "Check that it names pictures."
        for number, path in numbered:
            try:
                image, number = read_image(path), number - numbered[0][0]
            except EdgeAlignError as error:
                self.problems.append(str(error))
            else:
                yield Frame(number, number / self.rate, image, "grey" if image.ndim == 2 else "bgr")

    def _decoded(self) -> Connection:
        is_url = bool(_URL.match(self._source))
        try:
            decoder = Decoder(self._source if is_url else self.path)
        except av.FFmpegError as error:
            if is_url:
                raise EdgeAlignError(
                    f"{self.name} cannot be opened ({error.strerror}). Check the address, the name and the password."
                ) from None
            self._why_none = f"It is damaged, cut short or not a video ({error.strerror}). {self._why_none}"
            return
        self.rate, self.length = decoder.rate, round(decoder.duration * decoder.rate) or None
        self.is_live = self.path.is_fifo()
        if decoder.is_endless:
            self._why_none = "Check that the camera is sending."
            yield from self._live(self._streamed(decoder), self._streamed, self._is_bursty(decoder))
            return
        with closing(decoder):
            yield from decoder
        if decoder.cut_short:
            self.cut_short = f"{self.name} is cut short: {decoder.cut_short}."
        elif decoder.damaged_packets:
            self.problems.append(
                f"{self.name} is damaged: {decoder.damaged_packets:,} of its frames did not decode whole."
            )

    def _streamed(self, decoder: Decoder | None = None) -> Connection:
        with suppress(av.FFmpegError), closing(decoder or Decoder(self._source)) as frames:
            seconds = 0.0
            for frame in frames:
                yield frame if frames.has_timestamps else frame._replace(seconds=time.monotonic())
                seconds = frame.seconds
            # A web server need not say how long a file is, but no camera sends faster than it films.
            if self._is_bursty(frames) and not frames.cut_short and frames.waited < seconds / 2:
                raise EndOfSourceError

    def _is_bursty(self, decoder: Decoder) -> bool:
        return self._source.lower().startswith("http") and decoder.has_timestamps

    def _from_camera(self) -> Connection:
        camera = int(self._source) if self._source.isdecimal() else self._source
        self.name, self._why_none = f"camera {camera}", "Check that it is plugged in and free."
        return self._live(camera_frames(camera), lambda: camera_frames(camera))

    def _live(self, first: Connection, reconnect: Callable[[], Connection], bursty: bool = False) -> Connection:
        self.is_live, frames, number = True, LiveFrames(first, reconnect, self._patience, bursty), 0
        try:
            for frame in frames:
                number = frame.number + 1
                yield frame
            self.cut_short = f"{self.name} went away after {number:,} frames."
        except EndOfSourceError:
            pass
        finally:
            if frames.dropped:
                self.problems.append(f"{frames.dropped:,} frames of {self.name} were dropped to keep up.")
            if frames.reconnections:
                self.problems.append(f"{self.name} broke off and came back. Reconnections: {frames.reconnections:,}.")
