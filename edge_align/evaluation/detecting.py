"""A detector's recall and false positives."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from edge_align.data.detection import Finder
from edge_align.data.faces import OpenPicture, Tally, each_picture
from edge_align.data.heads import HEADS_FILE, MarkedFaces
from edge_align.data.pictures import find_pictures
from edge_align.errors import EdgeAlignError
from edge_align.runtime.detector import Detector

COUNTED_WIDTH = 60
RULE = (
    f"Faces of {COUNTED_WIDTH} pixels and more count. A detection is right if its centre is within 0.3 face widths, "
    "and its width within a factor of 1.6."
)


@dataclass(frozen=True)
class DetectionScore:
    pictures: int
    faces: int
    recall: float  # In %.
    false_finds: float  # False positives per picture.


@dataclass(frozen=True)
class DetectorEvaluation:
    model: str
    sets: dict[str, DetectionScore]
    tally: Tally


def match_finds(detector: Detector, image: np.ndarray, truth: Sequence[np.ndarray]) -> tuple[np.ndarray, int]:
    """Search once, and return a mask of the `truth` boxes that were detected and the number of false positives."""
    boxes, false = np.reshape(truth, (-1, 4)), 0
    found = np.zeros(len(boxes), bool)
    for (left, top, side, _), _ in detector.detect(image):
        distances = np.linalg.norm(boxes[:, :2] + boxes[:, 2:] / 2 - (left + side / 2, top + side / 2), axis=1)
        similar = abs(np.log(side / boxes[:, 2])) <= np.log(1.6)
        right = np.flatnonzero((distances <= 0.3 * boxes[:, 2]) & similar & ~found)
        found[right[:1]], false = True, false + (not len(right))
    return found, false


def evaluate_detector(detector: Detector, sources: Sequence[Path], framing: str = "ours") -> DetectorEvaluation:
    """`framing` is that of the boxes in `faces.csv` and `boxes.csv`."""

    def work(marked: MarkedFaces, opened: OpenPicture) -> tuple[int, int, int] | None:
        if not (truth := marked.boxes(opened)) and not marked.as_heads:
            return None
        found, false = match_finds(detector, opened.image, truth)
        counted = np.reshape(truth, (-1, 4))[:, 2] >= COUNTED_WIDTH
        return int(counted.sum()), int(found[counted].sum()), false

    tally, scores, finder = Tally(), {}, Finder(detector, framing=framing)
    for source in sources:
        data = find_pictures(source)
        results = dict(each_picture([data], partial(work, MarkedFaces(data)), tally, "Detecting", finder))
        tally.unlabelled += [str(picture.path) for picture, result in results.items() if result is None]
        counts = np.reshape([result for result in results.values() if result], (-1, 3))
        faces, found, false = counts.sum(0).tolist()
        if not faces:
            raise EdgeAlignError(
                f"{source} marks no face of {COUNTED_WIDTH} pixels or more. "
                f"Give it a {HEADS_FILE}, a boxes.csv or .pts files.{tally.why_so_few()}"
            )
        scores[str(source)] = DetectionScore(len(counts), faces, 100 * found / faces, false / len(counts))
    return DetectorEvaluation(detector.identity, scores, tally)
