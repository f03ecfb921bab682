"""The published Deep Shape Networks in PyTorch: plain, behind a spatial transformer, and as a cascade."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from edge_align.data.schemes import Scheme
from edge_align.training.networks import parts
from edge_align.training.networks.shape_model import mean_shape, principal_components

SIDE, COMPONENTS = 224, 25
_BLOCKS = ((7, 64, 128), (7, 128, 256), (5, 256, 256), (5, 256, 128))  # Kernel, and channels within and after.
_VGG16 = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))
_UNMOVED = ((1, 0), (0, 1), (0, 0))
_TOGETHER_FROM = 0.8  # The share of training after which a transformer and its DSN learn end to end.
_VIEW_MARGIN = 1.25  # The later networks look through frames of their own, so the view is larger than a crop.


class _ChannelsLast(nn.Module):
    """Instance norm leaves the other layout, in which PyTorch's convolutions are slow."""

    def forward(self, tensor: Tensor) -> Tensor:
        return tensor.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2)


def _scaled(channels: int, width: float) -> int:
    return max(round(channels * width), 4)


def _standardised(crops: Tensor) -> Tensor:
    """With strides that say channels-last."""
    return parts.standardise(crops).reshape(-1, SIDE, SIDE, 1).permute(0, 3, 1, 2)


def _initialised(layers: nn.Sequential) -> nn.Sequential:
    """With no batch norm, a deep stack needs He's gain. The last layer starts near 0, and the answer near the mean."""
    weighted = [layer for layer in layers if isinstance(layer, nn.Conv2d | nn.Linear)]
    for layer in weighted:
        nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
        nn.init.zeros_(layer.bias)  # type: ignore[arg-type]
    weighted[-1].weight.data *= 0.05
    return layers


class Regressor(nn.Module):
    """A 224 x 224 crop to points in its frame, through a PCA of `shapes`."""

    def __init__(self, shapes: np.ndarray, width: float, dropout: float = 0.0) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        inputs = 1
        for kernel, within, after in _BLOCKS:
            within, after = _scaled(within, width), _scaled(after, width)
            layers += [
                nn.Conv2d(inputs, within, (kernel, 1)),
                nn.ReLU(inplace=True),
                nn.Conv2d(within, within, (1, kernel)),
                nn.ReLU(inplace=True),
            ]
            layers += [
                nn.Conv2d(within, after, kernel, 2),
                nn.ReLU(inplace=True),
                nn.InstanceNorm2d(after),
                _ChannelsLast(),
                nn.Dropout(dropout),
            ]
            inputs = after
        for shape in ((3, 1), (1, 3)) * 2:
            layers += [nn.Conv2d(inputs, inputs, shape), nn.ReLU(inplace=True)]
        stack = _initialised(nn.Sequential(*layers, nn.Conv2d(inputs, 4 + COMPONENTS, 2)))
        self.body, self.head = stack[:-1], stack[-1]
        mean = mean_shape(shapes)
        self.shape_layer = parts.ShapeLayer(mean, principal_components(mean, shapes, COMPONENTS))

    def forward(self, crops: Tensor) -> Tensor:
        with parts.reduced_precision(crops):
            features = self.body(_standardised(crops))
        outputs = self.head(features.float()).flatten(1)
        return self.shape_layer(outputs[:, 4:], 0.3 * outputs[:, :4] + outputs.new_tensor([0, 0, 1, 0]))


class Dsn(parts.Network):
    def __init__(self, shapes: np.ndarray, context: float, width: float) -> None:
        super().__init__()
        self.look_at(mean_shape(shapes), SIDE, context)
        self.regressor = Regressor(shapes, width)

    def forward(self, views: Tensor) -> Tensor:
        return self.regressor(views)

    def loss(self, views: Tensor, truth: Tensor, lost: Tensor, done: float) -> Tensor:
        return functional.l1_loss(self(views), truth)


class _Compound(parts.Network):
    """Several networks, each with a crop of one view."""

    def __init__(self, shapes: np.ndarray, context: float) -> None:
        super().__init__()
        self.look_at(mean_shape(shapes), 320, context * _VIEW_MARGIN)
        self.reach = context

    def crop(self, views: Tensor, axes: Tensor | None = None) -> Tensor:
        axes = views.new_tensor([_UNMOVED]).expand(views.shape[0], 3, 2) if axes is None else axes
        return parts.resample(views, axes * views.new_tensor([[self.reach], [self.reach], [1]]) / self.context, SIDE)

    def shaken(self, frame: Tensor, degrees: float, pixels: float) -> Tensor:
        x, y, angle = (2 * torch.rand(3, len(frame), device=frame.device) - 1).unbind()
        shift, angle = torch.stack([x, y], -1) * (2 * self.reach * pixels / SIDE), angle * math.radians(degrees)
        return _compose(frame, torch.cat([shift, torch.stack([angle.cos(), angle.sin()], -1)], 1))


class DsnWithTransformer(_Compound):
    """A VGG16 finds the affine map that levels, scales and centres the eyes, or the whole shape if it has none."""

    def __init__(self, shapes: np.ndarray, scheme: Scheme, context: float, width: float) -> None:
        super().__init__(shapes, context)
        layers: list[nn.Module] = []
        inputs, hidden = 1, _scaled(4096, width)
        for channels, count in _VGG16:
            for _ in range(count):
                layers += [nn.Conv2d(inputs, _scaled(channels, width), 3, padding=1), nn.ReLU(inplace=True)]
                inputs = _scaled(channels, width)
            layers.append(nn.MaxPool2d(2))
        layers += [
            nn.Flatten(),
            nn.Linear(49 * inputs, hidden),
            nn.ReLU(inplace=True),
            nn.Linear(hidden, hidden),
            nn.ReLU(inplace=True),
        ]
        stack = _initialised(nn.Sequential(*layers, nn.Linear(hidden, 6)))
        self.body, self.head = stack[:-1], stack[-1]
        self.regressor = Regressor(shapes, width, dropout=0.05)
        self.anchors = [index for eye in scheme.eyes or [range(len(self.mean))] for index in eye]

    def transform(self, views: Tensor) -> Tensor:
        """(faces, 3, 2): where the levelled frame's x axis, y axis and origin lie."""
        with parts.reduced_precision(views):
            features = self.body(_standardised(self.crop(views)))
        return self.head(features.float()).unflatten(1, (3, 2)) + views.new_tensor(_UNMOVED)

    def through(self, views: Tensor, transform: Tensor) -> Tensor:
        return self.regressor(self.crop(views, transform)) @ transform[:, :2] + transform[:, 2:]

    def forward(self, views: Tensor) -> Tensor:
        return self.through(views, self.transform(views))

    def loss(self, views: Tensor, truth: Tensor, lost: Tensor, done: float) -> Tensor:
        if done >= _TOGETHER_FROM:
            return functional.l1_loss(self(views), truth)
        level = parts.fit_frame(self.mean[self.anchors], truth[:, self.anchors])
        points = self.through(views, parts.as_axes(self.shaken(level, 10, 0)))
        return functional.l1_loss(self.transform(views), parts.as_axes(level)) + functional.l1_loss(points, truth)


class DsnCascade(_Compound):
    """After a DSN for the whole shape, one for each of the scheme's parts refits it, levelled."""

    windows: Tensor

    def __init__(self, shapes: np.ndarray, groups: Sequence[Sequence[int]], context: float, width: float) -> None:
        super().__init__(shapes, context)
        self.groups = [list(group) for group in groups]
        self.whole = Regressor(shapes, width)
        mean = mean_shape(shapes)
        turns = (shapes - shapes.mean(1, keepdims=True)) @ (mean - mean.mean()).conj() / (len(mean) * mean.var())
        # A part's frame is at its centre, turned as the whole is, and as large as the part.
        sizes = [max(float(abs(mean[group] - mean[group].mean()).max()), 0.1) * 1.6 / context for group in self.groups]
        self.register_buffer("windows", torch.tensor(sizes))
        self.locals = nn.ModuleList(
            Regressor((shapes[:, group] - shapes[:, group].mean(1, keepdims=True)) / (size * turns[:, None]), width)
            for group, size in zip(self.groups, sizes, strict=True)
        )

    def part_frames(self, shape: Tensor) -> list[Tensor]:
        turn = parts.fit_frame(self.mean, shape)[:, 2:]
        return [
            torch.cat([shape[:, group].mean(1), turn * self.windows[index]], 1)
            for index, group in enumerate(self.groups)
        ]

    def forward(self, views: Tensor) -> Tensor:
        whole = self.whole(self.crop(views))
        pieces = zip(self.locals, self.part_frames(whole), strict=True)
        found = torch.cat(
            [whole, *(parts.place(frame, local(self.crop(views, parts.as_axes(frame)))) for local, frame in pieces)], 1
        )
        refitted = {index: place for place, index in enumerate(sum(self.groups, []), len(self.mean))}  # noqa: RUF017
        return found[:, [refitted.get(index, index) for index in range(len(self.mean))]]

    def loss(self, views: Tensor, truth: Tensor, lost: Tensor, done: float) -> Tensor:
        total = functional.l1_loss(self.whole(self.crop(views)), truth)
        for local, group, exact in zip(self.locals, self.groups, self.part_frames(truth), strict=True):
            frame = self.shaken(exact, 20, 10)
            total = total + functional.l1_loss(
                parts.place(frame, local(self.crop(views, parts.as_axes(frame)))), truth[:, group]
            )
        return total


def _compose(outer: Tensor, inner: Tensor) -> Tensor:
    centre = parts.place(outer, inner[:, None, :2])[:, 0]
    return torch.cat([centre, parts.place(outer, inner[:, None, 2:])[:, 0] - outer[:, :2]], 1)
