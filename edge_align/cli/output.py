"""What the commands print."""

import json
import shlex
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from edge_align.errors import without_secrets

if TYPE_CHECKING:
    from edge_align.data.faces import Tally


def printable(text: str) -> str:
    """Return the text as one line, with no password and no control character that a terminal would act on."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in without_secrets(text))


def quoted(path: Path | str) -> str:
    """As one word of a command that the user can paste. Windows' own shell knows only double quotes."""
    return f'"{path}"' if sys.platform == "win32" else shlex.quote(str(path))


def say(*lines: str) -> None:
    for line in lines:
        print(printable(line))


def warn(*lines: str) -> None:
    for line in lines:
        print(printable(line), file=sys.stderr)


def show(result: Any, as_json: bool, *lines: str) -> None:
    """Print `lines`, or else `result` as JSON. It is a dict or a dataclass, whose tally's fields count as its own."""
    if as_json:
        document = dict(result) if isinstance(result, dict) else asdict(result)
        print(json.dumps(document.pop("tally", {}) | document))
    else:
        say(*lines)


def table(*rows: Sequence[str]) -> list[str]:
    """Return lines of columns, the first aligned left and the others right. They are never cut to fit a terminal."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]).rstrip() for first, *rest in rows]


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def warn_list(heading: str, names: Sequence[str]) -> None:
    if names:
        warn(heading, *(f"  {name}" for name in names))


def warn_tally(tally: "Tally", no_face: str = "yielded no face") -> None:
    warn(*(f"skipped: {problem}" for problem in tally.skipped))
    warn_list(f"{len(tally.unlabelled)} of {plural(tally.pictures, 'picture')} had no usable label:", tally.unlabelled)
    warn_list(f"{len(tally.no_face)} of {plural(tally.pictures, 'picture')} {no_face}:", tally.no_face)
    if tally.scored_against_model:
        warn(f"{plural(tally.scored_against_model, 'scored face')} had only model-labelled points.")


def tally_line(tally: "Tally") -> str:
    return f"{plural(tally.pictures, 'picture')}: {len(tally.no_face)} yielded no face, {len(tally.skipped)} skipped."
