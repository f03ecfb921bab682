"""The runner for everything that Python calls: `python -m ... SUBJECT MODEL FACES ROUNDS [mark]`. See `protocol`.

It needs only NumPy and the runtime that it measures, so it runs on boards too.
"""

import itertools
import os
import re
import sys
import time
import zipfile
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

import edge_align
from edge_align.benchmarks.protocol import TRACKING_DETECTOR, read_faces
from edge_align.errors import EdgeAlignError


class Subject(NamedTuple):
    call: Callable[..., Any]  # Only this is timed.
    arguments: Callable[[np.ndarray, Any], tuple[Any, ...]] = lambda image, box: (image, box)
    points: Callable[[Any], Any] | None = np.asarray


def our_subject(model: Any, detector: Any) -> Subject:
    """Do as `subject.c` does: detect, or align, or with a `detector` track and give the lowest id's points or zeros."""
    if isinstance(model, edge_align.Detector):
        return Subject(model.detect, lambda image, box: (image,), None)
    if detector is None:
        return Subject(model.align)
    times, nothing = (frame * 0.033333 for frame in itertools.count(1)), np.zeros((model.landmarks, 2))
    update = edge_align.Tracker(model, detector, rotation=0, eyes=model.file.own_eyes is not None).update
    return Subject(update, lambda image, box: (image, next(times)), lambda faces: faces[0].points if faces else nothing)


def _open_ours(model: str) -> Subject:
    return our_subject(edge_align.load(model), TRACKING_DETECTOR if Path(TRACKING_DETECTOR).exists() else None)


def _open_yunet(model: str) -> Subject:
    """Run YuNet at half size, at which it finds faces of 60 pixels. Shrinking the frame is not timed."""
    import cv2

    cv2.setNumThreads(1)
    detector = cv2.FaceDetectorYN.create(model, "", (320, 240))

    def shrunk(image: np.ndarray, box: Any) -> tuple[np.ndarray]:
        small = cv2.resize(image if image.ndim == 3 else cv2.cvtColor(image, cv2.COLOR_GRAY2BGR), None, fx=0.5, fy=0.5)
        detector.setInputSize(small.shape[1::-1])
        return (small,)

    return Subject(detector.detect, shrunk, None)


def _open_dlib(model: str) -> Subject:
    import dlib

    return Subject(dlib.shape_predictor(model), lambda image, box: (image, dlib_rectangle(box)), dlib_points)


def _open_network(model: str) -> Subject:
    """Run one pass of any TFLite network on the box's pixels, without reading its output."""
    from edge_align.runtime.tflite_backend import open_interpreter

    interpreter = open_interpreter(Path(model).read_bytes())
    (given,) = interpreter.get_input_details()

    def feed(image: np.ndarray, box: Any) -> tuple[()]:
        _, side, _, channels = given["shape"]
        rows, columns = (
            np.linspace(box[axis], box[axis] + box[axis + 2], side).astype(int).clip(0, image.shape[1 - axis] - 1)
            for axis in (1, 0)
        )
        grey = np.atleast_3d(image[np.ix_(rows, columns)])[None, ..., :1].repeat(channels, 3)
        scaled = grey / (2 if given["dtype"] == np.int8 else 255)
        interpreter.set_tensor(given["index"], scaled.astype(given["dtype"]))
        return ()

    return Subject(interpreter.invoke, feed, None)


def open_ncnn(model: str) -> Subject:
    """Run a file from `to_ncnn` on noise, as its cost does not depend on the pixels."""
    import ncnn

    network = ncnn.Net()
    network.opt.num_threads = 1
    with zipfile.ZipFile(model) as archive, TemporaryDirectory() as scratch:
        side, last = archive.comment.decode().split()
        if network.load_param(archive.extract("param", scratch)) or network.load_model(archive.extract("bin", scratch)):
            raise EdgeAlignError(f"this ncnn cannot read {model}.")
    noise = ncnn.Mat(np.random.default_rng(0).standard_normal((1, int(side), int(side)), np.float32)).clone()

    def run(crop: Any) -> Any:
        with network.create_extractor() as extractor:
            extractor.input("t0", crop)
            return extractor.extract(last)[1]

    return Subject(run, lambda image, box: (noise,), None)


def dlib_rectangle(box: Any) -> Any:
    import dlib

    return dlib.rectangle(*map(int, (box[0], box[1], box[0] + box[2], box[1] + box[3])))


def dlib_points(shape: Any) -> list[tuple[int, int]]:
    return [(point.x, point.y) for point in shape.parts()]


def main(name: str, model: str, faces: str, rounds: str, mark: str = "") -> None:
    # Under emulation, the counter notes the instructions so far at this system call.
    now = os.getppid if mark else time.perf_counter_ns
    peers = {"dlib": _open_dlib, "network": _open_network, "yunet": _open_yunet, "ncnn": open_ncnn}
    open_subject = peers.get(name, _open_ours)
    start = now()
    subject = open_subject(model)
    lines, answers, call = [f"load {now() - start}"], [], subject.call
    for round_ in range(int(rounds)):
        for face in read_faces(Path(faces)):
            arguments = subject.arguments(*face)
            start = now()
            answer = call(*arguments)
            lines.append(f"call {now() - start}")
            answers += [] if round_ else [answer]
    if subject.points:
        lines += [f"points {np.asarray(subject.points(answer), '<f4').tobytes().hex()}" for answer in answers]
    if (status := Path("/proc/self/status")).exists():
        lines += [f"peak_kb {size}" for size in re.findall(r"VmHWM:\s*(\d+)", status.read_text())]
    print(*lines, "done", sep="\n")


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except EdgeAlignError as error:
        sys.exit(f"error {error}")
