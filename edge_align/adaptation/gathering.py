"""Gathering a run's faces in rounds. A detector that has adapted to the faces so far finds more of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from edge_align.adaptation.collecting import Collection, choose_pictures, collect, find_data
from edge_align.adaptation.detector_student import DetectorStudent
from edge_align.adaptation.frame_selection import ClipOptions
from edge_align.adaptation.frame_storage import FrameStore
from edge_align.adaptation.label_cache import CachedAligner
from edge_align.adaptation.labelling import label_picture, set_upright
from edge_align.adaptation.reports import Report
from edge_align.adaptation.teacher import Teacher
from edge_align.adaptation.validation import Holdout
from edge_align.data.detection import Finder
from edge_align.data.faces import Label, OpenPicture, Tally
from edge_align.data.pictures import DataSet
from edge_align.errors import EdgeAlignError
from edge_align.runtime.aligner import KernelAligner
from edge_align.runtime.detector import Detector
from edge_align.runtime.model_file import ModelFile
from edge_align.training.examples import Shrinking
from edge_align.training.labelled_data import FEWEST_FACES, too_few_faces

_MOST_ROUNDS, _LEAST_GROWTH = 3, 1.02


@dataclass
class Gatherer:
    sources: list[Path]
    options: ClipOptions
    frames: FrameStore
    teacher: Teacher | None  # It becomes None if it marks another scheme than the student.
    teacher_is_named: bool  # If not, a label folder's labels stand, whoever wrote them.
    student: ModelFile | None  # None if only a detector adapts.
    shrinking: Shrinking
    held_out: Holdout | None
    limit: int | None

    def in_rounds(
        self, learner: DetectorStudent | None, needed_terms: Sequence[str], seed: int, report: Report
    ) -> tuple[Collection, ModelFile | None]:
        """Return the faces, and the adapted detector if it is better. It adapts only if they carry `needed_terms`."""
        faces, detector = self._gather(self.options.finder), None
        count = len(faces)
        if count < FEWEST_FACES or not (faces.training and (faces.validation or self.held_out)):
            detail = f" The teacher was uncertain of {len(faces.uncertain)} more." if faces.uncertain else ""
            raise too_few_faces(self.sources, count, faces.tally, detail)
        carried = {*faces.terms, *(self.student.card.terms if self.student else ())}
        # Each round adapts the parent anew, so that no round's weights have seen a later round's validation faces.
        while learner and carried >= set(needed_terms):
            adapted, scores = learner.adapted(faces, self.teacher, seed)
            if adapted or not detector:  # Otherwise the last round's stays, as it won then and found these faces.
                detector = adapted
                vars(report).update(vars(scores))
            if not adapted or scores.recall_after == scores.recall_before or report.rounds == _MOST_ROUNDS:
                break
            more = self._gather(replace(self.options.finder, detector=Detector(adapted)))
            if len(more) < _LEAST_GROWTH * len(faces):
                break
            faces, report.rounds = more, report.rounds + 1
        report.tally.add(faces.tally)
        report.doubtful, report.learnt_from, report.scored = faces.uncertain, len(faces.training), len(faces.validation)
        return faces, detector

    def _gather(self, finder: Finder) -> Collection:
        student, tally = self.student, Tally()
        terms = (*(self.teacher.terms if self.teacher else ()), *(student.card.terms if student else ()))
        models = student and KernelAligner(student), self.teacher and self.teacher.aligner
        options = replace(self.options, finder=finder).tracking_with(models, terms)
        data_sets = find_data(self.sources, self.frames, options, self.limit, tally)
        choose_pictures(data_sets, self.held_out or (), self.limit)
        if student and self.teacher:
            self.teacher = _suited(self.teacher, student, data_sets)
        faces = collect(data_sets, self._labels, finder, student.landmarks if student else None, self.shrinking, tally)
        if self.teacher and isinstance(self.teacher.model, CachedAligner):
            self.teacher.model.save()  # Training comes next, and no later label would save the last ones.
        return faces

    def _labels(self, opened: OpenPicture) -> list[Label]:
        rotation = set_upright(opened, self.options.picture_rotation)
        teacher = self.teacher and replace(self.teacher, rotation=rotation)
        return label_picture(opened, teacher, keep_other_teachers=not self.teacher_is_named)


def _suited(teacher: Teacher, student: ModelFile, data_sets: list[DataSet]) -> Teacher | None:
    """Return the teacher if it marks the student's scheme, or else None if the user's own labels can do instead."""
    if teacher.scheme in (None, student.card.scheme):
        return teacher
    if any(picture.has_labels for data in data_sets for picture in data.pictures):
        return None
    raise EdgeAlignError(
        f"the teacher {teacher.identity} marks {teacher.scheme} points, but the student {student.card.scheme}. "
        "Name another --teacher, or give the pictures .pts files."
    )
