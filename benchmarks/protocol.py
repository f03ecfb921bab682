"""What passes between the harness and a runner, whatever the target or the language.

A runner is called as `runner MODEL FACES ROUNDS`. FACES holds, for each face, a header and then its image's packed
rows. The runner prints lines: `load NS`; `call NS` for each face in each round; `points HEX`, the floats' bytes, for
each face in the first, unless it runs a network alone; `peak_kb N`; and at last `done` or `error TEXT`. A number is
decimal, or begins with 0x. Under QEMU, the counter adds `mark N` before and after each timed step. After a call it adds
`block HEX...` for each block that is new, and `runs INDEX N ...` for all that ran. A job's transcript is those lines
under `== ` headings.
"""

import re
import struct
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edge_align.errors import EdgeAlignError
from edge_align.kernels.layout import PixelFormat

TRACKING_DETECTOR = "detector.eam"  # In a job that has this file, the faces are a clip's frames, and runners track.
_HEADER = struct.Struct("<4i4f")  # face_header in runner.h.


def packed_face(image: np.ndarray, box: Iterable[float]) -> bytes:
    kind = (1, PixelFormat.GREY) if image.ndim == 2 else (3, PixelFormat.BGR)
    return _HEADER.pack(image.shape[1], image.shape[0], *kind, *box) + image.tobytes()


def read_faces(path: Path) -> Iterator[tuple[np.ndarray, tuple[float, ...]]]:
    with path.open("rb") as stream:
        while header := stream.read(_HEADER.size):
            width, height, pixel_bytes, _, *box = _HEADER.unpack(header)
            image = np.fromfile(stream, np.uint8, width * height * pixel_bytes)
            yield image.reshape((height, width) if pixel_bytes == 1 else (height, width, pixel_bytes)), tuple(box)


class Measurements(NamedTuple):
    """`load` and `calls` are in nanoseconds, or under emulation in instructions."""

    load: int
    calls: list[int]
    points: list[np.ndarray]
    peak_kb: int | None
    blocks: Sequence[list[str]] = ()  # Under emulation: each block's instructions,
    runs: Sequence[np.ndarray] = ()  # and for each call, rows of a block's index and how often it ran.


def split_transcript(text: str) -> dict[str, list[str]]:
    parts = re.split(r"^== (.*)\n", text.replace("\r", ""), flags=re.MULTILINE)
    return {heading.strip(): body.splitlines() for heading, body in zip(parts[1::2], parts[2::2], strict=True)}


def parse_run(lines: list[str], name: str) -> Measurements:
    """Parse one runner's lines. `name` is its model's, for errors."""
    numbers: dict[str, list[int]] = {"load": [0], "call": [], "peak_kb": [], "mark": []}
    points, blocks, runs, other = [], [], [], []
    for line in map(str.strip, lines):
        word, _, rest = line.partition(" ")
        try:
            if word in numbers:
                numbers[word].append(int(rest, 0))
            elif word == "points":
                points.append(np.frombuffer(bytes.fromhex(rest), "<f4").reshape(-1, 2))
            elif word == "block":
                blocks.append(rest.split())
            elif word == "runs":
                runs.append(np.array(rest.split(), np.int64).reshape(-1, 2))
            elif word not in ("", "done", "INFO:"):  # LiteRT announces its delegate.
                other.append(line)
        except ValueError:
            raise EdgeAlignError(f"the results for {name} are garbled at {line[:40]!r}. Copy them again.") from None
    if "done" not in map(str.strip, lines) or not numbers["call"]:
        raise EdgeAlignError(
            f"the runner did not finish for {name} ({other[-1][:200] if other else 'it said nothing'}). "
            "Check that --target and --cpu match the machine, and that its folder allows programs to run."
        )
    if marks := numbers["mark"]:
        load, *calls = (end - start for start, end in zip(marks[::2], marks[1::2], strict=True))
        return Measurements(load, calls, points, None, blocks, runs)  # The peak would be the emulator's.
    return Measurements(numbers["load"][-1], numbers["call"], points, max(numbers["peak_kb"], default=None))
