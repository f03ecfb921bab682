"""The teacher in PyTorch: a two-stage Deep Alignment Network (Kowalski et al., 2017), with heatmaps at its end."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from edge_align.training.networks import parts

VIEW_SIDE = 256
_SIDE, _FEATURES = 112, 256
_VIEW_CONTEXT, _STAGE_CONTEXTS = 2.0, (1.7, 1.35)  # For faces; other shapes scale them together.
_HEATMAP_SPREAD = 1.2  # In cells: how far from the dense layer's answer a heatmap looks.


def _block(inputs: int, outputs: int, kernel: int = 3) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class _Stage(nn.Module):
    def __init__(self, planes: int, widths: list[int], landmarks: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for inputs, outputs in zip([planes, *widths[:-1]], widths, strict=True):
            layers += [_block(inputs, outputs), _block(outputs, outputs), nn.MaxPool2d(2)]
        dense = nn.Linear(widths[-1] * (_SIDE // 16) ** 2, _FEATURES, bias=False)
        self.body = nn.Sequential(*layers, nn.Flatten(), nn.Dropout(0.1), dense, nn.BatchNorm1d(_FEATURES), nn.ReLU())
        self.head = nn.Linear(_FEATURES, 2 * landmarks)

    def forward(self, planes: Tensor) -> tuple[Tensor, Tensor, list[Tensor]]:
        """The step, the last hidden layer, and each block's output before it is pooled."""
        tensor, blocks = planes.contiguous(memory_format=torch.channels_last), []
        with parts.reduced_precision(planes):
            for layer in self.body:
                blocks += [tensor] if isinstance(layer, nn.MaxPool2d) else []
                tensor = layer(tensor)
        return self.head(tensor.float()).unflatten(1, (-1, 2)), tensor.float(), blocks


class _Heatmaps(nn.Module):
    """A dense layer places points only roughly. These move each to the centroid of the evidence around it."""

    def __init__(self, widths: list[int], landmarks: int) -> None:
        super().__init__()
        middle = widths[2]
        self.body = nn.ModuleList([_block(widths[3], middle, 1), _block(middle, middle), _block(middle, middle, 1)])
        self.logits = nn.Parameter(torch.zeros(middle, landmarks))

    def forward(self, blocks: list[Tensor], near: Tensor) -> Tensor:
        with parts.reduced_precision(near):
            coarse = functional.interpolate(self.body[0](blocks[3]), scale_factor=2.0)
            features = self.body[2](self.body[1](blocks[2] + coarse))
        side = _SIDE // 4
        logits = features.permute(0, 2, 3, 1).flatten(1, 2).float() @ self.logits
        gaps = parts.ticks(side, near.device)[:, None, None] - near[:, None]
        across, down = ((gaps * (side / 2 / _HEATMAP_SPREAD)).square() / -2).unbind(-1)
        prior = (across[:, None] + down[:, :, None]).flatten(1, 2).transpose(1, 2)
        # The prior's own centroid is taken off, as the crop's edge would otherwise hold back a point beyond it.
        moved = (prior + logits.transpose(1, 2)).softmax(2) - prior.softmax(2)
        return near + moved @ parts.lattice(side, near.device)[0]


class Dan(parts.Network):
    def __init__(self, mean: np.ndarray, zoom: float = 1.0, width: float = 0.5) -> None:
        super().__init__()
        self.look_at(mean, VIEW_SIDE, _VIEW_CONTEXT * zoom)
        self.contexts = [context * zoom for context in _STAGE_CONTEXTS]
        widths = [max(round(channels * width), 4) for channels in (64, 128, 256, 512)]
        self.first, self.second = _Stage(1, widths, len(mean)), _Stage(3, widths, len(mean))
        self.feature_image = nn.Linear(_FEATURES, (_SIDE // 2) ** 2)
        self.heatmaps = _Heatmaps(widths, len(mean))

    def stages(self, views: Tensor) -> list[Tensor]:
        """The first stage's answer, the second's, and that after the heatmaps."""
        unmoved = torch.tensor([[0.0, 0, 1, 0]], device=views.device).expand(views.shape[0], 4)
        step, features, _ = self.first(self._look(views, unmoved, self.contexts[0]))
        rough = self.mean + 0.1 * step

        frame, reach = parts.fit_frame(self.mean, rough.detach()), self.contexts[1]
        start = parts.place(parts.invert(frame, 0), rough.detach())
        picture = self.feature_image(features.detach()).relu().unflatten(1, (1, _SIDE // 2, _SIDE // 2))
        planes = [
            self._look(views, frame, reach),
            _nearness(start / reach),
            functional.interpolate(picture, scale_factor=2.0),
        ]
        step, _, blocks = self.second(torch.cat(planes, 1))
        second = start + 0.05 * step
        return [rough, parts.place(frame, second), parts.place(frame, reach * self.heatmaps(blocks, second / reach))]

    def forward(self, views: Tensor) -> Tensor:
        return self.stages(views)[-1]

    def loss(self, views: Tensor, truth: Tensor, lost: Tensor, done: float) -> Tensor:
        rough, second, last = (parts.distances(each, truth).mean() for each in self.stages(views))
        return rough + 0.3 * second + last

    def _look(self, views: Tensor, frame: Tensor, reach: float) -> Tensor:
        axes = parts.as_axes(frame) * views.new_tensor([[reach], [reach], [1]]) / self.context
        return parts.standardise(functional.avg_pool2d(parts.resample(views, axes, 2 * _SIDE), 2))


def _nearness(points: Tensor) -> Tensor:
    """1 / (1 + the distance in pixels to the nearest point)."""
    gaps = (parts.ticks(_SIDE, points.device)[:, None] - points[:, :, None]) * (_SIDE / 2)
    nearest = None
    for some in gaps.square().split(8, 1):  # A few at a time stay in the cache.
        squares = (some[:, :, None, :, 0] + some[..., 1:]).amin(1, keepdim=True)
        nearest = squares if nearest is None else torch.minimum(nearest, squares)
    assert nearest is not None
    return 1 / (1 + nearest.sqrt())
