"""Adapting every layer of a slim network. It needs PyTorch."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from edge_align.adaptation.refitting.last_layer import ADAPTING
from edge_align.converters.network import SlimModel
from edge_align.data.schemes import Scheme
from edge_align.runtime.frames import as_complex
from edge_align.training.augmentation.faces import Augmentation, CropFormat, FaceSampler
from edge_align.training.examples import Example
from edge_align.training.networks.fitting import Schedule, choose_device, fit
from edge_align.training.networks.folding import fold, unfold
from edge_align.training.networks.gram_prior import NetworkPrior
from edge_align.training.networks.settings import GEOMETRIC, PHOTOMETRIC
from edge_align.training.networks.slim import SlimNetwork

STEPS, _BATCH, _RATE = 1000, 48, 1e-3
_PULL = 160  # At the full rate, a step takes back 14% of a change along an average direction of the training samples.


@torch.random.fork_rng()  # This runs in users' programs, whose own random numbers must go on undisturbed.
def fine_tune(
    model: SlimModel, prior: NetworkPrior | None, examples: Sequence[Example], scheme: Scheme, seed: int
) -> SlimModel:
    """Train the convolutions further. With no `prior`, the examples must hold all that the network should know."""
    network, device, decoder = unfold(model), choose_device(None), model.decoder
    sampler = FaceSampler(examples, scheme, as_complex(decoder.mean), CropFormat(model.side, decoder.context))
    steps, augmentation = (STEPS, ADAPTING) if prior else (3 * STEPS, Augmentation(GEOMETRIC, PHOTOMETRIC))
    draw = partial(sampler.draw, replace(augmentation, geometric=replace(augmentation.geometric, lost=0.02)))
    matrices = {convolution.matrix for convolution in network.convolutions}
    frozen = [name for name, each in network.named_modules() if isinstance(each, torch.nn.BatchNorm2d)]
    frozen += [name for name, each in network.named_parameters() if each not in matrices]
    schedule = Schedule(steps * _BATCH, _BATCH, "muon", _RATE, 1, tuple(frozen), weight_decay=0)
    fit(network, draw, schedule, seed, device, after_step=_pull_back(network.to(device), prior) if prior else None)
    # The activations keep their ranges: these pictures do not show how far other faces reach.
    ranges = zip(model.layers, model.with_plain_skips()[1][1:], strict=True)
    return fold(network, model.passes, [np.full(layer.channels, largest) for layer, largest in ranges])


def _pull_back(network: SlimNetwork, prior: NetworkPrior) -> Callable[[float], None]:
    """Return a step that shrinks each layer's change most in the directions in which its training inputs varied."""
    pulls = []
    for convolution in network.convolutions:
        gram = torch.tensor([[[1.0]], *prior.layers][convolution.layer.source])  # The input has one channel.
        variances, directions = (each.to(convolution.matrix) for each in torch.linalg.eigh(gram))
        variances = variances.clamp(min=0) / (variances.mean() + 1e-12)
        pulls.append((convolution.matrix, convolution.matrix.detach().clone(), variances, directions))

    @torch.no_grad()
    def pull_back(rate: float) -> None:
        for matrix, start, variances, directions in pulls:
            change = (matrix - start).view(-1, len(variances)) @ directions / (1 + _PULL * rate * variances)
            matrix.copy_(start + (change @ directions.T).view_as(start))

    return pull_back
