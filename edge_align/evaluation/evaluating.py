"""A model's errors on labelled data sets."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edge_align.data.detection import DEFAULT_FINDER, Finder
from edge_align.data.faces import Tally
from edge_align.data.layout_300w import test_sets
from edge_align.data.schemes import scheme_named
from edge_align.evaluation.metrics import Score, face_errors
from edge_align.evaluation.scoring import answer_labelled
from edge_align.files import PLOT_SUFFIXES, check_output
from edge_align.runtime.aligner import Aligner

ALL_SETS = "all"


@dataclass(frozen=True)
class Evaluation:
    model: str
    sets: dict[str, Score]  # With one for all together, where there are several.
    tally: Tally
    plot: str | None


def evaluate_model(
    aligner: Aligner, sources: Sequence[Path], plot: Path | None = None, finder: Finder = DEFAULT_FINDER
) -> Evaluation:
    """Score the model on each labelled source, and draw the error curves to `plot` if it is given."""
    data_sets = {name: data for source in sources for name, data in test_sets(source).items()}
    if plot is not None:
        check_output(plot, (picture.path for data in data_sets.values() for picture in data.pictures), PLOT_SUFFIXES)
    tally, scheme, errors = Tally(), scheme_named(aligner.card.scheme), {}
    for name, data in data_sets.items():
        answers = answer_labelled(data, [aligner.align], aligner.landmarks, tally, finder)
        errors[f"./{name}" if name == ALL_SETS else name] = face_errors(answers.predicted[0], answers.truth, scheme)
    normalisations = list(next(iter(errors.values())))
    if len(errors) > 1:
        errors[ALL_SETS] = {name: np.concatenate([each[name] for each in errors.values()]) for name in normalisations}
    if plot is not None:
        from edge_align.evaluation.plots import plot_error_curves

        usual = normalisations[0]
        plot_error_curves({name: each[usual] for name, each in errors.items()}, usual, aligner.card.name, plot)
    scores = {name: Score.of(each) for name, each in errors.items()}
    return Evaluation(aligner.identity, scores, tally, None if plot is None else str(plot))
