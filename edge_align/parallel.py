"""Spreading work over threads, with results that do not depend on how many there are."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count() -> int:
    """Count the usable cores as Numba does, so that NUMBA_NUM_THREADS governs every thread pool."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("NUMBA_NUM_THREADS", "").strip()
    return max(1, int(asked) if asked.isdecimal() else usable or 1)


def in_threads(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Map `work` over `items` in threads. Results come in order, and only a few are held at a time."""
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
    """Run `work` in threads on the consecutive slices of `size` items that cover `range(count)`."""
    return list(in_threads(work, (slice(start, min(start + size, count)) for start in range(0, count, size))))


def share_out(work: Callable[[slice], None], count: int, fewest: int) -> None:
    """Give each thread, this one included, an equal slice of `range(count)` with at least `fewest` items."""
    threads = max(min(thread_count(), count // fewest), 1)
    own, *others = (slice(index * count // threads, (index + 1) * count // threads) for index in range(threads))
    waiting = [_shared_pool(os.getpid()).submit(work, some) for some in others]
    work(own)
    for each in waiting:
        each.result()


@cache
def _shared_pool(process: int) -> Any:
    """Return a lasting pool, as `share_out`'s work may be very short. A forked process needs one of its own."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(thread_count())
