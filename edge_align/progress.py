"""Progress bars, on standard error and only on a terminal."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import TypeVar

from rich.console import Console
from rich.markup import escape
from rich.progress import Progress

Item = TypeVar("Item")


def progress(items: Iterable[Item], description: str, total: int | None = None) -> Iterable[Item]:
    console = Console(stderr=True)
    # What is printed meanwhile goes above the bar, but only if it is bound for the terminal anyway.
    bar = Progress(
        console=console, transient=True, disable=not console.is_terminal, redirect_stdout=Console().is_terminal
    )
    with bar:
        yield from bar.track(items, total, description=escape(description))


def announced(items: Sequence[Item], name: Callable[[Item], str]) -> Iterator[Item]:
    """Print a line before each item, even off a terminal. This suits long steps that have bars of their own."""
    for number, item in enumerate(items, 1):
        print(f"{number}/{len(items)} {name(item)}", file=sys.stderr, flush=True)
        yield item


def working(description: str) -> AbstractContextManager[object]:
    """Show a spinner during work of unknown length."""
    return Console(stderr=True).status(description)
