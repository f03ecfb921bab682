"""A network of any kind, from examples to an `.eam`. It needs PyTorch."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from edge_align.converters.network_file import read_network, write_network
from edge_align.data.schemes import IBUG_68, Scheme
from edge_align.errors import EdgeAlignError
from edge_align.kernels.layout import Engine
from edge_align.runtime.aligner import KernelAligner
from edge_align.runtime.card import Card
from edge_align.runtime.face import EYES
from edge_align.runtime.frames import as_complex, as_points
from edge_align.runtime.loading import open_file
from edge_align.runtime.model_file import ModelFile
from edge_align.training import shape_model
from edge_align.training.augmentation.faces import CropFormat, FaceSampler
from edge_align.training.checkpoint import Checkpoint, read_safetensors
from edge_align.training.examples import Example
from edge_align.training.eye_samples import EyeSampler
from edge_align.training.networks import dinov2, dsn
from edge_align.training.networks.architectures import (
    Architecture,
    eye_architecture,
    medium_architecture,
    nano_architecture,
    slim_architecture,
)
from edge_align.training.networks.base import LandmarkNetwork
from edge_align.training.networks.dan import Dan
from edge_align.training.networks.fitting import Schedule, choose_device, fit
from edge_align.training.networks.folding import channel_ranges, estimate_prior, fold, unfold
from edge_align.training.networks.onnx_model import to_onnx_model
from edge_align.training.networks.settings import NETWORK_SETTINGS, PUBLISHED_SETTINGS, NetworkOptions, NetworkSettings
from edge_align.training.networks.slim import SlimNetwork, head_columns
from edge_align.training.provenance import inheriting, with_parent

_SLIM_ARCHITECTURES = {
    "dsn-nano": nano_architecture,
    "dsn-slim": slim_architecture,
    "dsn-medium": medium_architecture,
    EYES: eye_architecture,
}
_MOST_PRIOR_SAMPLES = 6000
_MILD_FACTOR = 0.35  # How much of each effect is left in a run that ends mildly.


def train_network(
    examples: Sequence[Example],
    scheme: Scheme,
    card: Card,
    effort: float,
    seed: int,
    options: NetworkOptions,
    saved: Path,
) -> bytes:
    """Train the kind that the card names, resuming from the checkpoint `saved` if it exists."""
    settings = (PUBLISHED_SETTINGS if options.published else NETWORK_SETTINGS)[card.kind]
    width, optimiser, rate = options.resolve(settings.width, settings.optimiser, settings.rate)
    samples, device = round(effort * settings.samples), choose_device(options.device)
    decay = 1 / 8 if optimiser == "ranger" else 0.8
    schedule = Schedule(samples, options.batch or settings.batch, optimiser, rate, decay, options.freeze)

    torch.manual_seed(seed)
    visibility = scheme == IBUG_68 and any(example.visibility is not None for example in examples)
    eyes = EyeSampler(examples, CropFormat(eye_architecture().side, settings.context)) if card.kind == EYES else None
    shapes = eyes.shapes if eyes else shape_model.boxed_shapes(examples, scheme)
    network = build_network(card.kind, shapes, scheme, width, options.published, visibility)
    if start := _starting_model(options, card):
        card, network = with_parent(card, start), unfold(read_network(start))
        if visibility and "visibility" not in network.columns:
            network = _with_visibility(network, shapes)
        elif not visibility and "visibility" in network.columns:
            examples = _with_own_visibility(examples, KernelAligner(start))
    loaded: set[str] = set()
    for each in () if start else options.start:
        keys, earlier = _load_tensors(network, Path(each))
        card, loaded = inheriting(card, earlier), loaded | keys
    if isinstance(network, dinov2.Dinov2):
        card = replace(card, training_data=tuple(dict.fromkeys((*card.training_data, dinov2.CREDIT))))
        if "patches.weight" not in loaded and not options.resume:
            network.load_backbone()
    # A large crop has no use for fractions of a grey level, and bytes reach a GPU sooner.
    crop = CropFormat(network.side, network.context, np.float32 if isinstance(network, SlimNetwork) else np.uint8)
    sampler = eyes or FaceSampler(examples, scheme, as_complex(network.mean.numpy()), crop)
    draw = partial(sampler.draw, settings.augmentation)
    draw_ending = partial(sampler.draw, settings.augmentation.scaled(_MILD_FACTOR)) if settings.ends_mildly else None
    if isinstance(network, SlimNetwork) and start:
        network.reset_norm_statistics(torch.from_numpy(draw(256, (seed,)).pixels[:, None]))

    labels = zlib.crc32(np.array([example.points for example in examples]).tobytes())
    run = f"{card.kind} of width {width:g} by {optimiser} with seed {seed}, on {len(examples):,} faces ({labels:08x})"
    run += ", as published" * options.published + f", in batches of {options.batch}" * bool(options.batch)
    run += "".join(f", from {Path(each).name}" for each in options.start)
    run += "".join(f", {each} frozen" for each in options.freeze)
    checkpoint = Checkpoint(saved, run, strict=True, card=card.to_bytes().decode().strip())
    fit(network, draw, schedule, seed, device, checkpoint, draw_ending)
    method = f"Trained on {samples:,} samples in batches of {schedule.batch} by {optimiser} at a rate of {rate:g}; "
    method += f"width {width:g}, " * (not start) + f"seed {seed}."
    method += " The widths and augmentation are the published ones." * options.published
    return _to_model(network, sampler, settings, replace(card, method=method), samples, seed)


def _to_model(
    network: LandmarkNetwork, sampler: FaceSampler, settings: NetworkSettings, card: Card, samples: int, seed: int
) -> bytes:
    """Calibrate the network on samples that all show a face, and return its model file."""
    augmentation = replace(settings.augmentation, geometric=replace(settings.augmentation.geometric, lost=0))
    if not isinstance(network, SlimNetwork):
        pixels = sampler.draw(augmentation, min(samples, 48) or 1, (seed,)).pixels.astype(np.float32)
        return to_onnx_model(network, card, settings.passes, sampler.scheme.mirror, pixels)
    pixels = sampler.draw(augmentation, min(max(samples, 256), _MOST_PRIOR_SAMPLES), (seed,)).pixels
    model = fold(network, settings.passes, channel_ranges(network, pixels[:1000]))
    return write_network(model, card, estimate_prior(model, pixels).to_bytes())


def build_network(
    kind: str, shapes: np.ndarray, scheme: Scheme, width: float, published: bool = False, visibility: bool = False
) -> LandmarkNetwork:
    """Return an untrained network for complex (faces, landmarks) `shapes`, which are in their boxes' frames.

    With `visibility`, the kinds that can have a head for it get one.
    """
    mean = shape_model.mean_shape(shapes)
    # A face reaches about 1.15 in its box's frame. Other shapes may fill their boxes, and need more room.
    zoom = max(round(float(np.median(abs(as_points(shapes)).max((1, 2)))) / 1.15 - 0.02, 1), 1)
    context = NETWORK_SETTINGS[kind].context * zoom
    if kind in _SLIM_ARCHITECTURES:
        architecture = _SLIM_ARCHITECTURES[kind](width)
        columns = head_columns(len(mean), architecture.components, visibility, kind == EYES)
        basis = shape_model.with_similarity(mean, shapes, columns["shape"].stop)
        return SlimNetwork(architecture, mean, basis, context, columns)
    if kind == "dinov2":
        return dinov2.Dinov2(mean, context, visibility)
    if kind == "dan":
        return Dan(mean, zoom, width)
    config = (dsn.PUBLISHED if published else dsn.TAPERED).scaled(width)
    if kind == "dsn-stn":
        return dsn.DsnWithTransformer(shapes, scheme, context, config)
    if kind == "dsn-cascade":
        return dsn.DsnCascade(shapes, scheme.parts or shape_model.neighbourhoods(mean), context, config)
    return dsn.Dsn(shapes, context, config)


def _with_visibility(trained: SlimNetwork, shapes: np.ndarray) -> SlimNetwork:
    """Keep the convolutions and heatmaps. The dense layer starts afresh, with a shape model that has the new poses."""
    mean = as_complex(trained.mean.numpy())
    columns = head_columns(len(mean), min(trained.columns["shape"].stop, Architecture.components), visibility=True)
    basis = shape_model.with_similarity(mean, shapes, columns["shape"].stop)
    network = SlimNetwork(trained.architecture, mean, basis, trained.context, columns)
    network.body.load_state_dict(trained.body.state_dict())
    network.heatmaps = trained.heatmaps
    return network


def _with_own_visibility(examples: Sequence[Example], model: KernelAligner) -> list[Example]:
    """Without flags, the only targets would be the zeros under drawn occluders, and every point would become hidden."""
    flagged = {id(each): replace(each, visibility=model.measure(each.patch, each.box).visibility) for each in examples}
    return [flagged[id(each)] for each in examples]


def _starting_model(options: NetworkOptions, card: Card) -> ModelFile | None:
    """Open the slim model that --start names. Returns None if it names only files of tensors."""
    if all(Path(each).suffix.lower() in (".safetensors", ".checkpoint") for each in options.start):
        return None
    if len(options.start) > 1:
        raise EdgeAlignError("--start takes one model, or any number of checkpoints and safetensors files.")
    file = open_file(options.start[0])
    if file.engine != Engine.NETWORK or (file.card.kind, file.card.scheme) != (card.kind, card.scheme) or options.width:
        raise EdgeAlignError(
            f"{options.start[0]} is a {file.card.kind} for {file.card.scheme} points. Only a slim network goes on "
            f"from an .eam, at its own width, kind ({card.kind}) and scheme ({card.scheme}). Others take a checkpoint."
        )
    return file


def _load_tensors(network: LandmarkNetwork, path: Path) -> tuple[set[str], Card]:
    """Return the names of the tensors that were loaded, and the file's card. Layers that it lacks start afresh."""
    own, (tensors, facts) = network.state_dict(), read_safetensors(path, "pt")
    given = {key: value for key, value in tensors.items() if key in own}
    if not given.keys() - {"mean"} or any(value.shape != own[key].shape for key, value in given.items()):
        raise EdgeAlignError(f"{path} does not hold this network's weights. Check the kind, --width and the landmarks.")
    network.load_state_dict(given, strict=False)
    if isinstance(network, dsn.DsnCascade) and not any(key.startswith("locals.") for key in given):
        network.share_early_blocks()
    try:
        return set(given), Card.from_bytes(facts["card"].encode())
    except (KeyError, ValueError, RecursionError):
        return set(given), Card("", "", "", terms=(f"The terms of its first weights, {path.name}, apply to it.",))
