"""Hard-example weights, and the balance between folders. A face is repeated in proportion to its weight."""

from collections.abc import Sequence

import numpy as np

from edge_align.runtime.aligner import Aligner
from edge_align.training.examples import Example

_MOST_FOR_A_FOLDER, _MOST_FOR_A_FACE = 3, 4
_COPIES = 4  # Of an average face, so that weights are not rounded much.
LEAST_BESIDE_BASE = 0.15  # However few the new faces are, they count for this share of the base data.


def disagreement(student: Aligner, faces: Sequence[Example]) -> np.ndarray:
    """Return each face's mean distance from the student's points to its label, as a share of its box."""
    boxes = np.array([face.box for face in faces])
    gaps = student.align_batch([face.patch for face in faces], boxes) - [face.points for face in faces]
    return np.linalg.norm(gaps, axis=2).mean(1) / boxes[:, 2:].max(1)


def weighted(folders: Sequence[Sequence[Example]], base: Sequence[Example], student: Aligner | None) -> list[Example]:
    """Resample the faces, favouring those of small folders and those that `student` gets wrong, and add `base`."""
    faces, shares = [face for folder in folders for face in folder], []
    for folder in filter(None, folders):
        gaps = disagreement(student, folder) + 1e-6 if student else np.ones(len(folder))
        # Capped, so that a wrong label is not taken for the most valuable of all.
        weights = np.clip(gaps / np.median(gaps), 0.5, _MOST_FOR_A_FACE)
        shares.append(weights / weights.mean() * min(max(map(len, folders)) / len(folder), _MOST_FOR_A_FOLDER))
    ends = np.cumsum(np.concatenate(shares))
    count = round(_COPIES * max(ends[-1], LEAST_BESIDE_BASE * len(base)))
    chosen = np.searchsorted(ends, (np.arange(count) + 0.5) / count * ends[-1])
    return [*base] * _COPIES + [faces[index] for index in chosen]
