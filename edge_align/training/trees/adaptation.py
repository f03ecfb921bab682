"""Adapting a cascade to new faces without its training data: the splits stay, and the leaves move."""

from collections.abc import Sequence
from dataclasses import replace

from threadpoolctl import threadpool_limits

from edge_align.data.schemes import Scheme
from edge_align.progress import progress
from edge_align.training.augmentation import Augmentation
from edge_align.training.examples import Example
from edge_align.training.trees.cascade import Cascade
from edge_align.training.trees.memory import StageMemory
from edge_align.training.trees.ridge import Design, solve_ridge
from edge_align.training.trees.samples import Draw, draw_samples, robust_weights

_DRAW = Draw(
    6000, 6, Augmentation(bend=0.35, hidden=0, shaded=0, noisy=0, gamma=0.1), roll=0.35, shift=0.03, scale=0.06
)
_STAGES_PER_DRAW = 4
_BASE_WEIGHT = 6.0  # How much the remembered data counts, where the new samples count 1.
_FLOOR = 0.005  # Holds still the leaves that neither the base data nor the new samples say much about.
_SOLVER_STEPS = 10


def adapt_leaves(
    cascade: Cascade, memory: Sequence[StageMemory], examples: Sequence[Example], scheme: Scheme, seed: int
) -> Cascade:
    """Refit each stage's leaves to the examples, moving least where the base data had most to say."""
    adapted = replace(cascade, stages=())
    draw = replace(_DRAW, views=max(_DRAW.views, min(len(examples), 3 * _DRAW.views)))
    with threadpool_limits(1, "blas"):
        for index, stage in enumerate(progress(cascade.stages, "Adapting")):
            if index % _STAGES_PER_DRAW == 0:
                samples = draw_samples(examples, scheme, adapted, draw, (seed, index))
            trial = samples.subset(slice(None))
            leaves = trial.leaves_reached(adapted.then(stage), move=True)
            residuals = trial.residuals()
            design = Design(leaves, robust_weights(residuals), len(stage.leaves))
            values, directions = stage.regression()
            mass = float(design.weights.sum())
            prior = memory[index].prior(_BASE_WEIGHT * mass, _FLOOR * mass)
            change = solve_ridge(design, residuals @ directions.T, prior, _SOLVER_STEPS)
            adapted = adapted.then(stage.with_regression(values + change, directions))
            samples.advance(adapted, index)
    return adapted
