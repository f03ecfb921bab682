"""Progress bars, on standard error and only on a terminal."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import TypeVar

from rich.console import Console
from rich.markup import escape
from rich.progress import track

Item = TypeVar("Item")


def progress(items: Iterable[Item], description: str, total: int | None = None) -> Iterable[Item]:
    console = Console(stderr=True)
    return track(items, escape(description), total, console=console, transient=True, disable=not console.is_terminal)


def working(description: str) -> AbstractContextManager[object]:
    """A spinner, for work whose length is not known."""
    return Console(stderr=True).status(description)
