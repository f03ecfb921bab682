"""A convolution that trains quickly on a CPU when it has only a few channels."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from edge_align.kernels.primitives.decorators import kernel
from edge_align.kernels.primitives.pointers import advance, data_of
from edge_align.kernels.primitives.vectors import Vector, broadcast, load, store
from edge_align.kernels.types import Floats
from edge_align.parallel import share_out
from edge_align.training.compiling import loop

_VECTOR_CHANNELS = 16  # With fewer than this, oneDNN leaves most vector lanes idle and runs up to 7 times slower.
_MOST_PIXELS = 8
_TILE_PIXELS, _TILE_CHANNELS = 16, 4  # Their sums fill half of AVX2's registers.
_Pair = tuple[int, int]


class NarrowConv2d(nn.Conv2d):
    """`nn.Conv2d`, with the same weights and results.

    It differs only in training on a CPU. In evaluation, and so in exports, it is unchanged.
    """

    def forward(self, tensor: Tensor) -> Tensor:
        if not (self.training and tensor.is_cpu) or self.in_channels >= _VECTOR_CHANNELS:
            return super().forward(tensor)
        (rows, columns), (down, across), (above, left) = self.kernel_size, self.stride, map(int, self.padding)
        size = (tensor.shape[2] + 2 * above - rows) // down + 1, (tensor.shape[3] + 2 * left - columns) // across + 1
        if size[1] < _TILE_PIXELS or any(each.requires_grad for each in (tensor, *self.parameters())):
            return self._packed(tensor, size[1])
        return self._direct(tensor, size)

    def _direct(self, tensor: Tensor, size: tuple[int, int]) -> Tensor:
        """With no gradient to work out, vectors can run along the rows of each channel, and waste no lanes."""
        biases = torch.zeros(self.out_channels) if self.bias is None else self.bias
        spare = -self.out_channels % _TILE_CHANNELS
        table = functional.pad(torch.cat([self.weight.flatten(1).T, biases[None]]), (0, spare)).contiguous().numpy()
        sources, out = tensor.float().contiguous().numpy(), torch.empty(len(tensor), self.out_channels, *size)
        geometry = self.kernel_size, self.stride, self.padding
        share_out(lambda some: _convolve(sources[some], table, *geometry, out.numpy()[some]), len(tensor), 8)
        return out

    def _packed(self, tensor: Tensor, width_out: int) -> Tensor:
        """Each run of neighbouring pixels in a row is treated as one pixel with that many times the channels, and the
        weights are spread to match (a block Toeplitz matrix).
        """
        columns, (down, across) = self.kernel_size[1], self.stride
        above, left = map(int, self.padding)
        pixels_out = min(-(-_VECTOR_CHANNELS // min(self.in_channels * across, self.out_channels)), _MOST_PIXELS)
        pixels_in = pixels_out * across
        taps = -(-((pixels_out - 1) * across + columns) // pixels_in)

        count, _, height, width = tensor.shape
        runs = -(-width_out // pixels_out) + taps - 1
        padded = functional.pad(tensor.permute(0, 2, 3, 1), (0, 0, left, runs * pixels_in - width - left))
        packed = padded.reshape(count, height, runs, -1).permute(0, 3, 1, 2)

        shifts = range(0, pixels_in, across)
        spread = torch.cat([functional.pad(self.weight, (by, taps * pixels_in - columns - by)) for by in shifts])
        weight = spread.unflatten(3, (taps, pixels_in)).permute(0, 2, 3, 4, 1).flatten(3).permute(0, 3, 1, 2)
        bias = None if self.bias is None else self.bias.repeat(pixels_out)
        result = functional.conv2d(packed, weight, bias, (down, 1), (above, 0)).permute(0, 2, 3, 1)
        return result.reshape(count, result.shape[1], -1, self.out_channels)[:, :, :width_out].permute(0, 3, 1, 2)


@loop
def _convolve(
    sources: np.ndarray, table: np.ndarray, size: _Pair, stride: _Pair, padding: _Pair, out: np.ndarray
) -> None:
    """Tensors are float32 (samples, channels, rows, columns), and `out` is at least a tile wide.

    `table` has a row of weights for each input channel, row and column of the kernel, and then one of biases. Its
    columns are the output channels, padded to whole tiles.
    """
    (_, inputs, height, width), (_, outputs, height_out, width_out) = sources.shape, out.shape
    # Each row is split by column modulo the stride, so that the inputs of neighbouring outputs are neighbours too.
    phases, pitch = stride[1], -(-(width + 2 * padding[1]) // stride[1])
    planes, offsets = (
        np.zeros((inputs, height + 2 * padding[0], phases, pitch), np.float32),
        np.empty(len(table) - 1, np.int64),
    )
    for tap, (channel, row, column) in enumerate(np.ndindex(inputs, size[0], size[1])):
        offsets[tap] = ((channel * planes.shape[1] + row) * phases + column % phases) * pitch + column // phases
    for sample in range(len(sources)):
        for channel, row, phase in np.ndindex(inputs, height, phases):
            skipped = (padding[1] + phases - 1 - phase) // phases
            source, first = sources[sample, channel, row], skipped * phases + phase - padding[1]
            target = planes[channel, padding[0] + row, phase, skipped:]
            for index in range((width - first + phases - 1) // phases):
                target[index] = source[np.uint64(first + index * phases)]
        for row, tile, group in np.ndindex(height_out, -(-width_out // _TILE_PIXELS), table.shape[1] // _TILE_CHANNELS):
            column, channel = min(tile * _TILE_PIXELS, width_out - _TILE_PIXELS), group * _TILE_CHANNELS
            corner = advance(data_of(planes), row * stride[0] * phases * pitch + column)
            sums = _tile(corner, offsets, advance(data_of(table), channel), table.shape[1])
            for each in range(min(_TILE_CHANNELS, outputs - channel)):
                store(
                    data_of(out),
                    ((sample * outputs + channel + each) * height_out + row) * width_out + column,
                    sums[each],
                )


@kernel
def _tile(corner: Floats, offsets: np.ndarray, weights: Floats, pitch: int) -> tuple[Vector, ...]:
    """Return the sums of `_TILE_CHANNELS` output channels, whose weights begin each row of the table."""
    biases = advance(weights, len(offsets) * pitch)
    a, b = broadcast(biases[0], _TILE_PIXELS), broadcast(biases[1], _TILE_PIXELS)
    c, d = broadcast(biases[2], _TILE_PIXELS), broadcast(biases[3], _TILE_PIXELS)
    for tap in range(len(offsets)):
        pixels, own = load(corner, offsets[tap], _TILE_PIXELS), advance(weights, tap * pitch)
        a, b, c, d = a + pixels * own[0], b + pixels * own[1], c + pixels * own[2], d + pixels * own[3]
    return a, b, c, d
