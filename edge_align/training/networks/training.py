"""A network of any kind, from examples to an `.eam`. It needs PyTorch."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from edge_align.converters.network_file import read_network, write_network
from edge_align.data.schemes import Scheme
from edge_align.errors import EdgeAlignError
from edge_align.kernels.layout import Engine
from edge_align.runtime.card import Card
from edge_align.runtime.frames import as_complex, as_points
from edge_align.runtime.loading import open_file
from edge_align.runtime.model_file import ModelFile
from edge_align.training import shape_model
from edge_align.training.examples import Example
from edge_align.training.networks import dsn
from edge_align.training.networks.architectures import medium_plan, slim_plan
from edge_align.training.networks.dan import Dan
from edge_align.training.networks.fitting import Checkpoint, Schedule, choose_device, fit, read_tensors
from edge_align.training.networks.folding import channel_tops, fold, remember, unfold
from edge_align.training.networks.onnx_model import to_onnx_model
from edge_align.training.networks.parts import Network
from edge_align.training.networks.settings import PUBLISHED_RECIPES, RANGER_RATE, RECIPES, NetworkOptions, Recipe
from edge_align.training.networks.slim import SlimNetwork
from edge_align.training.networks.views import Viewer

_PLANS = {"dsn-slim": slim_plan, "dsn-medium": medium_plan}
_MOST_COMPONENTS, _MOST_REMEMBERED = 75, 6000


def train_network(
    examples: Sequence[Example],
    scheme: Scheme,
    card: Card,
    effort: float,
    seed: int,
    options: NetworkOptions,
    saved: Path,
) -> bytes:
    """The card names the kind. `saved` is where the checkpoint goes."""
    recipe, device = (PUBLISHED_RECIPES if options.published else RECIPES)[card.kind], choose_device(options.device)
    width, optimiser = options.width or recipe.width, options.optimiser or recipe.optimiser
    rate = options.rate or (RANGER_RATE if optimiser == "ranger" else recipe.rate)
    samples = round(effort * recipe.samples)
    schedule = Schedule(samples, recipe.batch, optimiser, rate, 1 / 8 if optimiser == "ranger" else 0.8, options.freeze)

    torch.manual_seed(seed)
    network = build_network(card.kind, shape_model.boxed_shapes(examples, scheme), scheme, width, options.published)
    start = None
    if all(Path(each).suffix.lower() in (".safetensors", ".checkpoint") for each in options.start):
        for each in options.start:
            _load_tensors(network, Path(each))
    else:
        start = _starting_model(options, card)
        card = replace(
            card, parent=start.card.identity(start.checksum), terms=tuple(dict.fromkeys(start.card.terms + card.terms))
        )
        card = replace(card, training_data=tuple(dict.fromkeys(start.card.training_data + card.training_data)))
        network = unfold(read_network(start))
    viewer = Viewer(examples, scheme, as_complex(network.mean.numpy()), network.side, network.context)
    if isinstance(network, SlimNetwork) and start:
        network.settle_norms(torch.from_numpy(viewer.draw(256, recipe.variety, (seed,)).levels[:, None]))

    labels = zlib.crc32(np.array([example.points for example in examples]).tobytes())
    run = f"{card.kind} of width {width:g} by {optimiser} with seed {seed}, on {len(examples):,} faces ({labels:08x})"
    run += ", as published" * options.published
    run += "".join(f", from {each}" for each in options.start) + "".join(f", {each} frozen" for each in options.freeze)
    fit(
        network,
        lambda count, seeds: viewer.draw(count, recipe.variety, seeds),
        schedule,
        seed,
        device,
        Checkpoint(saved, run),
    )
    method = f"Trained on {samples:,} views by {optimiser} at a rate of {rate:g}; width {width:g}, seed {seed}."
    method += " The widths and augmentation are the published ones." * options.published
    return finish(network, viewer, recipe, replace(card, method=method), samples, seed)


def finish(network: Network, viewer: Viewer, recipe: Recipe, card: Card, samples: int, seed: int) -> bytes:
    usable = replace(recipe.variety, lost=0)
    if not isinstance(network, SlimNetwork):
        dan = isinstance(network, Dan)
        calibration = viewer.draw(min(samples, 48) or 1, usable, (seed,)).levels if dan else None
        return to_onnx_model(network, card, recipe.passes, viewer.scheme.mirror if dan else None, calibration)
    views = viewer.draw(min(max(samples, 256), _MOST_REMEMBERED), usable, (seed,)).levels
    model = fold(network, recipe.passes, channel_tops(network, views[:1000]))
    return write_network(model, card, remember(model, views).to_bytes())


def build_network(kind: str, shapes: np.ndarray, scheme: Scheme, width: float, published: bool = False) -> Network:
    mean = shape_model.mean_shape(shapes)
    # A face reaches about 1.15 in its box's frame. Other shapes may fill their boxes, and need more room.
    zoom = max(round(float(np.median(abs(as_points(shapes)).max((1, 2)))) / 1.15 - 0.02, 1), 1)
    context = RECIPES[kind].context * zoom
    if kind in _PLANS:
        # With the similarity and the expected error, the outputs come to whole blocks.
        count = min(_MOST_COMPONENTS, 2 * len(mean) - 4)
        components = shape_model.principal_components(mean, shapes, count + -(count + 5) % 16)
        return SlimNetwork(_PLANS[kind](width), mean, shape_model.with_similarity(mean, components), context)
    if kind == "dan":
        return Dan(mean, zoom, width)
    design = (dsn.PUBLISHED if published else dsn.TAPERED).scaled(width)
    if kind == "dsn-stn":
        return dsn.DsnWithTransformer(shapes, scheme, context, design)
    if kind == "dsn-cascade":
        return dsn.DsnCascade(shapes, scheme.parts or shape_model.neighbourhoods(mean), context, design)
    return dsn.Dsn(shapes, context, design)


def _starting_model(options: NetworkOptions, card: Card) -> ModelFile:
    if len(options.start) > 1:
        raise EdgeAlignError("--start takes one model, or any number of checkpoints and safetensors files.")
    file = open_file(options.start[0])
    if file.engine != Engine.NETWORK or (file.card.kind, file.card.scheme) != (card.kind, card.scheme) or options.width:
        raise EdgeAlignError(
            f"{options.start[0]} is a {file.card.kind} for {file.card.scheme} points. Only a slim network goes on "
            f"from an .eam, at its own width, kind ({card.kind}) and scheme ({card.scheme}). Others take a checkpoint."
        )
    return file


def _load_tensors(network: Network, path: Path) -> None:
    """Layers that the file lacks start afresh."""
    own = network.state_dict()
    given = {key: value for key, value in read_tensors(path)[0].items() if key in own}
    if not given.keys() - {"mean"} or any(value.shape != own[key].shape for key, value in given.items()):
        raise EdgeAlignError(f"{path} does not hold this network's weights. Check the kind, --width and the landmarks.")
    network.load_state_dict(given, strict=False)
    if isinstance(network, dsn.DsnCascade) and not any(key.startswith("locals.") for key in given):
        network.share_early_blocks()
