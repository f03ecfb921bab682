"""The main job: unlabelled pictures in, a student adapted to them out."""

import os
import time
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from edge_align.data.faces import Label, OpenPicture, Tally, each_picture
from edge_align.data.images import read_image
from edge_align.data.pictures import DataSet, Picture, find_pictures, thin_evenly
from edge_align.errors import EdgeAlignError
from edge_align.evaluation.metrics import usual_errors
from edge_align.evaluation.scoring import Answers, Predictor, answer_labelled, check_landmarks
from edge_align.evaluation.sheets import write_before_after
from edge_align.files import PathLike, check_output, write_atomically
from edge_align.parallel import in_threads
from edge_align.runtime.aligner import Aligner, KernelAligner
from edge_align.runtime.card import Card
from edge_align.runtime.loading import DEFAULT_MODEL, DEFAULT_TEACHER, model_path
from edge_align.runtime.model_file import ModelFile
from edge_align.training.examples import Example, make_example
from edge_align.training.holdback import Holdout, keep_back
from edge_align.training.labelled_data import FEWEST_FACES, LabelledData, too_few_faces
from edge_align.training.labelling import label_picture
from edge_align.training.students import Student, open_student
from edge_align.training.teacher import Aligns, Teacher, find_teacher

Paths = PathLike | Sequence[PathLike]


@dataclass
class DistillReport:
    """Errors are means in %, over faces that the student did not learn from."""

    out: str
    picture: str  # Before and after.
    tally: Tally = field(default_factory=Tally)
    doubtful: list[str] = field(default_factory=list)  # Pictures with a face that was left out.
    learnt_from: int = 0
    scored: int = 0
    against: str = "teacher"  # Or "holdout".
    normalisation: str = ""
    error_before: float = 0.0
    error_after: float = 0.0
    teacher_error: float | None = None  # With a holdout.
    improved: bool = False
    seconds: float = 0.0


@dataclass(frozen=True)
class _Face:
    picture: Picture
    label: Label
    example: Example


def distill(
    folders: Paths,
    student: PathLike = DEFAULT_MODEL,
    *,
    out: PathLike,
    base: Paths = (),
    teacher: PathLike | Aligns | None = None,
    holdout: PathLike | None = None,
    whole_network: bool = False,
    limit: int | None = None,
    seed: int = 0,
) -> DistillReport:
    """Adapt `student` to the faces in `folders`, and write it to `out` with a before/after picture beside it.

    Unless a `teacher` is named, it is the bundled one, and a label folder's labels stand whoever wrote them.
    Only the student's leaves or last layer change, unless `whole_network` fine-tunes every layer with PyTorch.
    With `base`, trees are trained anew on both, and a whole network is fine-tuned on both.
    `holdout` is labelled data to score on, in place of faces kept back. `limit` caps the pictures used.
    """
    began, sources, out = time.perf_counter(), _paths(folders), Path(out)
    if not sources or seed < 0 or (limit is not None and limit < 1):
        raise EdgeAlignError("distill needs a folder, a seed of 0 or more, and a limit of 1 or more.")
    report = DistillReport(str(out), str(out.with_suffix(".before-after.jpg")) if out.name else "")
    models = [model_path(student), *([Path(teacher)] if isinstance(teacher, str | os.PathLike) else [])]
    check_output(out, [*models, model_path(DEFAULT_TEACHER)], (".eam",))
    pupil = open_student(student, bool(base), whole_network)
    parent, scheme = KernelAligner(pupil.file), pupil.scheme

    data_sets = [find_pictures(source) for source in sources]
    held_out = None if holdout is None else Holdout(Path(holdout))
    _choose_pictures(data_sets, held_out or (), limit)
    tutor = _suitable(find_teacher(DEFAULT_TEACHER if teacher is None else teacher), parent, data_sets)
    base_data = (
        LabelledData(_paths(base), report.tally, pupil.shrinking, parent.landmarks, held_out or ()) if base else None
    )
    labels_of = partial(label_picture, teacher=tutor, keep_other_teachers=teacher is None)
    learning, kept = _gather(data_sets, labels_of, pupil, report, keep=held_out is None)
    if len(learning) + len(kept) < FEWEST_FACES or not (kept or held_out):
        doubted = f" The teacher doubted {len(report.doubtful)} more." if report.doubtful else ""
        raise too_few_faces(sources, len(learning) + len(kept), report.tally, doubted)

    examples = [face.example for face in learning]
    card = _card(parent, learning, base_data)
    if base_data is None:
        content = pupil.adapted(examples, card, seed)
    else:
        # However few the new faces are, they get a fifth of the attention.
        repeats = max(1, round(len(base_data.examples) / (4 * len(examples))))
        content = pupil.retrained(base_data.examples + examples * repeats, card, seed)
    child = KernelAligner(ModelFile(content, parent.file.library))

    if held_out is None:
        answers = _answer_kept(kept, [parent.align, child.align])
    else:
        predictors: list[Predictor] = [parent.align, child.align]
        predictors += [lambda image, box: tutor.label(image, box).points] if tutor else []
        answers, report.against = answer_labelled(held_out.data, predictors, parent.landmarks, report.tally), "holdout"
    names, errors = zip(*(usual_errors(each, answers.truth, scheme) for each in answers.predicted), strict=True)
    report.error_before, report.error_after, *teacher_error = (float(each.mean()) for each in errors)
    report.teacher_error = teacher_error[0] if teacher_error else None
    report.normalisation, report.improved = names[0], report.error_after < report.error_before
    report.learnt_from, report.scored = len(learning), len(answers.paths)

    write_atomically(out, content, durable=True)
    write_before_after(answers, scheme, "teacher" if held_out is None else "holdout label", Path(report.picture))
    report.seconds = time.perf_counter() - began
    return report


def _paths(given: Paths) -> list[Path]:
    return [Path(given)] if isinstance(given, str | os.PathLike) else [Path(each) for each in given]


def _choose_pictures(data_sets: list[DataSet], held_out: Container[Picture], limit: int | None) -> None:
    """Drop pictures named twice or held out, then thin the rest down to the limit."""
    seen: set[Path] = set()
    # A label folder goes first, so that its corrections count when its pictures are named too.
    for data in sorted(data_sets, key=lambda data: data.pictures[0].journal is None):
        data.pictures = [each for each in data.pictures if each.path.resolve() not in seen and each not in held_out]
        seen |= {each.path.resolve() for each in data.pictures}
    if not any(data.pictures for data in data_sets):
        raise EdgeAlignError(
            "every picture is in the holdout too, which leaves none to learn from. Keep the two apart."
        )
    thin_evenly(data_sets, limit)


def _suitable(teacher: Teacher, student: Aligner, data_sets: list[DataSet]) -> Teacher | None:
    """None where the teacher's points are not the student's, but the user's own labels will do."""
    if teacher.scheme in (None, student.card.scheme):
        return teacher
    if any(picture.has_labels for data in data_sets for picture in data.pictures):
        return None
    raise EdgeAlignError(
        f"the teacher {teacher.identity} marks {teacher.scheme} points, but the student {student.card.scheme}. "
        "Name another --teacher, or give the pictures .pts files."
    )


def _gather(
    data_sets: list[DataSet],
    labels_of: Callable[[OpenPicture], list[Label]],
    pupil: Student,
    report: DistillReport,
    keep: bool,
) -> tuple[list[_Face], list[_Face]]:
    """The faces to learn from, and those kept back."""

    def work(opened: OpenPicture) -> list[_Face]:
        labels = labels_of(opened)
        for label in labels:
            check_landmarks(opened, label, pupil.file.landmarks)
        return [
            _Face(opened.picture, label, make_example(opened.image, label.some_box, label.points, pupil.shrinking))
            for label in labels
        ]

    faces: list[_Face] = []
    back: set[Path] = set()
    for data in data_sets:
        usable = {}
        for picture, found in each_picture([data], work, report.tally, f"Labelling {data.name}"):
            if not found:
                report.tally.no_face.append(str(picture.path))
            report.doubtful += [str(picture.path) for face in found if face.label.doubtful]
            if trusted := [face for face in found if not face.label.doubtful]:
                faces += trusted
                usable[picture.name] = picture.path
        back |= {usable[name] for name in keep_back(list(usable))}
    if not back:  # Each folder was too small to spare any.
        back = set(map(Path, keep_back(list(dict.fromkeys(face.picture.path.as_posix() for face in faces)))))
    back = back if keep else set()
    learning = [face for face in faces if face.picture.path not in back]
    return learning, [face for face in faces if face.picture.path in back]


def _answer_kept(faces: list[_Face], predictors: Sequence[Predictor]) -> Answers:
    def answer(face: _Face) -> list[np.ndarray]:
        image = read_image(face.picture.path)
        return [predict(image, face.label.some_box) for predict in predictors]

    boxes, truth = np.array([face.label.some_box for face in faces]), np.array([face.label.points for face in faces])
    return Answers(
        [face.picture.path for face in faces], boxes, truth, np.array(list(in_threads(answer, faces))).swapaxes(0, 1)
    )


def _card(parent: Aligner, faces: list[_Face], base: LabelledData | None) -> Card:
    teachers = dict.fromkeys(face.label.teacher for face in faces if face.label.teacher)
    taught = sum(face.label.teacher is not None for face in faces)
    terms = [*parent.card.terms, *(term for face in faces for term in face.label.terms), *(base.terms if base else ())]
    data = f"{len(faces):,} faces from its user's pictures, {taught:,} of them model-labelled"
    return replace(
        parent.card,
        name=f"adapted {parent.card.kind}",
        training_data=(*parent.card.training_data, *(base.descriptions if base else ()), data),
        terms=tuple(dict.fromkeys(terms)),
        teacher=", ".join(teachers) or None,
        parent=parent.identity,
    )
