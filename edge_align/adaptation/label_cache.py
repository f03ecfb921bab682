"""The teacher's answers so far, kept beside `distill`'s output, so that a run that was stopped need not ask again."""

import hashlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from edge_align.runtime.aligner import Aligner
from edge_align.training.checkpoint import Checkpoint

_SAMPLED_SIDE, _INTERVAL_SECONDS = 256, 1.0


class CachedAligner:
    """Maps a digest of the model, the image and the box to the points. The checkpoint holds no pixels."""

    def __init__(self, model: Aligner, checkpoint: Checkpoint) -> None:
        self._model, self._checkpoint, self._lock = model, checkpoint, threading.Lock()
        self._points, self._unsaved = checkpoint.load()[0], False

    def align(self, image: np.ndarray, box: Any) -> np.ndarray:
        sampled = image[:: image.shape[0] // _SAMPLED_SIDE + 1, :: image.shape[1] // _SAMPLED_SIDE + 1]
        question = repr((self._model.identity, image.shape, box)).encode() + sampled.tobytes()
        key = hashlib.sha256(question).hexdigest()[:32]
        if key not in self._points:
            points = np.ascontiguousarray(self._model.align(image, box))
            with self._lock:
                self._points[key], self._unsaved = points, True
            if self._checkpoint.due:
                self.save()
        return self._points[key]

    def save(self) -> None:
        with self._lock:
            if self._unsaved:
                self._checkpoint.save(self._points)
                self._unsaved = False


@contextmanager
def label_cache(model: Any, path: Path) -> Iterator[Any]:
    """Wrap one of our models in a cache at `path`. A plug-in is always asked, as its code may have changed."""
    if not isinstance(model, Aligner):
        yield model
        return
    cached = CachedAligner(model, Checkpoint(path, "labels", interval=_INTERVAL_SECONDS))
    try:
        yield cached
    finally:
        cached.save()
