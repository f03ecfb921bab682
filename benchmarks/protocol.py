"""What passes between the harness and a runner, whatever the target or the language.

A runner is called as `runner MODEL FACES ROUNDS`. FACES holds, for each face, a header and then its
image's packed rows. The runner prints lines: `load NS`; `call NS` for each face in each round;
`points X Y ...` for each face in the first, unless it
runs a network alone; `peak_kb N`; and at last `done` or `error TEXT`.
A job's transcript is the runners' lines under headings that begin with `== `.
"""

import re
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from edge_align.errors import EdgeAlignError
from edge_align.kernels.layout import PixelFormat

TRACKING_DETECTOR = "detector.eam"  # In a job that has this file, the faces are a clip's frames, and runners track.
_HEADER = struct.Struct("<4i4f")  # face_header in runner.h.

Face = tuple[np.ndarray, tuple[float, ...]]


def write_faces(path: Path, faces: Iterable[Face]) -> None:
    with path.open("wb") as stream:
        for image, box in faces:
            kind = (1, PixelFormat.GREY) if image.ndim == 2 else (3, PixelFormat.BGR)
            stream.write(_HEADER.pack(image.shape[1], image.shape[0], *kind, *box) + image.tobytes())


def read_faces(path: Path) -> Iterator[Face]:
    with path.open("rb") as stream:
        while header := stream.read(_HEADER.size):
            width, height, pixel_bytes, _, *box = _HEADER.unpack(header)
            image = np.fromfile(stream, np.uint8, width * height * pixel_bytes)
            yield image.reshape((height, width) if pixel_bytes == 1 else (height, width, pixel_bytes)), tuple(box)


@dataclass
class Measurements:
    """Nanoseconds, or under emulation instructions."""

    load: int = 0
    calls: list[int] = field(default_factory=list)
    points: list[np.ndarray] = field(default_factory=list)
    peak_kb: int | None = None


def split_transcript(text: str) -> dict[str, list[str]]:
    parts = re.split(r"^== (.*)\n", text.replace("\r", ""), flags=re.MULTILINE)
    return {heading.strip(): body.splitlines() for heading, body in zip(parts[1::2], parts[2::2], strict=True)}


def parse_run(lines: list[str], name: str) -> Measurements:
    found, marks, other, done = Measurements(), [], [], False
    for line in lines:
        word, _, rest = line.strip().partition(" ")
        try:
            if word == "load":
                found.load = int(rest)
            elif word == "call":
                found.calls.append(int(rest))
            elif word == "points":
                found.points.append(np.array(rest.split(), np.float32).reshape(-1, 2))
            elif word == "peak_kb":
                found.peak_kb = int(rest)
            elif word == "mark":
                marks.append(int(rest))
            elif word == "done":
                done = True
            elif word and word != "INFO:":  # LiteRT announces its delegate.
                other.append(line.strip())
        except ValueError:
            raise EdgeAlignError(f"the results for {name} are garbled at {line[:40]!r}. Copy them again.") from None
    if not done or not found.calls:
        raise EdgeAlignError(
            f"the runner did not finish for {name} ({other[-1][:200] if other else 'it said nothing'}). "
            "Check that --target and --cpu match the machine, and that its folder allows programs to run."
        )
    if marks:
        found.load, *found.calls = (end - start for start, end in zip(marks[::2], marks[1::2], strict=True))
        found.peak_kb = None  # It would be the emulator's.
    return found
