"""Choosing the frames of a video that are worth labelling."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from edge_align.data.detection import DEFAULT_FINDER, Finder
from edge_align.data.media import RAW_SUFFIXES, VIDEO_SUFFIXES, Kind, kind_of
from edge_align.data.pictures import walk
from edge_align.data.video.frame import Raw, upright
from edge_align.data.video.source import Video
from edge_align.errors import EdgeAlignError
from edge_align.progress import progress
from edge_align.runtime.aligner import KernelAligner
from edge_align.runtime.face import Face
from edge_align.runtime.finding import cached_model
from edge_align.runtime.loading import DEFAULT_DETECTOR
from edge_align.runtime.tracker import Tracker

FRAMES_A_CLIP = 300
_POOL = 4000  # Frames held while a clip is read. Past it, the least diverse half goes.
_ALIKE, _FEWEST = 0.5, 30  # Frames this alike are taken only to make up that number.
_PARTS, _GAP_SECONDS = 6, 1.0
_SEARCH_SECONDS, _UNTRACKED_SEARCH_SECONDS = 0.5, 0.09  # Between searches of a whole frame.


@dataclass(frozen=True)
class ClipOptions:
    raw: Raw | None = None
    rotation: int = 0
    finder: Finder = DEFAULT_FINDER
    frames: int = FRAMES_A_CLIP
    tracked_by: KernelAligner | None = None  # With none, each face is found by the detector alone.
    picture_rotation: int = 0  # `rotation` is that of the videos.

    def tracking_with(self, own: Iterable[object], terms: Iterable[str]) -> "ClipOptions":
        """Choose the model that tracks. A student learns from its boxes, so it must bring no terms of use of its own.

        `own` are the run's models, and `terms` theirs. The bundled student tracks best, so it is tried first.
        """
        carried = {*terms, *self.finder.terms}
        detector = self.finder.model or cached_model(DEFAULT_DETECTOR)
        usable = (
            model
            for model in (cached_model(None), *own)
            if isinstance(model, KernelAligner) and carried >= {*model.card.terms, *detector.card.terms}
        )
        return replace(self, tracked_by=next(usable, None))

    def check_used(self, videos: Sequence[Path]) -> None:
        _ = self.finder.model  # A detector that cannot be opened is no video's fault.
        if self.raw and not videos:
            raise EdgeAlignError("--raw is for videos and raw dumps, and there is none among the inputs.")


class _Candidate(NamedTuple):
    number: int
    seconds: float
    boxes: list[Sequence[float]]
    descriptor: np.ndarray


def find_videos(source: Path, raw: Raw | None) -> list[Path]:
    if not source.exists():
        raise EdgeAlignError(f"{source} does not exist.")
    if not source.is_dir():
        kind = kind_of(source)
        return [source] if kind == Kind.VIDEO or (raw and kind == Kind.OTHER and source.is_file()) else []
    dumps = (*RAW_SUFFIXES, f".{raw.pixel_format}") if raw else ()
    paths = (folder / name for folder, names in walk(source, []) for name in names)
    return [path for path in paths if path.suffix.lower() in dumps or kind_of(path) == Kind.VIDEO]


def open_clip(path: Path, options: ClipOptions) -> Video:
    return Video(path.absolute(), None if path.suffix.lower() in VIDEO_SUFFIXES else options.raw)


def choose_frames(video: Video, options: ClipOptions) -> dict[int, tuple[int, list[Sequence[float]]]]:
    """Map each chosen frame's number to its part of the clip, and to its boxes in the upright frame."""
    return _choose(_candidates(video, options), options.frames)


def _candidates(video: Video, options: ClipOptions) -> Iterator[_Candidate]:
    """Tracking carries a face through frames in which the detector misses it, and those have most to teach."""
    finder, model, last_search = options.finder, options.tracked_by, -np.inf
    eager = partial(Tracker, most_faces=8, interval=3, smoothing=0, strictness=-1)
    tracker = model and eager(model, finder.model or DEFAULT_DETECTOR, smallest_face=finder.smallest_face)
    for frame in progress(video, f"Reading {video.path.name}", video.length):
        image = upright(frame.pixels if frame.pixel_format == "grey" else frame.in_colour(), options.rotation)
        faces: Sequence[Face | None] = tracker.update(image, frame.seconds) if tracker else []
        boxes: list[Sequence[float]] = [face.box for face in faces if face]
        if not faces and frame.seconds - last_search >= (_SEARCH_SECONDS if model else _UNTRACKED_SEARCH_SECONDS):
            boxes, last_search = [box.tolist() for box in finder.find(image)], frame.seconds
            faces = [model.measure(image, box) if model else None for box in boxes]
        for box, face in zip(boxes, faces, strict=True):
            yield _Candidate(frame.number, frame.seconds, boxes, _descriptor(image, box, face))


def _descriptor(image: np.ndarray, box: Sequence[float], face: Face | None) -> np.ndarray:
    """Describe pose, openness, size and light, scaled so that 1 is noticeable. Blinks and yawns lie far out."""
    left, top, width, height = box
    if face:
        crop, shape = face.crop(image, 16), [*np.divide(face.pose, 7), *np.multiply(face.openness, (22, 22, 10))]
    else:
        crop, shape = cv2.getRectSubPix(image, (round(width), round(height)), (left + width / 2, top + height / 2)), []
    light = np.log(cv2.resize(crop, (4, 4), interpolation=cv2.INTER_AREA).reshape(16, -1).mean(1) + 8)
    return np.nan_to_num(np.array([*shape, 5 * np.log(width), *(1.5 * light)], np.float32))


def _most_diverse(pool: list[_Candidate], count: int, alike: float = 0.0) -> list[_Candidate]:
    """Pick by farthest-point sampling, and stop early when all the rest are within `alike` of those picked."""
    descriptors = np.array([each.descriptor for each in pool])
    nearest = np.full(len(pool), np.inf)
    taken = [int(np.linalg.norm(descriptors - descriptors.mean(0), axis=1).argmin())]
    while len(taken) < min(count, len(pool)):
        nearest = np.minimum(nearest, np.linalg.norm(descriptors - descriptors[taken[-1]], axis=1))
        nearest[taken[-1]] = -1
        if nearest.max() < alike and len(taken) >= _FEWEST:
            break
        taken.append(int(nearest.argmax()))
    return [pool[index] for index in sorted(taken)]


def _choose(candidates: Iterator[_Candidate], count: int) -> dict[int, tuple[int, list[Sequence[float]]]]:
    """Split the clip into parts, with unused gaps between them so that no two parts have neighbouring frames."""
    pool: list[_Candidate] = []
    for candidate in candidates:
        pool.append(candidate)
        pool = _most_diverse(pool, _POOL // 2) if len(pool) > _POOL else pool
    if not pool:
        return {}
    start, duration = pool[0].seconds, pool[-1].seconds - pool[0].seconds + 1e-6
    parts = int(np.clip(duration / (3 * _GAP_SECONDS), 2, _PARTS))
    gap = min(_GAP_SECONDS, duration / 4)
    period = (duration + gap) / parts
    pool = [each for each in pool if (each.seconds - start) % period <= period - gap]
    chosen = _most_diverse(pool, count, _ALIKE)
    return {each.number: (int((each.seconds - start) / period), each.boxes) for each in chosen}
