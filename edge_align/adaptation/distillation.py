"""The main job: unlabelled pictures and videos in, a student adapted to them out."""

import os
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from edge_align.adaptation.collecting import Collection, LabelledFace, choose_pictures, collect, find_data
from edge_align.adaptation.detector_student import SHRINKING, DetectorStudent
from edge_align.adaptation.frame_selection import ClipOptions, find_videos
from edge_align.adaptation.frame_storage import FrameStore
from edge_align.adaptation.label_cache import label_cache
from edge_align.adaptation.labelling import label_picture
from edge_align.adaptation.reports import DetectorReport, DistillReport, Report
from edge_align.adaptation.students import Student, open_student
from edge_align.adaptation.teacher import Aligns, Teacher, find_teacher
from edge_align.adaptation.validation import Holdout
from edge_align.data.detection import Finder
from edge_align.data.pictures import DataSet
from edge_align.data.video.frame import Raw
from edge_align.errors import EdgeAlignError
from edge_align.evaluation.metrics import usual_errors
from edge_align.evaluation.scoring import Answers, Predictor, answer_labelled
from edge_align.evaluation.sheets import write_before_after
from edge_align.files import PathLike, check_output, unfinished_path, write_atomically
from edge_align.kernels.layout import Engine
from edge_align.parallel import in_threads
from edge_align.runtime.aligner import KernelAligner
from edge_align.runtime.card import Card
from edge_align.runtime.loading import DEFAULT_DETECTOR, DEFAULT_MODEL, DEFAULT_TEACHER, model_path, open_file
from edge_align.runtime.model_file import ModelFile
from edge_align.training.examples import Shrinking
from edge_align.training.labelled_data import FEWEST_FACES, LabelledData, too_few_faces

Paths = PathLike | Sequence[PathLike]

_BETTER = 0.995  # A smaller fall in the error is no gain.


@dataclass(frozen=True)
class _Job:
    sources: list[Path]
    teacher: PathLike | Aligns | None
    options: ClipOptions
    limit: int | None
    seed: int
    frames: FrameStore
    cache_path: Path


def distill(
    folders: Paths,
    student: PathLike = DEFAULT_MODEL,
    *,
    out: PathLike,
    base: Paths = (),
    teacher: PathLike | Aligns | None = None,
    holdout: PathLike | None = None,
    whole_network: bool = False,
    denoise: bool = False,
    empty: Paths = (),
    detector: PathLike | None = None,
    smallest_face: float | None = None,
    raw: str | None = None,
    rotate: int = 0,
    limit: int | None = None,
    seed: int = 0,
) -> DistillReport | DetectorReport:
    """Adapt `student` to the faces in `folders` or videos, and write it to `out`. docs/adapting.md has the options.

    Returns a DistillReport, and writes a before/after picture beside `out`; for a detector, a DetectorReport.
    """
    began, sources, out = time.perf_counter(), _paths(folders), Path(out)
    if not sources or seed < 0 or (limit is not None and limit < 1):
        raise EdgeAlignError("distill needs a folder, a seed of 0 or more, and a limit of 1 or more.")
    models = [Path(each) for each in (teacher, detector) if isinstance(each, str | os.PathLike)]
    check_output(out, [*models, *map(model_path, (student, DEFAULT_TEACHER, DEFAULT_DETECTOR))], (".eam",))
    file = open_file(student)
    is_detector = file.engine == Engine.DETECTOR
    if (is_detector and (base or holdout or whole_network or denoise)) or (empty and not is_detector):
        raise EdgeAlignError(
            "--empty is for the detector, and --base, --holdout, --whole-network and --denoise for other students."
        )
    finder = Finder(detector or (student if is_detector else DEFAULT_DETECTOR), smallest_face)
    options = ClipOptions(None if raw is None else Raw.parse(raw), rotate, finder)
    options.check_used([video for source in sources + _paths(empty) for video in find_videos(source, options.raw)])
    report: DistillReport | DetectorReport
    cache_path, trees_path = unfinished_path(out, "labels"), unfinished_path(out, "trees")
    resumed = cache_path.exists()
    try:
        with closing(FrameStore()) as frames:
            job = _Job(sources, teacher, options, limit, seed, frames, cache_path)
            if is_detector:
                report = _distill_detector(job, file, _paths(empty), out)
            else:
                learner = open_student(file, bool(base), whole_network, denoise, trees_path)
                held_out = None if holdout is None else Holdout(Path(holdout))
                report = _distill_landmarks(job, learner, _paths(base), held_out, out)
    except EdgeAlignError:
        if not resumed:  # Refused input leaves nothing behind, but must not cost an earlier run its labels.
            cache_path.unlink(missing_ok=True)
        raise
    for path in (cache_path, trees_path):
        path.unlink(missing_ok=True)
    report.seconds = time.perf_counter() - began
    return report


def _distill_detector(job: _Job, file: ModelFile, empty: list[Path], out: Path) -> DetectorReport:
    report = DetectorReport(str(out))
    learner = DetectorStudent(file, empty, job.options, report.tally)
    faces = _collect_faces(job, None, SHRINKING, None, report)[0]
    write_atomically(out, learner.adapted(faces, _card(file, faces.training, None), job.seed, report))
    report.scored = len(faces.validation)
    return report


def _distill_landmarks(
    job: _Job, learner: Student, base: list[Path], held_out: Holdout | None, out: Path
) -> DistillReport:
    report = DistillReport(str(out), picture=str(out.with_suffix(".before-after.jpg")))
    parent = KernelAligner(learner.file)
    base_data = LabelledData(base, report.tally, learner.shrinking, parent.landmarks, held_out or ()) if base else None
    if base_data and any(np.isnan(example.points).any() for example in base_data.examples):
        raise EdgeAlignError("--base has labels with missing points, and distill needs all. Name other base data.")
    faces, suited = _collect_faces(job, learner.file, learner.shrinking, held_out, report)
    card = _card(learner.file, faces.training, base_data)
    content = learner.taught(faces.by_data_set(), base_data.examples if base_data else (), card, job.seed)
    write_atomically(out, content)  # Before it is scored, so that no failure there can lose it.
    child = KernelAligner(ModelFile(content, parent.file.library))

    if held_out is None:
        answers = _answer_validation(faces.validation, [parent.align, child.align])
    else:
        predictors: list[Predictor] = [parent.align, child.align]
        predictors += [lambda image, box: suited.label(image, box).points] if suited else []
        answers = answer_labelled(held_out.data, predictors, parent.landmarks, report.tally, job.options.finder)
        report.against = "holdout"
    names, errors = zip(*(usual_errors(each, answers.truth, learner.scheme) for each in answers.predicted), strict=True)
    report.error_before, report.error_after, *teacher_error = (float(each.mean()) for each in errors)
    report.teacher_error = teacher_error[0] if teacher_error else None
    report.normalisation, report.improved = names[0], report.error_after < _BETTER * report.error_before
    report.scored, report.should_denoise = len(answers.pictures), learner.should_denoise(faces.by_data_set())

    legend = "teacher" if held_out is None else "holdout label"
    write_before_after(answers, learner.scheme, legend, Path(report.picture))
    return report


def _collect_faces(
    job: _Job, student: ModelFile | None, shrinking: Shrinking, held_out: Holdout | None, report: Report
) -> tuple[Collection, Teacher | None]:
    """Unless a teacher is named, it is the bundled one, and a label folder's labels stand whoever wrote them."""
    teacher = find_teacher(DEFAULT_TEACHER if job.teacher is None else job.teacher)
    terms = (*teacher.terms, *(student.card.terms if student else ()))
    options = job.options.tracking_with((student and KernelAligner(student), teacher.model), terms)
    data_sets = find_data(job.sources, job.frames, options, job.limit, report.tally)
    choose_pictures(data_sets, held_out or (), job.limit)
    suited = _suited(teacher, student.card, data_sets) if student else teacher
    landmarks, validate = student.landmarks if student else None, held_out is None
    with label_cache(teacher.model, job.cache_path) as model:
        cached = suited and replace(suited, model=model)
        labels_of = partial(label_picture, teacher=cached, keep_other_teachers=job.teacher is None)
        faces = collect(data_sets, labels_of, job.options.finder, landmarks, shrinking, report.tally, validate)
    report.doubtful, report.learnt_from = faces.uncertain, len(faces.training)
    count = len(faces.training) + len(faces.validation)
    if count < FEWEST_FACES or not (faces.training and (faces.validation or held_out)):
        detail = f" The teacher was uncertain of {len(faces.uncertain)} more." if faces.uncertain else ""
        raise too_few_faces(job.sources, count, report.tally, detail)
    return faces, suited


def _paths(given: Paths) -> list[Path]:
    return [Path(given)] if isinstance(given, str | os.PathLike) else [Path(each) for each in given]


def _suited(teacher: Teacher, student: Card, data_sets: list[DataSet]) -> Teacher | None:
    """Return the teacher if it marks the student's scheme, or else None if the user's own labels can do instead."""
    if teacher.scheme in (None, student.scheme):
        return teacher
    if any(picture.has_labels for data in data_sets for picture in data.pictures):
        return None
    raise EdgeAlignError(
        f"the teacher {teacher.identity} marks {teacher.scheme} points, but the student {student.scheme}. "
        "Name another --teacher, or give the pictures .pts files."
    )


def _answer_validation(faces: list[LabelledFace], predictors: Sequence[Predictor]) -> Answers:
    def answer(face: LabelledFace) -> list[np.ndarray]:
        image = face.picture.read()
        return [predict(image, face.label.some_box) for predict in predictors]

    predicted = np.array(list(in_threads(answer, faces))).swapaxes(0, 1)
    return Answers([face.picture for face in faces], [face.label for face in faces], predicted)


def _card(parent: ModelFile, faces: list[LabelledFace], base: LabelledData | None) -> Card:
    teachers = dict.fromkeys(face.label.teacher for face in faces if face.label.teacher)
    by_model = sum(face.label.teacher is not None for face in faces)
    terms = [*parent.card.terms, *(term for face in faces for term in face.label.terms), *(base.terms if base else ())]
    data = f"{len(faces):,} faces from its user's pictures, {by_model:,} of them model-labelled"
    return replace(
        parent.card,
        name=f"adapted {parent.card.kind}",
        training_data=(*parent.card.training_data, *(base.descriptions if base else ()), data),
        terms=tuple(dict.fromkeys(terms)),
        teacher=", ".join(teachers) or None,
        parent=parent.card.identity(parent.checksum),
    )
