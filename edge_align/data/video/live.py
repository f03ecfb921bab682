"""Sources that do not wait: cameras and live streams."""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress

import cv2

from edge_align.data.video.frame import Frame

_BACKLOG = 3  # Frames, as a network delivers them in bursts.
_RETRY_SECONDS, _LATE_SECONDS = 0.5, 0.5
_MOST_CAMERAS = 99  # OpenCV takes a higher number for the choice of a driver.

Connection = Generator[Frame, None, None]


class EndOfSourceError(Exception):
    """A connection raises this where it has come to the source's own end, and not to a break."""


def camera_frames(camera: int | str) -> Connection:
    """Yield a camera's frames, timed by their arrival. OpenCV numbers the cameras in the same way on every desktop."""
    capture = cv2.VideoCapture(min(camera, _MOST_CAMERAS) if isinstance(camera, int) else camera)
    try:
        while (read := capture.read())[0]:
            yield Frame(0, time.monotonic(), read[1], "bgr")
    finally:
        capture.release()


class LiveFrames:
    """A thread reads ahead and drops the oldest frames, so a slow consumer stays in the present.

    When the source ends, it calls `reconnect` until that gives frames or `patience` seconds have passed. Frame numbers
    count the dropped frames too, and the time goes on through a break. A `bursty` source sends seconds of video at
    once, so its frames are dropped only when they are late by their own timestamps.
    """

    def __init__(
        self, first: Connection, reconnect: Callable[[], Connection], patience: float, bursty: bool = False
    ) -> None:
        self._first, self._reconnect, self._patience, self._bursty = first, reconnect, patience, bursty
        self._waiting: queue.Queue[Frame] = queue.Queue(_BACKLOG)
        self._stopped = threading.Event()
        self._error: Exception | None = None
        self.dropped = self.reconnections = 0

    def __iter__(self) -> Iterator[Frame]:
        reader = threading.Thread(target=self._read, daemon=True)
        reader.start()
        try:
            while reader.is_alive() or not self._waiting.empty():
                with suppress(queue.Empty):  # The timeout also lets Ctrl-C in on Windows.
                    yield self._waiting.get(timeout=0.1)
        finally:
            self._stopped.set()
            reader.join(1)
        if self._error:
            raise self._error

    def _read(self) -> None:
        began, deadlines = time.monotonic(), deque[float](maxlen=_BACKLOG)  # A full queue holds the last frames.
        try:
            for frame in self._across_breaks():
                until_late = max(deadlines[0] - time.monotonic(), 0) if self._bursty and deadlines else 0
                try:
                    self._waiting.put(frame, timeout=until_late)
                except queue.Full:
                    with suppress(queue.Empty):
                        self._waiting.get_nowait()
                        self.dropped += 1
                    self._waiting.put(frame)
                deadlines.append(began + frame.seconds + _LATE_SECONDS)
        except Exception as error:  # It is raised again in the consumer's thread.
            self._error = error

    def _across_breaks(self) -> Iterator[Frame]:
        connection, number, seconds, arrived = self._first, 0, 0.0, 0.0
        while True:
            offset = None
            for frame in connection:
                if self._stopped.is_set():
                    connection.close()
                    return
                if offset is None:
                    offset = (seconds + time.monotonic() - arrived if number else 0) - frame.seconds
                    self.reconnections += number > 0
                seconds, arrived = frame.seconds + offset, time.monotonic()
                yield frame._replace(number=number, seconds=seconds)
                number += 1
            if not number or time.monotonic() - arrived >= self._patience or self._stopped.wait(_RETRY_SECONDS):
                return
            connection = self._reconnect()
