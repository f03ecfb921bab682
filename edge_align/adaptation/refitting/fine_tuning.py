"""Adapting every layer of a slim network. It needs PyTorch."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch

from edge_align.converters.network import SlimModel
from edge_align.data.schemes import Scheme
from edge_align.runtime.frames import as_complex
from edge_align.training.examples import Example
from edge_align.training.networks.fitting import Schedule, choose_device, fit
from edge_align.training.networks.folding import fold, unfold
from edge_align.training.networks.gram_prior import Memory
from edge_align.training.networks.settings import ADAPTING
from edge_align.training.networks.slim import SlimNetwork
from edge_align.training.networks.views import Variety, Viewer

STEPS, _BATCH, _RATE = 1000, 48, 1e-3
_PULL = 160  # At the full rate, a step takes back 14% of a change along an average direction of the training views.


@torch.random.fork_rng()  # This runs in users' programs, whose own random numbers must go on undisturbed.
def fine_tune(
    model: SlimModel, memory: Memory | None, examples: Sequence[Example], scheme: Scheme, seed: int
) -> SlimModel:
    """With no `memory`, the examples must hold all that the network should still know."""
    network, tops = unfold(model), model.with_plain_skips()[1][1:]
    viewer = Viewer(examples, scheme, as_complex(model.decoder.mean), model.side, model.decoder.context)
    norms = [f"body.{index}.norm" for index in range(len(model.layers))]
    frozen = (*norms, "heatmaps", "from_centroids", "from_summary", "bias")
    steps, variety = (STEPS, replace(ADAPTING, lost=0.02)) if memory else (3 * STEPS, Variety(lost=0.02))
    schedule = Schedule(steps * _BATCH, _BATCH, "muon", _RATE, 1, frozen, weight_decay=0)
    device = choose_device(None)
    fit(
        network,
        lambda count, seeds: viewer.draw(count, variety, seeds),
        schedule,
        seed,
        device,
        after_step=_pull_back(network.to(device), memory) if memory else None,
    )
    # The tensors keep their scales: these pictures do not show how far other faces reach.
    return fold(
        network, model.passes, [np.full(layer.channels, top) for layer, top in zip(model.layers, tops, strict=True)]
    )


def _pull_back(network: SlimNetwork, memory: Memory) -> Callable[[float], None]:
    """Shrinks each layer's change most along the directions in which its inputs varied in training."""
    pulls = []
    for layer, convolution in zip(network.plan.layers, network.convolutions, strict=True):
        gram = torch.tensor(memory.tensors[layer.source - 1] if layer.source else [[1.0]])
        sizes, directions = (each.to(convolution.matrix) for each in torch.linalg.eigh(gram))
        sizes = sizes.clamp(min=0) / (sizes.mean() + 1e-12)
        pulls.append((convolution.matrix, convolution.matrix.detach().clone(), sizes, directions))

    @torch.no_grad()
    def pull_back(rate: float) -> None:
        for matrix, start, sizes, directions in pulls:
            change = (matrix - start).view(-1, len(sizes)) @ directions / (1 + _PULL * rate * sizes)
            matrix.copy_(start + (change @ directions.T).view_as(start))

    return pull_back
