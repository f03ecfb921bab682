"""Tracking through a video, and writing the faces and a drawn video as they come."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import av
import cv2

from edge_align.data.schemes import scheme_named
from edge_align.data.video.encoding import WRITTEN_SUFFIXES, Encoder
from edge_align.data.video.frame import Frame, upright
from edge_align.data.video.source import Video
from edge_align.errors import EdgeAlignError
from edge_align.evaluation.drawing import BLUE, FONT, GREEN, ORANGE, draw_face
from edge_align.evaluation.records import Writer, csv_writer, json_writer
from edge_align.files import check_output, make_folder, rename_durably
from edge_align.runtime.face import Face
from edge_align.runtime.tracker import Tracker

RECORD_SUFFIXES = (".jsonl", ".ndjson", ".csv")


@dataclass
class TrackReport:
    frames: int = 0
    frames_with_a_face: int = 0
    ids: int = 0
    tracking_seconds: float = 0.0
    stopped_early: bool = False  # By Ctrl-C or SIGTERM, in a source that has an end.
    written: list[Path] = field(default_factory=list)


def track_video(tracker: Tracker, video: Video, out: Path | None, draw: Path | None, to_stdout: bool) -> TrackReport:
    """Track every frame. Outputs grow under `.partial` names, and a cut-off one never replaces a complete one."""
    for path, suffixes in ((out, RECORD_SUFFIXES), (draw, WRITTEN_SUFFIXES)):
        if path:
            check_output(path, [video.path], suffixes)
    partials, report = {path: _partial_path(path) for path in (out, draw) if path}, TrackReport()

    def open_writers(stack: ExitStack, landmarks: int) -> Iterator[Writer]:
        if to_stdout:
            yield json_writer(sys.stdout)
        for path, partial in partials.items():
            make_folder(path.parent)
            if path == draw:
                yield _drawing_writer(stack.enter_context(closing(Encoder(partial, video.rate))), tracker)
            else:
                stream = stack.enter_context(partial.open("w", newline="", encoding="utf-8"))
                yield csv_writer(stream, landmarks) if path.suffix.lower() == ".csv" else json_writer(stream)

    try:
        with ExitStack() as stack:
            for frame in stack.enter_context(closing(iter(video))):
                if not report.frames:  # Not before, so that a video that cannot be read leaves nothing.
                    writers = list(open_writers(stack, tracker.aligner.landmarks))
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
    """Build the error for a failed write, and delete a drawn video that holds no complete frame."""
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


def _drawing_writer(encoder: Encoder, tracker: Tracker) -> Writer:
    scheme, rotation = scheme_named(tracker.aligner.card.scheme), tracker.settings.rotation

    def write(frame: Frame, faces: list[Face]) -> None:
        canvas = frame.in_colour().copy()
        for face in faces:
            draw_face(canvas, face, scheme, GREEN if face.confidence >= 0.5 else ORANGE)
        height, width = canvas.shape[:2]
        canvas = upright(canvas, rotation)  # Before the ids are written, so that they can be read.
        for face in faces:
            left, top, across, down = face.box
            right, bottom = width - left - across, height - top - down
            x, y = {0: (left, top), 90: (bottom, left), 180: (right, bottom), 270: (top, right)}[rotation]
            cv2.putText(canvas, str(face.id), (int(x), int(y)), FONT, across / 180, BLUE, 2, cv2.LINE_AA)
        encoder.write(canvas, frame.seconds)

    return write
