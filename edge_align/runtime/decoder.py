"""The float end of a slim network in NumPy, for where its convolutions run on something other than our kernels."""

from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np

from edge_align.kernels.layout import SCALE_EPSILON
from edge_align.runtime.frames import as_complex, pseudo_inverse

_LEAST_LOGIT = -40


@cache
def _homogeneous_cells(context: float, side: int) -> np.ndarray:
    """Each heatmap cell's (x, y, 1)."""
    ticks = np.linspace(-context, context, side, dtype=np.float32)
    return np.stack(np.broadcast_arrays(ticks, ticks[:, None], np.float32(1)), -1).reshape(-1, 3)


@dataclass(frozen=True)
class Decoder:
    """It takes a batch's last hidden tensors, (faces, side, side, channels), and their summary tensors."""

    context: float
    mean: np.ndarray  # (landmarks, 2)
    heatmaps: np.ndarray  # (channels, landmarks)
    dense: np.ndarray  # (2 x landmarks + summary + 1, outputs).
    basis: np.ndarray  # (outputs, 2 x landmarks). Only the rows of the "shape" head are not zero.
    heads: dict[str, slice] = field(default_factory=dict)  # The dense layer's outputs by name; see `records.Heads`.

    @cached_property
    def _fitting(self) -> tuple[np.ndarray, np.ndarray]:
        """The complex mean shape, and the (landmarks, 2) matrix that gives a shape's centre and x axis."""
        mean = as_complex(self.mean)
        return mean, np.ascontiguousarray(pseudo_inverse(mean).conj().T, mean.dtype)

    def cells(self, side: int) -> np.ndarray:
        """Where each cell of a heatmap lies, as (side x side, 2)."""
        return _homogeneous_cells(self.context, side)[:, :2]

    def _weights(self, last: np.ndarray) -> np.ndarray:
        logits = last.reshape(len(last), -1, last.shape[-1]) @ self.heatmaps
        logits -= logits.max(1, keepdims=True)
        # Far lower logits would give subnormal numbers, which are slow to multiply.
        return np.exp(np.maximum(logits, _LEAST_LOGIT, out=logits), out=logits)

    def probabilities(self, last: np.ndarray) -> np.ndarray:
        """The heatmaps' softmaxes, as (faces, cells, landmarks)."""
        weights = self._weights(last)
        return weights / weights.sum(1, keepdims=True)

    def features(self, last: np.ndarray, summary: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The dense layer's inputs, and the centre and x axis of the frame that fits the heatmaps' centroids."""
        moments = self._weights(last).swapaxes(1, 2) @ _homogeneous_cells(self.context, last.shape[1])
        (mean, fitting), centroids = self._fitting, as_complex(moments) / moments[..., 2]
        centre, x_axis = (centroids @ fitting).T[..., None]
        residual = (centroids - centre) * (x_axis.conj() / (abs(x_axis) ** 2 + SCALE_EPSILON)) - mean
        parts = residual.astype(np.complex64).view(np.float32), summary.reshape(len(last), -1)
        return np.concatenate([*parts, np.ones((len(last), 1), np.float32)], 1), centre, x_axis

    def shapes(self, outputs: np.ndarray) -> np.ndarray:
        """From the dense layer's outputs to complex points in those frames."""
        return as_complex(self.mean + (outputs @ self.basis).reshape(len(outputs), -1, 2))

    def points(self, last: np.ndarray, summary: np.ndarray) -> np.ndarray:
        """Complex (faces, landmarks), in each crop's frame."""
        features, centre, x_axis = self.features(last, summary)
        return centre + x_axis * self.shapes(features @ self.dense)
