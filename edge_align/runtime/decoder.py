"""The float end of a slim network in NumPy, for where its convolutions run on something other than our kernels."""

from dataclasses import dataclass, field

import numpy as np

from edge_align.kernels.layout import SCALE_EPSILON
from edge_align.runtime.frames import as_complex, as_points, fit_frame


@dataclass(frozen=True)
class Decoder:
    """It takes a batch's last hidden tensors, (faces, side, side, channels), and their summary tensors."""

    context: float
    mean: np.ndarray  # (landmarks, 2)
    heatmaps: np.ndarray  # (channels, landmarks)
    dense: np.ndarray  # (2 x landmarks + summary + 1, outputs).
    basis: np.ndarray  # (outputs, 2 x landmarks). Only the rows of the "shape" head are not zero.
    heads: dict[str, slice] = field(default_factory=dict)  # The dense layer's outputs by name; see `records.Heads`.

    def cells(self, side: int) -> np.ndarray:
        """Where each cell of a heatmap lies, as (side x side, 2)."""
        ticks = np.linspace(-self.context, self.context, side, dtype=np.float32)
        return as_points(ticks + 1j * ticks[:, None]).reshape(-1, 2)

    def probabilities(self, last: np.ndarray) -> np.ndarray:
        """The heatmaps' softmaxes, as (faces, cells, landmarks)."""
        logits = last.reshape(len(last), -1, last.shape[-1]) @ self.heatmaps
        weights = np.exp(logits - logits.max(1, keepdims=True))
        return weights / weights.sum(1, keepdims=True)

    def features(self, last: np.ndarray, summary: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The dense layer's inputs, and the centre and x axis of the frame that fits the heatmaps' centroids."""
        mean = as_complex(self.mean)
        centroids = as_complex(self.probabilities(last).swapaxes(1, 2) @ self.cells(last.shape[1]))
        centre, x_axis = (each[:, None] for each in fit_frame(mean, centroids))
        residual = (centroids - centre) * x_axis.conj() / (abs(x_axis) ** 2 + SCALE_EPSILON) - mean
        parts = as_points(residual), summary, np.ones(len(last), np.float32)
        return np.hstack([part.reshape(len(last), -1) for part in parts]), centre, x_axis

    def shapes(self, outputs: np.ndarray) -> np.ndarray:
        """From the dense layer's outputs to complex points in those frames."""
        return as_complex(self.mean + (outputs @ self.basis).reshape(len(outputs), -1, 2))

    def points(self, last: np.ndarray, summary: np.ndarray) -> np.ndarray:
        """Complex (faces, landmarks), in each crop's frame."""
        features, centre, x_axis = self.features(last, summary)
        return centre + x_axis * self.shapes(features @ self.dense)
