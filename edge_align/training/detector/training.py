"""A detector, from scenes to an `.eam`. It needs PyTorch."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from scipy.special import expit, logit

from edge_align.converters.network_file import DETECTOR_TAGS, read_detector, write_detector
from edge_align.kernels.layout import MIN_FACE
from edge_align.runtime.binding import desktop_library
from edge_align.runtime.card import Card
from edge_align.runtime.detector import Detector
from edge_align.runtime.frames import as_complex
from edge_align.runtime.model_file import ModelFile
from edge_align.training.augmentation.photometric import Photometric
from edge_align.training.checkpoint import Checkpoint
from edge_align.training.detector.networks import DetectorNetwork
from edge_align.training.detector.samples import DetectorBatch, Regions, SceneSampler
from edge_align.training.detector.scenes import Scene
from edge_align.training.detector.targets import IGNORED, NEGATIVE
from edge_align.training.detector.variants import with_variants
from edge_align.training.networks.architectures import proposal_architecture, refinement_architecture
from edge_align.training.networks.deployed import cell_features
from edge_align.training.networks.fitting import Schedule, choose_device, fit
from edge_align.training.networks.gram_prior import pack_grams
from edge_align.training.networks.settings import NetworkOptions

_TILES, _CLOSE_CROPS, _MINED_TILES = 700_000, 2_500_000, 200_000  # At effort 1.
_HARD_NEGATIVE_LOGIT, _PROPOSAL_THRESHOLD = -2.2, -1.4
_FALSE_POSITIVES = 0.015  # For each picture of the validation set, at the final threshold.
_PHOTOMETRIC = Photometric(
    occluded=0.15, unevenly_lit=0.4, shadowed=0.2, blurred=0.25, noisy=0.25, gamma=0.35, deepest_shadow=0.99
)


def train_detector(
    scenes: Sequence[Scene],
    card: Card,
    effort: float,
    seed: int,
    options: NetworkOptions,
    saved: Path,
    start: ModelFile | None = None,
) -> bytes:
    """Train the proposal network, and then the refinement network on its hard negatives. Each has a checkpoint."""
    training, validation = split_scenes(scenes)
    sampler = SceneSampler(with_variants(training, seed), _PHOTOMETRIC)
    device, (width, optimiser, rate) = (
        choose_device(options.device),
        options.resolve(1, "muon", 0.005 if start else 0.01),
    )
    run = f"of width {width:g} by {optimiser} with seed {seed}, on {len(scenes):,} pictures"
    run += f" ({zlib.crc32(sampler.faces.centres.tobytes()):08x})" + "".join(f", from {each}" for each in options.start)
    run += f", in batches of {options.batch}" * bool(options.batch)
    # Stored checkpoints call the two stages "scan" and "look".
    second_saved = saved.with_suffix(f".look{saved.suffix}")
    if not options.resume:
        second_saved.unlink(missing_ok=True)

    torch.manual_seed(seed)
    proposal, refinement = (DetectorNetwork(each(width)) for each in (proposal_architecture, refinement_architecture))
    if start:
        first, second = read_detector(start)
        proposal = DetectorNetwork.unfold(first, sampler.tiles(96, (seed,)).pixels, _PROPOSAL_THRESHOLD)
    schedule = Schedule(round(effort * _TILES), options.batch or 96, optimiser, rate, 0.8, options.freeze)
    fit(proposal, sampler.tiles, schedule, seed, device, Checkpoint(saved, f"scan {run}", strict=True))
    mined = range(max(round(min(effort, 1.2) * _MINED_TILES) // 128, 1))
    hard = Regions.join(sampler.hard_negatives(proposal.predict, _HARD_NEGATIVE_LOGIT, 128, (seed, at)) for at in mined)
    schedule = replace(schedule, samples=round(effort * _CLOSE_CROPS), batch=options.batch or 192)
    if start:
        hard = _resampled(hard, sampler, start, second.head[:, 0], seed)
        refinement = DetectorNetwork.unfold(second, sampler.close_crops(hard, 256, (seed,)).pixels)
    draw = partial(sampler.close_crops, hard)
    fit(refinement, draw, schedule, seed, device, Checkpoint(second_saved, f"look {run}", strict=True))

    share = min(effort, 1)
    batches = sampler.tiles(max(round(1500 * share), 96), (0,)), draw(max(round(8000 * share), 500), (0,))
    method = f"trained by {optimiser} at a rate of {rate:g}; effort {effort:g}, width {width:g}, seed {seed}"
    return _to_model((proposal, refinement), batches, validation, replace(card, method=f"Two networks {method}."))


def split_scenes(scenes: Sequence[Scene]) -> tuple[list[Scene], list[Scene]]:
    """Hold out a tenth of the complete scenes for validation, with every repeat of them."""
    validation = [*{id(scene): scene for scene in scenes if scene.complete}.values()][9::10]
    held_out = set(map(id, validation))
    return [scene for scene in scenes if id(scene) not in held_out], validation


def _resampled(hard: Regions, sampler: SceneSampler, start: ModelFile, head: np.ndarray, seed: int) -> Regions:
    """Favour the negatives that a trained refinement network scores high, as nine in ten teach it next to nothing."""
    if not (count := len(hard.scenes)):
        return hard
    weights = np.empty(count)
    for some in np.array_split(range(count), count // 1000 + 1):
        batch = sampler.plain_crops(hard.take(some))
        logits = cell_features(start, DETECTOR_TAGS[1], batch.pixels)[:, 0] @ head
        trusted = (batch.labels[:, 0] == NEGATIVE) & (logits < 0.5)  # Higher ones are often faces that have no box.
        weights[some] = expit(np.where(trusted, logits, -9).clip(-9, -1.5)) ** 1.3
    return hard.take(np.random.default_rng(seed).choice(count, 2 * count, p=weights / weights.sum()))


def _to_model(
    networks: Sequence[DetectorNetwork], batches: Sequence[DetectorBatch], validation: Sequence[Scene], card: Card
) -> bytes:
    """Calibrate each stage and measure its Gram prior on its batch, and set the threshold on the validation set."""
    stages = [networks[0].fold(batches[0].pixels, _PROPOSAL_THRESHOLD), networks[1].fold(batches[1].pixels)]
    draft, grams = Detector(ModelFile(write_detector(stages, card), desktop_library())), []
    stages[1] = networks[1].fold(batches[1].pixels, _threshold(draft, validation))
    for tag, stage, batch in zip(DETECTOR_TAGS, stages, batches, strict=True):
        features = cell_features(draft.file, tag, batch.pixels).reshape(batch.labels.size, -1)
        # The cells near the threshold are those whose outputs adapting must not disturb.
        weights = (batch.labels.ravel() != IGNORED) / (1 + (features @ stage.head[:, 0] / 2) ** 4)
        grams.append((features.T * weights) @ features / weights.sum())
    return write_detector(stages, card, pack_grams(grams))


def _threshold(detector: Detector, scenes: Sequence[Scene]) -> float:
    """Return the logit that lets through the allowed number of false positives, or 0 if that is higher."""
    allowed = round(_FALSE_POSITIVES * len(scenes))
    scores = [0.5] * (allowed + 1)
    for scene in scenes:
        for box, score in detector.detect(scene.image, smallest_face=max(min(scene.image.shape) / 10, MIN_FACE)):
            centre = as_complex(np.add(box[:2], np.divide(box[2:], 2)))
            scores += [] if (abs(scene.centres - centre) < 0.5 * scene.sizes).any() else [min(score, 0.999)]
    return float(logit(sorted(scores, reverse=True)[allowed]))
