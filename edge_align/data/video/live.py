"""Sources that do not wait: cameras and live streams."""

import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator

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
        self._bursty = bursty
        self._first, self._reconnect, self._patience = first, reconnect, patience
        self._waiting: deque[Frame] = deque(maxlen=_BACKLOG)
        self._changed, self._stopped = threading.Condition(), threading.Event()
        self._error: Exception | None = None
        self.dropped = self.reconnections = 0

    def __iter__(self) -> Iterator[Frame]:
        reader = threading.Thread(target=self._read, daemon=True)
        reader.start()
        try:
            while True:
                with self._changed:
                    # With a timeout, as Windows does not otherwise let Ctrl-C in.
                    if not self._changed.wait_for(lambda: self._waiting or self._stopped.is_set(), 0.2):
                        continue
                    if not self._waiting:
                        break
                    frame = self._waiting.popleft()
                    self._changed.notify()
                yield frame
        finally:
            self._stopped.set()
            reader.join(1)
        if self._error:
            raise self._error

    def _read(self) -> None:
        began = time.monotonic()
        try:
            for frame in self._across_breaks():
                with self._changed:
                    if self._bursty and self._waiting:
                        until_late = began + self._waiting[0].seconds + _LATE_SECONDS - time.monotonic()
                        self._changed.wait_for(lambda: len(self._waiting) < _BACKLOG, until_late)
                    self.dropped += len(self._waiting) == _BACKLOG
                    self._waiting.append(frame)
                    self._changed.notify()
        except Exception as error:  # It is raised again in the consumer's thread.
            self._error = error
        finally:
            with self._changed:
                self._stopped.set()
                self._changed.notify()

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
