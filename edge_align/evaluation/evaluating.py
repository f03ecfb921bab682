"""A model's errors on labelled data sets."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edge_align.data.detection import DEFAULT_FINDER, Finder
from edge_align.data.faces import Tally
from edge_align.data.layout_300w import test_sets
from edge_align.data.schemes import scheme_named
from edge_align.evaluation.metrics import Score, VisibilityScore, face_errors, usual_normalisation
from edge_align.evaluation.scoring import answer_labelled
from edge_align.evaluation.yaw_bands import BandScore, measure_posed, score_bands
from edge_align.files import PLOT_SUFFIXES, check_output
from edge_align.runtime.aligner import Aligner
from edge_align.runtime.loading import load_eyes

ALL_SETS = "all"


@dataclass(frozen=True)
class Evaluation:
    model: str
    sets: dict[str, Score]  # With one for all together, where there are several.
    by_yaw: dict[str, dict[str, BandScore]]  # For those sets whose labels have poses.
    visibility: dict[str, VisibilityScore]  # For those whose labels have it, if the model gives it.
    tally: Tally
    plot: str | None


def evaluate_model(
    aligner: Aligner, sources: Sequence[Path], plot: Path | None = None, finder: Finder = DEFAULT_FINDER,
    eyes: bool | str = False,
) -> Evaluation:  # fmt: skip
    """Score the model on each labelled source, and draw the error curves to `plot` if it is given."""
    load_eyes(eyes, aligner)  # Now, so that a bad one is not blamed on each picture.
    data_sets = {name: data for source in sources for name, data in test_sets(source).items()}
    if plot is not None:
        check_output(plot, (picture.path for data in data_sets.values() for picture in data.pictures), PLOT_SUFFIXES)

    def predict(image: np.ndarray, box: np.ndarray) -> np.ndarray:
        face = aligner.measure(image, box, eyes=eyes)
        return np.column_stack([face.points, face.visibility])

    tally, scheme, errors, posed, visibility = Tally(), scheme_named(aligner.card.scheme), {}, {}, {}
    for source, data in data_sets.items():
        name = f"./{source}" if source == ALL_SETS else source
        answers = answer_labelled(data, [predict], aligner.landmarks, tally, finder)
        points, chances, truth = answers.predicted[0, ..., :2], answers.predicted[0, ..., 2], answers.truth
        errors[name] = face_errors(points, truth, scheme)
        unknown = np.full(aligner.landmarks, np.nan)
        marks = np.array([unknown if label.visibility is None else label.visibility for label in answers.labels])
        if not np.isnan(chances + marks).all():
            visibility[name] = VisibilityScore.of(chances, marks, np.isnan(truth[..., 0]))
        if faces := measure_posed(data, aligner, finder, eyes):
            posed[name] = faces
    together = {by: np.concatenate([each[by] for each in errors.values()]) for by in errors[name]}
    if len(errors) > 1:
        errors[ALL_SETS] = together
    if len(posed) > 1:
        posed[ALL_SETS] = [face for faces in posed.values() for face in faces]
    if plot is not None:
        from edge_align.evaluation.plots import plot_error_curves

        usual = usual_normalisation(together)
        plot_error_curves({name: each[usual] for name, each in errors.items()}, usual, aligner.card.name, plot)
    scores = {name: Score.of(each) for name, each in errors.items()}
    by_yaw = {name: score_bands(faces) for name, faces in posed.items()}
    return Evaluation(aligner.identity, scores, by_yaw, visibility, tally, None if plot is None else str(plot))
