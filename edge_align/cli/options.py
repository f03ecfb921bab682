"""The arguments and options that several commands share."""

from enum import StrEnum
from typing import Annotated, Any, Literal

from typer import Argument, Option

from edge_align.compiler.targets import TARGETS

TargetName: Any = StrEnum("TargetName", {name: name for name in TARGETS})  # type: ignore[misc]
TARGET_HELP = "; ".join(f"{target.name} is {target.description}" for target in TARGETS.values())

Model = Annotated[str, Argument(help="A bundled name or a model file.")]
Json = Annotated[bool, Option("--json", help="Print one JSON document, and nothing else, on standard output.")]
Seed = Annotated[int, Option(min=0, help="The same seed gives the same file.")]
Teacher = Annotated[
    str | None, Option(help="A model (default: dan), or module:name of an object with align(image, box).")
]
Detector = Annotated[str | None, Option(help="For pictures with no boxes: detector, an .eam file, or viola-jones.")]
Eyes = Annotated[str | None, Option(help="The eye network: eyes, an .eam file, or none.")]
SmallestFace = Annotated[float | None, Option(min=16, max=16384, help="The smallest face to detect, in pixels.")]
Framing = Annotated[Literal["ours", "dlib", "yunet", "tight", "head"], Option(help="How your boxes frame a face.")]
Raw = Annotated[str | None, Option(metavar="FORMAT:WxH", help="Read raw dumps, such as yuyv:640x480.")]
Rotate = Annotated[int | None, Option(help="The clockwise rotation that sets frames upright: 0, 90, 180 or 270.")]
Cpu = Annotated[str | None, Option(help="A particular processor, as LLVM names it (cortex-a53, x86-64-v3).")]
Cc = Annotated[str | None, Option(help="The board's C compiler with its flags, or `zig`.")]
FloatAbi = Annotated[
    Literal["hard", "softfp"] | None, Option(help="For cortex-a9 and Cortex-M. Default: --cc's, or else hard.")
]


def eyes(named: str | None) -> bool | str:
    """Convert --eyes to the API's argument. Where it is not given, that is the model's own or the bundled one."""
    return named is None or (named != "none" and named)
