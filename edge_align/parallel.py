"""Spreading work over threads, with results that do not depend on how many there are."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count() -> int:
    """As Numba counts them, so that NUMBA_NUM_THREADS governs everything."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, int(os.environ.get("NUMBA_NUM_THREADS") or usable or 1))


def in_threads(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map`, in order, with only a few results waiting at a time."""
    from concurrent.futures import Future, ThreadPoolExecutor  # It would add a tenth to importing the package.

    threads = thread_count()
    pool = ThreadPoolExecutor(threads)
    waiting: deque[Future[Result]] = deque()
    try:
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def over_slices(work: Callable[[slice], Result], count: int, size: int) -> list[Result]:
    return list(in_threads(work, (slice(start, min(start + size, count)) for start in range(0, count, size))))
