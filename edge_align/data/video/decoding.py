"""Decoding a video file or a network stream with PyAV."""

import time
from collections.abc import Iterator
from fractions import Fraction
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from av.filter import Graph
from av.video.reformatter import VideoReformatter

from edge_align.data.video.frame import USUAL_RATE, Frame
from edge_align.data.video.truncation import is_truncated
from edge_align.errors import EdgeAlignError
from edge_align.kernels.layout import MAX_IMAGE_SIDE

_TIMEOUTS = 10.0, 5.0  # Seconds, to connect and then to wait for data.
_STREAM_OPTIONS = {"analyzeduration": "1000000"}
_RTSP_OPTIONS = {"rtsp_flags": "prefer_tcp"}  # UDP loses packets, and does not pass most routers.
_FILE_OPTIONS = {"protocol_whitelist": "file"}  # A playlist on the disk must not lead to the network.
_STATED_DURATION = {"flv", "matroska", "mov", "mxf"}  # For other containers, FFmpeg measures what is there.
_REORDERED = 4  # Frames come out in display order, so the one that a cut falls in may be any of the last few.
_LEAST_RESET, _LEAST_STEP = 0.3, 0.001  # Seconds. Time that goes back further begins anew, as in joined recordings.
_UNKNOWN_FRAMES = 1 << 30  # In an AVI that was written to a pipe.
_TEXT_CODECS = {"ansi", "bintext", "idf", "xbin"}  # FFmpeg can draw a text file as a video.


class Decoder:
    """The frames of one file or connection: progressive, upright, with square pixels, and timed from 0.

    `source` is a file, or a URL as text. It raises `av.FFmpegError` if that cannot be opened.
    """

    def __init__(self, source: Path | str) -> None:
        self._path = source if isinstance(source, Path) else None
        if self._path:
            # The prefix keeps a name such as rtsp:x from being taken for an address.
            where, options, timeout = f"file:{self._path.absolute()}", _FILE_OPTIONS, None
        else:
            where, options, timeout = str(source), _STREAM_OPTIONS, _TIMEOUTS
            options = options | _RTSP_OPTIONS if where.lower().startswith("rtsp") else options
        began = time.monotonic()
        self._container = av.open(where, container_options=options, timeout=timeout)
        streams = [each for each in self._container.streams.video if _is_moving_picture(each)]
        if not streams:
            self.close()
            raise av.InvalidDataError(0, "There is no video in it")
        self._stream, self._codec = streams[0], streams[0].codec_context
        self._codec.thread_type = "AUTO"
        self._codec.options = {"max_pixels": str(MAX_IMAGE_SIDE**2)}
        self.format = self._container.format.name.partition(",")[0]
        rate = float(self._stream.guessed_rate or 0)
        self.rate = rate if 0 < rate < 1000 else USUAL_RATE
        self.duration = (self._container.duration or 0) / av.time_base
        self.is_endless = not self._path and not self.duration and (self._container.size or 0) <= 0
        self.has_timestamps = not self._container.format.flags & av.format.Flags.no_timestamps.value
        self.damaged_packets, self.waited = 0, time.monotonic() - began  # That is the seconds spent waiting for data.
        self.cut_short: str | None = None  # Why the frames stopped early, once they have.

    def close(self) -> None:
        self._container.close()

    def __iter__(self) -> Iterator[Frame]:
        to_grey, to_colour = VideoReformatter(), VideoReformatter()
        seconds, offset, matrix = -1 / self.rate, None, None
        for number, (frame, aspect) in enumerate(self._progressive()):
            # AVI stores no presentation times, and FFmpeg's guesses at them are out of order.
            ticks = frame.dts if self.format == "avi" else frame.pts
            stamp = None if ticks is None else float(ticks * (frame.time_base or 0))
            if stamp is None or offset is None or stamp + offset < seconds - _LEAST_RESET:
                seconds += 1 / self.rate
                offset = offset if stamp is None else seconds - stamp
            else:
                seconds = max(stamp + offset, seconds + _LEAST_STEP)
            matrix = matrix or _display_matrix(frame)
            width = max(round(frame.width * aspect), 1)
            if max(width, frame.height) > MAX_IMAGE_SIDE:
                raise EdgeAlignError(f"the video's frames are over the limit of {MAX_IMAGE_SIDE} pixels a side.")
            grey = _pixels(to_grey, frame, width, matrix, "gray")
            yield Frame(number, seconds, grey, "grey", partial(_pixels, to_colour, frame, width, matrix, "bgr24"))

    def _progressive(self) -> Iterator[tuple[av.VideoFrame, Fraction]]:
        """Yield each frame, deinterlaced, with its pixel aspect ratio."""
        stated = self._stream.sample_aspect_ratio
        # The container's ratio overrides the codec's, which may change as a broadcast goes on.
        fixed = stated if stated != self._codec.sample_aspect_ratio else None

        def layout(frame: av.VideoFrame) -> tuple[Any, ...]:
            aspect = fixed or self._codec.sample_aspect_ratio or 1
            return frame.interlaced_frame, aspect, frame.width, frame.height, frame.format.name

        for (interlaced, aspect, *_), frames in groupby(self._decoded(), layout):
            for frame in self._deinterlaced(frames) if interlaced else frames:
                yield frame, aspect

    def _deinterlaced(self, frames: Iterator[av.VideoFrame]) -> Iterator[av.VideoFrame]:
        first, graph = next(frames), Graph()
        source = graph.add_buffer(None, first.width, first.height, first.format, time_base=self._stream.time_base)
        graph.link_nodes(source, graph.add("yadif"), graph.add("buffersink")).configure()
        graph.vpush(first)
        for frame in frames:  # The filter works one frame behind.
            graph.vpush(frame)
            yield graph.vpull()
        graph.vpush(None)
        yield graph.vpull()

    def _decoded(self) -> Iterator[av.VideoFrame]:
        since_damage = _REORDERED
        for packet in self._packets():
            try:
                for frame in self._codec.decode(packet):
                    frame.time_base = self._stream.time_base
                    self.damaged_packets += frame.is_corrupt
                    since_damage = 0 if frame.is_corrupt else since_damage + 1
                    yield frame
            except av.FFmpegError:
                self.damaged_packets += 1
        if since_damage < _REORDERED and self.format not in {*_STATED_DURATION, "avi"}:
            self.cut_short = self.cut_short or "its end is missing"

    def _packets(self) -> Iterator[av.Packet | None]:
        """Yield the video's packets, then None to flush. All streams count towards the duration: sound may run on."""
        reached, longest_step, cut = 0.0, 1 / self.rate, False
        try:
            for packet in self._demuxed():
                if not packet.size:  # Theora repeats a frame so, but a decoder would take it for the end.
                    continue
                if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                    end = float((stamp + (packet.duration or 0)) * packet.time_base)
                    longest_step, reached = max(longest_step, reached and end - reached), max(reached, end)
                cut = packet.is_corrupt
                if packet.stream_index == self._stream.index:
                    yield packet
        except av.FFmpegError as error:
            self.cut_short = f"it can be read no further ({error.strerror})"
        else:
            if reached and reached + 1.5 * longest_step < (stated := self._stated_duration()):
                self.cut_short = f"it stops after {reached:.2f} of its {stated:.2f} seconds"
            elif cut or (self._path and self._path.is_file() and is_truncated(self._path, self.format, self._stream)):
                self.cut_short = "its end is missing"
        yield None

    def _demuxed(self) -> Iterator[av.Packet]:
        asked = time.monotonic()
        for packet in self._container.demux():
            self.waited += time.monotonic() - asked
            yield packet
            asked = time.monotonic()

    def _stated_duration(self) -> float:
        if self.format == "avi" and self._stream.frames < _UNKNOWN_FRAMES:
            return float(self._stream.frames * (self._stream.time_base or 0))
        return self.duration if self.format in _STATED_DURATION else 0


def _is_moving_picture(stream: av.VideoStream) -> bool:
    cover_art = stream.disposition & av.stream.Disposition.attached_pic
    return stream.codec_context is not None and stream.codec_context.name not in _TEXT_CODECS and not cover_art


def _display_matrix(frame: av.VideoFrame) -> list[int]:
    """Return the (a, b, c, d) by which a player shows the pixel (x, y) at (a x + c y, b x + d y)."""
    stated = frame.side_data.get("DISPLAYMATRIX")
    return np.frombuffer(bytes(stated), np.int32)[[0, 1, 3, 4]].tolist() if stated else [1, 0, 0, 1]


def _pixels(
    reformatter: VideoReformatter, frame: av.VideoFrame, width: int, matrix: list[int], pixel_format: str
) -> np.ndarray:
    converted = reformatter.reformat(frame, width, frame.height, pixel_format, dst_color_range="JPEG")
    image: np.ndarray = converted.to_ndarray()
    a, b, c, d = matrix
    image, across, down = (cv2.transpose(image), c, b) if abs(b) > abs(a) else (image, a, d)
    image = cv2.flip(image, 1) if across < 0 else image
    return cv2.flip(image, 0) if down < 0 else image
