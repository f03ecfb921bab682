"""The one way to resume: trees, networks, the detector and `distill` all keep their progress in a Checkpoint."""

import time
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from edge_align.errors import EdgeAlignError
from edge_align.files import write_atomically

INTERVAL_SECONDS = 60.0
_MOST_TIME_SAVING = 0.05  # As a share of the run.
_LONGEST_WAIT = 300.0  # Seconds. A save seems very slow if the process was suspended during it.


class Checkpoint:
    """Named arrays and a step count in one safetensors file, which each save replaces atomically.

    `run` describes what a run must share with the one that it resumes. A file that is damaged or from another run is
    an error if `strict`, and is otherwise ignored. The `card` is for a run that starts from this one's weights.
    """

    def __init__(
        self, path: Path, run: str, strict: bool = False, interval: float | None = None, card: str = ""
    ) -> None:
        self._path, self._run, self._strict, self._card = path, run, strict, card
        self._interval = INTERVAL_SECONDS if interval is None else interval
        self._next_save = time.monotonic() + self._interval

    @property
    def due(self) -> bool:
        """Whether enough seconds have passed since the last save."""
        return time.monotonic() >= self._next_save

    def save(self, arrays: Mapping[str, np.ndarray], step: int = 0) -> None:
        """`arrays` must be C-contiguous, and `step` is the number of steps that are done."""
        began = time.monotonic()
        facts = {"run": self._run, "step": str(step)} | ({"card": self._card} if self._card else {})
        write_atomically(self._path, save(dict(arrays), facts))
        wait = min((time.monotonic() - began) / _MOST_TIME_SAVING, _LONGEST_WAIT)
        self._next_save = began + max(self._interval, wait)

    def load(self) -> tuple[dict[str, np.ndarray], int]:
        """Return the saved arrays and step, or no arrays and 0 if there is nothing to resume."""
        try:
            arrays, facts = read_safetensors(self._path, "np")
            if facts.get("run") != self._run:
                raise EdgeAlignError(
                    f"{self._path} is from another run ({facts.get('run')}), not this one ({self._run}). "
                    "Repeat that run's command, or choose another --out."
                )
        except EdgeAlignError:
            if self._strict and self._path.exists():
                raise
            return {}, 0
        return arrays, int(facts["step"])


def read_safetensors(path: Path, framework: str) -> tuple[dict, dict[str, str]]:
    """Return the file's arrays, for the framework "np" or "pt", and its metadata."""
    try:
        with safe_open(path, framework) as stored:
            return {key: stored.get_tensor(key) for key in stored.keys()}, stored.metadata() or {}  # noqa: SIM118
    except (OSError, SafetensorError) as error:
        raise EdgeAlignError(f"{path} cannot be read as safetensors ({error}).") from None
