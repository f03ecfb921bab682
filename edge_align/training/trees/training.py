"""Training a cascade. Each stage picks its pixels, grows its trees, and fits all their leaves by one regression."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from edge_align import __version__
from edge_align.data.schemes import Scheme
from edge_align.errors import EdgeAlignError
from edge_align.progress import progress
from edge_align.runtime.binding import desktop_library
from edge_align.runtime.card import Card
from edge_align.runtime.frames import as_complex
from edge_align.runtime.model_file import ModelFile
from edge_align.training.checkpoint import Checkpoint
from edge_align.training.examples import Example
from edge_align.training.shape_model import boxed_shapes, mean_shape, principal_axes, with_imputed_points
from edge_align.training.trees import boosting
from edge_align.training.trees.cascade import Cascade, Probes, Stage
from edge_align.training.trees.gram_prior import StagePrior, estimate_prior, pack_priors, read_priors
from edge_align.training.trees.ridge import LeafDesign, Penalty, solve_ridge
from edge_align.training.trees.samples import Samples, draw_samples, robust_weights
from edge_align.training.trees.settings import CascadeSettings, StageSettings

_POOL_ANCHORS, _POOL_GROUPS = 128, 3


def train_cascade(
    examples: Sequence[Example],
    scheme: Scheme,
    settings: CascadeSettings,
    seed: int,
    initialiser: ModelFile | None = None,
    saved: Path | None = None,
) -> tuple[Cascade, bytes]:
    """Return the cascade and its packed Gram prior. A run with the same inputs resumes from the checkpoint `saved`."""
    inputs = __version__, settings, seed, initialiser and initialiser.checksum
    checkpoint = Checkpoint(saved, _digest(examples, inputs)) if saved else None
    stages, priors = _restore(checkpoint)
    # BLAS sums in another order for another number of threads.
    with threadpool_limits(1, "blas"):
        examples = with_imputed_points(examples, scheme)
        cascade = replace(_untrained(examples, scheme), stages=stages, initialiser=initialiser)
        for index, each in enumerate(progress(settings.stages[len(stages) :], "Training"), len(stages)):
            # Without new samples now and then, later stages would only meet faces that earlier ones have overfitted.
            if index % settings.stages_per_draw == 0:
                if checkpoint and index:
                    model = replace(cascade, initialiser=None).to_model(Card("", "", ""), pack_priors(priors))
                    checkpoint.save({"model": np.frombuffer(model, np.uint8)}, index)
                samples = None  # Frees the old images first.
                samples = draw_samples(examples, scheme, cascade, each.sampling, (seed, index))
            assert samples is not None
            stage, prior = _train_stage(cascade, samples, each, np.random.default_rng((seed, index, 1, 1)))
            cascade = cascade.then(stage)
            priors.append(prior)
            samples.advance(cascade, index)
    return cascade, pack_priors(priors)


def _digest(examples: Sequence[Example], inputs: object) -> str:
    digest = hashlib.sha256(repr(inputs).encode())
    for example in examples:
        digest.update(example.patch.tobytes() + example.box.tobytes() + example.points.tobytes())
    return digest.hexdigest()


def _restore(checkpoint: Checkpoint | None) -> tuple[tuple[Stage, ...], list[StagePrior]]:
    if checkpoint and (arrays := checkpoint.load()[0]):
        with suppress(EdgeAlignError):  # The model's checksum shows that it is damaged.
            file = ModelFile(arrays["model"].tobytes(), desktop_library())
            stored = Cascade.from_model(file)
            return stored.stages, read_priors(file, stored)
    return (), []


def _untrained(examples: Sequence[Example], scheme: Scheme) -> Cascade:
    points = np.array([example.points for example in examples])
    boxes = np.array([example.box for example in examples])[:, None]
    start = as_complex((points - boxes[..., :2]) / boxes[..., 2:]).mean(0)
    start = start if scheme.mirror is None else (start + 1 + scheme.mirrored(start)) / 2
    mean = mean_shape(boxed_shapes(examples, scheme))
    return Cascade(start, 2 * (mean - mean.mean()) / max(np.ptp(mean.real), np.ptp(mean.imag)))


def _train_stage(
    cascade: Cascade, samples: Samples, settings: StageSettings, random: np.random.Generator
) -> tuple[Stage, StagePrior]:
    landmarks = len(cascade.mean)
    samples.measure_frames(cascade)
    residuals = samples.residuals()
    weights = robust_weights(residuals, settings.robustness)
    every = max(1, len(samples) // 30_000)
    directions = principal_axes(residuals[::every] * weights[::every, None], settings.components)[1].astype(np.float32)
    targets = residuals @ directions.T
    del residuals

    def grow(probes: Probes, forest: boosting.ForestSettings) -> boosting.Forest:
        reading, positions = cascade.then(Stage.idle(probes, landmarks)), probes.positions(cascade.mean)
        weighted, scopes = targets * weights[:, None], [boosting.Scope(np.arange(len(positions)))]
        if settings.local_radius:
            local = boosting.landmark_scopes(cascade.mean, positions, directions, settings.local_radius)
            scopes = [local[index] for index in random.permutation(landmarks)]
        return boosting.grow_forest(
            lambda some: samples.subset(some).pixels(reading), weighted, positions, forest, scopes, random
        )

    # A quick forest over a large pool of pixels shows which are worth reading.
    pool = boosting.scatter_probes(cascade.mean, _POOL_ANCHORS, _POOL_GROUPS, settings.radius, random)
    probes = boosting.best_probes(pool, _POOL_GROUPS, grow(pool, settings.trial).importance, settings.anchors)
    stage = Stage.idle(probes, landmarks, grow(probes, settings.forest).splits, settings.forest.trees)

    design = LeafDesign(samples.leaves_reached(cascade.then(stage)), weights, len(stage.leaves))
    values = solve_ridge(design, targets, Penalty.uniform(settings.ridge, design.leaf_count), settings.solver_steps)
    return stage.with_regression(values, directions), estimate_prior(design, random)
