"""Times every feature through every interface, on inputs that it makes, and lists the gaps by size.

python -m edge_align.benchmarks.suite [--faces N]

N scales every input. It needs the tflite and onnx extras, and a C compiler.
"""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from timeit import timeit
from typing import Annotated, Any, NamedTuple

import cv2
import numpy as np
import typer

import edge_align
from edge_align.benchmarks import harness
from edge_align.benchmarks.faces import FaceChoice, warps
from edge_align.benchmarks.job import NETWORK_ALONE
from edge_align.benchmarks.plan import NO_PEERS, Request
from edge_align.benchmarks.report import markdown_table
from edge_align.benchmarks.subjects import STUDENTS
from edge_align.data.images import read_image, to_grey, write_image
from edge_align.data.video.source import Video
from edge_align.evaluation.drawing import grid
from edge_align.parallel import thread_count
from edge_align.runtime.aligner import Box
from edge_align.runtime.loading import DEFAULT_MODEL, DEFAULT_TEACHER, load_aligner

FRAME_SIZES = ((320, 240), (640, 480), (1920, 1080), (3840, 2160))
_PHOTO, _CAMERA = (4000, 3000), (640, 480)
_SAMPLED = ("lbf", DEFAULT_MODEL)  # One of each engine.


class Timing(NamedTuple):
    feature: str
    given: str
    seconds: float
    floor: float | None = None  # What it would take if only `floor_is` cost anything.
    floor_is: str = ""


def median_seconds(call: Callable[..., Any], cases: Sequence[tuple[Any, ...]], rounds: int = 3) -> float:
    """Return the median time of `call` over each tuple of arguments, after a round that warms the caches."""
    times = [timeit(partial(call, *case), number=1) for _ in range(rounds + 1) for case in cases]
    return median(times[len(cases) :])


def _faces_in(size: tuple[int, int], count: int) -> list[tuple[np.ndarray, tuple[float, ...]]]:
    """Return BGR frames, each with one face a third as high, and its box."""
    return [(image, tuple(box.tolist())) for image, box, _ in warps(size, size[1] / 3, count, seed=1)]


def _in_each_format(colour: np.ndarray) -> dict[str, np.ndarray]:
    grey, alpha = to_grey(colour), cv2.cvtColor(colour, cv2.COLOR_BGR2BGRA)
    planar, paired = np.vstack([grey, grey[::2]]), np.dstack([grey, grey])
    images = {"grey": grey} | dict.fromkeys(("nv12", "nv21", "i420"), planar) | dict.fromkeys(("yuyv", "uyvy"), paired)
    images["grey16"] = grey.astype(np.uint16) << 2
    return images | dict.fromkeys(("rgb", "bgr"), colour) | dict.fromkeys(("rgba", "bgra"), alpha)


def interfaces(faces: int) -> Iterator[Timing]:
    for width, height in (FRAME_SIZES[0], FRAME_SIZES[-1]):
        choice, backends = FaceChoice(limit=faces, frame=(width, height)), ("kernels", "tflite", "onnx")
        request = Request(STUDENTS, faces=choice, peers=NO_PEERS, backends=backends)
        medians = {(row.model, row.interface): row.median / 1e6 for row in harness.bench(request).rows}
        for (model, interface), seconds in medians.items():
            if interface != NETWORK_ALONE:
                floor = None if interface == "C" else medians.get((model, "C"))
                yield Timing(f"`{model}`, {interface}", f"{width} x {height}", seconds, floor, "our C call")


def pixel_formats(faces: int) -> Iterator[Timing]:
    frames = [(_in_each_format(image), box) for image, box in _faces_in(_CAMERA, faces)]
    for model in _SAMPLED:
        align, times = load_aligner(model).align, {}
        for name in frames[0][0]:
            times[name] = median_seconds(align, [(images[name], box, name) for images, box in frames])
            yield Timing(f"`{model}`, Python", name, times[name], times["grey"], "grey")


def frame_sizes(faces: int) -> Iterator[Timing]:
    calls: dict[str, Callable[..., object]] = {f"`{model}`, Python": load_aligner(model).align for model in _SAMPLED}
    calls["`find_faces`"] = lambda image, box: edge_align.find_faces(image)
    smallest: dict[str, float] = {}
    for size in FRAME_SIZES:
        frames, tracker = _faces_in(size, max(faces // 4, 1)), edge_align.Tracker()
        times = {name: median_seconds(call, frames) for name, call in calls.items()}
        times["`Tracker.update`"] = timeit(partial(tracker.update, frames[0][0]), number=10 * faces) / (10 * faces)
        for name, seconds in times.items():
            given = f"{size[0]} x {size[1]} BGR, face a third as high"
            yield Timing(name, given, seconds, smallest.setdefault(name, seconds), "the smallest frame")


def many_faces(faces: int) -> Iterator[Timing]:
    crowd = list(warps((192, 216), 110, 50, seed=2))  # Tiles of a 1080p frame.
    frame, corners = grid([each.image for each in crowd], 10), [(192 * x, 216 * y, 0, 0) for y, x in np.ndindex(5, 10)]
    boxes = [tuple((each.box + corner).tolist()) for each, corner in zip(crowd, corners, strict=True)]
    yield Timing("`find_faces`", "50 faces", median_seconds(edge_align.find_faces, [(frame,)]))
    for model in _SAMPLED:
        aligner = load_aligner(model)
        for many in (boxes, boxes * 5 * faces):
            alone, given = median_seconds(_one_by_one, [(aligner, frame, many)]), f"{len(many):,} faces"
            together = median_seconds(aligner.align_batch, [(frame, many)])
            yield Timing(f"`{model}`, `align_batch`", given, together, alone / thread_count(), "even use of the cores")
        both = median_seconds(_on_two_threads, [(aligner, frame, many)])
        yield Timing(f"`{model}`, `align` on two threads", given, both, alone / 2, "half of one thread's time")


def _one_by_one(aligner: edge_align.Aligner, frame: np.ndarray, boxes: Sequence[Box]) -> None:
    for box in boxes:
        aligner.align(frame, box)


def _on_two_threads(aligner: edge_align.Aligner, frame: np.ndarray, boxes: Sequence[Box]) -> None:
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(partial(_one_by_one, aligner, frame), (boxes[::2], boxes[1::2])))


def commands(scratch: Path, faces: int) -> Iterator[Timing]:
    """Time what a user types, each command in a new process."""

    def run(command: str, **settings: str) -> float:
        words, env = [sys.executable, "-m", "edge_align", *command.split()], os.environ | settings
        return timeit(lambda: subprocess.run(words, cwd=scratch, env=env, check=True, capture_output=True), number=1)

    folders = {"small": (_CAMERA, 10 * faces), "large": (_PHOTO, faces)}
    for name, (size, count) in folders.items():
        for index, face in enumerate(warps(size, size[1] / 3, count, seed=3)):
            write_image(scratch / name / f"{index:04}.jpg", face.image)
    yield Timing("`--help`", "", run("--help"))
    yield Timing("`align`", "one picture", start := run("align small/0000.jpg"))
    cold = run("align small/0000.jpg", EDGE_ALIGN_CACHE=str(scratch / "cache"), TMPDIR=str(scratch))
    yield Timing("`align`", "one picture, cold cache", cold)
    asking = 2 * median_seconds(load_aligner(DEFAULT_TEACHER).align, _faces_in(_CAMERA, 2))

    for name, (size, count) in folders.items():
        reading = median_seconds(read_image, [(path,) for path in sorted((scratch / name).iterdir())[:3]])
        decoding, teaching = (start + count * each / thread_count() for each in (reading, reading + asking))
        given = f"{count} pictures of {size[0]} x {size[1]}"
        yield Timing("`align`", given, run(f"align {name} --out {name}-points"), decoding, "starting and decoding")
        yield Timing("`label`", given, run(f"label {name} --out {name}-labels"), teaching, "those and the teacher")
        yield Timing("`evaluate`", given, run(f"evaluate dsn-slim {name}-labels"), decoding, "starting and decoding")
        yield Timing(
            "`distill`",
            given,
            run(f"distill {name} --no-whole-network --keep-detector --out my.eam"),
            teaching,
            "those and the teacher",
        )
    for command in ("distill small-labels --student lbf", "train lbf small-labels --effort 0.1"):
        yield Timing(f"`{command}`", f"{10 * faces} faces", run(f"{command} --out my.eam"))
    for out in ("board", "my.tflite", "my.onnx"):
        yield Timing("`export`", out, run(f"export dsn-slim --out {out}"))
    for size, frames in ((_CAMERA, 150 * faces), ((1920, 1080), 15 * faces)):
        _write_video(scratch / "clip.mp4", size, frames)
        decoding = start + timeit(lambda: sum(1 for _ in Video(scratch / "clip.mp4")), number=1)
        for out in ("faces.jsonl", "faces.csv"):
            given, seconds = f"{frames:,} frames of {size[0]} x {size[1]}", run(f"track clip.mp4 --out {out}")
            yield Timing(f"`track --out {out}`", given, seconds, decoding, "starting and decoding")


def _write_video(path: Path, size: tuple[int, int], frames: int) -> None:
    ((image, _),), writer = _faces_in(size, 1), cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 30, size)
    for index in range(frames):
        writer.write(np.roll(image, round(size[0] / 30 * np.sin(index / 20)), 1))
    writer.release()


def main(faces: Annotated[int, typer.Option(min=15)] = 20) -> None:
    timings = [each for part in (interfaces, pixel_formats, frame_sizes, many_faces) for each in part(faces)]
    with TemporaryDirectory() as scratch:
        timings += commands(Path(scratch), faces)
    timings.sort(key=lambda each: -each.seconds / (each.floor or each.seconds))
    rows = [["Feature", "Input", "Time", "Gap"]]
    for feature, given, seconds, floor, floor_is in timings:
        scale, unit = (1, "s") if seconds >= 0.1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
        gap = f"{seconds / floor:.2f}x {floor_is}" if floor else ""
        rows.append([feature, given, f"{seconds * scale:.3g} {unit}", gap])
    print(markdown_table(rows))


if __name__ == "__main__":
    typer.run(main)
