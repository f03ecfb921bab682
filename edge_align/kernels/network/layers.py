"""A network's layers, from a crop to the int32 sums of its last. The slim networks and the detector share this."""

from numpy import int8, int32, int64, uint16, uint32, uint64

from edge_align.kernels import layout
from edge_align.kernels.imaging.cropping import standardise_crop
from edge_align.kernels.layout import Net, TensorField
from edge_align.kernels.network.convolution import (
    BAND_PIXELS,
    WIDEST_TILE,
    accumulate,
    convolve,
    fill,
    open_window,
    tensor_at,
    tensor_record,
)
from edge_align.kernels.primitives.pointers import (
    Pointer,
    address,
    advance,
    as_pointer,
    kernel,
    not_inlined,
    on_stack,
    section,
    separate_kernel,
)

CACHE_LINE = 64


@kernel
def field(network: Pointer, name: Net) -> int32:
    return int32(as_pointer(network, uint32)[name])


@kernel
def head_of(network: Pointer) -> Pointer:
    """The last record, whose layer has no ReLU and whose sums are read as they are."""
    return tensor_record(network, field(network, Net.TENSORS) - 1)


@kernel
def sums_bytes(network: Pointer) -> int32:
    """Room for a band's sums, a block of the head's, or the crop before it is standardised."""
    side = int32(tensor_record(network, 0)[TensorField.SIDE])
    cells = int32(head_of(network)[TensorField.SIDE])
    pixels = max(int64(cells * cells), int64(BAND_PIXELS)) + WIDEST_TILE
    return int32(max(64 * pixels, int64(2 * side * side)))


@kernel
def layers_bytes(network: Pointer) -> int32:
    return int32(CACHE_LINE + field(network, Net.TENSOR_BYTES) + sums_bytes(network))


@kernel
def on_cache_line(room: Pointer) -> Pointer:
    return advance(room, int32(uint64(0) - address(room) & uint64(CACHE_LINE - 1)))


@kernel
def sums_of(network: Pointer, memory: Pointer) -> Pointer:
    return section(memory, field(network, Net.TENSOR_BYTES), int32)


@kernel
def crop_room(network: Pointer, memory: Pointer) -> Pointer:
    return as_pointer(sums_of(network, memory), uint16)


@separate_kernel
def run_layers(network: Pointer, levels: Pointer, memory: Pointer) -> None:
    """All but the head."""
    not_inlined()
    view = tensor_at(network, 0, memory)
    fill(
        advance(memory, tensor_record(network, 0)[TensorField.PLACE]), view.pitch * view.pitch, layout.INPUT_ZERO_POINT
    )
    standardise_crop(levels, view.side, view.first, view.pitch)
    for index in range(1, field(network, Net.TENSORS) - 1):
        convolve(network, int32(index), memory, sums_of(network, memory))


@separate_kernel
def run_head(network: Pointer, memory: Pointer, block: int32) -> None:
    """Leave the sums of 16 of its channels, cell by cell."""
    not_inlined()
    layer, sums = head_of(network), sums_of(network, memory)
    window, side = open_window(network, layer, memory, on_stack(int32, 72)), int32(layer[TensorField.SIDE])
    weights = advance(section(network, layer[TensorField.WEIGHTS_AT], int8), 16 * block * window.rows * window.run)
    biases = advance(section(network, layer[TensorField.BIASES_AT], int32), 16 * block)
    corner, top = window.corner, int32(0)
    while top < side:
        accumulate(window, corner, int32(window.band_rows * side), weights, biases, advance(sums, 16 * top * side))
        corner, top = advance(corner, window.band_step), int32(top + window.band_rows)
