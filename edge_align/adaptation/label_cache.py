"""The teacher's answers so far, kept beside `distill`'s output, so that a run that was stopped need not ask again."""

import hashlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from edge_align.adaptation.teacher import Teacher
from edge_align.errors import EdgeAlignError
from edge_align.files import unfinished_path
from edge_align.runtime.aligner import Aligner

_SAMPLED_SIDE = 256


class Notebook:
    """A line for each answer: a digest of the question, and the points. It holds no pixels."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.Lock()
        lines = path.read_text("ascii", "replace").split("\n") if path.exists() else []
        # A line that was cut short lacks its full stop.
        self._known = {key: rest[:-1] for key, _, rest in (line.partition(" ") for line in lines) if rest.endswith(".")}

    def remembering(self, teacher: Teacher) -> Teacher:
        """A plug-in is always asked, as its code may have changed."""
        return replace(teacher, model=_Noted(teacher.model, self)) if isinstance(teacher.model, Aligner) else teacher

    def answer(self, model: Aligner, image: np.ndarray, box: Any) -> np.ndarray:
        sampled = image[:: image.shape[0] // _SAMPLED_SIDE + 1, :: image.shape[1] // _SAMPLED_SIDE + 1]
        key = hashlib.sha256(repr((model.identity, image.shape, box)).encode() + sampled.tobytes()).hexdigest()[:32]
        if key in self._known:
            return np.frombuffer(bytes.fromhex(self._known[key]), "<f4").reshape(-1, 2)
        points = model.align(image, box)
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._lock, self._path.open("a", encoding="ascii") as stream:
            stream.write(f"\n{key} {points.astype('<f4').tobytes().hex()}.")
        return points


class _Noted:
    def __init__(self, model: Aligner, notebook: Notebook) -> None:
        self._model, self._notebook = model, notebook

    def align(self, image: np.ndarray, box: Any) -> np.ndarray:
        return self._notebook.answer(self._model, image, box)


@contextmanager
def notebook_for(out: Path) -> Iterator[Notebook]:
    """It outlasts a fault, but not a run that ends or that refuses its input."""
    path = unfinished_path(out, "labels")
    resumed = path.exists()
    try:
        yield Notebook(path)
    except EdgeAlignError:
        if not resumed:
            path.unlink(missing_ok=True)
        raise
    path.unlink(missing_ok=True)
