"""Adapting the detector with no PyTorch and no base data: the logit of each of its stages is refitted."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from edge_align.adaptation.refitting.dense import solve_dense, with_new_camera
from edge_align.converters.network import DetectorStage
from edge_align.kernels.layout import Tag
from edge_align.parallel import in_threads
from edge_align.runtime.model_file import ModelFile
from edge_align.training.augmentation.photometric import Photometric
from edge_align.training.detector.samples import DetectorBatch, Regions, SceneSampler
from edge_align.training.detector.scenes import Scene
from edge_align.training.detector.targets import NEGATIVE, POSITIVE
from edge_align.training.networks.deployed import cell_features


class _Settings(NamedTuple):
    tag: Tag
    batches: int
    margin: float  # In logits: how far past the threshold is far enough.
    most_fall: float  # How far logits near the threshold may drift on the training data: the mean, and one sd more.
    most_rise: float


# Profiles score near the threshold, so even a small fall of the proposals loses them.
_PROPOSAL = _Settings(Tag.PROPOSAL_NETWORK, 8, 1.0, 0.25, 0.6)
_REFINEMENT = _Settings(Tag.REFINEMENT_NETWORK, 32, 2.5, 1.0, 0.8)
_PHOTOMETRIC = Photometric(unevenly_lit=0.1, shadowed=0.05, blurred=0.05, noisy=0.05, gamma=0.15)
_BATCH, _ROUNDS = 256, 6
_FALSE_POSITIVE_WEIGHT = 3.0  # It comes back in every frame, where a missed face gets more chances.


def adapt_detector(
    file: ModelFile, stages: list[DetectorStage], grams: list[np.ndarray], scenes: Sequence[Scene], seed: int
) -> tuple[list[DetectorStage], list[np.ndarray]]:
    """Return the new stages and Gram priors. Those given are `file`'s, with the proposal network first."""
    sampler = SceneSampler(scenes, _PHOTOMETRIC)

    def propose(pixels: np.ndarray) -> np.ndarray:
        return cell_features(file, _PROPOSAL.tag, pixels) @ stages[0].head

    with threadpool_limits(1, "blas"):
        mine = partial(sampler.hard_negatives, propose, -0.5, _BATCH, rotated=0)
        hard_negatives = Regions.join(in_threads(mine, [(seed, batch) for batch in range(_PROPOSAL.batches)]))
        first = _refit(file, _PROPOSAL, stages[0], grams[0], sampler.tiles, seed)
        second = _refit(file, _REFINEMENT, stages[1], grams[1], partial(sampler.close_crops, hard_negatives), seed)
    return [first[0], second[0]], [first[1], second[1]]


def _refit(
    file: ModelFile,
    settings: _Settings,
    stage: DetectorStage,
    gram: np.ndarray,
    draw: Callable[[int, Sequence[int]], DetectorBatch],
    seed: int,
) -> tuple[DetectorStage, np.ndarray]:
    """Use the weakest prior under which the logits on the training data drift no more than is allowed."""

    def is_near(features: np.ndarray, signs: np.ndarray) -> np.ndarray:
        return (signs != 0) & (signs * (features @ stage.head[:, 0]) < settings.margin + 2)

    def at_stake(index: int) -> tuple[np.ndarray, np.ndarray]:
        """Every face counts, however high it scores now, or lowering a look-alike could take it down too."""
        batch = draw(_BATCH, (seed, index))
        features = cell_features(file, settings.tag, batch.pixels)
        signs = (batch.labels == POSITIVE) * 1.0 - (batch.labels == NEGATIVE)
        kept = (signs > 0) | is_near(features, signs)
        return features[kept], signs[kept]

    features, signs = map(np.concatenate, zip(*in_threads(at_stake, range(settings.batches)), strict=True))
    logits = features @ stage.head[:, 0]
    for strength in 0.03 * 2.0 ** np.arange(16):
        change = _fit_hinge(features, signs, logits, settings.margin, settings.batches * _BATCH * strength * gram)
        mean = gram[-1] @ change  # The last feature is the constant 1.
        deviation = max(change @ gram @ change - mean**2, 0) ** 0.5
        if deviation - settings.most_fall <= mean <= settings.most_rise - deviation:
            near = features[is_near(features, signs)]
            updated = with_new_camera(gram, near) if len(near) else gram
            return replace(stage, head=stage.head + np.outer(change, (1, 0, 0, 0))), updated
    return stage, gram


def _fit_hinge(
    features: np.ndarray, signs: np.ndarray, logits: np.ndarray, margin: float, prior: np.ndarray
) -> np.ndarray:
    """Minimise the squared hinge loss by damped Newton steps, each on the cells that are then short of the margin."""
    change, weights = np.zeros(len(prior)), np.where(signs > 0, 1, _FALSE_POSITIVE_WEIGHT)
    for _ in range(_ROUNDS):
        short = signs * (logits + features @ change) < margin
        change = (change + solve_dense(features[short], (signs * margin - logits)[short], weights[short], prior)) / 2
    return change
