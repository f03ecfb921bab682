import cv2
import numpy as np
import pytest
import torch

from edge_align.adaptation.refitting.backpropagation import gradients
from edge_align.converters.network_file import read_network
from edge_align.runtime.loading import open_file
from edge_align.training.networks.base import distances
from edge_align.training.networks.folding import unfold


@pytest.mark.parametrize("name", ["dsn-slim", "dsn-medium"])
def test_the_gradients_are_pytorchs(face, name, monkeypatch):
    monkeypatch.setattr("edge_align.training.networks.base.has_bfloat16", lambda _: False)
    monkeypatch.setattr("edge_align.adaptation.refitting.backpropagation.MAX_ACTIVATION", np.inf)
    model = read_network(open_file(name))
    crops = [face.image[20 + at : 250, 45 : 275 - at] for at in (0, 25)]
    pixels = np.float32([cv2.resize(each, (model.side,) * 2, interpolation=cv2.INTER_AREA) for each in crops])
    truth = model.decoder.mean + np.random.default_rng(0).normal(0, 0.1, (2, 68, 2)).astype(np.float32)
    matrices = [each.weights.reshape(len(each.weights), -1).astype(np.float32) for each in model.filters]
    ours = gradients(model, matrices, pixels, truth)

    network = unfold(model)
    distances(network(torch.from_numpy(pixels[:, None])), torch.from_numpy(truth)).sum().backward()
    for found, matrix, convolution in zip(ours, matrices, network.convolutions, strict=True):
        # The two scale each filter differently, and a weight times its gradient does not depend on that.
        wanted = (convolution.matrix * convolution.matrix.grad).detach().numpy()
        assert np.linalg.norm(found * matrix - wanted) < 0.03 * np.linalg.norm(wanted)
