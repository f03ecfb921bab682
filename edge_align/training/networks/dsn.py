"""The published Deep Shape Networks in PyTorch: plain, behind a spatial transformer, and as a cascade."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from edge_align.data.schemes import Scheme
from edge_align.runtime.frames import fit_frame
from edge_align.training.networks import geometry
from edge_align.training.networks.base import (
    LandmarkNetwork,
    Network,
    Tensors,
    distances,
    heatmap_loss,
    known_mean,
    reduced_precision,
    standardise,
)
from edge_align.training.networks.narrow_convolution import NarrowConv2d
from edge_align.training.shape_model import mean_shape, principal_components

SIDE, COMPONENTS = 224, 25
_KERNELS = (7, 7, 5, 5)
_VGG16_DEPTHS = (2, 2, 3, 3, 3)
_NARROW = 8  # Layers with no more channels than this start as the identity, since a dead channel would cost too much.
_END_TO_END_FROM = 0.9  # The share of training after which a transformer and its DSN learn end to end.
_INPUT_MARGIN = 1.25  # The later networks crop in frames of their own, so the input is larger than one crop.
_MILD_JITTER = 0.4
_HEATMAP_BLOCK, _HEATMAP_STRIDE = 3, 8
_HEATMAP_OFFSET = 1.5 / 8  # In cells. Strided layers without padding drop the last rows and columns.
_Channels = tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class DsnConfig:
    """The channels of each network, and what helps it to train."""

    whole: _Channels  # Within and after each of a DSN's first four blocks.
    local: _Channels  # The same for a cascade's local DSNs.
    vgg: tuple[int, ...]  # Each of the transformer's five stages, and then its dense layers.
    heatmap_weight: float  # The weight of an auxiliary loss on the third block, which exports leave out.
    local_jitter: tuple[float, float, float]  # The jitter of local crops in training: degrees, pixels, log of scale.
    mild_jitter: float = 0  # The share of crops with much less, as the first network frames most faces closely.
    batch_norm: bool = False  # After each wide convolution. Exports fold it into the weights.
    early_blocks: int = 0  # How many blocks of a DSN, and stages of the VGG16, count as `early_layers`.
    frames_eyes: bool = True  # Whether the transformer learns the eyes' frame, or the whole shape's.
    mirrors_cascade: bool = False  # Whether a cascade's answer is averaged with that for the mirrored crop.

    def scaled(self, width: float) -> "DsnConfig":
        def scale(channels: Sequence[int]) -> tuple[int, ...]:
            return tuple(max(round(each * width), 2) for each in channels)

        whole, local = (tuple(map(scale, blocks)) for blocks in (self.whole, self.local))
        return replace(self, whole=whole, local=local, vgg=scale(self.vgg))


_PUBLISHED_BLOCKS = ((64, 128), (128, 256), (256, 256), (256, 128))
PUBLISHED = DsnConfig(_PUBLISHED_BLOCKS, _PUBLISHED_BLOCKS, (64, 128, 256, 512, 512, 4096), 0, (20, 10, 0))
# The early blocks take most of the time, while the late ones need the channels.
TAPERED = DsnConfig(
    whole=((2, 4), (4, 16), (16, 48), (48, 128)),
    local=((2, 4), (4, 16), (16, 32), (32, 80)),
    vgg=(2, 4, 8, 24, 48, 96),
    heatmap_weight=0.03,
    local_jitter=(7, 14, 0.07),  # About the most that the whole-face network leaves.
    mild_jitter=0.75,
    batch_norm=True,
    early_blocks=2,
    frames_eyes=False,  # A turned head's eyes lie close together, so their frame would cut off its chin.
    mirrors_cascade=True,  # No local network refits the jaw, and this steadies it.
)


class _ChannelsLast(nn.Module):
    """Instance norm leaves the other layout, in which PyTorch's convolutions are slow."""

    def forward(self, tensor: Tensor) -> Tensor:
        return tensor.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2)


def _standardised(crops: Tensor) -> Tensor:
    """The reshape gives the single channel the strides of a channels-last tensor."""
    return standardise(crops).reshape(-1, SIDE, SIDE, 1).permute(0, 3, 1, 2)


@torch.no_grad()
def _convolution(
    inputs: int, outputs: int, kernel: tuple[int, int], stride: int = 1, padding: int = 0, batch_norm: bool = False
) -> list[nn.Module]:
    """Return a convolution and its ReLU, with He's initialisation, which a deep stack without skips needs."""
    layer = NarrowConv2d(inputs, outputs, kernel, stride, padding)
    nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    nn.init.zeros_(layer.bias)  # type: ignore[arg-type]
    if batch_norm and inputs > _NARROW:
        return [layer, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
    if stride == 1 and outputs <= _NARROW:
        # Channels beyond the input's copy it with the other sign, and the bias keeps most values above the ReLU's knee.
        layer.weight.mul_(0.1)
        for channel in range(outputs):
            layer.weight[channel, channel % inputs, kernel[0] // 2, kernel[1] // 2] += (-1) ** (channel // inputs)
        nn.init.ones_(layer.bias)  # type: ignore[arg-type]
    elif stride == 2 and outputs <= 2 * _NARROW:
        # Smooth filters with little response to a constant are near the edge detectors that these layers become.
        smooth = functional.avg_pool2d(layer.weight, 3, 1, 1)
        layer.weight.copy_(3 * (smooth - 0.9 * smooth.mean((2, 3), keepdim=True)))
    return [layer, nn.ReLU(inplace=True)]


@torch.no_grad()
def _near_zero(head: nn.Conv2d | nn.Linear) -> nn.Module:
    """Shrink the initial weights, so that the first outputs lie near the mean shape."""
    head.weight.mul_(0.05)
    nn.init.zeros_(head.bias)  # type: ignore[arg-type]
    return head


class Regressor(Network):
    """Maps a crop of the square [-reach, reach] of a frame to points in that frame, through a PCA of `shapes`."""

    def __init__(
        self, shapes: np.ndarray, channels: _Channels, reach: float, config: DsnConfig, dropout: float = 0
    ) -> None:
        super().__init__()
        blocks, inputs, convolution = [], 1, partial(_convolution, batch_norm=config.batch_norm)
        for kernel, (within, after) in zip(_KERNELS, channels, strict=True):
            layers = convolution(inputs, within, (kernel, 1)) + convolution(within, within, (1, kernel))
            layers += convolution(within, after, (kernel, kernel), 2)
            blocks.append(nn.Sequential(*layers, nn.InstanceNorm2d(after), _ChannelsLast()))
            inputs = after
        last = [layer for kernel in ((3, 1), (1, 3)) * 2 for layer in convolution(inputs, inputs, kernel)]
        self.body = nn.Sequential(*blocks, nn.Sequential(nn.Dropout(dropout), *last))
        self.head = _near_zero(nn.Conv2d(inputs, 4 + COMPONENTS, 2))
        mean = mean_shape(shapes)
        self.shape_layer = geometry.ShapeLayer(mean, principal_components(mean, shapes, COMPONENTS))
        self.heatmaps = nn.Conv2d(channels[_HEATMAP_BLOCK - 1][1], len(mean), 1)
        self.reach, self.heatmap_weight = reach, config.heatmap_weight
        self.early_layers = tuple(f"body.{index}" for index in range(config.early_blocks))
        self.losses = {"points": self._points_loss, "heatmaps": self._heatmaps_loss}

    def forward(self, crops: Tensor) -> Tensor:
        return self.heads(crops)["points"]

    def heads(self, inputs: Tensor) -> Tensors:
        with reduced_precision(inputs):
            features = self.body[:_HEATMAP_BLOCK](_standardised(inputs))
            last = self.body[_HEATMAP_BLOCK:](features)
        outputs = self.head(last.float()).flatten(1)
        heads = {"points": self.shape_layer(outputs[:, 4:], 0.3 * outputs[:, :4] + outputs.new_tensor([0, 0, 1, 0]))}
        return heads | ({"heatmaps": self.heatmaps(features.float())} if self.training and self.heatmap_weight else {})

    def _points_loss(self, heads: Tensors, targets: Tensors, progress: float) -> Tensor:
        """The published networks, which have no heatmaps, train on the L1 loss."""
        points, truth = heads["points"], targets["points"]
        if self.heatmap_weight:
            return distances(points, truth).mean()
        return known_mean((points - truth.nan_to_num()).abs().mean(2), truth[..., 0]).mean()

    def _heatmaps_loss(self, heads: Tensors, targets: Tensors, progress: float) -> Tensor:
        """Cross-entropy with a Gaussian around each point tells the early blocks where things are."""
        in_cells = targets["points"] * (SIDE / _HEATMAP_STRIDE / (2 * self.reach)) + _HEATMAP_OFFSET
        return self.heatmap_weight * heatmap_loss(heads["heatmaps"], in_cells)


class Dsn(LandmarkNetwork):
    hidden_layers = ("regressor.body",)

    def __init__(self, shapes: np.ndarray, context: float, config: DsnConfig) -> None:
        super().__init__()
        self.set_input(mean_shape(shapes), SIDE, context)
        self.regressor = Regressor(shapes, config.whole, context, config)
        self.losses = self.regressor.losses

    def heads(self, inputs: Tensor) -> Tensors:
        return self.regressor.heads(inputs)


class _Compound(LandmarkNetwork):
    """Several networks, each with its own crop of the input. They train apart, on crops framed by the true points."""

    def __init__(self, shapes: np.ndarray, context: float, config: DsnConfig) -> None:
        super().__init__()
        self.set_input(mean_shape(shapes), 320, context * _INPUT_MARGIN)
        self.reach, self.mild_jitter = context, config.mild_jitter

    def subcrop(self, inputs: Tensor, axes: Tensor | None = None) -> Tensor:
        return self.crop(inputs, axes, self.reach, SIDE)

    def jittered(self, frame: Tensor, degrees: float, pixels: float, log_scale: float) -> Tensor:
        draws = torch.rand(5, len(frame), device=frame.device)
        x, y, angle, scale = (2 * draws[:4] - 1) * torch.where(draws[4] < self.mild_jitter, _MILD_JITTER, 1)
        shift, angle = torch.stack([x, y], -1) * (2 * self.reach * pixels / SIDE), angle * math.radians(degrees)
        rotation = torch.stack([angle.cos(), angle.sin()], -1) * (scale * log_scale).exp()[:, None]
        return geometry.compose(frame, torch.cat([shift, rotation], 1))

    def loss_in_frame(self, regressor: Regressor, inputs: Tensor, truth: Tensor, frame: Tensor) -> Tensor:
        targets = {"points": geometry.transform(geometry.invert(frame), truth)}
        return regressor.loss(self.subcrop(inputs, geometry.as_axes(frame)), targets, progress=0)


class DsnWithTransformer(_Compound):
    """A VGG16 finds the affine map that rotates, scales and centres the eyes, or the whole shape."""

    hidden_layers = ("body", "regressor.body")

    def __init__(self, shapes: np.ndarray, scheme: Scheme, context: float, config: DsnConfig) -> None:
        super().__init__(shapes, context, config)
        layers: list[nn.Module] = []
        inputs, (*stages, hidden) = 1, config.vgg
        for stage, (channels, depth) in enumerate(zip(stages, _VGG16_DEPTHS, strict=True)):
            if stage == config.early_blocks:
                self.early_layers = tuple(f"body.{index}" for index in range(len(layers)))
            for _ in range(depth):
                layers += _convolution(inputs, channels, (3, 3), padding=1, batch_norm=config.batch_norm)
                inputs = channels
            layers.append(nn.MaxPool2d(2))
        dense = nn.Linear(49 * inputs, hidden), nn.ReLU(), nn.Linear(hidden, hidden), nn.ReLU()
        self.body, self.head = nn.Sequential(*layers, nn.Flatten(), *dense), _near_zero(nn.Linear(hidden, 6))
        self.regressor = Regressor(shapes, config.whole, context, config, dropout=0.05)
        eyes = [index for eye in scheme.eyes or () for index in eye]
        self.anchors = eyes if eyes and config.frames_eyes else list(range(len(self.mean)))

    def transform(self, inputs: Tensor) -> Tensor:
        """Return the (batch, 3, 2) x axis, y axis and centre of the upright frame."""
        with reduced_precision(inputs):
            features = self.body(_standardised(self.subcrop(inputs)))
        return self.head(features.float()).unflatten(1, (3, 2)) + inputs.new_tensor(geometry.IDENTITY_AXES)

    def heads(self, inputs: Tensor) -> Tensors:
        return {"points": self._points(inputs, self.transform(inputs))}

    def _points(self, inputs: Tensor, transform: Tensor) -> Tensor:
        return self.regressor(self.subcrop(inputs, transform)) @ transform[:, :2] + transform[:, 2:]

    def loss(self, inputs: Tensor, targets: Tensors, progress: float) -> Tensor:
        """The transformer keeps its own loss to the end, as a badly framed face gives it no useful gradient."""
        truth, transform = targets["points"], self.transform(inputs)
        upright = geometry.fit_frame(self.mean[self.anchors], targets["imputed_points"][:, self.anchors])
        if progress >= _END_TO_END_FROM:
            of_points = distances(self._points(inputs, transform), truth).mean()
        else:
            of_points = self.loss_in_frame(self.regressor, inputs, truth, self.jittered(upright, 10, 8, 0.08))
        return functional.l1_loss(transform, geometry.as_axes(upright)) + of_points


class DsnCascade(_Compound):
    """After a DSN for the whole shape, one for each of the scheme's parts refits it, in an upright crop."""

    windows: Tensor

    def __init__(self, shapes: np.ndarray, groups: Sequence[Sequence[int]], context: float, config: DsnConfig) -> None:
        super().__init__(shapes, context, config)
        self.groups, self.jitter = [list(group) for group in groups], config.local_jitter
        self.averages_mirror_image = config.mirrors_cascade
        self.regressor = Regressor(shapes, config.whole, context, config)
        mean = mean_shape(shapes)
        # Where each point lies among the whole-face network's points, followed by the local ones'.
        refitted = {index: position for position, index in enumerate(chain(*groups), len(mean))}
        self.order = [refitted.get(index, index) for index in range(len(mean))]
        x_axes = fit_frame(mean, shapes)[1]
        # A part's frame is at its centre, rotated as the whole is, and as large as the part.
        sizes = [max(float(abs(mean[group] - mean[group].mean()).max()), 0.1) * 1.6 / context for group in self.groups]
        self.register_buffer("windows", torch.tensor(sizes))
        self.locals = nn.ModuleList()
        for group, size in zip(self.groups, sizes, strict=True):
            part = (shapes[:, group] - shapes[:, group].mean(1, keepdims=True)) / (size * x_axes[:, None])
            self.locals.append(Regressor(part, config.local, context, config))
        self.hidden_layers = ("regressor.body", *(f"locals.{index}.body" for index in range(len(self.locals))))

    def share_early_blocks(self) -> None:
        """Start each local network from the whole-face one's edge filters, where their channels agree."""
        for local in self.locals:
            for own, trained in zip(local.get_submodule("body").children(), self.regressor.body, strict=True):
                if [each.shape for each in own.parameters()] != [each.shape for each in trained.parameters()]:
                    break
                own.load_state_dict(trained.state_dict())

    def part_frames(self, shape: Tensor) -> list[Tensor]:
        x_axis = geometry.fit_frame(self.mean, shape)[:, 2:]
        return [
            torch.cat([shape[:, group].mean(1), x_axis * self.windows[index]], 1)
            for index, group in enumerate(self.groups)
        ]

    def heads(self, inputs: Tensor) -> Tensors:
        found = [self.regressor(self.subcrop(inputs))]
        for local, frame in zip(self.locals, self.part_frames(found[0]), strict=True):
            found.append(geometry.transform(frame, local(self.subcrop(inputs, geometry.as_axes(frame)))))
        return {"points": torch.cat(found, 1)[:, self.order]}

    def loss(self, inputs: Tensor, targets: Tensors, progress: float) -> Tensor:
        truth = targets["points"]
        pieces = zip(self.locals, self.groups, self.part_frames(targets["imputed_points"]), strict=True)
        losses = [
            self.loss_in_frame(cast(Regressor, local), inputs, truth[:, group], self.jittered(frame, *self.jitter))
            for local, group, frame in pieces
        ]
        if self.regressor.training:  # Not if it is frozen.
            losses.append(self.regressor.loss(self.subcrop(inputs), targets, progress))
        return torch.stack(losses).sum()
