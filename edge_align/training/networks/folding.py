"""Converting PyTorch networks to and from the arrays that the converters take, and calibrating them."""

from collections.abc import Iterator

import numpy as np
import torch

from edge_align.converters.network import Filters, SlimModel
from edge_align.kernels.layout import INPUT_STEPS_PER_SIGMA, MAX_ACTIVATION
from edge_align.runtime.decoder import Decoder
from edge_align.runtime.frames import as_complex
from edge_align.training.networks.architectures import Architecture
from edge_align.training.networks.convnet import ConvNetwork
from edge_align.training.networks.gram_prior import NetworkPrior
from edge_align.training.networks.slim import CENTROID_GAIN, SUMMARY_GAIN, SlimNetwork

_WEIGHT_SIZE = 0.15  # About where training leaves them, so that learning rates mean the same afterwards.
_CLIPPED_SHARE = 0.02  # The share of samples in which a channel may saturate somewhere.


@torch.no_grad()
def folded_filters(network: ConvNetwork) -> tuple[Filters, ...]:
    """Return each layer's filters, with its batch norm folded into them."""
    filters = []
    for convolution in network.convolutions:
        layer, norm = convolution.layer, convolution.norm
        assert norm.running_mean is not None and norm.running_var is not None
        gain = norm.weight / (norm.running_var + norm.eps).sqrt()
        weights = (convolution.matrix * gain[:, None]).view(convolution.shape).double().numpy()
        biases = (norm.bias - gain * norm.running_mean).double().numpy()
        filters.append(Filters(weights / (1 if layer.source else INPUT_STEPS_PER_SIGMA), biases, float(layer.skip > 0)))
    return tuple(filters)


@torch.no_grad()
def fold(network: SlimNetwork, passes: int, ranges: list[np.ndarray]) -> SlimModel:
    """`ranges` holds the largest activation to represent, for each channel of each layer."""
    matrix, bias = network.dense()
    dense, basis = torch.vstack([matrix.T, bias]).numpy(), np.zeros((len(bias), network.mean.numel()), np.float32)
    basis[network.columns["shape"]] = network.shape_layer.basis.numpy()
    decoder = Decoder(network.context, network.mean.numpy(), network.heatmaps.T.numpy(), dense, basis, network.columns)
    layers, summary = tuple(network.architecture.layers), network.architecture.summary
    return SlimModel(network.side, layers, folded_filters(network), passes, summary, decoder).calibrated(ranges)


@torch.no_grad()
def channel_ranges(network: ConvNetwork, pixels: np.ndarray) -> list[np.ndarray]:
    """Measure each channel's range on (count, side, side) pixels. Saturation matters less in a larger tensor."""
    batches = ([tensor.amax((2, 3)) for tensor in tensors] for tensors in _activations(network, pixels))
    peaks = zip(*batches, strict=True)
    shares = [1 - _CLIPPED_SHARE * min(layer.side / 8, 1) ** 2 for layer in network.architecture.layers]
    return [np.quantile(torch.cat(each).numpy(), share, axis=0) for each, share in zip(peaks, shares, strict=True)]


@torch.no_grad()
def estimate_prior(model: SlimModel, pixels: np.ndarray) -> NetworkPrior:
    """Measure the Gram matrices on (count, side, side) pixels, in the units of the quantised activations."""
    grams, features = [np.zeros((layer.channels,) * 2) for layer in model.layers], []
    gains = [MAX_ACTIVATION / each for each in model.with_plain_skips()[1][1:]]
    for tensors in _activations(unfold(model), pixels):
        quantised = [(each * gain).permute(0, 2, 3, 1) for each, gain in zip(tensors, gains, strict=True)]
        for gram, cells in zip(grams, (each.flatten(0, 2) for each in quantised), strict=True):
            gram += (cells.T @ cells).numpy() / len(cells)
        last, summary = quantised[-1].numpy(), quantised[model.summary - 1].numpy()
        features.append(model.decoder.features(last, summary)[0])
    inputs = np.concatenate(features).astype(float)
    return NetworkPrior(grams, inputs.T @ inputs / len(inputs))


def _activations(network: ConvNetwork, pixels: np.ndarray) -> Iterator[list[torch.Tensor]]:
    """Yield each layer's output, for a batch at a time."""
    return (network.eval().activations(batch[:, None])[1:] for batch in torch.from_numpy(pixels).split(64))


@torch.no_grad()
def load_filters(network: ConvNetwork, plain: tuple[Filters, ...]) -> None:
    """Give a new network the filters of a model `with_plain_skips`."""
    for convolution, filters in zip(network.convolutions, plain, strict=True):
        matrix = torch.tensor(filters.weights).flatten(1)
        gain = matrix.square().mean(1).sqrt() / _WEIGHT_SIZE + 1e-9
        convolution.matrix.copy_(matrix / gain[:, None])
        convolution.norm.weight.copy_(gain * (1 + convolution.norm.eps) ** 0.5)
        convolution.norm.bias.copy_(torch.tensor(filters.biases))


@torch.no_grad()
def unfold(stored: SlimModel) -> SlimNetwork:
    """Return a PyTorch network, in evaluation mode, that computes the same function."""
    model = stored.with_plain_skips()[0]
    decoder, architecture = model.decoder, Architecture(model.side, 1, list(model.layers), model.summary)
    basis = as_complex(decoder.basis[decoder.heads["shape"]].reshape(-1, len(decoder.mean), 2))
    network = SlimNetwork(architecture, as_complex(decoder.mean), basis, decoder.context, decoder.heads)
    load_filters(network, model.filters)
    network.heatmaps.copy_(torch.tensor(decoder.heatmaps.T))
    dense, numbers = torch.tensor(decoder.dense.T), decoder.mean.size
    network.from_centroids.copy_((dense[:, :numbers] - network.projection) / CENTROID_GAIN)
    network.from_summary.copy_(dense[:, numbers:-1] / SUMMARY_GAIN)
    network.bias.copy_((dense[:, -1] - network.offsets) / SUMMARY_GAIN)
    return network.eval()
