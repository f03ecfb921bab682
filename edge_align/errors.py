"""The one exception that bad input raises."""

from collections.abc import Iterator
from contextlib import contextmanager


class EdgeAlignError(ValueError):
    """Input that cannot be used. The message is one line that names it, the cause and the way out."""


@contextmanager
def needing(what: str, packages: str, extra: str | None = None) -> Iterator[None]:
    """Around the imports of something optional."""
    try:
        yield
    except ModuleNotFoundError as error:
        hint = f" (the {extra} extra)" if extra else ""
        raise EdgeAlignError(f"{what} needs {error.name}. Run `pip install {packages}`{hint}.") from None
