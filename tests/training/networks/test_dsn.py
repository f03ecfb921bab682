from dataclasses import replace
from itertools import chain

import numpy as np
import pytest
import torch

from edge_align.data.schemes import Scheme
from edge_align.runtime.frames import as_complex
from edge_align.training.augmentation.faces import Augmentation, CropFormat, FaceSampler
from edge_align.training.networks import dsn
from edge_align.training.networks.base import distances
from edge_align.training.networks.optimisers import Optimiser
from edge_align.training.networks.settings import GEOMETRIC, PHOTOMETRIC
from edge_align.training.networks.training import build_network
from edge_align.training.shape_model import boxed_shapes


@pytest.mark.parametrize("kind", ["dsn", "dsn-stn", "dsn-cascade"])
def test_each_published_kinds_loss_leads_to_its_answer(unseen_houses, kind):
    examples, scheme = unseen_houses, Scheme("custom-5")
    torch.manual_seed(0)
    network = build_network(kind, boxed_shapes(examples, scheme), scheme, 0.5)
    sampler = FaceSampler(examples, scheme, as_complex(network.mean.numpy()), CropFormat(network.side, network.context))
    batch = sampler.draw(Augmentation(replace(GEOMETRIC, roll=0.3), PHOTOMETRIC), 4, (0,))
    inputs, truth = torch.from_numpy(batch.pixels[:, None]), torch.from_numpy(batch.points)
    targets = {name: torch.from_numpy(each) for name, each in batch._asdict().items()}
    optimiser = Optimiser(network, "muon", 0)
    before = distances(network.eval()(inputs), truth).mean()
    for step in range(60):
        network.train().zero_grad()
        network.loss(inputs, targets, step / 60).backward()
        optimiser.step(2e-3 * (1 - step / 60), step)
    assert distances(network.eval()(inputs), truth).mean() < before / 2


def test_the_dsn_has_the_published_shapes():
    shapes = as_complex(np.random.default_rng(0).normal(size=(40, 68, 2)))
    regressor, tensor, sizes = (
        dsn.Regressor(shapes, dsn.PUBLISHED.whole, 1.6, dsn.PUBLISHED).eval().to("meta"),
        torch.empty(1, 1, 224, 224, device="meta"),
        [],
    )
    for layer in [*chain(*regressor.body), regressor.head]:
        tensor = layer(tensor)
        sizes += [tuple(tensor.shape[1:3])] if isinstance(layer, torch.nn.InstanceNorm2d) else []
    assert sizes == [(128, 106), (256, 47), (256, 20), (128, 6)] and tensor.shape == (1, 25 + 4, 1, 1)
