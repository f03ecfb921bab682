"""A convolution that trains quickly on a CPU when it has only a few channels."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_VECTOR_CHANNELS = 16  # With fewer than this, oneDNN leaves most vector lanes idle and runs up to 7 times slower.
_MOST_PIXELS = 8


class NarrowConv2d(nn.Conv2d):
    """`nn.Conv2d`, with the same weights and results.

    In training, each run of neighbouring pixels in a row is treated as one pixel with that many times the channels,
    and the weights are spread to match (a block Toeplitz matrix). In evaluation, and so in exports, it is unchanged.
    """

    def forward(self, tensor: Tensor) -> Tensor:
        if not self.training or tensor.is_cuda or self.in_channels >= _VECTOR_CHANNELS:
            return super().forward(tensor)
        columns, (down, across) = self.kernel_size[1], self.stride
        above, left = map(int, self.padding)
        pixels_out = min(-(-_VECTOR_CHANNELS // min(self.in_channels * across, self.out_channels)), _MOST_PIXELS)
        pixels_in = pixels_out * across
        taps = -(-((pixels_out - 1) * across + columns) // pixels_in)

        count, _, height, width = tensor.shape
        width_out = (width + 2 * left - columns) // across + 1
        runs = -(-width_out // pixels_out) + taps - 1
        padded = functional.pad(tensor.permute(0, 2, 3, 1), (0, 0, left, runs * pixels_in - width - left))
        packed = padded.reshape(count, height, runs, -1).permute(0, 3, 1, 2)

        shifts = range(0, pixels_in, across)
        spread = torch.cat([functional.pad(self.weight, (by, taps * pixels_in - columns - by)) for by in shifts])
        weight = spread.unflatten(3, (taps, pixels_in)).permute(0, 2, 3, 4, 1).flatten(3).permute(0, 3, 1, 2)
        bias = None if self.bias is None else self.bias.repeat(pixels_out)
        result = functional.conv2d(packed, weight, bias, (down, 1), (above, 0)).permute(0, 2, 3, 1)
        return result.reshape(count, result.shape[1], -1, self.out_channels)[:, :, :width_out].permute(0, 3, 1, 2)
