"""Choosing the frames of a video that are worth labelling, and writing them as pictures."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from edge_align.data.boxes import BOXES_FILE
from edge_align.data.detection import DEFAULT_FINDER, Finder
from edge_align.data.faces import Tally
from edge_align.data.images import IMAGE_SUFFIXES
from edge_align.data.pictures import walk
from edge_align.data.video import RAW_SUFFIXES, VIDEO_SUFFIXES, Raw, Video, upright
from edge_align.errors import EdgeAlignError
from edge_align.files import write_atomically
from edge_align.progress import progress
from edge_align.runtime.face import Face
from edge_align.runtime.loading import DEFAULT_DETECTOR
from edge_align.runtime.tracker import Tracker

FRAMES_A_CLIP = 300
_POOL = 4000  # Frames held while a clip is read. Past it, the half that is least varied goes.
_ALIKE, _FEWEST = 0.5, 30  # Frames this alike are taken only to make up that number.
_PARTS, _GAP_SECONDS = 6, 1.0
_SOURCE_FILE = "source.txt"
_PART = re.compile(r".*\.[0-9a-f]{6}/part\d+(?=/\d+\.jpg)")


@dataclass(frozen=True)
class ClipOptions:
    raw: Raw | None = None
    rotation: int = 0
    finder: Finder = DEFAULT_FINDER
    frames: int = FRAMES_A_CLIP

    def check_used(self, videos: Sequence[Path]) -> None:
        _ = self.finder.model  # A detector that cannot be opened is no video's fault.
        if self.rotation not in (0, 90, 180, 270):
            raise EdgeAlignError(f"the rotation must be 0, 90, 180 or 270, not {self.rotation!r}.")
        if (self.raw or self.rotation) and not videos:
            raise EdgeAlignError("--raw and --rotate are for videos and raw dumps, and there is none among the inputs.")


class _Candidate(NamedTuple):
    number: int
    seconds: float
    boxes: list[Sequence[float]]
    traits: np.ndarray


def find_videos(source: Path, raw: Raw | None) -> list[Path]:
    if not source.exists():
        raise EdgeAlignError(f"{source} does not exist.")
    if not source.is_dir():
        return (
            [source]
            if source.suffix.lower() in VIDEO_SUFFIXES
            or (raw and source.is_file() and source.suffix.lower() not in (*IMAGE_SUFFIXES, ".xml"))
            else []
        )
    suffixes = (*VIDEO_SUFFIXES, *((*RAW_SUFFIXES, f".{raw.pixel_format}") if raw else ()))
    return [folder / name for folder, names in walk(source, []) for name in names if name.lower().endswith(suffixes)]


def part_of_clip(picture: Path) -> str | None:
    """For a frame that we wrote, its stretch of the clip. Frames of different stretches are never neighbours."""
    match = _PART.match(picture.as_posix())
    return match[0] if match else None


def clip_folder_name(path: Path, options: ClipOptions) -> str:
    """It differs for another video of that name, and for another way of reading it."""
    with path.open("rb") as stream:
        facts = repr(
            (path.stat().st_size, options.raw, options.rotation, options.finder.choices)
        ).encode() + stream.read(1 << 22)
    return f"{path.name.lstrip('.')}.{hashlib.sha256(facts).hexdigest()[:6]}"


def write_frames(videos: Sequence[Path], out: Path, options: ClipOptions, tally: Tally) -> None:
    """Each clip gets a folder in `out`, with its faces' boxes. A clip that has one already is left alone."""
    for path in videos:
        folder = out / clip_folder_name(path, options)
        _set_aside_others(path, folder, tally)
        if (folder / BOXES_FILE).exists():
            continue
        try:
            video = open_clip(path, options)
            chosen, rows = _choose(_candidates(video, options), options.frames), ["image,left,top,width,height"]
            tally.skipped += [video.cut_short] if video.cut_short else []
            tally.no_face += [] if chosen else [str(path)]
            for frame in video if chosen else ():
                if frame.number in chosen:
                    part, boxes = chosen[frame.number]
                    name, image = f"part{part + 1}/{frame.number:06}.jpg", upright(frame.in_colour(), options.rotation)
                    write_atomically(
                        folder / name, cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, 98))[1].tobytes()
                    )
                    rows += [",".join([name, *(f"{each:.1f}" for each in box)]) for box in boxes]
            if chosen:
                write_atomically(folder / _SOURCE_FILE, os.fsencode(path.resolve()))
                write_atomically(folder / BOXES_FILE, "\n".join([*rows, ""]).encode())
        except EdgeAlignError as error:
            tally.skipped.append(str(error))


def source_of(folder: Path) -> Path | None:
    """The video whose frames we wrote there."""
    note = folder / _SOURCE_FILE
    return (
        Path(os.fsdecode(note.read_bytes())) if note.is_file() and _PART.match(f"{folder.name}/part1/0.jpg") else None
    )


def _set_aside_others(video: Path, folder: Path, tally: Tally) -> None:
    """Frames from an earlier reading of the video go into a hidden folder, with any corrections, and can come back."""
    hidden = folder.with_name(f".{folder.name}")
    if hidden.is_dir() and not folder.exists():
        hidden.rename(folder)
    for other in sorted(folder.parent.glob("[!.]*")):
        if other != folder and source_of(other) == video.resolve():
            aside = other.rename(other.with_name(f".{other.name}"))
            tally.skipped.append(f"{aside} now holds the frames from before {video.name} or the options changed.")


def open_clip(path: Path, options: ClipOptions) -> Video:
    return Video(path.absolute(), None if path.suffix.lower() in VIDEO_SUFFIXES else options.raw)


def _candidates(video: Video, options: ClipOptions) -> Iterator[_Candidate]:
    """Tracking carries a face through frames in which the detector misses it, and those have most to teach."""
    finder, last_try = options.finder, -np.inf
    tracker = Tracker(
        None,
        finder.model or DEFAULT_DETECTOR,
        smallest_face=finder.smallest_face,
        most_faces=8,
        interval=3,
        smoothing=0,
        strictness=-1,
    )
    for frame in progress(video, f"Reading {video.path.name}", video.length):
        image = upright(frame.in_colour(), options.rotation)
        faces = tracker.update(image, frame.seconds)
        if not faces and frame.seconds - last_try >= 0.5:
            faces, last_try = [tracker.aligner.measure(image, box) for box in finder.find(image)], frame.seconds
        for face in faces:
            yield _Candidate(frame.number, frame.seconds, [each.box for each in faces], _traits(face, image))


def _traits(face: Face, image: np.ndarray) -> np.ndarray:
    """Scaled so that 1 is a difference that one would notice. Blinks and yawns lie far from the rest."""
    light = np.log(face.crop(image, 16).reshape(4, 4, 4, 4, -1).mean((1, 3, 4)) + 8).ravel()
    openness, size = np.multiply(face.openness, (22, 22, 10)), 5 * np.log(face.box[2])
    return np.array([*np.divide(face.pose, 7), *openness, size, *(1.5 * light)], np.float32)


def _most_varied(pool: list[_Candidate], count: int, alike: float = 0.0) -> list[_Candidate]:
    """Each next one is the least like those taken."""
    traits = np.array([each.traits for each in pool])
    nearest, taken = np.full(len(pool), np.inf), [int(np.linalg.norm(traits - traits.mean(0), axis=1).argmin())]
    while len(taken) < min(count, len(pool)):
        nearest = np.minimum(nearest, np.linalg.norm(traits - traits[taken[-1]], axis=1))
        nearest[taken[-1]] = -1
        if nearest.max() < alike and len(taken) >= _FEWEST:
            break
        taken.append(int(nearest.argmax()))
    return [pool[index] for index in sorted(taken)]


def _choose(candidates: Iterator[_Candidate], count: int) -> dict[int, tuple[int, list[Sequence[float]]]]:
    """For each chosen frame, its part of the clip and its boxes. No frame comes from the gaps between parts."""
    pool: list[_Candidate] = []
    for candidate in candidates:
        pool.append(candidate)
        pool = _most_varied(pool, _POOL // 2) if len(pool) > _POOL else pool
    if not pool:
        return {}
    start, duration = pool[0].seconds, pool[-1].seconds - pool[0].seconds + 1e-6
    parts = int(np.clip(duration / (3 * _GAP_SECONDS), 2, _PARTS))
    gap = min(_GAP_SECONDS, duration / 4)
    period = (duration + gap) / parts
    pool = [each for each in pool if (each.seconds - start) % period <= period - gap]
    return {
        each.number: (int((each.seconds - start) / period), each.boxes) for each in _most_varied(pool, count, _ALIKE)
    }
