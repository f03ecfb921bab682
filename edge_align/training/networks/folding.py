"""A slim network in PyTorch, to and from the arrays that the converters take."""

from collections.abc import Iterator

import numpy as np
import torch

from edge_align.converters.network import Filters, SlimModel
from edge_align.kernels.layout import INPUT_STEPS_PER_SIGMA, MAX_ACTIVATION
from edge_align.runtime.decoder import Decoder
from edge_align.runtime.frames import as_complex
from edge_align.training.networks.architectures import Plan
from edge_align.training.networks.convnet import Layered
from edge_align.training.networks.gram_prior import Memory
from edge_align.training.networks.slim import CENTROID_GAIN, SUMMARY_GAIN, USUAL_LOG_ERROR, SlimNetwork

_WEIGHT_SIZE = 0.15  # About where training leaves them, so that learning rates mean the same afterwards.
_CLIPPED_SHARE = 0.02  # Of views, in which a channel passes its top level somewhere.


@torch.no_grad()
def folded_filters(network: Layered) -> tuple[Filters, ...]:
    """With batch norm folded into the weights."""
    filters = []
    for layer, convolution in zip(network.plan.layers, network.convolutions, strict=True):
        norm = convolution.norm
        assert norm.running_mean is not None and norm.running_var is not None
        gain = norm.weight / (norm.running_var + norm.eps).sqrt()
        weights = (convolution.matrix * gain[:, None]).view(convolution.shape).double().numpy()
        biases = (norm.bias - gain * norm.running_mean).double().numpy()
        filters.append(Filters(weights / (1 if layer.source else INPUT_STEPS_PER_SIGMA), biases, float(layer.skip > 0)))
    return tuple(filters)


@torch.no_grad()
def fold(network: SlimNetwork, passes: int, tops: list[np.ndarray]) -> SlimModel:
    """With these tops of each layer's channels at the top level."""
    matrix, bias = network.dense()
    bias[-1] += USUAL_LOG_ERROR
    basis = np.pad(network.shape_layer.basis.numpy(), ((0, 1), (0, 0)))
    dense = torch.vstack([matrix.T, bias]).numpy()
    heads = {"shape": slice(0, len(basis) - 1), "log_error": slice(len(basis) - 1, len(basis))}
    decoder = Decoder(network.context, network.mean.numpy(), network.heatmaps.T.numpy(), dense, basis, heads)
    model = SlimModel(
        network.side, tuple(network.plan.layers), folded_filters(network), passes, network.plan.summary, decoder
    )
    return model.calibrated(tops)


@torch.no_grad()
def channel_tops(network: Layered, views: np.ndarray) -> list[np.ndarray]:
    """What each layer's channels reach on the views. A clipped cell matters less the more cells there are."""
    peaks = zip(*([tensor.amax((2, 3)) for tensor in tensors] for tensors in _tensors(network, views)), strict=True)
    shares = [1 - _CLIPPED_SHARE * min(layer.side / 8, 1) ** 2 for layer in network.plan.layers]
    return [np.quantile(torch.cat(each).numpy(), share, axis=0) for each, share in zip(peaks, shares, strict=True)]


@torch.no_grad()
def remember(model: SlimModel, views: np.ndarray) -> Memory:
    grams, features = [np.zeros((layer.channels,) * 2) for layer in model.layers], []
    tops = model.with_plain_skips()[1]
    for tensors in _tensors(unfold(model), views):
        levels = [
            (each * (MAX_ACTIVATION / top)).permute(0, 2, 3, 1) for each, top in zip(tensors, tops[1:], strict=True)
        ]
        for gram, cells in zip(grams, (each.flatten(0, 2) for each in levels), strict=True):
            gram += (cells.T @ cells).numpy() / len(cells)
        features.append(model.decoder.features(levels[-1].numpy(), levels[model.summary - 1].flatten(1).numpy())[0])
    inputs = np.concatenate(features).astype(float)
    return Memory(grams, inputs.T @ inputs / len(inputs))


def _tensors(network: Layered, views: np.ndarray) -> Iterator[list[torch.Tensor]]:
    """Each layer's output, for a batch at a time."""
    return (network.eval().tensors(batch[:, None])[1:] for batch in torch.from_numpy(views).split(64))


@torch.no_grad()
def unfold(stored: SlimModel) -> SlimNetwork:
    """The same function, in evaluation mode."""
    model = stored.with_plain_skips()[0]
    decoder, plan = model.decoder, Plan(model.side, 1, list(model.layers), model.summary)
    basis = as_complex(decoder.basis[:-1].reshape(len(decoder.basis) - 1, -1, 2))
    network = SlimNetwork(plan, as_complex(decoder.mean), basis, decoder.context)
    for convolution, filters in zip(network.convolutions, model.filters, strict=True):
        matrix = torch.tensor(filters.weights).flatten(1)
        gain = matrix.square().mean(1).sqrt() / _WEIGHT_SIZE + 1e-9
        convolution.matrix.copy_(matrix / gain[:, None])
        convolution.norm.weight.copy_(gain * (1 + convolution.norm.eps) ** 0.5)
        convolution.norm.bias.copy_(torch.tensor(filters.biases))
    network.heatmaps.copy_(torch.tensor(decoder.heatmaps.T))
    dense, numbers = torch.tensor(decoder.dense.T), decoder.mean.size
    dense[-1, -1] -= USUAL_LOG_ERROR
    network.from_centroids.copy_((dense[:, :numbers] - network.projection) / CENTROID_GAIN)
    network.from_summary.copy_(dense[:, numbers:-1] / SUMMARY_GAIN)
    network.bias.copy_(dense[:, -1] / SUMMARY_GAIN)
    return network.eval()
