from dataclasses import replace

import huggingface_hub
import numpy as np
import pytest
import torch

import edge_align
from edge_align.data.schemes import Scheme
from edge_align.runtime.card import Card
from edge_align.runtime.frames import as_points
from edge_align.training.augmentation.faces import Augmentation, CropFormat, FaceSampler
from edge_align.training.augmentation.photometric import Photometric
from edge_align.training.networks import dinov2, onnx_model
from edge_align.training.networks.base import distances
from edge_align.training.networks.fitting import Schedule, fit
from edge_align.training.networks.optimisers import Optimiser
from edge_align.training.networks.settings import GEOMETRIC
from edge_align.training.shape_model import boxed_shapes, mean_shape


@pytest.fixture(autouse=True)
def tiny(monkeypatch):
    for name, value in {"_WIDTH": 24, "_BLOCKS": 3, "_FROZEN_BLOCKS": 1, "_TAPPED": (2, 3), "_CHANNELS": 8}.items():
        monkeypatch.setattr(dinov2, name, value)


def test_it_learns_points_and_visibility_and_runs_from_int8_weights(unseen_houses, monkeypatch, tmp_path):
    scheme, hidden = Scheme("custom-5"), np.array([0, 1, 1, 1, 1.0])
    examples, mean = (
        [replace(each, visibility=hidden) for each in unseen_houses],
        mean_shape(boxed_shapes(unseen_houses, scheme)),
    )
    torch.manual_seed(0)
    network, sampler = (
        dinov2.Dinov2(mean, 1.5, visibility=True),
        FaceSampler(examples, scheme, mean, CropFormat(dinov2.SIDE, 1.5)),
    )
    batch = sampler.draw(Augmentation(GEOMETRIC, Photometric()), 4, (0,))
    fit(network, lambda *_: batch, Schedule(320, 4, "muon", 0.02, 0.8), 0, torch.device("cpu"))
    inputs, truth = torch.from_numpy(batch.pixels[:, None]), torch.from_numpy(batch.points)
    with torch.no_grad():
        points, visibility = network(inputs)
    assert distances(points, truth).mean() < distances(network.mean, truth).mean() / 2
    assert visibility[:, 0].max() < 0.5 < visibility[:, 1:].min()

    monkeypatch.setattr(onnx_model, "_FEWEST_INT8_WEIGHTS", 500)
    content = onnx_model.to_onnx_model(network, Card("tiny", "dinov2", scheme.name, (), ()), 1, None, batch.pixels)
    (tmp_path / "tiny.eam").write_bytes(content)
    assert len(content) < 2 * sum(each.numel() for each in network.parameters()) + 60_000
    stored = edge_align.load(tmp_path / "tiny.eam")
    found = stored.infer(batch.pixels[0])
    np.testing.assert_allclose(as_points(found.points), points[0], atol=0.03)
    np.testing.assert_allclose(found.visibility, visibility[0], atol=0.03)
    assert stored.measure(examples[0].patch, examples[0].box).visibility.argmin() == 0


def test_the_backbone_learns_more_slowly_the_lower_its_block():
    network = dinov2.Dinov2(np.zeros(5, complex), 1.5, visibility=True)
    biases = [block.mix.bias for block in network.blocks] + [network.from_summary.bias]
    before = [each.detach().clone() for each in biases]
    sum(each.sum() for each in biases).backward()
    Optimiser(network, "muon", 0).step(1, 0)
    steps = [float((old - new.detach()).mean()) for old, new in zip(before, biases, strict=True)]
    torch.testing.assert_close(steps, [0.0, 0.085, 0.1, 1.0], atol=1e-5, rtol=0)


def test_a_failed_download_is_explained(houses, refused, monkeypatch):
    def offline(*_):
        raise huggingface_hub.errors.LocalEntryNotFoundError("no connection")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    assert "facebook/dinov2-small cannot be downloaded" in refused(
        "train", "dinov2", houses / "train", "--out", "a.eam"
    )
