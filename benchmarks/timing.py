"""Timing calls from Python."""

import time
from collections.abc import Callable, Sequence
from statistics import median
from typing import Any


def seconds_for(call: Callable[..., Any], *arguments: Any) -> float:
    began = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - began


def median_seconds(call: Callable[..., Any], cases: Sequence[tuple[Any, ...]], rounds: int = 3) -> float:
    """Return the median time of `call` over each tuple of arguments, after a round that warms the caches."""
    times = [seconds_for(call, *case) for _ in range(rounds + 1) for case in cases]
    return median(times[len(cases) :])
