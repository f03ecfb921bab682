"""A detector, from scenes to an `.eam`. It needs PyTorch."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from edge_align.converters.network import DetectorStage
from edge_align.converters.network_file import DETECTOR_TAGS, write_detector
from edge_align.kernels.layout import MIN_FACE
from edge_align.runtime.binding import desktop_library
from edge_align.runtime.card import Card
from edge_align.runtime.detector import Detector
from edge_align.runtime.frames import as_complex
from edge_align.runtime.model_file import ModelFile
from edge_align.training.detector.networks import Spotter, find_decoys
from edge_align.training.detector.samples import DetectorViewer, Marked, Places
from edge_align.training.detector.scenes import Scene, SceneBank
from edge_align.training.detector.stages import cell_features, closeness, with_threshold
from edge_align.training.networks.architectures import look_plan, scan_plan
from edge_align.training.networks.fitting import Checkpoint, Schedule, choose_device, fit
from edge_align.training.networks.folding import channel_tops, folded_filters
from edge_align.training.networks.gram_prior import pack_grams
from edge_align.training.networks.settings import RANGER_RATE, NetworkOptions

_TILES, _LOOKS, _DECOY_TILES, _RATE = 1_000_000, 2_200_000, 80_000, 0.01  # At effort 1.
DECOY_LOGIT, SCAN_LOGIT = -2.2, -1.4
FALSE_FINDS = 0.015  # A picture, among the scenes kept back, at the threshold.


def train_detector(
    scenes: Sequence[Scene], card: Card, effort: float, seed: int, options: NetworkOptions, saved: Path
) -> bytes:
    """Every tenth complete scene is kept back to set the threshold. The two networks have a checkpoint each."""
    kept_back = [scene for scene in scenes if scene.complete][9::10]
    viewer = DetectorViewer(SceneBank([scene for scene in scenes if not any(scene is other for other in kept_back)]))
    device, width, optimiser = choose_device(options.device), options.width or 1, options.optimiser or "muon"
    rate = options.rate or (RANGER_RATE if optimiser == "ranger" else _RATE)
    run = f"of width {width:g} by {optimiser} with seed {seed}, on {len(scenes):,} pictures"
    run += f" ({zlib.crc32(viewer.bank.face_centres.tobytes()):08x})"

    torch.manual_seed(seed)
    scan, look = Spotter(scan_plan(width)), Spotter(look_plan(width))
    schedule = Schedule(round(effort * _TILES), 96, optimiser, rate, 0.8, options.freeze)
    fit(scan, viewer.tiles, schedule, seed, device, Checkpoint(saved, f"scan {run}"))
    decoys = find_decoys(scan, viewer, round(min(effort, 3) * _DECOY_TILES), DECOY_LOGIT, seed)
    schedule, checkpoint = replace(schedule, samples=round(effort * _LOOKS), batch=192), look_checkpoint(saved)
    if not options.resume:
        checkpoint.unlink(missing_ok=True)
    fit(
        look,
        lambda count, seeds: viewer.looks(count, seeds, decoys),
        schedule,
        seed,
        device,
        Checkpoint(checkpoint, f"look {run}"),
    )
    method = (
        f"Two networks trained by {optimiser} at a rate of {rate:g}; effort {effort:g}, width {width:g}, seed {seed}."
    )
    return finish(scan, look, viewer, decoys, kept_back, replace(card, method=method), min(effort, 1))


def look_checkpoint(saved: Path) -> Path:
    return saved.with_suffix(f".look{saved.suffix}")


def finish(
    scan: Spotter,
    look: Spotter,
    viewer: DetectorViewer,
    decoys: Places,
    kept_back: Sequence[Scene],
    card: Card,
    effort: float,
) -> bytes:
    batches = [
        viewer.tiles(max(round(1500 * effort), 96), (0,)),
        viewer.looks(max(round(8000 * effort), 500), (0,), decoys),
    ]
    spotters = [_fold(network, marked) for network, marked in zip((scan, look), batches, strict=True)]
    spotters[0] = with_threshold(spotters[0], SCAN_LOGIT)
    unset = Detector(ModelFile(write_detector(spotters, card), desktop_library()))
    spotters[1] = with_threshold(spotters[1], _threshold(unset, kept_back))
    grams = []
    for tag, spotter, marked in zip(DETECTOR_TAGS, spotters, batches, strict=True):
        features = cell_features(unset.file, tag, marked)
        weights = closeness(features @ spotter.head[:, 0], marked).ravel()
        features = features.reshape(len(weights), -1)
        grams.append((features.T * weights) @ features / weights.sum())
    return write_detector(spotters, card, pack_grams(grams))


@torch.no_grad()
def _fold(network: Spotter, marked: Marked) -> DetectorStage:
    head = (torch.vstack([network.head.weight.T, network.head.bias]) * network.gains).double().numpy()
    model = DetectorStage(network.plan.side, tuple(network.plan.layers), folded_filters(network), head)
    return model.calibrated(channel_tops(network, marked.levels[:1000]))


def _threshold(detector: Detector, scenes: Sequence[Scene]) -> float:
    """The logit that as few false finds pass as are allowed, and never one under even odds."""
    scores = [0.5] * (round(FALSE_FINDS * len(scenes)) + 1)
    for scene in scenes:
        for box, score in detector.detect(scene.image, smallest_face=max(min(scene.image.shape) / 10, MIN_FACE)):
            centre = as_complex(np.add(box[:2], np.divide(box[2:], 2)))
            scores += [] if (abs(scene.centres - centre) < 0.5 * scene.sizes).any() else [min(score, 0.999)]
    score = sorted(scores, reverse=True)[round(FALSE_FINDS * len(scenes))]
    return float(np.log(score / (1 - score)))
