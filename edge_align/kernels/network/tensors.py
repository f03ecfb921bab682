"""A network's tensors in the workspace: square, uint8 from 0 to 127, with channels innermost.

Each lies inside a border that holds its zero point, so that a convolution needs no tests at the edges.
"""

from typing import NamedTuple

from edge_align.kernels import layout
from edge_align.kernels.file_records import LayerRecord, NetworkHeader
from edge_align.kernels.primitives.decorators import kernel
from edge_align.kernels.primitives.pointers import advance, as_pointer
from edge_align.kernels.primitives.vectors import broadcast, store
from edge_align.kernels.types import Bytes, int32, uint8


class Tensor(NamedTuple):
    first: Bytes  # The top-left pixel, inside the border.
    side: int32
    channels: int32
    pitch: int32  # Bytes from one row to the next.


@kernel
def layer_at(network: NetworkHeader, index: int) -> LayerRecord:
    return advance(as_pointer(advance(network, 1), LayerRecord), index)


@kernel
def output_layer(network: NetworkHeader) -> LayerRecord:
    """The last layer is a convolution with no ReLU and no tensor. Its int32 accumulators are read as they are."""
    return layer_at(network, network.layers - 1)


@kernel
def border_of(index: int) -> int32:
    return int32(layout.CROP_BORDER if index == 0 else 1)


@kernel
def tensor_at(network: NetworkHeader, index: int, workspace: Bytes) -> Tensor:
    layer, border = layer_at(network, index), border_of(index)
    pitch = int32((layer.side + 2 * border) * layer.channels)
    first = advance(workspace, layer.workspace_offset + border * (pitch + layer.channels))
    return Tensor(first, layer.side, layer.channels, pitch)


@kernel
def fill(start: Bytes, count: int, value: int) -> None:
    """Fill `count` bytes, rounded up to a multiple of 16."""
    for block in range(int32(int32(count + 15) >> 4)):
        store(start, 16 * block, broadcast(uint8(value), 16))


@kernel
def clear_border(tensor: Tensor) -> None:
    row_bytes = tensor.pitch - 2 * tensor.channels
    fill(advance(tensor.first, -tensor.pitch - tensor.channels), tensor.pitch + tensor.channels, 0)
    for row in range(tensor.side):
        fill(advance(tensor.first, row * tensor.pitch + row_bytes), 2 * tensor.channels, 0)
    fill(advance(tensor.first, tensor.side * tensor.pitch), row_bytes + tensor.channels, 0)
