"""Finding the rotation of a camera that is mounted on its side or upside down."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from heapq import nlargest
from itertools import chain
from pathlib import Path

import numpy as np

from edge_align.adaptation.frame_selection import ClipOptions, find_videos, open_clip
from edge_align.adaptation.frame_storage import ROTATIONS, clip_record, part_of_clip
from edge_align.data.detection import Finder
from edge_align.data.pictures import Picture, find_pictures
from edge_align.errors import EdgeAlignError
from edge_align.progress import progress
from edge_align.runtime.finding import WEAK_STRICTNESS
from edge_align.runtime.settings import Settings

_PICTURES, _MOST_VIDEOS, _LEAST_GAP = 24, 6, 10  # The last is in frames.
_SURE, _BEST = 0.9, 12  # A detection's score, and how many of its best pictures speak for a rotation.
_CLEARLY_BETTER = 2.0  # How many times the usual one's score another rotation must reach.


def oriented(options: ClipOptions, sources: Sequence[Path], given: int | None, usual: int = 0) -> ClipOptions:
    """Fill in the rotations of the videos and of the pictures. `usual` stands where the faces do not show them.

    Where there are videos, the rotation that is given is theirs, as the pictures may be from another camera.
    """
    Settings(rotation=given or 0)  # It refuses any but a multiple of 90 degrees.
    by_source = {source: find_videos(source, options.raw) for source in sources}
    videos = list(chain.from_iterable(by_source.values()))
    if given == 0 or (given and not videos):
        return replace(options, rotation=given, picture_rotation=given)
    folders = (find_pictures(source, videos=some) for source, some in by_source.items() if source not in some)
    pictures = [picture for data in folders for picture in data.pictures]
    of_pictures = find_rotation(sample_pictures(pictures), options.finder, 0 if videos else usual)
    # Frames that `label` chose are upright, so only their record shows how the camera is mounted.
    clip = next(filter(None, (clip_record(picture.path) for picture in pictures)), None)
    expected = clip.rotation if clip else usual if videos else of_pictures
    of_camera = given or find_rotation(_sample_videos(videos, options), options.finder, expected)
    return replace(options, rotation=of_camera, picture_rotation=of_pictures)


def find_rotation(images: Iterator[np.ndarray], finder: Finder, usual: int = 0) -> int:
    """Return the rotation under which the detector is clearly surest of the faces, or `usual` if there is none.

    It reads images until enough have shown a face, as a clip may begin with an empty room.
    """
    detector, smallest_face = finder.model, finder.smallest_face
    if not detector:
        return 0
    best = {rotation: list[float]() for rotation in ROTATIONS}
    for image in images:
        for rotation, scores in best.items():
            found = detector.detect(image, smallest_face=smallest_face, rotation=rotation, strictness=WEAK_STRICTNESS)
            score = max((each.score for each in found), default=0)
            scores[:] = nlargest(_BEST, [*scores, score])
            if rotation == 0 and score > _SURE:
                break
        if any(len(scores) == _BEST and scores[-1] > _SURE for scores in best.values()):
            break
    # The power discounts weak detections, which occur in any rotation.
    totals = {rotation: sum(score**4 for score in scores) for rotation, scores in best.items()}
    winner = max(totals, key=totals.__getitem__)
    return winner if totals[winner] > max(_CLEARLY_BETTER * totals[usual], 1) else usual


def sample_pictures(pictures: Sequence[Picture]) -> Iterator[np.ndarray]:
    """Yield a few, evenly spread. Bad files are left for the run itself to report."""
    stills = [each for each in pictures if not part_of_clip(each.path)]
    for picture in stills[:: len(stills) // _PICTURES + 1]:
        with suppress(EdgeAlignError):
            yield picture.read()


def _sample_videos(videos: Sequence[Path], options: ClipOptions) -> Iterator[np.ndarray]:
    """The gaps widen, so that an hour of video gives about a hundred frames."""
    for path in videos[:: len(videos) // _MOST_VIDEOS + 1]:
        with suppress(EdgeAlignError):
            video, wanted = open_clip(path, options), 0
            for frame in progress(video, f"Finding the rotation of {path.name}", video.length):
                if frame.number >= wanted:
                    wanted = frame.number + _LEAST_GAP + frame.number // 16
                    yield frame.in_colour()
