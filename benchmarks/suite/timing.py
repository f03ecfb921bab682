"""One measured figure, and the clock."""

import time
from collections.abc import Callable, Sequence
from statistics import median
from typing import Any, NamedTuple


class Timing(NamedTuple):
    feature: str
    given: str
    seconds: float
    floor: float | None = None  # What it would take if only `floor_is` cost anything.
    floor_is: str = ""

    @property
    def gap(self) -> float:
        return self.seconds / self.floor if self.floor else 1


def seconds_for(call: Callable[..., Any], *arguments: Any) -> float:
    began = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - began


def median_seconds(call: Callable[..., Any], cases: Sequence[tuple[Any, ...]], rounds: int = 3) -> float:
    """After a round that warms the caches."""
    times = [seconds_for(call, *case) for _ in range(rounds + 1) for case in cases]
    return median(times[len(cases) :])


def shown(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 0.1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"
