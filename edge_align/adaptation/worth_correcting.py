"""Choosing the faces whose correction would teach most: uncertain, and unlike each other and the corrected ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from edge_align.data.faces import Label, OpenPicture
from edge_align.data.images import resample, to_grey

SUGGESTED_FACES = 20
_CROP_SIDE, _DESCRIPTOR_SIDE = 64, 8


@dataclass(frozen=True)
class Suggestion:
    picture: str
    label: str  # Its `.pts` file.
    box: list[float]
    uncertainty: float


class Candidate(NamedTuple):
    suggestion: Suggestion | None  # None for a face that has the user's own label.
    descriptor: np.ndarray


def candidate(opened: OpenPicture, label: Label) -> Candidate:
    """Describe a face by a small crop of unit contrast, which shows its pose, lighting and occlusion.

    Its points would not do: where the teacher is uncertain, they differ even between copies of a frame.
    """
    left, top, width, height = box = label.some_box.round(1).tolist()
    crop = resample(opened.image, complex(left, top), max(width, height) / _CROP_SIDE, (_CROP_SIDE,) * 2, extend=True)
    pixels = cv2.resize(to_grey(crop).astype(np.float32), (_DESCRIPTOR_SIDE,) * 2, interpolation=cv2.INTER_AREA).ravel()
    suggestion = Suggestion(str(opened.picture.path), str(label.file), box, round(label.uncertainty, 2))
    return Candidate(suggestion if label.teacher else None, (pixels - pixels.mean()) / (pixels.std() + 1))


def worth_correcting(candidates: Sequence[Candidate], most: int = SUGGESTED_FACES) -> list[Suggestion]:
    """Farthest-point sampling, weighted by uncertainty. It starts from the user's own faces."""
    suggestions = [each.suggestion for each in candidates if each.suggestion]
    if not suggestions:
        return []
    descriptors = np.array([each.descriptor for each in candidates if each.suggestion])
    apart = np.full(len(descriptors), 2.0 * _DESCRIPTOR_SIDE)  # No two descriptors are further apart.
    if own := [each.descriptor for each in candidates if not each.suggestion]:
        from sklearn.metrics import pairwise_distances_argmin_min  # It takes a second to import.

        apart = pairwise_distances_argmin_min(descriptors, np.array(own))[1]
    # By rank, as a few things that are no faces have uncertainties far above any face's.
    weights = (1 + np.argsort(np.argsort([each.uncertainty for each in suggestions]))) ** 2.0
    chosen: list[int] = []
    for _ in range(min(most, len(suggestions))):
        scores = weights * (apart + 1e-3)
        scores[chosen] = -1
        chosen.append(int(scores.argmax()))
        apart = np.minimum(apart, np.linalg.norm(descriptors - descriptors[chosen[-1]], axis=1))
    return [suggestions[index] for index in chosen]
