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
    faces: Collection, ask: Ask, parent: Aligner, mean: np.ndarray, inherited: np.ndarray, compare: bool
) -> tuple[Collection, np.ndarray]:
    """Return the faces with complete labels, and each point's complex offset in the frame of the shape `mean`.

    `ask` gives the teacher's label for a face. With `compare`, new offsets may replace those `inherited` from `parent`.
    Training labels come back without the offsets, and validation labels with them.
    """
    own, others = ([face for face in faces.training if face.is_own == which] for which in (True, False))
    # An adapted teacher's labels have the inherited offsets already, and a person's may or may not.
    in_own, in_teachers = (inherited * _have_offsets(each, parent, inherited, mean) for each in (own, others))
    complete = [face for face in own if compare and face.is_complete]
    asked = complete[:: len(complete) // _MOST_COMPARED + 1]
    asked += [face for face in faces.training + faces.validation if not face.is_complete]
    answers = dict(zip(map(id, asked), in_threads(ask, asked), strict=True))
    pairs = [(face.label, answer) for face in own if compare and (answer := answers.get(id(face))) and answer.teacher]
    found = _offsets_for_all(pairs, [face.label.points for face in others], mean)
    in_own, offsets = (np.where(found != 0, found + in_teachers, each) for each in (in_own, inherited))

    def relabelled(face: LabelledFace, wanted: np.ndarray) -> LabelledFace:
        """Complete the label, and give it the `wanted` offsets in place of those that it has."""
        points = face.label.points
        moves = wanted - np.where(face.is_own & ~np.isnan(points[:, 0]), in_own, in_teachers)
        if face.is_complete and not moves.any():
            return face
        if not face.is_complete:
            answer = answers[id(face)]
            points = _completed(points, answer.points, answer.uncertain)
            label = replace(face.label, terms=face.label.terms + answer.terms)
            face = replace(face, label=label, completed_by=answer.teacher)
        return face.with_points(points + as_points(moves * fit_frame(mean, as_complex(points))[1]))

    # A completed label is mostly a model's, so it is scored only if there are no others.
    scored = [face for face in faces.validation if face.is_complete] or faces.validation
    training = [relabelled(face, np.zeros_like(offsets)) for face in faces.training]
    return replace(faces, training=training, validation=[relabelled(face, offsets) for face in scored]), offsets


def _offsets_for_all(pairs: Sequence[tuple[Label, Label]], usual: Sequence[np.ndarray], mean: np.ndarray) -> np.ndarray:
    """Each pair is a person's label and the teacher's, and `usual` are the teacher's points on the other faces."""
    found = systematic_offsets(np.reshape([_gaps(a.points, b.points, mean) for a, b in pairs], (-1, len(mean))))
    if found.any() and usual and mends_extremes(found, [answer.points for _, answer in pairs], usual, mean):
        return np.zeros_like(found)
    return found


def _have_offsets(faces: Sequence[LabelledFace], parent: Aligner, offsets: np.ndarray, mean: np.ndarray) -> bool:
    """Whether the labels lie nearer to the parent's points, which have the offsets, than to those points without."""
    if not (faces and offsets.any()):
        return False
    gaps = _gaps_from(parent, [face.example for face in faces[:: len(faces) // _MOST_COMPARED + 1]], mean)
    gains = np.nansum(abs(gaps + offsets) - abs(gaps), axis=1)
    return bool((gains > 0).sum() > (gains < 0).sum())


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
    return offsets + _median(_gaps_from(student, faces, mean))


def _gaps_from(model: Aligner, faces: Sequence[Example], mean: np.ndarray) -> np.ndarray:
    found = model.align_batch([face.patch for face in faces], np.array([face.box for face in faces]))
    return np.array([_gaps(face.points, points, mean) for face, points in zip(faces, found, strict=True)])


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
