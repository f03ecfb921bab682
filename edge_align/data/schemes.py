"""Landmark schemes: what the points mean, where we know it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from edge_align.runtime.face import IBUG
from edge_align.runtime.frames import as_complex, fit_frame

_FEWEST_PAIRED = 6  # Fewer points can look symmetric by chance.


@dataclass(frozen=True)
class Scheme:
    name: str
    mirror: tuple[int, ...] | None = None  # Which point each becomes in a mirrored picture.
    outer_eye_corners: tuple[int, int] | None = None
    eyes: tuple[range, range] | None = None
    outlines: tuple[tuple[int, ...], ...] = ()
    parts: tuple[tuple[int, ...], ...] = ()  # What a cascade refits, each with a network of its own.

    def mirrored(self, shapes: np.ndarray) -> np.ndarray:
        """Reflect complex (..., landmarks) shapes about x = 0, and exchange their left and right points."""
        assert self.mirror is not None
        return -shapes[..., list(self.mirror)].conj()

    def flipped(self, points: np.ndarray, width: int) -> np.ndarray:
        """Return (landmarks, 2) points as they lie once an image of that width is flipped left to right."""
        assert self.mirror is not None
        return (points * (-1, 1) + (width - 1, 0))[list(self.mirror)]


def _run(first: int, last: int) -> tuple[int, ...]:
    return tuple(range(first, last + 1) if first <= last else range(first, last - 1, -1))


def _loop(first: int, last: int) -> tuple[int, ...]:
    return (*_run(first, last), first)


_MIRRORED_RUNS = [(16, 0), (26, 17), (27, 30), (35, 31), (45, 42), (47, 46), (39, 36), (41, 40)]
_MIRRORED_RUNS += [(54, 48), (59, 55), (64, 60), (67, 65)]

IBUG_68 = Scheme(
    IBUG,
    mirror=tuple(index for run in _MIRRORED_RUNS for index in _run(*run)),
    outer_eye_corners=(36, 45),
    eyes=(range(36, 42), range(42, 48)),
    outlines=(
        *(_run(*ends) for ends in ((0, 16), (17, 21), (22, 26), (27, 30), (31, 35))),
        *(_loop(*ends) for ends in ((36, 41), (42, 47), (48, 59), (60, 67))),
    ),
    parts=(_run(17, 21) + _run(36, 41), _run(22, 26) + _run(42, 47), _run(27, 35), _run(48, 67)),
)


def scheme_named(name: str) -> Scheme:
    return IBUG_68 if name == IBUG_68.name else Scheme(name)


def edges_of(shapes: Sequence[np.ndarray]) -> list[tuple[int, int]]:
    """Return the pairs of points that the outlines of these (landmarks, 2) shapes join."""
    outlines = recognise_scheme(np.array(shapes)).outlines if shapes else ()
    return [edge for outline in outlines for edge in pairwise(outline)]


def recognise_scheme(shapes: np.ndarray) -> Scheme:
    """Return iBUG's scheme if the (faces, landmarks, 2) shapes are symmetric under its mirror, or else a custom one."""

    def asymmetry(shape: np.ndarray) -> float:
        mirrored = IBUG_68.mirrored(shape)
        paired = ~np.isnan(shape + mirrored)
        shape, mirrored = shape[paired], mirrored[paired]
        if len(np.unique(shape)) < _FEWEST_PAIRED:
            return np.nan
        centre, x_axis = fit_frame(mirrored, shape)
        return float(abs(centre + x_axis * mirrored - shape).mean() / abs(shape - shape.mean()).mean())

    # The fullest labels go first, as a profile has few pairs of points to compare.
    fullest = shapes[np.argsort(np.isnan(shapes).sum((1, 2)), kind="stable")[:500]]
    measured = np.array([asymmetry(each) for each in as_complex(fullest)] if shapes.shape[1] == 68 else [])
    # A face stays under 0.5 up to half profile, and most may be turned further. Points in another order come near 1.
    is_ibug = 9 * (measured < 0.5).sum() > (measured >= 0.5).sum()
    return IBUG_68 if is_ibug else Scheme(f"custom-{shapes.shape[1]}")
