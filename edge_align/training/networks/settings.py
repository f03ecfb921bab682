"""How each kind of network is shaped and trained, unless its user says otherwise. This needs no PyTorch."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

from edge_align.training.networks.views import Variety


@dataclass(frozen=True)
class Recipe:
    samples: int  # Views, at effort 1.
    batch: int
    variety: Variety
    context: float  # The least half-side of its crop, in the face's frame.
    box_side: int  # The most pixels across that its training faces are kept at.
    width: float = 1.0
    passes: int = 1
    optimiser: str = "muon"
    rate: float = 0.007


@dataclass(frozen=True)
class NetworkOptions:
    """None is the kind's own setting."""

    width: float | None = None
    optimiser: str | None = None
    rate: float | None = None
    start: tuple[str, ...] = ()  # A slim model, or files of tensors, to go on from.
    freeze: tuple[str, ...] = ()
    device: str | None = None
    resume: bool = False
    published: bool = False  # A Deep Shape Network's published widths, augmentation and optimiser.


def checkpoint_path(out: Path) -> Path:
    return out.with_suffix(".checkpoint")


_DSN_CONTEXT = 1.6
RANGER_RATE = 1e-5

# As published: any turn within 90 degrees, and shifts within 30 of 224 pixels.
_PUBLISHED = Variety(
    0,
    math.pi / 2,
    30 / 224 * 2 * _DSN_CONTEXT,
    0,
    uniform=True,
    wide=0,
    stretch=0,
    bent=0,
    hidden=0,
    shaded=0,
    blurred=0,
    noisy=0,
    gamma=0,
)

_UPRIGHT = Variety(
    0, math.radians(9), 0.05, 0.05, wide=0.15, bent=0.3, hidden=0.08, shaded=0.15, blurred=0.05, noisy=0.05, gamma=0.2
)
_ROLLED = replace(_UPRIGHT, roll=math.radians(30), wide=0.25)  # One sample in 16 is past 75 degrees.

# The camera's own faults are in its pictures. What they lack is other people, which bends stand in for.
ADAPTING = Variety(wide=0.1, bent=0.7, hidden=0.05, shaded=0.2, blurred=0.04, noisy=0.05, gamma=0.2)

RECIPES = {
    "dsn-slim": Recipe(1_000_000, 128, Variety(0.15, shift=0.13, wide=0.1, tight=0.06, lost=0.02), 1.3, 96),
    "dsn-medium": Recipe(1_000_000, 96, Variety(0.55, shift=0.06, wide=0.15, lost=0.02), 1.25, 144, passes=2),
    "dan": Recipe(250_000, 32, Variety(0.7, wide=0.15), 1.25, 176, width=0.5, passes=2, rate=0.003),
    "dsn": Recipe(250_000, 24, _UPRIGHT, _DSN_CONTEXT, 176, rate=0.002),
    "dsn-stn": Recipe(250_000, 24, _ROLLED, _DSN_CONTEXT, 176, rate=0.001),
    "dsn-cascade": Recipe(250_000, 24, _UPRIGHT, _DSN_CONTEXT, 176, rate=0.002),
}
PUBLISHED_RECIPES = {
    kind: replace(RECIPES[kind], batch=16, variety=_PUBLISHED, width=width, optimiser="ranger")
    for kind, width in (("dsn", 1), ("dsn-stn", 1), ("dsn-cascade", 0.3))
}
