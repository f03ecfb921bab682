"""A teacher in PyTorch: a two-stage Deep Alignment Network (Kowalski et al., 2017), with heatmaps at its end."""

from functools import reduce

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from edge_align.training.networks import geometry
from edge_align.training.networks.base import (
    LandmarkNetwork,
    Loss,
    Tensors,
    convolution_block,
    distances,
    reduced_precision,
    standardise,
)

_INPUT_SIDE = 256
_SIDE, _FEATURES = 112, 256
_INPUT_CONTEXT, _STAGE_CONTEXTS = 2.0, (1.7, 1.35)  # For faces; other shapes scale them together.
_HEATMAP_SIGMA = 1.2  # In cells: the standard deviation of the prior around the dense layer's points.
_LOSS_WEIGHTS = {"first_stage": 1.0, "second_stage": 0.3, "points": 1.0}


class _Stage(nn.Module):
    def __init__(self, planes: int, widths: list[int], landmarks: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for inputs, outputs in zip([planes, *widths[:-1]], widths, strict=True):
            layers += [convolution_block(inputs, outputs), convolution_block(outputs, outputs), nn.MaxPool2d(2)]
        dense = nn.Linear(widths[-1] * (_SIDE // 16) ** 2, _FEATURES, bias=False)
        self.body = nn.Sequential(*layers, nn.Flatten(), nn.Dropout(0.1), dense, nn.BatchNorm1d(_FEATURES), nn.ReLU())
        self.head = nn.Linear(_FEATURES, 2 * landmarks)

    def forward(self, planes: Tensor) -> tuple[Tensor, Tensor, list[Tensor]]:
        """Return the points' update, the last hidden layer, and each block's output before it is pooled."""
        tensor, blocks = planes.contiguous(memory_format=torch.channels_last), []
        with reduced_precision(planes):
            for layer in self.body:
                blocks += [tensor] if isinstance(layer, nn.MaxPool2d) else []
                tensor = layer(tensor)
        return self.head(tensor.float()).unflatten(1, (-1, 2)), tensor.float(), blocks


class _Heatmaps(nn.Module):
    """A dense layer places points only roughly. These move each to the centroid of the evidence around it."""

    def __init__(self, widths: list[int], landmarks: int) -> None:
        super().__init__()
        middle = widths[2]
        self.body = nn.ModuleList(
            [
                convolution_block(widths[3], middle, 1),
                convolution_block(middle, middle),
                convolution_block(middle, middle, 1),
            ]
        )
        self.logits = nn.Parameter(torch.zeros(middle, landmarks))

    def forward(self, blocks: list[Tensor], near: Tensor) -> Tensor:
        with reduced_precision(near):
            coarse = functional.interpolate(self.body[0](blocks[3]), scale_factor=2.0)
            features = self.body[2](self.body[1](blocks[2] + coarse))
        side = _SIDE // 4
        logits = features.permute(0, 2, 3, 1).flatten(1, 2).float() @ self.logits
        gaps = geometry.pixel_centres(side, near.device)[:, None, None] - near[:, None]
        across, down = ((gaps * (side / 2 / _HEATMAP_SIGMA)).square() / -2).unbind(-1)
        prior = (across[:, None] + down[:, :, None]).flatten(1, 2).transpose(1, 2)
        # The prior's own centroid is taken off, as the crop's edge would otherwise hold back a point beyond it.
        moved = (prior + logits.transpose(1, 2)).softmax(2) - prior.softmax(2)
        return near + moved @ geometry.pixel_grid(side, near.device)


class Dan(LandmarkNetwork):
    hidden_layers = ("first.body", "second.body", "heatmaps.body")
    quantisable_layers = (*hidden_layers, "feature_image")  # The layers that give coordinates stay float.
    averages_mirror_image = True

    def __init__(self, mean: np.ndarray, zoom: float = 1.0, width: float = 0.5) -> None:
        super().__init__()
        self.set_input(mean, _INPUT_SIDE, _INPUT_CONTEXT * zoom)
        self.contexts = [context * zoom for context in _STAGE_CONTEXTS]
        widths = [max(round(channels * width), 4) for channels in (64, 128, 256, 512)]
        self.first, self.second = _Stage(1, widths, len(mean)), _Stage(3, widths, len(mean))
        self.feature_image = nn.Linear(_FEATURES, (_SIDE // 2) ** 2)
        self.heatmaps = _Heatmaps(widths, len(mean))
        self.losses = {name: _distance_loss(name, weight) for name, weight in _LOSS_WEIGHTS.items()}

    def heads(self, inputs: Tensor) -> Tensors:
        """Return each stage's points, and as "points" those that the heatmaps have refined."""
        step, features, _ = self.first(self._stage_input(inputs, None, self.contexts[0]))
        rough = self.mean + 0.1 * step

        frame, reach = geometry.fit_frame(self.mean, rough.detach()), self.contexts[1]
        start = geometry.transform(geometry.invert(frame), rough.detach())
        picture = self.feature_image(features.detach()).relu().unflatten(1, (1, _SIDE // 2, _SIDE // 2))
        planes = [
            self._stage_input(inputs, geometry.as_axes(frame), reach),
            _landmark_heatmap(start / reach),
            functional.interpolate(picture, scale_factor=2.0),
        ]
        step, _, blocks = self.second(torch.cat(planes, 1))
        second = start + 0.05 * step
        return {
            "first_stage": rough,
            "second_stage": geometry.transform(frame, second),
            "points": geometry.transform(frame, reach * self.heatmaps(blocks, second / reach)),
        }

    def _stage_input(self, inputs: Tensor, axes: Tensor | None, reach: float) -> Tensor:
        return standardise(functional.avg_pool2d(self.crop(inputs, axes, reach, 2 * _SIDE), 2))


def _distance_loss(head: str, weight: float) -> Loss:
    return lambda heads, targets, _: weight * distances(heads[head], targets["points"]).mean()


def _landmark_heatmap(points: Tensor) -> Tensor:
    """Return a (batch, 1, side, side) image of 1 / (1 + the distance in pixels to the nearest point)."""
    gaps = (geometry.pixel_centres(_SIDE, points.device)[:, None] - points[:, :, None]) * (_SIDE / 2)
    some_at_a_time = gaps.square().split(8, 1)  # So that they stay in the cache.
    squares = ((some[:, :, None, :, 0] + some[..., 1:]).amin(1, keepdim=True) for some in some_at_a_time)
    return 1 / (1 + reduce(torch.minimum, squares).sqrt())
