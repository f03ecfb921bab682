"""Trees read single pixels, which in poor light are mostly noise. A denoising model reads means of 3 x 3."""

from collections.abc import Sequence

import cv2

from edge_align.adaptation.example_weights import disagreement
from edge_align.runtime.aligner import Aligner
from edge_align.training.examples import Example

_WORTH_IT = 0.8  # The share of the error that denoising may leave.


def averaged(examples: Sequence[Example]) -> list[Example]:
    """Return the examples as a denoising model sees them. Repeats of a face stay one object."""
    distinct = {id(each): each for each in examples}
    made = {key: Example(cv2.blur(each.patch, (3, 3)), each.box, each.points) for key, each in distinct.items()}
    return [made[id(each)] for each in examples]


def is_noisy(student: Aligner, faces: Sequence[Example]) -> bool:
    """Whether the student would gain much by denoising, even before it has learnt anything."""
    return bool(disagreement(student, averaged(faces)).mean() < _WORTH_IT * disagreement(student, faces).mean())
