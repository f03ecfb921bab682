"""What a program calls, from Python and C."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

import edge_align
from edge_align.benchmarks import harness
from edge_align.benchmarks.faces import FaceChoice
from edge_align.benchmarks.job import NETWORK_ALONE
from edge_align.benchmarks.pipeline import STUDENTS
from edge_align.benchmarks.suite import inputs
from edge_align.benchmarks.suite.timing import Timing, median_seconds, seconds_for
from edge_align.parallel import thread_count
from edge_align.runtime.aligner import Box
from edge_align.runtime.loading import DEFAULT_MODEL, load_aligner

FRAME_SIZES = ((320, 240), (640, 480), (1920, 1080), (3840, 2160))
_SAMPLED = ("lbf", DEFAULT_MODEL)  # One of each engine.


def interfaces(faces: int) -> Iterator[Timing]:
    for width, height in (FRAME_SIZES[0], FRAME_SIZES[-1]):
        choice, backends = FaceChoice(limit=faces, frame=(width, height)), ("kernels", "tflite", "onnx")
        request = harness.Request(STUDENTS, faces=choice, dlib=False, mediapipe=False, backends=backends)
        medians = {(row.model, row.interface): row.median / 1e6 for row in harness.bench(request).rows}
        for (model, interface), seconds in medians.items():
            if interface != NETWORK_ALONE:
                floor = None if interface == "C" else medians.get((model, "C"))
                yield Timing(f"`{model}`, {interface}", f"{width} x {height}", seconds, floor, "our C call")


def pixel_formats(faces: int) -> Iterator[Timing]:
    frames = [(inputs.in_each_format(image), box) for image, box in inputs.faces_in(FRAME_SIZES[1], faces)]
    for model in _SAMPLED:
        align = load_aligner(model).align
        times = {
            name: median_seconds(align, [(images[name], box, name) for images, box in frames]) for name in frames[0][0]
        }
        yield from (
            Timing(f"`{model}`, Python", name, seconds, times["grey"], "grey") for name, seconds in times.items()
        )


def frame_sizes(faces: int) -> Iterator[Timing]:
    calls: dict[str, Callable[..., object]] = {f"`{model}`, Python": load_aligner(model).align for model in _SAMPLED}
    calls["`find_faces`"] = lambda image, box: edge_align.find_faces(image)
    smallest: dict[str, float] = {}
    for size in FRAME_SIZES:
        frames, tracker = inputs.faces_in(size, max(faces // 4, 1)), edge_align.Tracker()
        times = {name: median_seconds(call, frames) for name, call in calls.items()}
        times["`Tracker.update`"] = sum(seconds_for(tracker.update, frames[0][0]) for _ in range(10 * faces)) / (
            10 * faces
        )
        for name, seconds in times.items():
            given = f"{size[0]} x {size[1]} BGR, face a third as high"
            yield Timing(name, given, seconds, smallest.setdefault(name, seconds), "the smallest frame")


def many_faces(faces: int) -> Iterator[Timing]:
    frame, boxes = inputs.crowd()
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
