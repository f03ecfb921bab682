"""The main job: unlabelled pictures and videos in, a student and a detector adapted to them out."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from edge_align.adaptation.detector_student import SHRINKING, DetectorStudent
from edge_align.adaptation.frame_selection import ClipOptions, find_videos
from edge_align.adaptation.frame_storage import FrameStore
from edge_align.adaptation.gathering import Gatherer
from edge_align.adaptation.label_cache import label_cache
from edge_align.adaptation.orientation import oriented
from edge_align.adaptation.reports import DetectorReport, DistillReport, Report
from edge_align.adaptation.students import Student, open_student
from edge_align.adaptation.teacher import Aligns, Teacher, find_teacher
from edge_align.adaptation.trials import adapt_students, nothing_learnt
from edge_align.adaptation.validation import Holdout
from edge_align.data.detection import Finder
from edge_align.data.video.frame import Raw
from edge_align.errors import EdgeAlignError
from edge_align.files import PathLike, check_output, unfinished_path, write_atomically
from edge_align.kernels.layout import Engine
from edge_align.runtime.loading import BUNDLED, DEFAULT_DETECTOR, DEFAULT_MODEL, DEFAULT_TEACHER, model_path, open_file
from edge_align.training.labelled_data import LabelledData
from edge_align.training.shape_model import with_imputed_points

Paths = PathLike | Sequence[PathLike]

FASTEST = "fastest"
_FASTEST_OF = (DEFAULT_MODEL, "dsn-nano", "ert", "lbf")  # The others are slower than the default.


def distill(
    folders: Paths,
    student: PathLike = DEFAULT_MODEL,
    *,
    out: PathLike,
    base: Paths = (),
    teacher: PathLike | Aligns | None = None,
    holdout: PathLike | None = None,
    whole_network: bool | None = None,
    denoise: bool | None = None,
    empty: Paths = (),
    detector: PathLike | None = None,
    keep_detector: bool = False,
    carry_over: bool = True,
    smallest_face: float | None = None,
    raw: str | None = None,
    rotate: int | None = None,
    limit: int | None = None,
    seed: int = 0,
) -> DistillReport | DetectorReport:
    """Adapt `student` and its detector to the faces in `folders` or videos, and write both to `out`.

    Returns a DistillReport, and writes a before/after picture beside `out`; for a detector alone, a DetectorReport.
    If neither gets better, it raises EdgeAlignError and leaves `out` alone. docs/adapting.md has the options.
    """
    began, sources, out = time.perf_counter(), _paths(folders), Path(out)
    if not sources or seed < 0 or (limit is not None and limit < 1):
        raise EdgeAlignError("distill needs a folder, a seed of 0 or more, and a limit of 1 or more.")
    names = _FASTEST_OF if student == FASTEST else (student,)
    models = [Path(each) for each in (teacher, detector) if isinstance(each, str | os.PathLike)]
    check_output(out, [*models, *map(model_path, names), *BUNDLED.glob("*.eam")], (".eam",))
    file, trees_path = open_file(names[0]), unfinished_path(out, "trees")
    is_detector = file.engine == Engine.DETECTOR
    if is_detector and (base or holdout or whole_network or denoise or keep_detector):
        raise EdgeAlignError(
            "--base, --holdout, --whole-network, --denoise and --keep-detector are not for a detector."
        )
    if student == FASTEST and (base or whole_network or denoise):
        raise EdgeAlignError(
            f"--student {FASTEST} tries students of each kind. Leave out --base, --whole-network and --denoise."
        )
    files = [] if is_detector else [file, *map(open_file, names[1:])]
    learners = [open_student(each, bool(base), whole_network, denoise, trees_path) for each in files]

    own_detector = detector or (names[0] if is_detector or file.own_detector else None)
    finder = Finder(own_detector or DEFAULT_DETECTOR, smallest_face)
    parent_detector = None if keep_detector or not finder.model else finder.model.file
    if empty and not parent_detector:
        raise EdgeAlignError("--empty is for adapting the detector, which this run would keep as it is.")
    options = ClipOptions(None if raw is None else Raw.parse(raw), finder=finder)
    options.check_used([video for source in sources + _paths(empty) for video in find_videos(source, options.raw)])
    options = oriented(options, sources, rotate, file.card.rotation)
    held_out = None if holdout is None else Holdout(Path(holdout))
    report = (DetectorReport if is_detector else DistillReport)(str(out), rotation=options.rotation)
    base_data = _base_data(_paths(base), learners[0], held_out, report) if base else None
    detector_learner = None
    if parent_detector and (is_detector or empty or DetectorStudent.suits(parent_detector)):
        detector_learner = DetectorStudent(parent_detector, _paths(empty), options, report.tally)

    with _resumable(teacher, unfinished_path(out, "labels"), trees_path) as cached, closing(FrameStore()) as frames:
        shrinking = max(each.shrinking for each in learners) if learners else SHRINKING
        parent = None if is_detector else file
        gatherer = Gatherer(sources, options, frames, cached, teacher is not None, parent, shrinking, held_out, limit)
        # The bundled detector's terms must not reach a model that is free of them, unless its user asks.
        needed_terms = () if own_detector or empty else finder.terms
        faces, adapted = gatherer.in_rounds(detector_learner, needed_terms, seed, report)
        if isinstance(report, DistillReport):
            named = finder.model.file if finder.model and finder.detector != DEFAULT_DETECTOR else file.own_detector
            adapt_students(learners, faces, gatherer, base_data, adapted or named, carry_over, seed, report)
        elif adapted:
            write_atomically(out, adapted.to_bytes())
        else:
            raise nothing_learnt(file, report)
    report.seconds = time.perf_counter() - began
    return report


def _paths(given: Paths) -> list[Path]:
    return [Path(given)] if isinstance(given, str | os.PathLike) else [Path(each) for each in given]


def _base_data(base: list[Path], learner: Student, held_out: Holdout | None, report: Report) -> LabelledData:
    data = LabelledData(base, report.tally, learner.shrinking, learner.file.landmarks, held_out or ())
    data.examples = list(with_imputed_points(data.examples, learner.scheme))
    return data


@contextmanager
def _resumable(named: PathLike | Aligns | None, *checkpoints: Path) -> Iterator[Teacher]:
    """Yield the teacher, with its labels cached in the first checkpoint. All go unless the run is cut short."""
    teacher, resumed = find_teacher(DEFAULT_TEACHER if named is None else named), checkpoints[0].exists()
    try:
        with label_cache(teacher.model, checkpoints[0]) as model:
            yield replace(teacher, model=model)
    except EdgeAlignError:
        if not resumed:  # Refused input leaves nothing behind, but must not cost an earlier run its labels.
            checkpoints[0].unlink(missing_ok=True)
        raise
    for path in checkpoints:
        path.unlink(missing_ok=True)
