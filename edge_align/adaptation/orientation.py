"""Finding the rotation of a camera that is mounted on its side or upside down."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from heapq import nlargest
from itertools import chain
from pathlib import Path

import numpy as np

from edge_align.adaptation.frame_selection import ClipOptions, find_videos, open_clip
from edge_align.adaptation.frame_storage import clip_record, part_of_clip
from edge_align.data.detection import Finder
from edge_align.data.pictures import Picture, find_pictures
from edge_align.errors import EdgeAlignError
from edge_align.progress import progress
from edge_align.runtime.finding import WEAK_STRICTNESS
from edge_align.runtime.settings import ROTATIONS, Settings

_PICTURES = 24
_LEAST_GAP, _MOST_GAP = 8, 60  # Between the frames that are searched.
_SURE, _BEST = 0.9, 12  # A detection's score, and how many of its best pictures speak for a rotation.
_CLEARLY_BETTER = 2.0  # How many times the usual one's score another rotation must reach.


def oriented(options: ClipOptions, sources: Sequence[Path], given: int | None, usual: int = 0) -> ClipOptions:
    """Fill in the rotations of the videos and of the pictures. `usual` stands where the faces do not show them.

    Where there are videos, the rotation that is given is theirs, as the pictures may be from another camera.
    """
    Settings(rotation=given or 0)  # It refuses any but a multiple of 90 degrees.
    by_source = {source: find_videos(source, options.raw) for source in sources}
    videos = list(chain.from_iterable(by_source.values()))
    if given == 0:
        return replace(options, rotation=0, picture_rotation=0)
    folders = (find_pictures(source, videos=some) for source, some in by_source.items() if source not in some)
    pictures = [picture for data in folders for picture in data.pictures]
    if not (videos or any(part_of_clip(picture.path) for picture in pictures)):
        rotation = given or find_rotation(sample_pictures(pictures), options.finder, usual)
        return replace(options, rotation=rotation, picture_rotation=rotation)
    # Frames that `label` chose are upright, so only their record shows how the camera is mounted.
    clip = next(filter(None, (clip_record(picture.path) for picture in pictures)), None)
    of_videos = given or (clip.rotation if clip else usual)
    if videos and not given:
        of_videos = find_rotation(_sample_videos(videos, options), options.finder, of_videos)
    of_pictures = find_rotation(sample_pictures(pictures), options.finder)
    return replace(options, rotation=of_videos, picture_rotation=of_pictures)


def find_rotation(images: Iterator[np.ndarray], finder: Finder, usual: int = 0) -> int:
    """Return the rotation under which the detector is clearly surest of the faces, or `usual` if there is none.

    It reads images until enough have shown a face, as a clip may begin with an empty room.
    """
    detector, smallest_face = finder.model, finder.smallest_face
    if not detector:
        return 0
    best = {rotation: list[float]() for rotation in ROTATIONS}
    for image in images:
        for rotation in ROTATIONS:
            found = detector.detect(image, smallest_face=smallest_face, rotation=rotation, strictness=WEAK_STRICTNESS)
            score = max((each.score for each in found), default=0)
            best[rotation] = nlargest(_BEST, [*best[rotation], score**4])  # Weak detections occur in any rotation.
            if rotation == 0 and score > _SURE:
                break
        *_, second, first = sorted(map(sum, best.values()))
        if first > max(_CLEARLY_BETTER * second, _BEST / 2):
            break
    totals = {rotation: sum(scores) for rotation, scores in best.items()}
    winner = max(totals, key=totals.__getitem__)
    return winner if totals[winner] > max(_CLEARLY_BETTER * totals[usual], 1) else usual


def sample_pictures(pictures: Sequence[Picture]) -> Iterator[np.ndarray]:
    """Yield a few, evenly spread. Bad files are left for the run itself to report."""
    stills = [each for each in pictures if not part_of_clip(each.path)]
    for picture in stills[:: len(stills) // _PICTURES + 1]:
        with suppress(EdgeAlignError):
            yield picture.read()


def _sample_videos(videos: Sequence[Path], options: ClipOptions) -> Iterator[np.ndarray]:
    """The gaps start narrow, as a short clip must give several frames."""
    for path in videos:
        with suppress(EdgeAlignError):
            video, wanted = open_clip(path, options), 0
            for frame in progress(video, f"Finding the rotation of {path.name}", video.length):
                if frame.number >= wanted:
                    wanted = frame.number + min(_LEAST_GAP + frame.number // 4, _MOST_GAP)
                    yield frame.in_colour()
