"""Checks of a network's section. What passes them cannot make the kernels read or write out of bounds."""

from numpy import float32, int32, int64, uint32

from edge_align.kernels import layout
from edge_align.kernels.landmarks.shapes import padded
from edge_align.kernels.layout import Handle, Net, TensorField
from edge_align.kernels.model.container import counted, fits, floats_fit, modest
from edge_align.kernels.network.convolution import border_of, padding_of, run_of, tensor_record
from edge_align.kernels.network.decoding import feature_count, workspace_bytes
from edge_align.kernels.network.layers import head_of, layers_bytes
from edge_align.kernels.primitives.pointers import Pointer, advance, as_pointer, kernel, not_inlined, separate_kernel

_WIDEST_KERNEL = 16


@kernel
def has_room(network: Pointer, index: int) -> bool:
    record = tensor_record(network, index)
    side = int64(record[TensorField.SIDE]) + 2 * border_of(index)
    length = side * side * int64(record[TensorField.CHANNELS]) + layout.TENSOR_SLACK
    return fits(record[TensorField.PLACE], length, as_pointer(network, uint32)[Net.TENSOR_BYTES])


@kernel
def stays_in_border(extent: int, stride: int, source: int) -> bool:
    return bool(1 <= stride <= extent <= _WIDEST_KERNEL and padding_of(extent, stride) <= border_of(source))


@kernel
def skip_matches(network: Pointer, layer: Pointer) -> bool:
    skip = tensor_record(network, layer[TensorField.SKIP])
    side, half = layer[TensorField.SIDE], skip[TensorField.SIDE]
    return bool(skip[TensorField.CHANNELS] == layer[TensorField.CHANNELS] and (side == half or side == 2 * half))


@kernel
def layer_is_sound(network: Pointer, size: int, index: int) -> bool:
    layer = tensor_record(network, index)
    source, channels, stride = layer[TensorField.SOURCE], layer[TensorField.CHANNELS], layer[TensorField.STRIDE]
    if source >= index or layer[TensorField.SKIP] >= index:
        return False
    read = tensor_record(network, source)
    return bool(
        counted(layer[TensorField.SIDE], 1, layout.MAX_TENSOR_SIDE)
        and counted(channels, layout.CHANNEL_BLOCK, layout.MAX_LANDMARKS)
        and stays_in_border(layer[TensorField.ROWS], stride, source)
        and stays_in_border(layer[TensorField.COLUMNS], stride, source)
        and layer[TensorField.SIDE] * stride == read[TensorField.SIDE]
        and (layer[TensorField.SKIP] == 0 or skip_matches(network, layer))
        and fits(layer[TensorField.SKIP_WEIGHTS_AT], 2 * channels, size)
        and fits(
            layer[TensorField.WEIGHTS_AT],
            int64(channels * layer[TensorField.ROWS]) * run_of(layer[TensorField.COLUMNS], read[TensorField.CHANNELS]),
            size,
        )
        and fits(layer[TensorField.BIASES_AT], 4 * channels, size)
        and floats_fit(network, layer[TensorField.GAINS_AT], channels, size)
    )


@kernel
def tensors_are_sound(network: Pointer, size: int, tensors: int32) -> bool:
    view = tensor_record(network, 0)
    if view[TensorField.CHANNELS] != 1 or not counted(
        view[TensorField.SIDE], layout.CROP_BLOCK, 2 * layout.MAX_TENSOR_SIDE
    ):
        return False
    for index in range(1, tensors):  # noqa: SIM110  (Kernels have no generators.)
        # The head's sums are not kept, so it needs no room.
        if not (has_room(network, index - 1) and layer_is_sound(network, size, index)):
            return False
    return True


@separate_kernel
def layers_are_sound(network: Pointer, size: int) -> bool:
    not_inlined()
    header = as_pointer(network, uint32)
    return bool(
        size >= 4 * layout.NET_WORDS
        and 3 <= header[Net.TENSORS] <= layout.MAX_LAYERS
        and fits(0, 4 * (layout.NET_WORDS + layout.TENSOR_WORDS * header[Net.TENSORS]), size)
        and counted(header[Net.TENSOR_BYTES], layout.SECTION_ALIGNMENT, layout.MAX_NETWORK_WORKSPACE)
        and tensors_are_sound(network, size, int32(header[Net.TENSORS]))
    )


@kernel
def has_sides(network: Pointer, crop: int, head: int) -> bool:
    return bool(tensor_record(network, 0)[TensorField.SIDE] == crop and head_of(network)[TensorField.SIDE] == head)


@kernel
def check_detector(scan: Pointer, scan_size: int, look: Pointer, look_size: int, handle: Pointer) -> bool:
    if not (
        layers_are_sound(scan, scan_size)
        and layers_are_sound(look, look_size)
        and has_sides(scan, layout.TILE_SIDE, layout.TILE_SIDE // layout.CELL_STRIDE)
        and has_sides(look, layout.REFINEMENT_SIDE, 1)
    ):
        return False
    handle[Handle.WORKSPACE_BYTES] = max(layers_bytes(scan), layers_bytes(look))
    return bool(handle[Handle.WORKSPACE_BYTES] <= layout.MAX_NETWORK_WORKSPACE)


@kernel
def check_network(network: Pointer, size: int, handle: Pointer) -> bool:
    """Check the section against the handle's landmarks, and note the workspace it needs there."""
    header, points = as_pointer(network, uint32), padded(handle[Handle.LANDMARKS])
    if not layers_are_sound(network, size):
        return False
    tensors, outputs = int32(header[Net.TENSORS]), header[Net.OUTPUTS]
    if not (
        1 <= header[Net.SUMMARY] < tensors - 1
        and head_of(network)[TensorField.CHANNELS] >= points
        and head_of(network)[TensorField.SIDE] >= 2
        and counted(header[Net.PASSES], 1, layout.MAX_PASSES)
        and modest(as_pointer(advance(header, Net.CONTEXT.value), float32), 1)
        and counted(outputs, layout.COMPONENT_BLOCK, layout.MAX_COMPONENTS)
        and floats_fit(network, header[Net.MEAN_AT], 2 * points, size)
        and floats_fit(network, header[Net.GAUGES_AT], 4 * points, size)
        and floats_fit(network, header[Net.DENSE_AT], (feature_count(network, points) + 1) * int32(outputs), size)
        and floats_fit(network, header[Net.BASIS_AT], 2 * points * int32(outputs), size)
    ):
        return False
    handle[Handle.WORKSPACE_BYTES] = workspace_bytes(network, points)
    return bool(handle[Handle.WORKSPACE_BYTES] <= layout.MAX_NETWORK_WORKSPACE)
