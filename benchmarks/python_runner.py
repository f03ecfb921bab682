"""The runner for the Python interfaces: `python -m ... edge-align|dlib MODEL FACES ROUNDS`. See `protocol`."""

import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from edge_align.benchmarks.protocol import read_faces

# The timed call, and the untimed conversions of the box before it and the answer after.
Subject = tuple[Callable[[np.ndarray, Any], Any], Callable[[Any], Any], Callable[[Any], Any]]


def _open_ours(model: str) -> Subject:
    import edge_align

    return edge_align.load(model).align, tuple, np.asarray


def _open_dlib(model: str) -> Subject:
    import dlib

    return dlib.shape_predictor(model), dlib_rectangle, dlib_points


def dlib_rectangle(box: Any) -> Any:
    import dlib

    return dlib.rectangle(*map(int, (box[0], box[1], box[0] + box[2], box[1] + box[3])))


def dlib_points(shape: Any) -> list[tuple[int, int]]:
    return [(point.x, point.y) for point in shape.parts()]


def main(library: str, model: str, faces: str, rounds: str) -> None:
    start = time.perf_counter_ns()
    align, prepare, points_of = (_open_dlib if library == "dlib" else _open_ours)(model)
    lines, answers = [f"load {time.perf_counter_ns() - start}"], []
    for round_ in range(int(rounds)):
        for image, box in read_faces(Path(faces)):
            given = prepare(box)
            start = time.perf_counter_ns()
            answer = align(image, given)
            lines.append(f"call {time.perf_counter_ns() - start}")
            answers += [] if round_ else [answer]
    lines += [f"points {' '.join(map(str, np.ravel(points_of(answer)).tolist()))}" for answer in answers]
    status = Path("/proc/self/status")
    lines += [
        f"peak_kb {size}" for size in re.findall(r"VmHWM:\s*(\d+)", status.read_text() if status.exists() else "")
    ]
    print(*lines, "done", sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
