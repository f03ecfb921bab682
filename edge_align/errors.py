"""The one exception that bad input raises."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

# A path keeps only one of a URL's two slashes, and a password may hold any character.
_URL = re.compile(r"(?<![\w+.-])([a-z][a-z\d+.-]{1,20}:[/\\]{1,2})(.*@)?(\S*)", re.IGNORECASE)


class EdgeAlignError(ValueError):
    """Input that cannot be used. The message is one line that names it, the cause and the way out."""

    def __init__(self, message: str) -> None:
        super().__init__(without_secrets(message))


def without_secrets(text: str) -> str:
    """Remove the user name, password and query values from each URL, as some cameras take credentials in the query."""

    def masked(url: re.Match[str]) -> str:
        # After a parameter, an @ may be part of a password, and then so is what follows it.
        return url[1] + ("..." if "=" in (url[2] or "") else re.sub("=.*", "=...", url[3]))

    return _URL.sub(masked, text)


@contextmanager
def needing(what: str, packages: str, extra: str | None = None) -> Iterator[None]:
    """Turn a failed import of an optional dependency into an error that says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        hint = f" (the {extra} extra)" if extra else ""
        raise EdgeAlignError(f"{what} needs {error.name}. Run `pip install {packages}`{hint}.") from None
