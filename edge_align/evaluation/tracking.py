"""Tracking through a video, and writing the faces and a drawn video as they come."""

import csv
import json
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import TextIO

import av
import cv2
import numpy as np

from edge_align.data.schemes import scheme_named
from edge_align.data.video.encoding import WRITTEN_SUFFIXES, Encoder
from edge_align.data.video.frame import Frame, upright
from edge_align.data.video.source import Video
from edge_align.errors import EdgeAlignError
from edge_align.evaluation.drawing import BLUE, GREEN, ORANGE, draw_points
from edge_align.evaluation.rounding import named_numbers, tidy
from edge_align.files import check_output, make_folder, rename_durably
from edge_align.runtime.face import Face, Openness, Pose
from edge_align.runtime.tracker import Tracker

RECORD_SUFFIXES = (".jsonl", ".ndjson", ".csv")

Writer = Callable[[Frame, list[Face]], None]


@dataclass
class TrackReport:
    frames: int = 0
    frames_with_a_face: int = 0
    ids: int = 0
    tracking_seconds: float = 0.0
    stopped_early: bool = False  # By Ctrl-C or SIGTERM, in a source that has an end.
    written: list[Path] = field(default_factory=list)


def track_video(tracker: Tracker, video: Video, out: Path | None, draw: Path | None, to_stdout: bool) -> TrackReport:
    """Outputs grow under other names. Whatever ends the frames, they are kept, but a part never replaces a whole."""
    for path, suffixes in ((out, RECORD_SUFFIXES), (draw, WRITTEN_SUFFIXES)):
        if path:
            check_output(path, [video.path], suffixes)
    partials, report = {path: _partial_path(path) for path in (out, draw) if path}, TrackReport()

    def open_writers(stack: ExitStack) -> Iterator[Writer]:
        if to_stdout:
            yield _json_lines(sys.stdout)
        for path, partial in partials.items():
            make_folder(path.parent)
            writer = _records(partial, tracker) if path == out else _drawing(partial, video.rate, tracker)
            yield stack.enter_context(writer)

    try:
        with ExitStack() as stack:
            for frame in stack.enter_context(closing(iter(video))):
                if not report.frames:  # Not before, so that a video that cannot be read leaves nothing.
                    writers = list(open_writers(stack))
                _track_frame(tracker, frame, writers, report)
    except KeyboardInterrupt:
        report.stopped_early = not video.is_live
    except (OSError, av.FFmpegError) as error:
        if not partials or isinstance(error, BrokenPipeError) or not any(map(Path.exists, partials.values())):
            raise
        raise _write_failure(partials, draw, error.strerror) from None
    for path, partial in partials.items():
        if report.frames and not (report.stopped_early or (video.cut_short and path.exists())):
            rename_durably(partial, path)
            report.written.append(path)
        elif report.frames:
            report.written.append(partial)
        else:
            partial.unlink(missing_ok=True)
    return report


def _track_frame(tracker: Tracker, frame: Frame, writers: list[Writer], report: TrackReport) -> None:
    began = time.perf_counter()
    faces = tracker.update(frame.pixels, frame.seconds, frame.pixel_format)
    report.tracking_seconds += time.perf_counter() - began
    for write in writers:
        write(frame, faces)
    report.frames, report.frames_with_a_face = report.frames + 1, report.frames_with_a_face + bool(faces)
    report.ids = max([report.ids, *(face.id for face in faces)])


def _partial_path(path: Path) -> Path:
    names = (path.with_name(f"{path.stem}.partial{number or ''}{path.suffix}") for number in count())
    return next(name for name in names if not name.exists())


def _write_failure(partials: dict[Path, Path], draw: Path | None, cause: str | None) -> EdgeAlignError:
    """A drawn video that holds no whole frame is deleted, and not said to be kept."""
    if draw and partials[draw].exists():
        try:
            next(iter(Video(partials[draw].absolute())))
        except EdgeAlignError:
            partials[draw].unlink()
    kept = " and ".join(str(partial) for partial in partials.values() if partial.exists())
    return EdgeAlignError(
        f"{' and '.join(map(str, partials))} could not be written whole: {cause}. Check the free space."
        + (f" The output so far is in {kept}." if kept else "")
    )


@contextmanager
def _records(path: Path, tracker: Tracker) -> Iterator[Writer]:
    with path.open("w", newline="", encoding="utf-8") as stream:
        yield _csv_rows(stream, tracker.aligner.landmarks) if path.suffix.lower() == ".csv" else _json_lines(stream)


def _json_lines(stream: TextIO) -> Writer:
    def write(frame: Frame, faces: list[Face]) -> None:
        records = [
            {"id": face.id, "confidence": round(face.confidence, 3), "box": tidy(face.box, 2)}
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
                *tidy((face.confidence, *face.box, *face.pose, *face.openness), 3),
                *face.points.astype(float).round(2).flat,
            ]
            for face in faces
        ]
        table.writerows([frame.number, round(frame.seconds, 6), *row] for row in rows or [[None] * (len(heading) - 2)])
        stream.flush()

    return write


@contextmanager
def _drawing(path: Path, rate: float, tracker: Tracker) -> Iterator[Writer]:
    scheme, rotation = scheme_named(tracker.aligner.card.scheme), tracker.settings.rotation

    def write(frame: Frame, faces: list[Face]) -> None:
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
        encoder.write(canvas, frame.seconds)

    with closing(Encoder(path, rate)) as encoder:
        yield write
