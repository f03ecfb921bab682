"""Adapting the detector with no PyTorch and no base data: the last layer of each of its networks is refitted."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from edge_align.converters.network import DetectorStage
from edge_align.kernels.layout import Tag
from edge_align.parallel import in_threads
from edge_align.runtime.model_file import ModelFile
from edge_align.training.detector.samples import FACE, NOT_A_FACE, PLAIN, DetectorViewer, Marked, Places
from edge_align.training.detector.scenes import Scene, SceneBank
from edge_align.training.detector.stages import cell_features
from edge_align.training.ridge import solve_dense

_TILE_BATCHES, _LOOK_BATCHES, _BATCH = 8, 32, 256
_MARGINS, _ROUNDS = (
    {Tag.PROPOSAL_NETWORK: 1.0, Tag.REFINEMENT_NETWORK: 2.5},
    6,
)  # In logits: how far past the threshold is far enough.
_FALSE_FIND_WEIGHT = 3.0  # It comes back in every frame, where a missed face gets more chances.
# How far logits may fall and rise (their mean change, and one sd more) on the training views near the threshold.
# Most faces score far above it, so a fall costs less than a rise.
_MOST_DRIFT = {Tag.PROPOSAL_NETWORK: (0.5, 0.6), Tag.REFINEMENT_NETWORK: (2.0, 0.8)}


def adapt_detector(
    file: ModelFile, spotters: list[DetectorStage], grams: list[np.ndarray], scenes: Sequence[Scene], seed: int
) -> list[DetectorStage]:
    viewer, (scan, look) = DetectorViewer(SceneBank(scenes), PLAIN), spotters

    def tiles(batch: int) -> tuple[np.ndarray, np.ndarray, Places]:
        shots, marked = viewer.scenery(_BATCH, np.random.default_rng((seed, batch)), anywhere_up=0)
        outputs = cell_features(file, Tag.PROPOSAL_NETWORK, marked) @ scan.head
        decoys = viewer.proposals(shots, outputs, (outputs[..., 0] > -0.5) & (marked.kinds == NOT_A_FACE))
        return *_near_threshold(file, Tag.PROPOSAL_NETWORK, scan, viewer.tiles(_BATCH, (seed, batch))), decoys

    with threadpool_limits(1, "blas"):
        *scanned, found = zip(*in_threads(tiles, range(_TILE_BATCHES)), strict=True)
        decoys = Places(*map(np.concatenate, zip(*found, strict=True)))

        def looks(batch: int) -> tuple[np.ndarray, np.ndarray]:
            return _near_threshold(file, Tag.REFINEMENT_NETWORK, look, viewer.looks(_BATCH, (seed, batch), decoys))

        looked = list(zip(*in_threads(looks, range(_LOOK_BATCHES)), strict=True))
        return [
            _refit(Tag.PROPOSAL_NETWORK, scan, grams[0], _TILE_BATCHES * _BATCH, *map(np.concatenate, scanned)),
            _refit(Tag.REFINEMENT_NETWORK, look, grams[1], _LOOK_BATCHES * _BATCH, *map(np.concatenate, looked)),
        ]


def _near_threshold(file: ModelFile, tag: Tag, spotter: DetectorStage, marked: Marked) -> tuple[np.ndarray, np.ndarray]:
    """The features of the cells that could end on the wrong side of it, and their signs: 1 for a face, -1 for none."""
    features = cell_features(file, tag, marked)
    signs = (marked.kinds == FACE) * 1.0 - (marked.kinds == NOT_A_FACE)
    near = (signs != 0) & (signs * (features @ spotter.head[:, 0]) < _MARGINS[tag] + 2)
    return features[near], signs[near]


def _refit(
    tag: Tag, spotter: DetectorStage, gram: np.ndarray, views: int, features: np.ndarray, signs: np.ndarray
) -> DetectorStage:
    """With the weakest prior under which the detector's other answers drift no more than is allowed."""
    logits = features @ spotter.head[:, 0]
    for strength in 0.03 * 2.0 ** np.arange(16):
        change = _fit_hinge(features, signs, logits, _MARGINS[tag], views * strength * gram)
        mean, (fall, rise) = (gram[-1] @ change).item(), _MOST_DRIFT[tag]
        spread = max((change.T @ gram @ change).item() - mean**2, 0) ** 0.5
        if spread - fall <= mean <= rise - spread:
            return replace(spotter, head=spotter.head + change * (1, 0, 0, 0))
    return spotter


def _fit_hinge(
    features: np.ndarray, signs: np.ndarray, logits: np.ndarray, margin: float, prior: np.ndarray
) -> np.ndarray:
    """Each round fits the cells that are then short of the margin."""
    change, weights = np.zeros((len(prior), 1)), np.where(signs > 0, 1, _FALSE_FIND_WEIGHT)
    for _ in range(_ROUNDS):
        short = signs * (logits + features @ change[:, 0]) < margin
        change = (
            change + solve_dense(features[short], (signs * margin - logits)[short, None], weights[short], prior)
        ) / 2
    return change
