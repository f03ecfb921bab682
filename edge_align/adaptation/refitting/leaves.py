"""Adapting a cascade to new faces without its training data: the splits stay, and the leaves move."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from edge_align.adaptation.refitting.dense import NEW_CAMERA_SHARE
from edge_align.data.schemes import Scheme
from edge_align.progress import progress
from edge_align.runtime.frames import box_around
from edge_align.training.augmentation.faces import Augmentation
from edge_align.training.augmentation.geometric import Geometric
from edge_align.training.augmentation.photometric import Photometric
from edge_align.training.examples import Example
from edge_align.training.trees.cascade import Cascade
from edge_align.training.trees.gram_prior import StagePrior, estimate_prior
from edge_align.training.trees.ridge import LeafDesign, solve_ridge
from edge_align.training.trees.samples import Sampling, draw_samples, robust_weights

_IMAGES, _MOST_IMAGES, _STARTS = 9000, 18_000, 8
_WARPS = Geometric(warped=1, warp_strength=0.35)
_AUGMENTATION = Augmentation(_WARPS, Photometric(gamma=0.1, base_noise=0), nearest=True)
_STAGES_PER_DRAW = 4
_FLOOR = 0.005  # Holds still the leaves that neither the base data nor the new samples say much about.
_SOLVER_STEPS = 8
_USUAL_FACES = 600
_USUAL_JITTER = np.array([0.05, 0.07])  # Of most detectors' boxes, in position and size: sd, in box widths.


def adapt_leaves(
    cascade: Cascade, priors: Sequence[StagePrior], examples: Sequence[Example], scheme: Scheme, seed: int
) -> tuple[Cascade, list[StagePrior]]:
    """Refit each stage's leaves to the examples, moving least where its prior had most to say. Returns new priors too.

    Early stages learn from wide starts to find faces that were lost. Late ones, which hold the precision, change less.
    """
    adapted, updated = replace(cascade, stages=()), []
    # The prior outweighs the usual number of faces twice at first, and 6 times at last. More faces weaken it.
    faces = len(set(map(id, examples)))
    outweighs = min(max(2 * _USUAL_FACES / faces, 1), 6)
    jitter = _missing_jitter(examples)
    with threadpool_limits(1, "blas"):
        for index, stage in enumerate(progress(cascade.stages, "Adapting")):
            late = index / len(cascade.stages)
            if index % _STAGES_PER_DRAW == 0:
                samples = trial = None  # Frees the old images first.
                samples = draw_samples(examples, scheme, adapted, _sampling(faces, late, jitter), (seed, index))
            assert samples is not None
            trial = samples.subset(slice(None))
            leaves = trial.leaves_reached(adapted.then(stage), move=True)
            residuals = trial.residuals()
            design = LeafDesign(leaves, robust_weights(residuals, late), len(stage.leaves))
            values, directions = stage.regression()
            weight = float(design.weights.sum()) * 3**late
            penalty = priors[index].penalty(outweighs * weight, _FLOOR * weight)
            change = solve_ridge(design, residuals @ directions.T, penalty, _SOLVER_STEPS)
            adapted = adapted.then(stage.with_regression(values + change, directions))
            samples.advance(adapted, index)
            earlier = priors[index].penalty(1 - NEW_CAMERA_SHARE, 0)
            updated.append(estimate_prior(design, np.random.default_rng((seed, index, 1)), earlier, NEW_CAMERA_SHARE))
    return adapted, updated


def _missing_jitter(examples: Sequence[Example]) -> np.ndarray:
    """Return the jitter to add, as a student that saw only our detector's exact boxes would be lost in another's."""
    given, ideal = np.array([(each.box, box_around(each.points)) for each in examples]).swapaxes(0, 1)
    moves = (given[:, :2] - ideal[:, :2] + (given[:, 2:] - ideal[:, 2:]) / 2) / given[:, 2:]
    own = moves.var(0).mean(), (ideal[:, 2] / given[:, 2]).var()
    return np.sqrt(np.maximum(_USUAL_JITTER**2 - own, 0))


def _sampling(examples: int, late: float, jitter: np.ndarray) -> Sampling:
    images, width = min(max(examples, _IMAGES), _MOST_IMAGES), max(1 - 1.15 * late, 0.35)
    shift, scale = np.hypot((0.05 * width, 0.1 * width), jitter).tolist()
    return Sampling(images, _STARTS, _AUGMENTATION, 0.2 * width, shift, scale)
