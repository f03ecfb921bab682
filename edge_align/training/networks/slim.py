"""The slim Deep Shape Networks in PyTorch.

Heatmaps' centroids give the similarity. One dense layer takes the centroids, with that similarity removed, and a
summary of the crop to the shape layer's weights. Centroids move with the face, so the network need not learn to.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from edge_align.kernels.layout import CROP_SPREADS, LEAST_SCALE_SQUARED
from edge_align.runtime.frames import as_points
from edge_align.training.networks import parts
from edge_align.training.networks.plans import Plan

SUMMARY_GAIN = 0.1  # Lets the summary's weights share the other layers' learning rate.
CENTROID_GAIN = 0.1
USUAL_LOG_ERROR = -3.0
_LOST_ERROR = 0.6


class Convolution(nn.Module):
    """Weights are (outputs, rows x columns x inputs), as the engine and Muon want them."""

    def __init__(self, inputs: int, outputs: int, rows: int, columns: int, gain: float) -> None:
        super().__init__()
        self.shape = (outputs, rows, columns, inputs)
        self.matrix = nn.Parameter(torch.randn(outputs, rows * columns * inputs) / (3 * rows * columns * inputs) ** 0.5)
        self.norm = nn.BatchNorm2d(outputs)
        nn.init.constant_(self.norm.weight, gain)

    def forward(self, tensor: Tensor, stride: int, padding: tuple[int, int]) -> Tensor:
        weights = self.matrix.view(self.shape).permute(0, 3, 1, 2)
        return self.norm(functional.conv2d(tensor, weights, None, stride, padding))


class SlimNetwork(parts.Network):
    projection: Tensor

    def __init__(self, plan: Plan, mean: np.ndarray, basis: np.ndarray, context: float) -> None:
        super().__init__(mean, plan.side, context)
        self.plan, channels = plan, [1, *(layer.channels for layer in plan.layers)]
        self.convolutions = [
            Convolution(channels[layer.source], layer.channels, layer.rows, layer.columns, 0.3 if layer.skip else 1)
            for layer in plan.layers
        ]
        self.body = nn.ModuleList(self.convolutions)
        self.heatmaps = nn.Parameter(torch.randn(len(mean), channels[-1]) / (3 * channels[-1]) ** 0.5)
        self.shape_layer = parts.ShapeLayer(mean, basis)
        # The dense layer starts as the projection of the centroids. Its last output is the log of the expected error.
        projection = np.linalg.pinv(as_points(basis).reshape(len(basis), -1), 1e-5).T
        self.register_buffer("projection", functional.pad(torch.from_numpy(projection), (0, 0, 0, 1)))
        self.from_centroids = nn.Parameter(torch.zeros_like(self.projection))
        self.from_summary = nn.Parameter(torch.zeros(len(basis) + 1, channels[plan.summary]))
        self.bias = nn.Parameter(torch.zeros(len(basis) + 1))

    def tensors(self, views: Tensor) -> list[Tensor]:
        tensors = [parts.standardise(views).clamp(-CROP_SPREADS, CROP_SPREADS)]
        with parts.reduced_precision(views):
            for layer, convolution in zip(self.plan.layers, self.body, strict=True):
                made = convolution(tensors[layer.source], layer.stride, layer.padding)
                if layer.skip:
                    skip = tensors[layer.skip]
                    made += skip if skip.shape == made.shape else functional.interpolate(skip, made.shape[2:])
                tensors.append(made.relu_())
        return tensors

    @torch.no_grad()
    def settle_norms(self, views: Tensor) -> None:
        """Give each batch norm these views' statistics without changing what it does, so that training can go on."""

        def settle(norm: nn.BatchNorm2d, given: tuple[Tensor]) -> None:
            assert norm.running_mean is not None and norm.running_var is not None
            variance, mean = torch.var_mean(given[0], (0, 2, 3))
            gain = norm.weight / (norm.running_var + norm.eps).sqrt()
            norm.bias.add_(gain * (mean - norm.running_mean))
            norm.weight.copy_(gain * (variance + norm.eps).sqrt())
            norm.running_mean.copy_(mean)
            norm.running_var.copy_(variance)

        hooks = [each.register_forward_pre_hook(settle) for each in self.modules() if isinstance(each, nn.BatchNorm2d)]
        self.eval().tensors(views)
        for hook in hooks:
            hook.remove()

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
        levelled = parts.place(parts.invert(frame, LEAST_SCALE_SQUARED), centroids) - self.mean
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
        return (errors * ~lost).mean() + 0.003 * functional.smooth_l1_loss(log_error, expected, beta=0.5)
