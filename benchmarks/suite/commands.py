"""What a user types, each in a new process."""

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from edge_align.benchmarks.suite import inputs
from edge_align.benchmarks.suite.timing import Timing, median_seconds, seconds_for
from edge_align.data.images import read_image
from edge_align.data.video.source import Video
from edge_align.parallel import thread_count
from edge_align.runtime.loading import DEFAULT_TEACHER, load_aligner

_PHOTO, _CAMERA = (4000, 3000), (640, 480)


def commands(scratch: Path, faces: int) -> Iterator[Timing]:
    def run(command: str, **settings: str) -> float:
        words = [sys.executable, "-m", "edge_align", *command.split()]
        return seconds_for(
            lambda: subprocess.run(words, cwd=scratch, env=os.environ | settings, check=True, capture_output=True)
        )

    folders = {"small": (_CAMERA, 10 * faces), "large": (_PHOTO, faces)}
    for name, (size, count) in folders.items():
        inputs.write_folder(scratch / name, size, count)
    yield Timing("`--help`", "", run("--help"))
    start = run("align small/0000.jpg")
    yield Timing("`align`", "one picture", start)
    yield Timing(
        "`align`",
        "one picture, cold cache",
        run("align small/0000.jpg", EDGE_ALIGN_CACHE=str(scratch / "cache"), TMPDIR=str(scratch)),
    )
    asking = 2 * median_seconds(load_aligner(DEFAULT_TEACHER).align, inputs.faces_in(_CAMERA, 2))

    for name, (size, count) in folders.items():
        reading = median_seconds(read_image, [(path,) for path in sorted((scratch / name).iterdir())[:3]])
        decoding, teaching = (start + count * each / thread_count() for each in (reading, reading + asking))
        given = f"{count} pictures of {size[0]} x {size[1]}"
        yield Timing("`align`", given, run(f"align {name} --out {name}-points"), decoding, "starting and decoding")
        yield Timing("`label`", given, run(f"label {name} --out {name}-labels"), teaching, "those and the teacher")
        yield Timing("`evaluate`", given, run(f"evaluate dsn-slim {name}-labels"), decoding, "starting and decoding")
        yield Timing("`distill`", given, run(f"distill {name} --out my.eam"), teaching, "those and the teacher")
    for command in ("distill small-labels --student lbf", "train lbf small-labels --effort 0.1"):
        yield Timing(f"`{command}`", f"{10 * faces} faces", run(f"{command} --out my.eam"))
    for out in ("board", "my.tflite", "my.onnx"):
        yield Timing("`export`", out, run(f"export dsn-slim --out {out}"))
    for size, frames in ((_CAMERA, 150 * faces), ((1920, 1080), 15 * faces)):
        video = Video(inputs.write_video(scratch / "clip.mp4", size, frames))
        decoding = start + seconds_for(lambda frames: sum(1 for _ in frames), video)
        for out in ("faces.jsonl", "faces.csv"):
            given = f"{frames:,} frames of {size[0]} x {size[1]}"
            yield Timing(
                f"`track --out {out}`", given, run(f"track clip.mp4 --out {out}"), decoding, "starting and decoding"
            )
