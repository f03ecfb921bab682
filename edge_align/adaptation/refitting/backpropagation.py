"""The gradients of a slim network's filters, in NumPy, so that a plain install can fine-tune it.

It works in the stored model's units, in which activations saturate at MAX_ACTIVATION. Tensors are channels-last.
"""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from edge_align.converters.network import Layer, SlimModel
from edge_align.kernels.layout import INPUT_SIGMAS, INPUT_STEPS_PER_SIGMA, MAX_ACTIVATION, SCALE_EPSILON
from edge_align.runtime.decoder import Decoder
from edge_align.runtime.frames import as_complex, as_points, pseudo_inverse


def gradients(
    model: SlimModel, matrices: Sequence[np.ndarray], pixels: np.ndarray, truth: np.ndarray
) -> list[np.ndarray]:
    """Differentiate the faces' summed mean distance from the (faces, landmarks, 2) `truth`.

    `matrices` stand in for the model's filters, as float32 (outputs, rows x columns x inputs).
    """
    tensors, patches = _forward(model, matrices, pixels)
    flows: dict[int, np.ndarray] = {}  # The gradient of each tensor, so far.

    def add(index: int, flow: np.ndarray) -> None:
        flows[index] = flows[index] + flow if index in flows else flow

    to_last, to_summary = _through_decoder(model.decoder, tensors[-1], tensors[model.summary], truth)
    add(len(model.layers), to_last)
    add(model.summary, to_summary)
    found = []
    for index, layer in reversed(list(enumerate(model.layers))):
        output = tensors[index + 1]
        flow = flows.pop(index + 1) * ((output > 0) & (output < MAX_ACTIVATION))
        found.append(flow.reshape(-1, layer.channels).T @ patches[index])
        if layer.skip:
            add(layer.skip, np.float32(model.filters[index].skip_gain) * _pooled(flow, tensors[layer.skip].shape[1]))
        if layer.source:
            add(layer.source, _transposed_convolution(layer, matrices[index], flow, tensors[layer.source].shape))
    return found[::-1]


def _forward(
    model: SlimModel, matrices: Sequence[np.ndarray], pixels: np.ndarray
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Return every tensor, and each layer's input as a matrix with a row for each position (im2col)."""
    centred = pixels - pixels.mean((1, 2), keepdims=True)
    scaled = (centred / (centred.std((1, 2), keepdims=True) + 1)).clip(-INPUT_SIGMAS, INPUT_SIGMAS)
    tensors, patches = [(scaled * INPUT_STEPS_PER_SIGMA).astype(np.float32)[..., None]], []
    for layer, matrix, filters in zip(model.layers, matrices, model.filters, strict=True):
        source, (above, left) = tensors[layer.source], layer.padding
        padded = np.pad(source, ((0, 0), (above, above), (left, left), (0, 0)))
        windows = sliding_window_view(padded, (layer.rows, layer.columns), (1, 2))[:, :: layer.stride, :: layer.stride]
        patches.append(windows.transpose(0, 1, 2, 4, 5, 3).reshape(-1, matrix.shape[1]))
        output = (patches[-1] @ matrix.T).reshape(len(pixels), layer.side, layer.side, -1)
        output += filters.biases.astype(np.float32)
        if layer.skip:
            skip = np.float32(filters.skip_gain) * tensors[layer.skip]
            _in_blocks(output, skip.shape[1])[:] += skip[:, :, None, :, None]
        tensors.append(output.clip(0, MAX_ACTIVATION, out=output))
    return tensors, patches


def _in_blocks(tensor: np.ndarray, side: int) -> np.ndarray:
    """View a tensor as the side x side blocks that a skip's cells are upsampled to."""
    factor = tensor.shape[1] // side
    return tensor.reshape(len(tensor), side, factor, side, factor, -1)


def _pooled(flow: np.ndarray, side: int) -> np.ndarray:
    return flow if side == flow.shape[1] else _in_blocks(flow, side).sum((2, 4))


def _transposed_convolution(layer: Layer, matrix: np.ndarray, flow: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    (count, side, _, inputs), (above, left), stride = shape, layer.padding, layer.stride
    padded = np.zeros((count, side + 2 * above, side + 2 * left, inputs), np.float32)
    taps = matrix.reshape(layer.channels, layer.rows, layer.columns, inputs)
    for row, column in np.ndindex(layer.rows, layer.columns):
        part = (flow.reshape(-1, layer.channels) @ taps[:, row, column]).reshape(*flow.shape[:3], inputs)
        padded[:, row::stride, column::stride][:, : layer.side, : layer.side] += part
    return padded[:, above : above + side, left : left + side]


def _through_decoder(
    decoder: Decoder, last: np.ndarray, summary: np.ndarray, truth: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the gradients of the two tensors. That of a complex z is d/d(real z) + i d/d(imag z)."""
    mean, numbers = as_complex(decoder.mean), decoder.mean.size
    features, centre, x_axis = decoder.features(last, summary)
    shapes = decoder.shapes(features @ decoder.dense)
    gaps = centre + x_axis * shapes - as_complex(truth)
    to_points = gaps / (abs(gaps) + 3e-4) / len(mean)
    to_features = as_points(to_points * x_axis.conj()).reshape(len(last), -1) @ decoder.basis.T @ decoder.dense.T

    # The dense layer reads the centroids with their frame taken out, and that frame is fitted to them.
    to_aligned = as_complex(to_features[:, :numbers].reshape(len(last), -1, 2))
    aligned = as_complex(features[:, :numbers].reshape(len(last), -1, 2)) + mean
    inverse = x_axis.conj() / (abs(x_axis) ** 2 + SCALE_EPSILON)
    direct = to_aligned * inverse.conj()
    to_frame = [(to_points - direct).sum(1), (to_points * shapes.conj() - direct * aligned.conj()).sum(1)]
    to_centroids = as_points(direct + np.transpose(to_frame) @ pseudo_inverse(mean))

    probabilities = decoder.probabilities(last)
    pulls = decoder.cells(last.shape[1]) @ to_centroids.swapaxes(1, 2)
    to_logits = probabilities * (pulls - (probabilities * pulls).sum(1, keepdims=True))
    to_summary = to_features[:, numbers:-1].astype(np.float32).reshape(summary.shape)
    return (to_logits @ decoder.heatmaps.T).astype(np.float32).reshape(last.shape), to_summary
