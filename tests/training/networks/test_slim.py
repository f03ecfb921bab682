import numpy as np
import pytest
import torch

from edge_align.converters.network_file import read_network
from edge_align.kernels.layout import Tag
from edge_align.runtime.binding import desktop_library
from edge_align.runtime.cropping import crop_by_kernel
from edge_align.runtime.frames import as_complex, as_points, box_frame
from edge_align.runtime.pixels import describe_image
from edge_align.training.networks.architectures import Architecture, slim_architecture
from edge_align.training.networks.deployed import run_layers
from edge_align.training.networks.folding import channel_ranges, fold, unfold
from edge_align.training.networks.slim import SlimNetwork, head_columns


def test_the_kernels_compute_the_heads_that_pytorch_trained(slim, face):
    model, (centre, x_axis) = read_network(slim.file), box_frame(face.box)
    network, image = unfold(model), describe_image(face.image, None)
    crop = crop_by_kernel(desktop_library(), image, centre, x_axis * network.context, network.side)[None]
    features = model.decoder.features(*run_layers(slim.file, Tag.NETWORK, [-1, model.summary], crop))[0]
    inputs, outputs = torch.from_numpy(crop)[None], features @ model.decoder.dense
    for _ in range(2):
        with torch.no_grad():
            heads = network.heads(inputs)
        points = as_points(centre + x_axis * as_complex(heads["points"][0].numpy()))
        assert abs(points - slim.align(face.image, face.box)).mean() < 0.25
        np.testing.assert_allclose(heads["log_error"], outputs[:, model.decoder.heads["log_error"]], atol=0.1)
        network.reset_norm_statistics(inputs + 20 * torch.randn(8, *inputs.shape[1:]))
    assert heads.keys() == network.losses.keys()


@pytest.mark.parametrize(("landmarks", "outputs"), [(2, 16), (5, 16), (8, 32), (68, 80), (400, 80)])
def test_the_heads_fill_whole_blocks_and_the_error_is_last(landmarks, outputs):
    assert head_columns(landmarks, Architecture.components) == {
        "shape": slice(0, outputs - 1),
        "log_error": slice(outputs - 1, outputs),
    }


def test_a_further_head_goes_through_folding_by_its_name(face):
    mean, columns = (
        np.exp(1j * np.arange(5)),
        {"shape": slice(0, 10), "extra": slice(10, 15), "log_error": slice(15, 16)},
    )
    basis, inputs = as_complex(np.eye(10).reshape(10, 5, 2)), torch.from_numpy(face.image[:64, :64]).float()[None, None]
    network = SlimNetwork(slim_architecture(0.1), mean, basis, 1.3, columns).eval()
    torch.nn.init.normal_(network.from_summary), torch.nn.init.normal_(network.bias)
    model = fold(network, 1, channel_ranges(network, inputs[0].numpy()))
    assert model.decoder.heads == columns
    torch.testing.assert_close(unfold(model).heads(inputs), network.heads(inputs), atol=1e-3, rtol=0)
