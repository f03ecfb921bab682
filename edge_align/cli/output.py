"""What the commands print, and the options that they share."""

import json
import sys
from collections.abc import Sequence
from dataclasses import asdict
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from edge_align.errors import without_secrets

if TYPE_CHECKING:
    from edge_align.data.faces import Tally


class Framing(StrEnum):
    OURS = "ours"
    DLIB = "dlib"
    YUNET = "yunet"
    TIGHT = "tight"
    HEAD = "head"


JsonOption = Annotated[
    bool, typer.Option("--json", help="Print one JSON document, and nothing else, on standard output.")
]
SeedOption = Annotated[int, typer.Option(min=0, help="The same seed gives the same file.")]
TeacherOption = Annotated[
    str | None, typer.Option(help="A model (default: dan), or module:name of an object with align(image, box).")
]
DetectorOption = Annotated[
    str, typer.Option(help="For pictures with no boxes: detector, an .eam file, or viola-jones.")
]
SmallestFaceOption = Annotated[
    float | None, typer.Option(min=16, max=16384, help="The smallest face to seek, in pixels.")
]
FramingOption = Annotated[Framing, typer.Option(help="How the boxes that you give frame a face.")]
RawOption = Annotated[str | None, typer.Option(metavar="FORMAT:WxH", help="Read raw dumps, such as yuyv:640x480.")]
RotateOption = Annotated[int, typer.Option(help="The clockwise turn that sets frames upright: 0, 90, 180 or 270.")]
ModelArgument = Annotated[str, typer.Argument(help="A bundled name or a model file.")]


def printable(text: str) -> str:
    """One line, with nothing in it that a terminal would act on, and no password."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in without_secrets(text))


def say(*lines: str) -> None:
    for line in lines:
        print(printable(line))


def warn(*lines: str) -> None:
    for line in lines:
        print(printable(line), file=sys.stderr)


def print_json(document: Any) -> None:
    print(json.dumps(document))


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


def report_document(report: Any) -> dict[str, Any]:
    """A report's fields, with its tally's among them."""
    document = asdict(report)
    return document.pop("tally") | document


def say_table(rows: Sequence[Sequence[str]]) -> None:
    """Plain columns, which are never cut to the terminal's width. The first is set left, the others right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for first, *others in rows:
        say("  ".join([first.ljust(widths[0]), *map(str.rjust, others, widths[1:])]).rstrip())
