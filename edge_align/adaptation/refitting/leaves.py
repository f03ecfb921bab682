"""Adapting a cascade to new faces without its training data: the splits stay, and the leaves move."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from edge_align.data.schemes import Scheme
from edge_align.progress import progress
from edge_align.runtime.frames import box_around
from edge_align.training.augmentation import Augmentation
from edge_align.training.examples import Example
from edge_align.training.ridge import solve_ridge
from edge_align.training.trees.cascade import Cascade
from edge_align.training.trees.design_matrix import LeafDesign
from edge_align.training.trees.gram_prior import StageMemory
from edge_align.training.trees.samples import Draw, draw_samples, robust_weights

_VIEWS, _MOST_VIEWS, _STARTS = 9000, 18_000, 8
_AUGMENTATION = Augmentation(bend=0.35, hidden=0, shaded=0, noisy=0, gamma=0.1, smooth=False)
_STAGES_PER_DRAW = 4
_FLOOR = 0.005  # Holds still the leaves that neither the base data nor the new samples say much about.
_SOLVER_STEPS = 8
_USUAL_FACES = 600
_USUAL_STRAY = np.array([0.05, 0.07])  # How far most detectors' boxes stray in place and size: sd, in box widths.


def adapt_leaves(
    cascade: Cascade, memory: Sequence[StageMemory], examples: Sequence[Example], scheme: Scheme, seed: int
) -> Cascade:
    """Refit each stage's leaves to the examples, moving least where the base data had most to say.

    Early stages learn from wide starts to find faces that were lost. Late ones, which hold the precision, change less.
    """
    adapted = replace(cascade, stages=())
    # The remembered data outweighs the usual number of faces twice at first, and 6 times at last. More earn more say.
    faces = len(set(map(id, examples)))
    outweighs = min(max(2 * _USUAL_FACES / faces, 1), 6)
    stray = _missing_stray(examples)
    with threadpool_limits(1, "blas"):
        for index, stage in enumerate(progress(cascade.stages, "Adapting")):
            late = index / len(cascade.stages)
            if index % _STAGES_PER_DRAW == 0:
                samples = trial = None  # Frees the old views first.
                samples = draw_samples(examples, scheme, adapted, _draw(faces, late, stray), (seed, index))
            assert samples is not None
            trial = samples.subset(slice(None))
            leaves = trial.leaves_reached(adapted.then(stage), move=True)
            residuals = trial.residuals()
            design = LeafDesign(leaves, robust_weights(residuals, late), len(stage.leaves))
            values, directions = stage.regression()
            weight = float(design.weights.sum()) * 3**late
            prior = memory[index].prior(outweighs * weight, _FLOOR * weight)
            change = solve_ridge(design, residuals @ directions.T, prior, _SOLVER_STEPS)
            adapted = adapted.then(stage.with_regression(values + change, directions))
            samples.advance(adapted, index)
    return adapted


def _missing_stray(examples: Sequence[Example]) -> np.ndarray:
    """Our detector's boxes are so exact that a student which saw only those would be lost in another's."""
    given, ideal = np.array([(each.box, box_around(each.points)) for each in examples]).swapaxes(0, 1)
    moves = (given[:, :2] - ideal[:, :2] + (given[:, 2:] - ideal[:, 2:]) / 2) / given[:, 2:]
    own = moves.var(0).mean(), (ideal[:, 2] / given[:, 2]).var()
    return np.sqrt(np.maximum(_USUAL_STRAY**2 - own, 0))


def _draw(examples: int, late: float, stray: np.ndarray) -> Draw:
    views, width = min(max(examples, _VIEWS), _MOST_VIEWS), max(1 - 1.15 * late, 0.35)
    shift, scale = np.hypot((0.05 * width, 0.1 * width), stray).tolist()
    return Draw(views, _STARTS, _AUGMENTATION, 0.2 * width, shift, scale)
