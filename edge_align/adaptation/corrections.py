"""People's labels: completing partial ones, and carrying what they correct systematically over to all faces.

A student that is asked to learn another convention for some points meets its Gram prior, and hardly moves. So the
systematic part of the corrections is taken out of the labels that it learns, and added to its output afterwards.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from edge_align.adaptation.collecting import Collection, LabelledFace
from edge_align.data.faces import Label
from edge_align.errors import EdgeAlignError
from edge_align.kernels.layout import Tag
from edge_align.parallel import in_threads
from edge_align.runtime.aligner import Aligner
from edge_align.runtime.frames import as_complex, as_points, fit_frame, in_own_frames
from edge_align.runtime.model_file import ModelFile
from edge_align.training.examples import Example

_MOST_COMPARED = 100  # Of the complete labels. Each costs a run of the teacher.
_FEWEST_LABELS, _FEWEST_POINTS = 8, 3
_STANDARD_ERRORS, _LEAST_OFFSET = 3, 0.01  # What an offset must exceed. The second is in the face's frame.
_EXTREME_QUANTILE = 0.95
_MOST_OFFSET = 100  # In a file. No real one comes near it.

Ask = Callable[[LabelledFace], Label]


def heed_corrections(
    faces: Collection, ask: Ask, mean: np.ndarray, inherited: np.ndarray, compare: bool
) -> tuple[Collection, np.ndarray]:
    """Return the faces with complete labels, and each point's complex offset in the frame of the shape `mean`.

    `ask` gives the teacher's label for a face. With `compare`, new offsets may replace the `inherited` ones.
    Training labels come back without the offsets, and validation labels with them.
    """
    own = [face for face in faces.training if compare and face.is_own]
    complete = [face for face in own if face.is_complete]
    asked = complete[:: len(complete) // _MOST_COMPARED + 1]
    asked += [face for face in faces.training + faces.validation if not face.is_complete]
    answers = dict(zip(map(id, asked), in_threads(ask, asked), strict=True))
    pairs = [(face.label, answer) for face in own if (answer := answers.get(id(face))) and answer.teacher]
    gaps = np.reshape([_gaps(label.points, answer.points, mean) for label, answer in pairs], (-1, len(mean)))
    found, others = systematic_offsets(gaps), [face.label.points for face in faces.training if not face.is_own]
    if found.any() and others and mends_extremes(found, [answer.points for _, answer in pairs], others, mean):
        found = np.zeros_like(found)
    offsets = np.where(found != 0, found, inherited)
    # A person who mends one part leaves the teacher's other points, without their inherited offsets.
    left_alone = (abs(gaps) < abs(gaps - offsets)).sum(0) > (~np.isnan(gaps)).sum(0) / 2

    def relabelled(face: LabelledFace, for_own: np.ndarray, for_teachers: np.ndarray) -> LabelledFace:
        """Complete the label, and move each point by the offset for whoever placed it."""
        points = face.label.points
        moves = np.where(face.is_own & ~np.isnan(points[:, 0]), for_own, for_teachers)
        if face.is_complete and not moves.any():
            return face
        if not face.is_complete:
            answer = answers[id(face)]
            points = _completed(points, answer.points, answer.uncertain)
            label = replace(face.label, terms=face.label.terms + answer.terms)
            face = replace(face, label=label, completed_by=answer.teacher)
        return face.with_points(points + as_points(moves * fit_frame(mean, as_complex(points))[1]))

    # A completed label is mostly a model's, so it is scored only if there are no others.
    scored, still = [face for face in faces.validation if face.is_complete] or faces.validation, 0 * offsets
    training = [relabelled(face, np.where(left_alone, still, -offsets), still) for face in faces.training]
    validation = [relabelled(face, still, offsets) for face in scored]
    return replace(faces, training=training, validation=validation), offsets


def systematic_offsets(gaps: np.ndarray) -> np.ndarray:
    """Return each column's median, or 0 where chance could explain it. `gaps` is complex, and NaN where unlabelled."""
    offsets = np.zeros(gaps.shape[1], complex)
    for index, column in enumerate(gaps.T):
        if len(known := column[~np.isnan(column)]) >= _FEWEST_LABELS:
            median = _median(known)
            standard_error = 1.25 * np.median(abs(known - median)) / len(known) ** 0.5
            offsets[index] = median if abs(median) > max(_STANDARD_ERRORS * standard_error, _LEAST_OFFSET) else 0
    return offsets


def mends_extremes(
    offsets: np.ndarray, corrected: Sequence[np.ndarray], others: Sequence[np.ndarray], mean: np.ndarray
) -> bool:
    """Whether the teacher had already moved the corrected faces' points that way, further than nearly all others'.

    It then fell short on an expression, such as a yawn, and other faces must not get the offsets.
    """
    own, usual = (
        (in_own_frames(mean, as_complex(np.array(each))) @ offsets.conj()).real for each in (corrected, others)
    )
    return bool(np.median(own) > np.quantile(usual, _EXTREME_QUANTILE))


def read_offsets(file: ModelFile) -> np.ndarray:
    """Return the complex offsets that an earlier adaptation gave the model's points."""
    content = file.section(Tag.OFFSETS) or bytes(8 * file.landmarks)
    if len(content) != 8 * file.landmarks or not (abs(np.frombuffer(content, "<f4")) < _MOST_OFFSET).all():
        raise EdgeAlignError(f"{file.origin}: its record of corrections is corrupt. Copy it again.")
    return np.frombuffer(content, "<c8").astype(complex)


def pack_offsets(offsets: np.ndarray) -> bytes:
    return offsets.astype("<c8").tobytes() if offsets.any() else b""


def missing_offsets(student: Aligner, faces: Sequence[Example], offsets: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Return what each of the student's points still lacks of `offsets`. Its parent may have had them already."""
    found = student.align_batch([face.patch for face in faces], np.array([face.box for face in faces]))
    gaps = np.array([_gaps(face.points, points, mean) for face, points in zip(faces, found, strict=True)])
    return offsets + _median(gaps)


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
