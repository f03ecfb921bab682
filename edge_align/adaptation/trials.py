"""Teaching one or more students a run's faces, scoring each against its parent, and writing the one that is kept."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from edge_align.adaptation.collecting import Collection, LabelledFace
from edge_align.adaptation.comparison import FEWEST_SCORED, change_interval, is_better
from edge_align.adaptation.corrections import heed_corrections, pack_offsets
from edge_align.adaptation.frame_selection import ClipOptions
from edge_align.adaptation.gathering import Gatherer
from edge_align.adaptation.instructions import estimate_instructions
from edge_align.adaptation.orientation import find_rotation, sample_pictures
from edge_align.adaptation.reframing import frames_otherwise, in_both_framings
from edge_align.adaptation.reports import Candidate, DistillReport, Report
from edge_align.adaptation.students import Student
from edge_align.adaptation.upright import on_upright
from edge_align.adaptation.validation import Holdout
from edge_align.data.faces import Label, Tally
from edge_align.errors import EdgeAlignError
from edge_align.evaluation.metrics import usual_errors
from edge_align.evaluation.scoring import Answers, Predictor, answer_labelled
from edge_align.evaluation.sheets import write_before_after
from edge_align.files import write_atomically
from edge_align.kernels.layout import Tag
from edge_align.parallel import in_threads
from edge_align.runtime.aligner import KernelAligner
from edge_align.runtime.model_file import ModelFile
from edge_align.training.labelled_data import LabelledData

_CLOSE_ENOUGH = 1.1  # A cheaper student is kept if its error is within this factor of the first one's.


@dataclass(frozen=True)
class Trial:
    learner: Student
    child: ModelFile
    offsets: np.ndarray
    should_denoise: bool
    other_framing: bool
    answers: Answers  # The parent's, the child's and, on a holdout, the teacher's.
    normalisation: str
    errors: list[np.ndarray]

    @property
    def gained(self) -> bool:
        return is_better(*self.errors[:2])

    @property
    def kept_offsets(self) -> np.ndarray:
        return self.offsets if self.gained else self.learner.offsets

    @property
    def candidate(self) -> Candidate:
        file = self.child if self.gained else self.learner.file
        return Candidate(
            self.learner.file.card.name, float(self.errors[self.gained].mean()), estimate_instructions(file)
        )


def adapt_students(
    learners: Sequence[Student], faces: Collection, gatherer: Gatherer, base: LabelledData | None,
    detector: ModelFile | None, carry_over: bool, seed: int, report: DistillReport,
) -> None:  # fmt: skip
    """Write the cheapest student that is about as good as the first, with `detector`, and fill in the report."""
    if gatherer.held_out:
        faces, report.against = replace(faces, training=faces.training + faces.validation, validation=[]), "holdout"
    report.learnt_from, report.own_labels = len(faces.training), sum(face.is_own for face in faces.training)
    tallies = [report.tally, *(Tally() for _ in learners[1:])]  # A holdout's pictures are counted once.
    trials = [
        _try(learner, faces, gatherer, base, carry_over, seed, tally)
        for learner, tally in zip(learners, tallies, strict=True)
    ]
    report.candidates = [trial.candidate for trial in trials]
    good = [at for at, each in enumerate(report.candidates) if each.error <= _CLOSE_ENOUGH * report.candidates[0].error]
    kept = min(good, key=lambda at: report.candidates[at].instructions)
    _fill_in(report, trial := trials[kept])
    parent, out, file = trial.learner.file, Path(report.out), trial.child
    if not trial.gained:
        if not (report.detector_adapted or kept or report.rotation != parent.card.rotation):
            raise nothing_learnt(parent, report)
        card = replace(file.card, training_data=parent.card.training_data, teacher=parent.card.teacher)
        card = replace(card, method="Its parent's weights, unchanged.")
        file = ModelFile(parent.changed({Tag.CARD: card.to_bytes()}), parent.library)
        report.error_after, trial.answers.predicted[1] = report.error_before, trial.answers.predicted[0]
    report.denoises, report.picture = bool(file.section(Tag.DENOISE)), str(out.with_suffix(".before-after.jpg"))
    carried: dict[int, bytes] = {
        Tag.DETECTOR: detector.to_bytes() if detector else b"",
        Tag.EYES: parent.section(Tag.EYES),
        Tag.OFFSETS: pack_offsets(trial.kept_offsets),
    }
    write_atomically(out, file.changed(carried))
    legend = "holdout label" if gatherer.held_out else "label"
    write_before_after(trial.answers, trial.learner.scheme, legend, Path(report.picture))


def _try(
    learner: Student, faces: Collection, gatherer: Gatherer, base: LabelledData | None, carry_over: bool, seed: int,
    tally: Tally,
) -> Trial:  # fmt: skip
    parent, teacher = KernelAligner(learner.file), gatherer.teacher

    def ask(face: LabelledFace) -> Label:
        image, box = face.picture.read(), face.label.some_box
        if teacher:
            with suppress(EdgeAlignError):  # A plug-in may fail on a face that a person had to label.
                return replace(teacher, rotation=face.rotation).label(image, box)
        return Label(on_upright(parent.align, face.rotation)(image, box), uncertain=True)

    # Against another teacher than the labels' own, the difference between the two would pass for a correction.
    teachers = {face.label.teacher for face in faces.training} - {None}
    completes = not all(face.is_complete for face in faces.training)
    comparable = teacher is not None and (teachers == {teacher.identity} if teachers else completes)
    inherited = learner.offsets if carry_over else np.zeros_like(learner.offsets)
    faces, offsets = heed_corrections(faces, ask, parent, learner.mean, inherited, compare=carry_over and comparable)
    folders, card = faces.by_data_set(), replace(faces.card(parent.file, base), rotation=gatherer.options.rotation)
    foreign = [frames_otherwise(each) for each in folders]
    other_framing = any(foreign) and any(face.has_users_box for face in faces.training)
    folders = [in_both_framings(each) if other else each for each, other in zip(folders, foreign, strict=True)]
    should_denoise = learner.decide_denoising(folders)
    child = ModelFile(learner.taught(folders, base.examples if base else (), card, seed, offsets), parent.file.library)
    predictors: list[Predictor] = [parent.align, KernelAligner(child).align]
    if gatherer.held_out:
        predictors += [lambda image, box: teacher.label(image, box).points] if teacher else []
        answers = _answer_holdout(gatherer.held_out, predictors, parent.landmarks, gatherer.options, tally)
    else:
        answers = _answer_validation(faces.validation, predictors)
    names, errors = zip(*(usual_errors(each, answers.truth, learner.scheme) for each in answers.predicted), strict=True)
    return Trial(learner, child, offsets, should_denoise, other_framing, answers, names[0], list(errors))


def _fill_in(report: DistillReport, trial: Trial) -> None:
    labels = trial.answers.labels
    report.student, report.student_adapted = trial.learner.file.card.name, trial.gained
    report.scored, report.own_scored = len(labels), sum(label.teacher is None for label in labels)
    report.normalisation, report.should_denoise = trial.normalisation, trial.should_denoise
    report.other_framing, report.corrected_points = trial.other_framing, trial.kept_offsets.nonzero()[0].tolist()
    report.error_before, report.error_after, *teacher_error = (float(each.mean()) for each in trial.errors)
    report.teacher_error = teacher_error[0] if teacher_error else None
    if trial.gained:
        report.change_interval = change_interval(*trial.errors[:2])
        report.improved |= bool(report.change_interval and report.change_interval[1] < 0)


def _answer_validation(faces: list[LabelledFace], predictors: Sequence[Predictor]) -> Answers:
    def answer(face: LabelledFace) -> list[np.ndarray]:
        image = face.picture.read()
        return [on_upright(predict, face.rotation)(image, face.label.some_box) for predict in predictors]

    predicted = np.array(list(in_threads(answer, faces))).swapaxes(0, 1)
    return Answers([face.picture for face in faces], [face.label for face in faces], predicted)


def _answer_holdout(
    held_out: Holdout, predictors: Sequence[Predictor], landmarks: int, options: ClipOptions, tally: Tally
) -> Answers:
    """A rotated camera's holdout may have been set upright for the people who labelled it."""
    finder = options.finder
    if options.rotation:
        finder = replace(finder, rotation=find_rotation(sample_pictures(held_out.data.pictures), finder))
    upright = [on_upright(each, finder.rotation) for each in predictors]
    return answer_labelled(held_out.data, upright, landmarks, tally, finder)


def nothing_learnt(parent: ModelFile, report: Report) -> EdgeAlignError:
    tally = report.tally
    if len(tally.no_face) > report.learnt_from:
        cause = "Most pictures showed no face. Give them a boxes.csv, or try --rotate or --smallest-face"
    elif len(report.doubtful) > report.learnt_from:
        cause = (
            f"The teacher was uncertain of {len(report.doubtful):,} faces. "
            "Run `label` on the pictures, correct the faces that it names, and distil that folder"
        )
    elif report.scored < FEWEST_SCORED:
        cause = f"There were only {report.learnt_from + report.scored} faces. Give it a few hundred, of several people"
    else:
        cause = "It probably does as well on this camera as these labels can teach it. Keep using it"
    measured = f"{report.scored:,} faces that it did not learn from"
    if isinstance(report, DistillReport):
        measured += f" (error {report.error_before:.2f} before, {report.error_after:.2f} after)"
    return EdgeAlignError(
        f"{parent.card.name} got no better on {measured}, so nothing was written. {cause}.{tally.why_so_few()}"
    )
