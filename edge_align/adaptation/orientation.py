"""Finding the rotation of a camera that is mounted on its side or upside down."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import numpy as np

from edge_align.adaptation.frame_selection import ClipOptions, find_videos, open_clip
from edge_align.adaptation.frame_storage import part_of_clip
from edge_align.data.detection import Finder
from edge_align.data.pictures import Picture, find_pictures
from edge_align.errors import EdgeAlignError
from edge_align.runtime.finding import WEAK_STRICTNESS
from edge_align.runtime.settings import Settings

_ROTATIONS = (0, 90, 180, 270)
_PICTURES, _VIDEOS, _FRAMES_A_VIDEO, _FRAME_STRIDE = 24, 4, 8, 30
_CLEARLY_BETTER = 2.0  # How many times the usual one's score another rotation must reach.


def oriented(options: ClipOptions, sources: Sequence[Path], given: int | None, usual: int = 0) -> ClipOptions:
    """Fill in the rotations of the videos and of the pictures. `usual` stands where the faces do not show them.

    Where there are videos, the rotation that is given is theirs, as the pictures may be from another camera.
    """
    Settings(rotation=given or 0)  # It refuses any but a multiple of 90 degrees.
    by_source = {source: find_videos(source, options.raw) for source in sources}
    videos = list(chain.from_iterable(by_source.values()))
    of_pictures = given
    if given is None or (given and videos):
        folders = (find_pictures(source, videos=some) for source, some in by_source.items() if source not in some)
        images = sample_pictures([picture for data in folders for picture in data.pictures])
        of_pictures = find_rotation(images, options.finder, 0 if videos else usual)
    if given is None:
        given = find_rotation(_sample_videos(videos, options), options.finder, usual) if videos else of_pictures
    return replace(options, rotation=given or 0, picture_rotation=of_pictures or 0)


def find_rotation(images: Iterator[np.ndarray], finder: Finder, usual: int = 0) -> int:
    """Return the rotation under which the detector is clearly surest of the faces, or `usual` if there is none."""
    detector, smallest_face = finder.model, finder.smallest_face
    if not detector:
        return 0
    scores = np.zeros(len(_ROTATIONS))
    for image in images:
        for index, rotation in enumerate(_ROTATIONS):
            found = detector.detect(image, smallest_face=smallest_face, rotation=rotation, strictness=WEAK_STRICTNESS)
            best = max((each.score for each in found), default=0)
            scores[index] += best**4  # Weak detections occur in any rotation.
            if index == 0 and best > 0.9:
                break
    clear = scores.max() > max(_CLEARLY_BETTER * scores[_ROTATIONS.index(usual)], 1)
    return _ROTATIONS[scores.argmax()] if clear else usual


def sample_pictures(pictures: Sequence[Picture]) -> Iterator[np.ndarray]:
    """Yield a few, evenly spread. Bad files are left for the run itself to report."""
    stills = [each for each in pictures if not part_of_clip(each.path)]
    for picture in stills[:: len(stills) // _PICTURES + 1]:
        with suppress(EdgeAlignError):
            yield picture.read()


def _sample_videos(videos: Sequence[Path], options: ClipOptions) -> Iterator[np.ndarray]:
    for path in videos[:_VIDEOS]:
        with suppress(EdgeAlignError):
            for frame in islice(open_clip(path, options), 0, _FRAMES_A_VIDEO * _FRAME_STRIDE, _FRAME_STRIDE):
                yield frame.in_colour()
