from typing import NamedTuple

import numpy as np
import pytest
import torch

from edge_align.errors import EdgeAlignError
from edge_align.training.checkpoint import Checkpoint
from edge_align.training.networks import fitting
from edge_align.training.networks.base import Network
from edge_align.training.networks.fitting import Schedule, fit

CPU = torch.device("cpu")


class Batch(NamedTuple):
    pixels: np.ndarray


def draw(count, seed):
    return Batch(np.ones((count, 2, 2), np.float32))


class TwoLayers(Network):
    early_layers = ("first",)

    def __init__(self):
        super().__init__()
        self.first, self.second = torch.nn.Linear(2, 2), torch.nn.Linear(2, 1)
        self.losses = {"sum": lambda heads, targets, progress: heads["sum"]}

    def heads(self, inputs):
        return {"sum": self.second(self.first(inputs)).sum()}


@pytest.mark.parametrize(
    ("frozen", "expected"),
    [((), {"first": 3 + 2, "second": 30}), (("first",), {"second": 30}), (("second",), {"first": 30})],
)
def test_early_layers_learn_now_and_then_unless_frozen_or_alone(monkeypatch, frozen, expected):
    monkeypatch.setattr(fitting, "_EARLY_STEPS", 3)
    network, gradients = TwoLayers(), []
    for name, layer in network.named_children():
        layer.weight.register_hook(lambda _, name=name: gradients.append(name))
    fit(network, draw, Schedule(30, 1, "muon", 0.01, 0.8, frozen), 0, CPU)
    assert {name: gradients.count(name) for name in gradients} == expected


def test_a_checkpoint_of_other_layers_is_refused_and_kept(tmp_path):
    path = tmp_path / "my.checkpoint"
    Checkpoint(path, "run").save({"first.weight": np.zeros((2, 2), np.float32)}, 1)
    before = path.read_bytes()
    with pytest.raises(EdgeAlignError, match="other layers"):
        fit(TwoLayers(), draw, Schedule(4, 1, "muon", 0.01, 0.8), 0, CPU, Checkpoint(path, "run", strict=True))
    assert path.read_bytes() == before
