"""The slim Deep Shape Networks in PyTorch.

Heatmaps' centroids give the similarity. One dense layer takes the centroids, with that similarity removed, and a
summary of the crop to the shape layer's weights. Centroids move with the face, so the network need not learn to.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from edge_align.kernels.layout import SCALE_EPSILON
from edge_align.runtime.frames import as_points
from edge_align.training.networks import parts
from edge_align.training.networks.architectures import Plan
from edge_align.training.networks.convnet import Layered

SUMMARY_GAIN = 0.1  # Lets the summary's weights share the other layers' learning rate.
CENTROID_GAIN = 0.1
USUAL_LOG_ERROR = -3.0
_LOST_ERROR = 0.6
_CLOSE, _GAP_WEIGHT = 0.122, 1.0


class SlimNetwork(Layered):
    projection: Tensor

    def __init__(self, plan: Plan, mean: np.ndarray, basis: np.ndarray, context: float) -> None:
        super().__init__(plan)
        self.look_at(mean, plan.side, context)
        channels = [1, *(layer.channels for layer in plan.layers)]
        self.heatmaps = nn.Parameter(torch.randn(len(mean), channels[-1]) / (3 * channels[-1]) ** 0.5)
        # Eyelids and lips lie so close that their gaps would count for almost nothing among the points' distances.
        distances = abs(mean[:, None] - mean) + np.tri(len(mean), k=1)  # Not neighbours along an outline.
        self.pairs = torch.from_numpy(np.array(np.nonzero(distances < _CLOSE))[:, : 4 * len(mean)])
        self.shape_layer = parts.ShapeLayer(mean, basis)
        # The dense layer starts as the projection of the centroids. Its last output is the log of the expected error.
        projection = np.linalg.pinv(as_points(basis).reshape(len(basis), -1), 1e-5).T
        self.register_buffer("projection", functional.pad(torch.from_numpy(projection), (0, 0, 0, 1)))
        self.from_centroids = nn.Parameter(torch.zeros_like(self.projection))
        self.from_summary = nn.Parameter(torch.zeros(len(basis) + 1, channels[plan.summary]))
        self.bias = nn.Parameter(torch.zeros(len(basis) + 1))

    def dense(self) -> tuple[Tensor, Tensor]:
        """The last layer's matrix, for the centroids and then the summary, and its bias."""
        matrix = torch.cat([self.projection + CENTROID_GAIN * self.from_centroids, SUMMARY_GAIN * self.from_summary], 1)
        return matrix, SUMMARY_GAIN * self.bias

    def answer(self, views: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The points, the centroids, and the log of the expected error."""
        tensors = self.tensors(views)
        side, features = tensors[-1].shape[-1], tensors[-1].permute(0, 2, 3, 1).flatten(1, 2).float()
        shares = (features @ self.heatmaps.T).transpose(1, 2).softmax(2)
        # The outermost cells stand for the crop's edges.
        centroids = shares @ parts.lattice(side, views.device)[0] * (self.context * side / (side - 1))
        frame = parts.fit_frame(self.mean, centroids)
        levelled = parts.place(parts.invert(frame, SCALE_EPSILON), centroids) - self.mean
        given = torch.cat([levelled.flatten(1), tensors[self.plan.summary].flatten(1).float()], 1)
        outputs = functional.linear(given, *self.dense())
        return self.shape_layer(outputs[:, :-1], frame), centroids, outputs[:, -1] + USUAL_LOG_ERROR

    def forward(self, views: Tensor) -> Tensor:
        return self.answer(views)[0]

    def loss(self, views: Tensor, truth: Tensor, lost: Tensor, done: float) -> Tensor:
        points, centroids, log_error = self.answer(views)
        errors = parts.distances(points, truth)
        expected = torch.where(lost, _LOST_ERROR, errors.detach().clamp(max=_LOST_ERROR)).log()
        # Early on, the centroids are held to their own landmarks, so that each heatmap learns a place.
        errors = errors + max(0.5 - done, 0.05) * parts.distances(centroids, truth)
        if self.pairs.numel():
            misses = (points - truth)[:, self.pairs.to(points.device)]
            errors = errors + _GAP_WEIGHT * (misses[:, 0] - misses[:, 1]).abs().sum(2).mean(1)
        return (errors * ~lost).mean() + 0.003 * functional.smooth_l1_loss(log_error, expected, beta=0.5)
