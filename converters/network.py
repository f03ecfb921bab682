"""Our int8 engine's networks as NumPy arrays, which every converter starts from.

Each tensor is scaled so that its range is 0 to 127. Quantising it is then only rounding, and needs no data.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from edge_align.kernels.layout import BOUNDED_RUN, INPUT_STEPS_PER_SIGMA, MAX_ACTIVATION, MAX_WEIGHT_SUM, Opcode
from edge_align.runtime.decoder import Decoder
from edge_align.runtime.graph_aligner import Convention


class Layer(NamedTuple):
    """One operation. Tensor 0 is the crop, and each layer makes the next. See `file_records.LayerRecord`."""

    source: int
    skip: int
    rows: int
    columns: int
    stride: int
    side: int
    channels: int
    opcode: int = Opcode.CONVOLUTION

    @property
    def padding(self) -> tuple[int, int]:
        return (self.rows - self.stride + 1) // 2, (self.columns - self.stride + 1) // 2


@dataclass(frozen=True)
class Filters:
    weights: np.ndarray  # (outputs, rows, columns, inputs)
    biases: np.ndarray
    skip_gain: float = 0.0

    def quantised(self, bounded: bool = True) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each output channel's scale, and its int8 weights and int32 bias in units of that scale."""
        # Where the weights are near zero, the scale still keeps the bias and the skip's weight in range.
        least = np.maximum((abs(self.biases) + 1) / 2**22, self.skip_gain / 2**14)
        largest, room = abs(self.weights).max((1, 2, 3)), MAX_WEIGHT_SUM - 2  # Rounding 4 weights may add 2.
        # The largest weight is a whole number of steps, so that a stored channel nearly always keeps its scale.
        steps = np.floor(room * largest / np.maximum(largest_sums(self.weights), 1e-30)) if bounded else 127
        scales = np.maximum(largest / np.clip(steps, 1, 127), least)
        # The skip's gain is made a whole multiple of the scale, so that it adds exactly.
        skip_weights = np.floor(self.skip_gain / scales)
        scales = np.where(skip_weights > 0, self.skip_gain / np.maximum(skip_weights, 1), scales).astype(np.float32)
        weights = (self.weights / scales[:, None, None, None]).round()
        return scales, weights.astype(np.int8), (self.biases / scales).round().astype(np.int32)

    def quantised_for(self, input_scale: float) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """As TFLite and ONNX store them: the int8 weights, their scales, the int32 biases and their scales."""
        scales, weights, _ = replace(self, skip_gain=0).quantised(bounded=False)
        bias_scales = scales * np.float32(input_scale)
        return weights, scales, (self.biases / bias_scales).round().astype(np.int32), bias_scales


def largest_sums(weights: np.ndarray) -> np.ndarray:
    """Return each output channel's largest sum of the weights of one sign that a 16-bit accumulator may meet.

    Of a run of 8 weights, ARM sums the even or the odd ones, and x86 the first or the second pair of each 4.
    """
    rows = weights.reshape(*weights.shape[:2], -1).astype(float)
    runs = np.pad(rows, [(0, 0), (0, 0), (0, -rows.shape[2] % BOUNDED_RUN)]).reshape(len(rows), -1, 2, 2, 2)
    by_sign = np.concatenate([runs, -runs], 1).clip(0).sum(2)
    return np.maximum(by_sign.sum(2), by_sign.sum(3)).max((1, 2))


def branch_quantisation(maximum: float, skip_maximum: float) -> tuple[float, int]:
    """The uint8 scale and zero point of a convolution's output, to which a skip is yet to be added before the ReLU."""
    scale = (maximum + skip_maximum) / 255
    return scale, round(skip_maximum / scale)


@dataclass(frozen=True)
class ConvNet(ABC):
    """Hidden layers. A subclass adds the output layer, which reads the last of them."""

    side: int
    layers: tuple[Layer, ...]
    filters: tuple[Filters, ...]

    def calibrated(self, ranges: list[np.ndarray]) -> Self:
        """The same function, rescaled so that these maxima of each layer's channels become MAX_ACTIVATION.

        Tensors that skips join share their channels' proportions, as TFLite has one scale for a whole addend.
        """
        family = list(range(len(self.layers)))
        for index, layer in enumerate(self.layers):
            family[index] = family[layer.skip - 1] if layer.skip else index
        relative = [np.maximum(maxima / (maxima.max() + 1e-12), 0.02) for maxima in ranges]
        units = [np.ones(1)]
        for index, maxima in enumerate(ranges):
            profile = np.max([each for each, group in zip(relative, family, strict=True) if group == family[index]], 0)
            units.append(profile * max((maxima / profile).max(), 1e-6) / MAX_ACTIVATION)
        return self._rescaled(units)

    def with_plain_skips(self) -> tuple[Self, list[float]]:
        """Return the same function as other runtimes want it, and each of its tensors' maxima.

        It takes a standardised crop, and adds its skips as they are.
        """
        units = [INPUT_STEPS_PER_SIGMA]
        for layer, each in zip(self.layers, self.filters, strict=True):
            units.append(units[layer.skip] * each.skip_gain if layer.skip else INPUT_STEPS_PER_SIGMA)
        channels = [1, *(layer.channels for layer in self.layers)]
        return self._rescaled(list(map(np.full, channels, units))), [MAX_ACTIVATION / unit for unit in units]

    def _rescaled(self, units: list[np.ndarray]) -> Self:
        """The same function, with each channel of each tensor divided by its entry in `units`."""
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

    def convention(self, kept: list[int] | None) -> Convention:
        in_view = self.decoder.heads.get("in_view")
        context, mean = self.decoder.context, self.decoder.mean
        logit, profiles = in_view.start if in_view else None, "visibility" in self.decoder.heads
        return Convention(context, self.passes, mean, kept=kept, in_view=logit, profiles=profiles)

    def _with_head_for(self, units: list[np.ndarray]) -> Self:
        dense, summary = self.decoder.dense.copy(), units[self.summary]
        dense[-1 - len(summary) : -1] *= summary[:, None]
        heatmaps = (self.decoder.heatmaps * units[-1][:, None]).astype(np.float32)
        return replace(self, decoder=replace(self.decoder, heatmaps=heatmaps, dense=dense))


@dataclass(frozen=True)
class DetectorStage(ConvNet):
    """The proposal network or the refinement network."""

    head: np.ndarray  # (channels + 1, 4): to each cell's logit, and its box's x, y and log size. The biases are last.

    def _with_head_for(self, units: list[np.ndarray]) -> Self:
        return replace(self, head=self.head * np.append(units[-1], 1)[:, None])
