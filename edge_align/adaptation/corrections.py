"""People's labels: completing partial ones, and carrying what they correct systematically over to all faces.

A student that is asked to learn another convention for some points meets its Gram prior, and hardly moves. So the
systematic part of the corrections is taken out of the labels that it learns, and added to its output afterwards.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from edge_align.adaptation.collecting import Collection, LabelledFace
from edge_align.data.faces import Label
from edge_align.parallel import in_threads
from edge_align.runtime.aligner import Aligner
from edge_align.runtime.frames import as_complex, as_points, fit_frame
from edge_align.training.examples import Example

_MOST_COMPARED = 100  # Of the complete labels. Each costs a run of the teacher.
_FEWEST_LABELS, _FEWEST_POINTS = 3, 3
_STANDARD_ERRORS, _LEAST_OFFSET = 3, 0.01  # What an offset must exceed. The second is in the face's frame.


def heed_corrections(
    faces: Collection, ask: Callable[[LabelledFace], Label], mean: np.ndarray, carry_over: bool
) -> tuple[Collection, np.ndarray]:
    """Return the faces with complete labels, and each point's complex offset in the frame of the shape `mean`.

    `ask` gives the teacher's label for a face. Training labels come back without the offsets, and validation labels
    with them.
    """
    everything = faces.training + faces.validation
    compared = [face for face in faces.training if carry_over and face.is_own and face.is_complete]
    asked = compared[:: len(compared) // _MOST_COMPARED + 1] + [face for face in everything if not face.is_complete]
    answers = dict(zip(map(id, asked), in_threads(ask, asked), strict=True))
    pairs = [(face.label, answers[id(face)]) for face in faces.training if carry_over and id(face) in answers]
    gaps = [_gaps(own.points, answer.points, mean) for own, answer in pairs if not answer.uncertain]
    offsets = systematic_offsets(np.reshape(gaps, (-1, len(mean))))

    def moved(points: np.ndarray, times: int) -> np.ndarray:
        return points + times * as_points(offsets * fit_frame(mean, as_complex(points))[1])

    def relabelled(face: LabelledFace, with_offsets: bool) -> LabelledFace:
        points = face.label.points
        if not face.is_complete:
            answer = answers[id(face)]
            points = _completed(points, moved(answer.points, 1), answer.uncertain)
            face = replace(
                face, label=replace(face.label, terms=face.label.terms + answer.terms), completed_by=answer.teacher
            )
            return face.with_points(moved(points, with_offsets - 1))
        times = with_offsets - face.is_own
        return face.with_points(moved(points, times)) if times and offsets.any() else face

    training = [relabelled(face, False) for face in faces.training]
    # A completed label is mostly a model's, so it is scored only if there are no others.
    scored = [face for face in faces.validation if face.is_complete] or faces.validation
    return replace(faces, training=training, validation=[relabelled(face, True) for face in scored]), offsets


def systematic_offsets(gaps: np.ndarray) -> np.ndarray:
    """Return each column's median, or 0 where chance could explain it. `gaps` is complex, and NaN where unlabelled."""
    offsets = np.zeros(gaps.shape[1], complex)
    for index, column in enumerate(gaps.T):
        if len(known := column[~np.isnan(column)]) >= _FEWEST_LABELS:
            median = _median(known)
            standard_error = 1.25 * np.median(abs(known - median)) / len(known) ** 0.5
            offsets[index] = median if abs(median) > max(_STANDARD_ERRORS * standard_error, _LEAST_OFFSET) else 0
    return offsets


def missing_offsets(student: Aligner, faces: Sequence[Example], offsets: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Return what the student's points still lack of `offsets`. Its parent may have had them already."""
    found = student.align_batch([face.patch for face in faces], np.array([face.box for face in faces]))
    gaps = np.array([_gaps(face.points, points, mean) for face, points in zip(faces, found, strict=True)])
    return np.where(offsets != 0, offsets + _median(gaps), 0)


def _median(numbers: np.ndarray) -> np.ndarray:
    return np.median(numbers.real, 0) + 1j * np.median(numbers.imag, 0)


def _gaps(labelled: np.ndarray, predicted: np.ndarray, mean: np.ndarray) -> np.ndarray:
    return as_complex(labelled - predicted) / fit_frame(mean, as_complex(predicted))[1]


def _completed(own: np.ndarray, teachers: np.ndarray, uncertain: bool) -> np.ndarray:
    """Fill in the missing points from the teacher's. An uncertain answer is first moved onto the labelled points."""
    known = ~np.isnan(own[:, 0])
    if uncertain and known.sum() >= _FEWEST_POINTS:
        centre, x_axis = fit_frame(as_complex(teachers[known]), as_complex(own[known]))
        teachers = as_points(centre + x_axis * as_complex(teachers))
    return np.where(known[:, None], own, teachers)
