"""Running a network's hidden layers on a crop. The slim networks and the detector share this.

From its first cache line, the workspace holds the tensors and then a scratch area, for the crop or for accumulators.
"""

from edge_align.kernels import layout
from edge_align.kernels.file_records import NetworkHeader
from edge_align.kernels.layout import Opcode
from edge_align.kernels.network.convolution import BAND_PIXELS, MAX_REGISTER_TILE, convolve
from edge_align.kernels.network.tensors import Tensor, fill, layer_at, output_layer, tensor_at
from edge_align.kernels.primitives.decorators import kernel, separate_kernel
from edge_align.kernels.primitives.pointers import address, advance, at_offset
from edge_align.kernels.primitives.vectors import broadcast, clamp, convert, load, square_root, store, sum_lanes
from edge_align.kernels.types import Bytes, Pointer, float32, int32, int64, uint8, uint16, uint64

_CACHE_LINE = 64


@kernel
def scratch_bytes(network: NetworkHeader) -> int32:
    """Enough for the crop, for a band's accumulators, or for 16 channels of the output layer's."""
    side, cells = layer_at(network, 0).side, output_layer(network).side
    pixels = max(int64(cells * cells), int64(BAND_PIXELS)) + MAX_REGISTER_TILE
    return int32(max(4 * layout.CHANNEL_BLOCK * pixels, int64(2 * side * side)))


@kernel
def layers_bytes(network: NetworkHeader) -> int32:
    return int32(_CACHE_LINE + network.tensor_bytes + scratch_bytes(network))


@kernel
def on_cache_line(workspace: Bytes) -> Bytes:
    return advance(workspace, int32(uint64(0) - address(workspace) & uint64(_CACHE_LINE - 1)))


@kernel
def scratch_of(network: NetworkHeader, workspace: Bytes) -> Pointer[int32]:
    return at_offset(workspace, network.tensor_bytes, int32)


@separate_kernel
def quantise_input(crop: Pointer[uint16], tensor: Tensor) -> None:
    """Standardise a (side, side) crop to zero mean and unit variance, and write it to the input tensor."""
    count, sums, out = int32(tensor.side * tensor.side), broadcast(int32(0), 16), tensor.first
    for block in range(int32(count >> 4)):
        sums += convert(load(crop, 16 * block, 16), int32)
    mean, squares = float32(sum_lanes(sums)) / float32(count), broadcast(float32(0), 16)
    for block in range(int32(count >> 4)):
        centred = convert(convert(load(crop, 16 * block, 16), int32), float32) - mean
        squares += centred * centred
    sigma = square_root(sum_lanes(squares) / float32(count)) + float32(layout.CROP_UNIT)  # Keeps a flat crop flat.
    gain = float32(layout.INPUT_STEPS_PER_SIGMA) / sigma
    bias = float32(layout.INPUT_ZERO_POINT + 0.5) - mean * gain
    for _ in range(tensor.side):
        for block in range(int32(tensor.side >> 4)):
            values = convert(convert(convert(load(crop, 16 * block, 16), int32), float32) * gain + bias, int32)
            store(out, 16 * block, convert(clamp(values, 0, layout.MAX_ACTIVATION), uint8))
        crop, out = advance(crop, tensor.side), advance(out, tensor.pitch)


@separate_kernel
def run_layers(network: NetworkHeader, crop: Pointer[uint16], workspace: Bytes) -> None:
    """Make every tensor. `workspace` is on a cache line, and the crop may lie in its scratch area."""
    tensor, with_border = tensor_at(network, 0, workspace), advance(workspace, layer_at(network, 0).workspace_offset)
    fill(with_border, tensor.pitch * tensor.pitch, layout.INPUT_ZERO_POINT)
    quantise_input(crop, tensor)
    for index in range(1, network.layers - 1):
        # The kernels' dispatch, with one branch for each opcode. `validation.layer_is_valid` has its counterpart.
        if layer_at(network, index).opcode == Opcode.CONVOLUTION:
            convolve(network, int32(index), workspace, scratch_of(network, workspace))
