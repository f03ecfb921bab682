"""Smooth random distortions of faces, which stand in for other people and other poses."""

import numpy as np

from edge_align.runtime.frames import as_complex

_BUMP_WIDTHS = np.array([0.5, 0.35, 0.35, 0.35, 0.35], np.float32)


class Bends:
    """One for each row of `points`, which are complex, in half-boxes from the box's centre."""

    def __init__(self, points: np.ndarray, strength: float, random: np.random.Generator) -> None:
        """A strength of 1 turns a head by about 15 degrees (sd)."""
        count = len(points)

        def normal(*spreads: float) -> np.ndarray:
            return as_complex(random.normal(0, strength, (count, 1, 2)) * spreads).astype(np.complex64)

        # A broad bump that moves the middle of the face looks like a turn of the head; small ones change its features.
        chosen = np.take_along_axis(points, random.integers(points.shape[1], size=(count, 4)), 1)
        self._peaks = np.hstack([points.mean(1, keepdims=True) - 0.1j, chosen])
        self._moves = np.hstack([normal(0.13, 0.09), *(normal(0.035, 0.035) for _ in range(4))])
        self._shear = normal(0.035, 0.035)

    def source_of(self, bent: np.ndarray) -> np.ndarray:
        """Where these places of the bent faces lie in the straight ones."""
        return bent + self._displacement(bent)

    def bent(self, points: np.ndarray, rounds: int = 10) -> np.ndarray:
        moved = points
        for _ in range(rounds):
            moved = points - self._displacement(moved)
        return moved

    def _displacement(self, at: np.ndarray) -> np.ndarray:
        gap = at[:, :, None] - self._peaks[:, None]
        nearness = np.exp((gap.real**2 + gap.imag**2) / (-2 * _BUMP_WIDTHS**2))
        return (nearness * self._moves[:, None]).sum(-1) + self._shear * at.conj()
