"""Keeping the frames chosen from videos: in a label folder, or for one run in a file that has no name."""

import hashlib
import json
import os
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

import cv2

from edge_align.adaptation.frame_selection import ClipOptions, choose_frames, open_clip
from edge_align.data.boxes import BOXES_FILE, BoxRow, format_boxes
from edge_align.data.faces import Tally
from edge_align.data.moved_pictures import set_aside
from edge_align.data.pictures import DataSet, Picture
from edge_align.data.video.frame import upright
from edge_align.errors import EdgeAlignError
from edge_align.files import read_text, write_atomically
from edge_align.runtime.settings import ROTATIONS

_SOURCE_FILE, _RECORD_FILE = "source.txt", "clip.record"
_PART = re.compile(r".*\.[0-9a-f]{6}/part\d+(?=/\d+\.jpg)")


def part_of_clip(picture: Path) -> str | None:
    """Return a chosen frame's part of its clip, or None for other pictures. Different parts are never neighbours."""
    match = _PART.match(picture.as_posix())
    return match[0] if match else None


class ClipRecord(NamedTuple):
    """What a clip's stored frames do not show."""

    rotation: int  # What set them upright.
    terms: list[str]  # Those of the models that placed their boxes.


def clip_record(frame: Path) -> ClipRecord | None:
    """Return the record of a frame's clip. Other pictures, and frames that early releases chose, have none."""
    if not (part_of_clip(frame) and (path := frame.parents[1] / _RECORD_FILE).is_file()):
        return None
    with suppress(ValueError, TypeError, RecursionError):
        record = ClipRecord(**json.loads(read_text(path, 1)))
        if record.rotation in ROTATIONS and isinstance(record.terms, list) and set(map(type, record.terms)) <= {str}:
            return record._replace(rotation=int(record.rotation))
    raise EdgeAlignError(f"{path} is damaged. Delete it, and give --rotate if the video needs it.")


def source_of(folder: Path) -> Path | None:
    """Return the video whose frames we wrote into `folder`, if any."""
    note, named_as_ours = folder / _SOURCE_FILE, _PART.match(f"{folder.name}/part1/0.jpg")
    return Path(os.fsdecode(note.read_bytes())) if named_as_ours and note.is_file() else None


def write_frames(videos: Sequence[Path], out: Path, options: ClipOptions, tally: Tally) -> None:
    """Each clip gets a folder in `out`, with its faces' boxes. A clip that has one already is left alone."""
    # All claim their folders before any is set aside, as one video may have taken another's name.
    folders = [_follow_move(path, out / _clip_name(path, options)) for path in videos]
    for path, folder in zip(videos, folders, strict=True):
        _set_aside_others(path, folder, tally)
        if (folder / BOXES_FILE).exists():
            continue
        rows = []
        for name, jpeg, boxes in _chosen(path, options, tally):
            write_atomically(folder / name, jpeg)
            rows += [(name, *box) for box in boxes]
        if rows:
            terms = (*options.finder.terms, *(options.tracked_by.card.terms if options.tracked_by else ()))
            record = ClipRecord(options.rotation, list(dict.fromkeys(terms)))
            write_atomically(folder / _RECORD_FILE, json.dumps(record._asdict()).encode())
            write_atomically(folder / _SOURCE_FILE, os.fsencode(path.resolve()))
            write_atomically(folder / BOXES_FILE, format_boxes(rows))


class FrameStore:
    """Frames for one run. They show faces, so they go into a file that is deleted however the process ends."""

    def __init__(self) -> None:
        self._file, self._lock = TemporaryFile(), threading.Lock()  # noqa: SIM115

    def close(self) -> None:
        self._file.close()

    def add(self, videos: Sequence[Path], options: ClipOptions, tally: Tally) -> DataSet:
        data = DataSet(Path("videos"), [])
        for clip, path in {_clip_name(path, options): path for path in videos}.items():
            for name, jpeg, boxes in _chosen(path, options, tally):
                frame, start = Path(clip, name), self._file.seek(0, os.SEEK_END)
                self._file.write(jpeg)
                rows = tuple(BoxRow(name, box, str(path)) for box in boxes)
                content = partial(self._read, start, len(jpeg))
                data.pictures.append(Picture(frame, frame.as_posix(), frame.stem, rows, content=content))
        return data

    def _read(self, start: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(size)


def _chosen(path: Path, options: ClipOptions, tally: Tally) -> Iterator[tuple[str, bytes, list[tuple[str, ...]]]]:
    """Yield each chosen frame's name, JPEG and boxes as text. What is wrong with the video goes into the tally."""
    try:
        video = open_clip(path, options)
        chosen = choose_frames(video, options)
        tally.skipped += [video.cut_short] if video.cut_short else video.problems
        tally.no_face += [] if chosen else [str(path)]
        for frame in video if chosen else ():
            if frame.number in chosen:
                (part, boxes), image = chosen[frame.number], upright(frame.in_colour(), options.rotation)
                jpeg = cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, 98))[1].tobytes()
                yield f"part{part + 1}/{frame.number:06}.jpg", jpeg, [tuple(f"{x:.1f}" for x in box) for box in boxes]
    except EdgeAlignError as error:
        tally.skipped.append(str(error))


def _clip_name(path: Path, options: ClipOptions) -> str:
    """Return a folder name that differs for another video of that name, and for another way of reading it."""
    with path.open("rb") as stream:
        facts = repr((path.stat().st_size, options.raw, options.rotation, options.finder.choices)).encode()
        return f"{path.name.lstrip('.')}.{hashlib.sha256(facts + stream.read(1 << 22)).hexdigest()[:6]}"


def _follow_move(video: Path, wanted: Path) -> Path:
    """Return the folder that holds the video's frames and corrections, under whatever name the video had then."""
    for folder in sorted(wanted.parent.glob(f"*{wanted.suffix}"), key=lambda folder: folder != wanted):
        if not (source := source_of(folder)):
            continue
        if not source.exists() or source.stat().st_size != video.stat().st_size:
            write_atomically(folder / _SOURCE_FILE, os.fsencode(source := video.resolve()))
        if source == video.resolve():
            return folder.with_name(folder.name.lstrip("."))
    return wanted


def _set_aside_others(video: Path, folder: Path, tally: Tally) -> None:
    """Frames from an earlier reading of the video go into a hidden folder, with any corrections, and can come back."""
    hidden = set_aside(folder)
    if hidden.is_dir() and not folder.exists():
        hidden.rename(folder)
    for other in sorted(folder.parent.glob("[!.]*")):
        if other != folder and source_of(other) == video.resolve():
            aside = other.rename(set_aside(other))
            tally.skipped.append(f"{aside} now holds the frames from before {video.name} or the options changed.")
