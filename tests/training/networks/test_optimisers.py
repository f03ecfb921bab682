import numpy as np
import pytest
import torch

from edge_align.training.networks.dan import Dan
from edge_align.training.networks.optimisers import Muon, Optimiser


@pytest.mark.parametrize("shape", [(16, 48), (48, 16)])
def test_our_muon_steps_as_pytorchs_does(shape):
    torch.manual_seed(0)
    start = torch.randn(shape)
    ours, theirs = start.clone(), start.clone()
    optimisers = Muon([ours], 0.1), torch.optim.Muon([theirs], weight_decay=0.1, adjust_lr_fn="match_rms_adamw")
    for _ in range(5):
        ours.grad = theirs.grad = torch.randn(shape)
        for each in optimisers:
            each.param_groups[0]["lr"] = 0.1
            each.step()
    assert (ours - theirs).norm() < 0.03 * (theirs - start).norm()


def test_muon_trains_only_the_layers_that_a_network_declares():
    network = Dan(np.exp(1j * np.arange(5)), width=0.06)
    network.hidden_layers = ("feature_image",)
    for each in network.parameters():
        each.grad = torch.ones_like(each)
    (optimiser := Optimiser(network, "muon", 0)).step(0.01, 0)
    momenta = [value.shape for key, value in optimiser.state().items() if key.endswith("momentum_buffer")]
    assert momenta == [network.feature_image.weight.shape]
