"""Adding a constant offset to a model's points, at no cost: its weakest shape component is given over to that."""

from dataclasses import replace

import numpy as np

from edge_align.converters.network import SlimModel
from edge_align.runtime.frames import as_points
from edge_align.training.trees.cascade import Cascade


def shift_network(model: SlimModel, offsets: np.ndarray, mean_features: np.ndarray) -> SlimModel:
    """`offsets` is complex, in the face's frame. The component's mean contribution, over `mean_features`, is kept."""
    decoder = model.decoder
    dense, basis, last = decoder.dense.copy(), decoder.basis.copy(), decoder.heads["shape"].stop - 1
    basis[last] = as_points(offsets).ravel() + mean_features @ dense[:, last] * basis[last]
    dense[:, last] = np.arange(len(dense)) == len(dense) - 1  # The last feature is the constant 1.
    return replace(model, decoder=replace(decoder, dense=dense, basis=basis))


def shift_cascade(cascade: Cascade, offsets: np.ndarray) -> Cascade:
    """The last stage takes the offsets, so that no stage reads its pixels from moved points."""
    *earlier, stage = cascade.stages
    values, directions = stage.regression()
    shift = np.r_[offsets.real, offsets.imag] + stage.trees * values[:, -1].mean() * directions[-1]
    length = np.linalg.norm(shift) + 1e-12
    values[:, -1], directions[-1] = length / stage.trees, shift / length
    return replace(cascade, stages=(*earlier, stage.with_regression(values, directions)))
