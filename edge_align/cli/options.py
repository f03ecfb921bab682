"""The arguments and options that several commands share."""

from typing import Annotated, Literal

from typer import Argument, Option

Model = Annotated[str, Argument(help="A bundled name or a model file.")]
Json = Annotated[bool, Option("--json", help="Print one JSON document, and nothing else, on standard output.")]
Seed = Annotated[int, Option(min=0, help="The same seed gives the same file.")]
Teacher = Annotated[
    str | None, Option(help="A model (default: dan), or module:name of an object with align(image, box).")
]
Detector = Annotated[str, Option(help="For pictures with no boxes: detector, an .eam file, or viola-jones.")]
SmallestFace = Annotated[float | None, Option(min=16, max=16384, help="The smallest face to detect, in pixels.")]
Framing = Annotated[Literal["ours", "dlib", "yunet", "tight", "head"], Option(help="How your boxes frame a face.")]
Raw = Annotated[str | None, Option(metavar="FORMAT:WxH", help="Read raw dumps, such as yuyv:640x480.")]
Rotate = Annotated[int, Option(help="The clockwise rotation that sets frames upright: 0, 90, 180 or 270.")]
