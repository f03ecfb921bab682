"""Tracking through a video, and writing the faces and a drawn video as they come."""

import csv
import json
import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

import cv2
import numpy as np

from edge_align.data.schemes import Scheme, scheme_named
from edge_align.data.video import Frame, Video, upright
from edge_align.errors import EdgeAlignError
from edge_align.evaluation.drawing import BLUE, GREEN, ORANGE, draw_points
from edge_align.files import check_output
from edge_align.runtime.face import Face, Openness, Pose
from edge_align.runtime.tracker import Tracker

RECORD_SUFFIXES = (".jsonl", ".ndjson", ".csv")
_CODECS = {".mp4": "mp4v", ".avi": "MJPG", ".mkv": "mp4v"}

Writer = Callable[[Frame, list[Face]], None]


@dataclass
class TrackReport:
    frames: int = 0
    frames_with_a_face: int = 0
    ids: int = 0
    tracking_seconds: float = 0.0
    interrupted: bool = False


def track_video(tracker: Tracker, video: Video, out: Path | None, draw: Path | None, to_stdout: bool) -> TrackReport:
    """Whatever ends the frames, Ctrl-C included, the output so far is kept."""
    for path, suffixes in ((out, RECORD_SUFFIXES), (draw, tuple(_CODECS))):
        if path:
            check_output(path, [video.path], suffixes)
    report, scheme = TrackReport(), scheme_named(tracker.aligner.card.scheme)
    with ExitStack() as stack:
        writers: list[Writer] = []
        try:
            for frame in video:
                if not report.frames:  # Not before, or a video that cannot be read would cost an earlier output.
                    writers += [_json_lines(sys.stdout)] if to_stdout else []
                    writers += [stack.enter_context(_records(out, tracker.aligner.landmarks))] if out else []
                    writers += (
                        [stack.enter_context(_drawing(draw, video.rate, tracker.settings.rotation, scheme))]
                        if draw
                        else []
                    )
                began = time.perf_counter()
                faces = tracker.update(frame.pixels, frame.seconds, frame.pixel_format)
                report.tracking_seconds += time.perf_counter() - began
                for write in writers:
                    write(frame, faces)
                report.frames, report.frames_with_a_face = report.frames + 1, report.frames_with_a_face + bool(faces)
                report.ids = max([report.ids, *(face.id for face in faces)])
        except KeyboardInterrupt:
            report.interrupted = True
    return report


@contextmanager
def _growing(path: Path) -> Iterator[Path]:
    """It grows under another name, which is all that a failure or a power cut leaves."""
    path.parent.mkdir(parents=True, exist_ok=True)
    names = (path.with_name(f"{path.stem}.partial{number or ''}{path.suffix}") for number in range(sys.maxsize))
    partial = next(name for name in names if not name.exists())
    yield partial
    if partial.exists():
        partial.replace(path)


@contextmanager
def _records(path: Path, landmarks: int) -> Iterator[Writer]:
    with _growing(path) as partial, partial.open("w", newline="", encoding="utf-8") as stream:
        yield _csv_rows(stream, landmarks) if path.suffix.lower() == ".csv" else _json_lines(stream)


def _tidy(numbers: Any, digits: int) -> list[Any]:
    return [round(each, digits) if math.isfinite(each) else None for each in numbers]


def named_numbers(numbers: Pose | Openness, digits: int) -> dict[str, float | None]:
    """For JSON, which has no NaN."""
    return dict(zip(numbers._fields, _tidy(numbers, digits), strict=True))


def _json_lines(stream: TextIO) -> Writer:
    def write(frame: Frame, faces: list[Face]) -> None:
        records = [
            {"id": face.id, "confidence": round(face.confidence, 3), "box": _tidy(face.box, 2)}
            | {"pose": named_numbers(face.pose, 2), "openness": named_numbers(face.openness, 3)}
            | {"points": face.points.astype(float).round(2).tolist()}
            for face in faces
        ]
        print(
            json.dumps({"frame": frame.number, "seconds": round(frame.seconds, 6), "faces": records}),
            file=stream,
            flush=True,
        )

    return write


def _csv_rows(stream: TextIO, landmarks: int) -> Writer:
    table = csv.writer(stream)
    heading = [
        "frame",
        "seconds",
        "id",
        "confidence",
        "left",
        "top",
        "width",
        "height",
        *Pose._fields,
        *Openness._fields,
    ]
    heading += [f"{axis}{index}" for index in range(landmarks) for axis in "xy"]
    table.writerow(heading)

    def write(frame: Frame, faces: list[Face]) -> None:
        rows = [
            [
                face.id,
                *_tidy((face.confidence, *face.box, *face.pose, *face.openness), 3),
                *face.points.astype(float).round(2).flat,
            ]
            for face in faces
        ]
        table.writerows([frame.number, round(frame.seconds, 6), *row] for row in rows or [[None] * (len(heading) - 2)])
        stream.flush()

    return write


@contextmanager
def _drawing(path: Path, rate: float, rotation: int, scheme: Scheme) -> Iterator[Writer]:
    encoder, size, written = cv2.VideoWriter(), None, 0

    def write(frame: Frame, faces: list[Face]) -> None:
        nonlocal size, written
        canvas = frame.in_colour().copy()
        for face in faces:
            draw_points(canvas, face.points, scheme, GREEN if face.confidence >= 0.5 else ORANGE)
        height, width = canvas.shape[:2]
        canvas = upright(canvas, rotation)
        for face in faces:
            corners = np.array([face.box[:2], np.add(face.box[:2], face.box[2:])])
            for turn in range(rotation // 90):
                corners = np.column_stack([(width if turn % 2 else height) - corners[:, 1], corners[:, 0]])
            left, top = corners.min(0).astype(int).tolist()
            cv2.putText(
                canvas, str(face.id), (left, top), cv2.FONT_HERSHEY_SIMPLEX, face.box[2] / 180, BLUE, 2, cv2.LINE_AA
            )
        if size is None:
            size = canvas.shape[1::-1]
            if not encoder.open(
                str(partial.absolute()), cv2.VideoWriter.fourcc(*_CODECS[path.suffix.lower()]), rate, size
            ):
                raise EdgeAlignError(f"{path} cannot be written as a video. Try a name that ends in .avi.")
        encoder.write(canvas if canvas.shape[1::-1] == size else cv2.resize(canvas, size))
        written += 1

    with _growing(path) as partial:
        try:
            yield write
        finally:
            encoder.release()
        # OpenCV's writer does not say when the disk is full.
        if written and cv2.VideoCapture(str(partial.absolute())).get(cv2.CAP_PROP_FRAME_COUNT) < written // 2 + 1:
            raise EdgeAlignError(f"{path} could not be written whole; {partial} has what was. Check the free space.")
