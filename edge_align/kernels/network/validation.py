"""Validation of a network's section. What passes cannot make the kernels read or write out of bounds."""

from ctypes import sizeof

from edge_align.kernels import layout
from edge_align.kernels.file_records import HeadEntry, LayerRecord, NetworkHeader
from edge_align.kernels.landmarks.shapes import padded
from edge_align.kernels.layout import Opcode
from edge_align.kernels.model.container import MAX_FLOAT, fits, floats_fit, in_blocks
from edge_align.kernels.network.convolution import padding_of, row_bytes_of
from edge_align.kernels.network.decoding import feature_count
from edge_align.kernels.network.layers import layers_bytes
from edge_align.kernels.network.tensors import border_of, layer_at, output_layer
from edge_align.kernels.primitives.decorators import kernel, separate_kernel
from edge_align.kernels.primitives.pointers import advance
from edge_align.kernels.records import Heads, Model
from edge_align.kernels.types import float32, int32, int64, uint32

_HEADER_BYTES, _LAYER_BYTES, _HEAD_BYTES = sizeof(NetworkHeader), sizeof(LayerRecord), sizeof(HeadEntry)
_MAX_FILTER_SIDE, _LOG_ERROR = 16, Heads.log_error.offset  # type: ignore[attr-defined]


@kernel
def tensor_fits(network: NetworkHeader, index: int) -> bool:
    layer = layer_at(network, index)
    side = int64(layer.side) + 2 * border_of(index)
    return fits(layer.workspace_offset, side * side * layer.channels + layout.TENSOR_SLACK, network.tensor_bytes)


@kernel
def stays_in_border(extent: int, stride: int, source: int) -> bool:
    return 1 <= stride <= extent <= _MAX_FILTER_SIDE and padding_of(extent, stride) <= border_of(source)


@kernel
def convolution_is_valid(network: NetworkHeader, size: uint32, layer: LayerRecord) -> bool:
    source, skip, channels = layer_at(network, layer.source), layer_at(network, layer.skip), layer.channels
    skip_matches = skip.channels == channels and (layer.side == skip.side or layer.side == 2 * skip.side)
    return (
        stays_in_border(layer.rows, layer.stride, layer.source)
        and stays_in_border(layer.columns, layer.stride, layer.source)
        and layer.side * layer.stride == source.side
        and (layer.skip == 0 or skip_matches)
        and fits(layer.skip_weights_at, 2 * channels, size)
        and fits(layer.weights_at, int64(channels * layer.rows) * row_bytes_of(layer.columns, source.channels), size)
        and fits(layer.biases_at, 4 * channels, size)
        and floats_fit(network, layer.scales_at, channels, size)
    )


@kernel
def layer_is_valid(network: NetworkHeader, size: uint32, index: int) -> bool:
    """The layers before it must be valid."""
    layer = layer_at(network, index)
    return (
        layer.source < index
        and layer.skip < index
        and 1 <= layer.side <= layout.MAX_LAYER_SIDE
        and in_blocks(layer.channels, layout.CHANNEL_BLOCK, layout.MAX_LANDMARKS)  # The output has a heatmap for each.
        and (layer.opcode == Opcode.CONVOLUTION and convolution_is_valid(network, size, layer))
    )


@separate_kernel
def layers_are_valid(network: NetworkHeader, size: uint32) -> bool:
    valid = (
        size >= _HEADER_BYTES
        and 3 <= network.layers <= layout.MAX_LAYERS
        and _HEADER_BYTES + _LAYER_BYTES * network.layers <= size
        and in_blocks(network.tensor_bytes, layout.SECTION_ALIGNMENT, layout.MAX_NETWORK_WORKSPACE)
        and output_layer(network).opcode == Opcode.CONVOLUTION
        and layer_at(network, 0).channels == 1
        and in_blocks(layer_at(network, 0).side, layout.CROP_BLOCK, 2 * layout.MAX_LAYER_SIDE)
    )
    for index in range(1, network.layers if valid else 0):  # The output layer has no tensor to fit.
        valid = valid and tensor_fits(network, index - 1) and layer_is_valid(network, size, index)
    return valid


@kernel
def has_sides(network: NetworkHeader, size: uint32, crop: int, output: int) -> bool:
    return (
        layers_are_valid(network, size) and layer_at(network, 0).side == crop and output_layer(network).side == output
    )


@kernel
def check_detector(first: NetworkHeader, first_size: uint32, second: NetworkHeader, size: uint32, model: Model) -> bool:
    """Validate the proposal and refinement networks, and set the model's workspace."""
    cells = layout.TILE_SIDE // layout.CELL_STRIDE
    valid = has_sides(first, first_size, layout.TILE_SIDE, cells) and has_sides(second, size, layout.REFINEMENT_SIDE, 1)
    if valid:
        model.workspace_bytes = max(layers_bytes(first), layers_bytes(second))
    return valid


@kernel
def check_network(network: NetworkHeader, size: uint32, model: Model) -> bool:
    """Validate a slim network against `model.landmarks`, and set the model's workspace."""
    points = padded(model.landmarks)
    if not (
        layers_are_valid(network, size)
        and 1 <= network.summary < network.layers - 1
        and output_layer(network).channels >= points
        and output_layer(network).side >= 2
        and 1 <= network.passes <= layout.MAX_PASSES
        and abs(network.context) <= float32(MAX_FLOAT)
        and in_blocks(network.outputs, layout.COMPONENT_BLOCK, layout.MAX_COMPONENTS)
        and floats_fit(network, network.mean_at, 2 * points, size)
        and floats_fit(network, network.pseudo_inverse_at, 4 * points, size)
        and floats_fit(network, network.dense_at, (feature_count(network, points) + 1) * network.outputs, size)
        and floats_fit(network, network.basis_at, 2 * points * network.outputs, size)
    ):
        return False
    model.workspace_bytes = layers_bytes(network) + 4 * (feature_count(network, points) + network.outputs)
    return True


@kernel
def check_heads(network: NetworkHeader, heads: HeadEntry, size: uint32, model: Model) -> bool:
    """Validate the table of a valid network's heads, and count them. A table must name the error."""
    has_error = size == 0
    while size >= _HEAD_BYTES:
        if heads.field & 3 or int64(heads.first) + int64(heads.count) > network.outputs:
            return False
        has_error |= heads.field == _LOG_ERROR and heads.count == 1
        heads, size, model.head_count = advance(heads, 1), uint32(size - _HEAD_BYTES), int32(model.head_count + 1)
    return has_error and size == 0
