"""Our int8 engine's networks as NumPy arrays, which every converter starts from.

Each tensor is scaled so that its range is the levels 0 to 127. Quantising it is then only rounding, and needs no data.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from edge_align.kernels.layout import INPUT_STEPS_PER_SIGMA, MAX_ACTIVATION
from edge_align.runtime.decoder import Decoder


class Layer(NamedTuple):
    """A convolution and a ReLU. Tensor 0 is the crop, and each layer makes the next."""

    source: int
    skip: int  # A tensor that is enlarged to this one's size and added before the ReLU; 0 for none.
    rows: int
    columns: int
    stride: int
    side: int
    channels: int

    @property
    def padding(self) -> tuple[int, int]:
        return (self.rows - self.stride + 1) // 2, (self.columns - self.stride + 1) // 2


@dataclass(frozen=True)
class Filters:
    weights: np.ndarray  # (outputs, rows, columns, inputs)
    biases: np.ndarray
    skip_gain: float = 0.0

    def quantised(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each output's step, and its int8 weights and int32 bias counted in that step."""
        # Where weights have withered, the step still keeps the bias and the skip's weight in range.
        least = np.maximum((abs(self.biases) + 1) / 2**22, self.skip_gain / 2**14)
        steps = np.maximum(abs(self.weights).max((1, 2, 3)) / 127, least)
        # A whole number of steps makes the skip's gain, so that it adds exactly.
        skip_steps = np.floor(self.skip_gain / steps)
        steps = np.where(skip_steps > 0, self.skip_gain / np.maximum(skip_steps, 1), steps).astype(np.float32)
        weights = (self.weights / steps[:, None, None, None]).round()
        return steps, weights.astype(np.int8), (self.biases / steps).round().astype(np.int32)


def branch_levels(top: float, skip_top: float) -> tuple[float, int]:
    """The step and the zero of 256 levels that hold all that matters of a sum to which a skip is yet to be added."""
    step = (top + skip_top) / 255
    return step, round(skip_top / step)


@dataclass(frozen=True)
class ConvNet(ABC):
    """Layers, and a head that reads the last of them."""

    side: int
    layers: tuple[Layer, ...]
    filters: tuple[Filters, ...]

    def calibrated(self, ranges: list[np.ndarray]) -> Self:
        """The same function, with these tops of each layer's channels moved to the top level.

        Tensors that skips join share their channels' proportions, as TFLite has one scale for a whole addend.
        """
        family = list(range(len(self.layers)))
        for index, layer in enumerate(self.layers):
            family[index] = family[layer.skip - 1] if layer.skip else index
        relative = [np.maximum(tops / (tops.max() + 1e-12), 0.02) for tops in ranges]
        units = [np.ones(1)]
        for index, tops in enumerate(ranges):
            profile = np.max([each for each, kin in zip(relative, family, strict=True) if kin == family[index]], 0)
            units.append(profile * max((tops / profile).max(), 1e-6) / MAX_ACTIVATION)
        return self._rescaled(units)

    def with_plain_skips(self) -> tuple[Self, list[float]]:
        """The same function as other runtimes want it, and the top of each of its tensors.

        It takes a standardised crop, and adds its skips as they are.
        """
        units = [INPUT_STEPS_PER_SIGMA]
        for layer, each in zip(self.layers, self.filters, strict=True):
            units.append(units[layer.skip] * each.skip_gain if layer.skip else INPUT_STEPS_PER_SIGMA)
        channels = [1, *(layer.channels for layer in self.layers)]
        return self._rescaled(list(map(np.full, channels, units))), [MAX_ACTIVATION / unit for unit in units]

    def _rescaled(self, units: list[np.ndarray]) -> Self:
        """With each channel of each tensor counted in these of its present units."""
        filters = tuple(
            Filters(
                each.weights * units[layer.source] / unit[:, None, None, None],
                each.biases / unit,
                each.skip_gain * float(units[layer.skip][0] / unit[0]),
            )
            for layer, each, unit in zip(self.layers, self.filters, units[1:], strict=True)
        )
        return replace(self, filters=filters)._with_head_for(units)

    @abstractmethod
    def _with_head_for(self, units: list[np.ndarray]) -> Self: ...


@dataclass(frozen=True)
class SlimModel(ConvNet):
    passes: int
    summary: int  # The 1 x 1 tensor that the dense layer reads.
    decoder: Decoder

    def _with_head_for(self, units: list[np.ndarray]) -> Self:
        dense, summary = self.decoder.dense.copy(), units[self.summary]
        dense[-1 - len(summary) : -1] *= summary[:, None]
        heatmaps = (self.decoder.heatmaps * units[-1][:, None]).astype(np.float32)
        return replace(self, decoder=replace(self.decoder, heatmaps=heatmaps, dense=dense))


@dataclass(frozen=True)
class DetectorStage(ConvNet):
    """One of the detector's two networks."""

    head: np.ndarray  # (channels + 1, 4): to each cell's logit, and its box's x, y and log size. The biases are last.

    def _with_head_for(self, units: list[np.ndarray]) -> Self:
        return replace(self, head=self.head * np.append(units[-1], 1)[:, None])
