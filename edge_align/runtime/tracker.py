"""Following faces through a video."""

import ctypes
import threading
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from edge_align.errors import EdgeAlignError
from edge_align.files import PathLike
from edge_align.kernels import records
from edge_align.kernels.layout import DEFAULT_INTERVAL, DEFAULT_MOST_FACES, MAGIC_HIGH
from edge_align.runtime.aligner import Aligner, KernelAligner
from edge_align.runtime.detector import Detector
from edge_align.runtime.face import Face, read_face
from edge_align.runtime.loading import detector_for, load_aligner, load_detector, load_eyes
from edge_align.runtime.pixels import describe_image
from edge_align.runtime.settings import Settings


class Tracker:
    """One for each camera. See docs/tracking.md for the settings."""

    def __init__(
        self,
        model: PathLike | Aligner | None = None,
        detector: PathLike | Detector | None = None,
        *,
        smallest_face: float | None = None,
        region: Sequence[float] | None = None,
        most_faces: int = DEFAULT_MOST_FACES,
        interval: int = DEFAULT_INTERVAL,
        idle_interval: int | None = None,
        rotation: int | None = None,
        camera: Sequence[float] | None = None,
        smoothing: float = 1.0,
        strictness: float = 0.0,
        eyes: bool | PathLike = True,
        library: PathLike | None = None,
    ) -> None:
        aligner = load_aligner(model, library)
        rotation = aligner.card.rotation if rotation is None else rotation
        self.settings = Settings(
            most_faces, interval, rotation, smallest_face, strictness, smoothing, region, camera, idle_interval
        )
        if not isinstance(aligner, KernelAligner):
            raise EdgeAlignError(f"{model} does not run on our kernels, as tracking needs. Use a student's .eam.")
        self.aligner, self.detector = aligner, load_detector(detector_for(aligner, detector), library)
        self._eyes = load_eyes(eyes, aligner, self.detector)
        self._allocate()
        self.reset()

    def _allocate(self) -> None:
        aligner, most_faces, self._library = self.aligner, self.settings.most_faces, self.aligner.file.library
        self._parts = aligner.file.with_eyes(self._eyes), self.detector.file.handle, self.settings.record
        self._buffer = (ctypes.c_uint32 * (self._library.ea_tracker_size(*self._parts) // 4))()
        self._state = records.Tracker.from_buffer(self._buffer)
        self._faces, self._count = (records.Face * most_faces)(), (ctypes.c_uint32 * 1)()
        self._points = np.empty((most_faces, aligner.landmarks, 2), np.float32)
        self._outputs = self._faces, self._points.ctypes.data, most_faces, self._count
        self._lock = threading.Lock()

    def __getstate__(self) -> tuple[Any, ...]:
        """A copy goes on following the same faces, with their ids."""
        with self._lock:
            return self.settings, self.aligner, self.detector, self._eyes, bytes(self._buffer)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.settings, self.aligner, self.detector, self._eyes, content = state
        self._allocate()
        if len(content) != ctypes.sizeof(self._buffer) or records.Tracker.read(content)[0].magic != MAGIC_HIGH:
            raise EdgeAlignError("this tracker, or its library, is from another release of edge-align. Make a new one.")
        ctypes.memmove(self._buffer, content, len(content))
        self._state.model, self._state.detector, _ = self._parts  # The original's held its own addresses.

    def reset(self) -> None:
        """Forget every face. Ids begin again from 1."""
        with self._lock:
            if status := self._library.ea_tracker_start(self._state, ctypes.sizeof(self._buffer), *self._parts):
                raise EdgeAlignError(f"the tracker cannot start: {self._library.message(status)}.")

    def update(self, frame: np.ndarray, seconds: float | None = None, pixel_format: str | None = None) -> list[Face]:
        """The faces in the next frame, by id. `seconds` is when it was taken, by any clock; the default is now."""
        pixels = describe_image(frame, pixel_format)
        try:
            microseconds = round(float(time.monotonic() if seconds is None else seconds) * 1e6)
        except (TypeError, ValueError, OverflowError):
            raise EdgeAlignError(f"a frame's time must be a finite number of seconds, not {seconds!r}.") from None
        with self._lock:
            if status := self._library.ea_track(self._state, *pixels[1:], microseconds, *self._outputs):
                raise EdgeAlignError(f"a {pixels.width} x {pixels.height} frame: {self._library.message(status)}.")
            found = zip(self._faces, self._points[: self._count[0]].copy(), strict=False)
            return [read_face(face, face.id, points, self.aligner.groups, self._library) for face, points in found]
