"""Training a cascade. Each stage picks its pixels, grows its trees, and fits all their leaves by one regression."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from edge_align import __version__
from edge_align.data.schemes import Scheme
from edge_align.progress import progress
from edge_align.runtime.frames import as_complex, in_own_frames
from edge_align.runtime.model_file import ModelFile
from edge_align.training.examples import Example
from edge_align.training.ridge import Prior, solve_ridge
from edge_align.training.trees.boosting import (
    Focus,
    Forest,
    Growth,
    best_probes,
    grow_forest,
    landmark_foci,
    scatter_probes,
)
from edge_align.training.trees.cascade import Cascade, Probes, Stage
from edge_align.training.trees.checkpoint import Checkpoint
from edge_align.training.trees.design_matrix import LeafDesign
from edge_align.training.trees.gram_prior import StageMemory, pack_memory, remember
from edge_align.training.trees.samples import Samples, draw_samples, robust_weights
from edge_align.training.trees.settings import Recipe, StagePlan


def train_cascade(
    examples: Sequence[Example],
    scheme: Scheme,
    recipe: Recipe,
    seed: int,
    guide: ModelFile | None = None,
    saved: Path | None = None,
) -> tuple[Cascade, bytes]:
    """The cascade, and its packed memory of the examples. `saved` is where a checkpoint goes."""
    cascade, memory = replace(_untrained(examples, scheme), guide=guide), list[StageMemory]()
    checkpoint = saved and Checkpoint(saved, examples, (__version__, recipe, seed, guide and guide.checksum))
    if checkpoint:
        cascade, memory = checkpoint.restore(cascade)
    # BLAS sums in another order for another number of threads.
    with threadpool_limits(1, "blas"):
        for index, plan in enumerate(progress(recipe.stages[len(memory) :], "Training"), len(memory)):
            # New views now and then, or later stages would only meet faces that earlier ones have learnt by heart.
            if index % recipe.stages_per_draw == 0:
                if checkpoint and index:
                    checkpoint.write(cascade, memory)
                samples = None  # Frees the old views first.
                samples = draw_samples(examples, scheme, cascade, plan.draw, (seed, index))
            assert samples is not None
            stage, remembered = _train_stage(cascade, samples, plan, np.random.default_rng((seed, index, 1, 1)))
            cascade = cascade.then(stage)
            memory.append(remembered)
            samples.advance(cascade, index)
    return cascade, pack_memory(memory)


def _untrained(examples: Sequence[Example], scheme: Scheme) -> Cascade:
    points = np.array([example.points for example in examples])
    boxes = np.array([example.box for example in examples])[:, None]
    shapes = as_complex(points)
    start = as_complex((points - boxes[..., :2]) / boxes[..., 2:]).mean(0)
    mean = ((shapes - shapes.mean(1, keepdims=True)) / boxes[..., 2:].max(-1)).mean(0)
    mean = in_own_frames(mean, shapes).mean(0)
    if scheme.mirror is not None:
        start = (start + 1 + scheme.mirrored(start)) / 2
        mean = mean + scheme.mirrored(mean)
    return Cascade(start, 2 * (mean - mean.mean()) / max(np.ptp(mean.real), np.ptp(mean.imag)))


def _train_stage(
    cascade: Cascade, samples: Samples, plan: StagePlan, random: np.random.Generator
) -> tuple[Stage, StageMemory]:
    landmarks = len(cascade.mean)
    samples.measure_turns(cascade)
    residuals = samples.residuals()
    weights = robust_weights(residuals, plan.robustness)
    every = max(1, len(samples) // 30_000)
    directions = _main_directions(residuals[::every] * weights[::every, None], plan.components)
    targets = residuals @ directions.T
    del residuals

    def grow(probes: Probes, growth: Growth) -> Forest:
        reading, places = cascade.then(Stage.idle(probes, landmarks)), probes.places(cascade.mean)
        weighted = targets * weights[:, None]
        foci = [Focus(np.arange(len(places)))]
        if plan.local_radius:
            local = landmark_foci(cascade.mean, places, directions, plan.local_radius)
            foci = [local[index] for index in random.permutation(landmarks)]
        return grow_forest(lambda some: samples.subset(some).levels(reading), weighted, places, growth, foci, random)

    # A quick forest over a large pool of pixels shows which are worth reading.
    pool = scatter_probes(cascade.mean, plan.pool_anchors, plan.pool_groups, plan.radius, random)
    probes = best_probes(pool, plan.pool_groups, grow(pool, plan.trial).usefulness, plan.anchors)
    stage = Stage.idle(probes, landmarks, grow(probes, plan.growth).splits, plan.growth.trees)

    design = LeafDesign(samples.leaves_reached(cascade.then(stage)), weights, len(stage.leaves))
    values = solve_ridge(design, targets, Prior.plain(plan.ridge, design.leaf_count), plan.solver_steps)
    return stage.with_regression(values, directions), remember(design, random)


def _main_directions(residuals: np.ndarray, count: int) -> np.ndarray:
    """The residuals' strongest directions as rows, with rows of zeros if there are too few landmarks for `count`."""
    vectors = np.linalg.eigh((residuals.T @ residuals).astype(float))[1].T[::-1][:count]
    return np.pad(vectors, [(0, count - len(vectors)), (0, 0)]).astype(np.float32)
