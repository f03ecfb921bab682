"""Finding the rotation of a camera that is mounted on its side or upside down."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

import numpy as np

from edge_align.adaptation.frame_selection import ClipOptions, find_videos, open_clip
from edge_align.adaptation.frame_storage import part_of_clip
from edge_align.data.pictures import Picture, find_pictures
from edge_align.errors import EdgeAlignError
from edge_align.runtime.detector import Detector

_ROTATIONS = (0, 90, 180, 270)
_PICTURES, _VIDEOS, _FRAMES_A_VIDEO, _FRAME_STRIDE = 24, 4, 8, 30
_WEAK_STRICTNESS = -2.5
_CLEARLY_BETTER = 2.0  # How many times the upright score another rotation must reach.


def rotation_of(picture: Picture, cameras: int) -> int:
    """Frames that were chosen from a video are stored upright."""
    return 0 if part_of_clip(picture.path) else cameras


def find_rotation(images: Iterator[np.ndarray], detector: Detector, smallest_face: float | None = None) -> int:
    """Return the rotation under which the detector is clearly surest of the faces, or 0 if there is none."""
    scores = np.zeros(len(_ROTATIONS))
    for image in images:
        for index, rotation in enumerate(_ROTATIONS):
            found = detector.detect(image, smallest_face=smallest_face, rotation=rotation, strictness=_WEAK_STRICTNESS)
            best = max((each.score for each in found), default=0)
            scores[index] += best**4  # Weak detections occur in any rotation.
            if index == 0 and best > 0.9:
                break
    return _ROTATIONS[scores.argmax()] if scores.max() > max(_CLEARLY_BETTER * scores[0], 1) else 0


def sample_pictures(pictures: Sequence[Picture]) -> Iterator[np.ndarray]:
    """Yield a few, evenly spread. Bad files are left for the run itself to report."""
    stills = [each for each in pictures if not part_of_clip(each.path)]
    for picture in stills[:: len(stills) // _PICTURES + 1]:
        with suppress(EdgeAlignError):
            yield picture.read()


def sample_sources(sources: Sequence[Path], options: ClipOptions) -> Iterator[np.ndarray]:
    """The same for a run's folders and videos."""
    videos = {source: find_videos(source, options.raw) for source in sources}
    folders = (find_pictures(source, videos=some) for source, some in videos.items() if source not in some)
    yield from sample_pictures([picture for data in folders for picture in data.pictures])
    for path in islice(chain.from_iterable(videos.values()), _VIDEOS):
        with suppress(EdgeAlignError):
            for frame in islice(open_clip(path, options), 0, _FRAMES_A_VIDEO * _FRAME_STRIDE, _FRAME_STRIDE):
                yield frame.in_colour()
