"""Comparing and merging the marks of faces that an editor has saved in its own way: rounded, and in any order."""

from collections.abc import Sequence

import numpy as np

from edge_align.data.annotations.records import CORNER_ORIGIN

_ROUNDING = 0.06  # Pixels. It covers rounding to one decimal.


def moved(new: np.ndarray, old: np.ndarray) -> np.ndarray:
    """Return which points lie further apart than saving explains. A point that either lacks has not moved."""
    both = ~np.isnan(new[:, 0] + old[:, 0])
    steps = np.nan_to_num(new[:, :2] - old[:, :2])
    if not both.any():
        return both
    if np.ptp(new[both, :2] % 1) < 1e-3:  # Whole pixels, whether rounded or truncated.
        return (abs(steps) > 0.995).any(1)
    # Converting between formats may mistake a pixel's corner for its centre.
    shift = np.median(steps[both])
    shift = shift if abs(abs(shift) - CORNER_ORIGIN) < _ROUNDING / 4 else 0
    return both & (abs(steps - shift) > _ROUNDING).any(1)


def changed(new: np.ndarray, old: np.ndarray) -> np.ndarray:
    """Return which of the (landmarks, 3) marks were edited."""
    placed = moved(new, old) | (np.isnan(new[:, 0]) != np.isnan(old[:, 0]))
    return np.column_stack([placed, placed, new[:, 2] != old[:, 2]])


def same(new: np.ndarray, old: np.ndarray) -> bool:
    return new.shape == old.shape and not changed(new, old).any()


def distance(first: np.ndarray, second: np.ndarray) -> float:
    """Return the mean distance between the points that both have, or else their centres, in sizes of the face."""
    if first.shape != second.shape:
        return np.inf
    steps = np.hypot(*(first - second)[:, :2].T)
    steps = steps[~np.isnan(steps)]
    apart = steps.mean() if len(steps) else np.hypot(*(np.nanmean(first, 0) - np.nanmean(second, 0))[:2])
    return float(apart / max(_size(first), _size(second)))


def _size(marks: np.ndarray) -> float:
    return max(float((np.fmax.reduce(marks) - np.fmin.reduce(marks))[:2].max()), 1)


def pair_up(firsts: Sequence[np.ndarray], seconds: Sequence[np.ndarray]) -> dict[int, int]:
    """Map the index of each face to that of the same face among `seconds`, nearest pairs first."""
    if not firsts or not seconds:
        return {}
    # Faces whose centres are far apart are not compared, as a crowd has a million pairs.
    centres = [np.array([np.nanmean(each, 0)[:2] for each in faces]) for faces in (firsts, seconds)]
    sizes = np.maximum.outer([*map(_size, firsts)], [*map(_size, seconds)])
    near = np.argwhere(np.linalg.norm(centres[0][:, None] - centres[1], axis=2) < 2 * sizes).tolist()
    pairs: dict[int, int] = {}
    taken = set()
    for apart, first, second in sorted((distance(firsts[a], seconds[b]), a, b) for a, b in near):
        if apart < 0.5 and first not in pairs and second not in taken:
            pairs[first] = second
            taken.add(second)
    return pairs
