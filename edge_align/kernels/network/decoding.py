"""A slim Deep Shape Network: the crop, the layers, the heatmaps' centroids, one dense layer and the shape layer.

After the layers' workspace come floats: the dense layer's inputs, which the shape replaces, and then its outputs.
"""

from ctypes import sizeof

import numpy as np

from edge_align.kernels import layout
from edge_align.kernels.file_records import HeadEntry, NetworkHeader
from edge_align.kernels.imaging.cropping import crop
from edge_align.kernels.imaging.pixels import Image
from edge_align.kernels.landmarks.shapes import OrientedBox, fit_frame, frame_of, padded, transform
from edge_align.kernels.layout import Engine
from edge_align.kernels.network.convolution import run_output_layer
from edge_align.kernels.network.layers import on_cache_line, run_layers, scratch_bytes, scratch_of
from edge_align.kernels.network.tensors import layer_at, output_layer, tensor_at
from edge_align.kernels.primitives.decorators import kernel, separate_kernel
from edge_align.kernels.primitives.functions import exp2_of_30_minus, to_float32
from edge_align.kernels.primitives.geometry import length, point, scaled, squared
from edge_align.kernels.primitives.pointers import advance, as_pointer, at_address, at_offset
from edge_align.kernels.primitives.vectors import broadcast, convert, load, maximum, store
from edge_align.kernels.records import Frame, Heads, Model
from edge_align.kernels.types import Bytes, Floats, Pointer, float32, int32, uint16

_HEADS_BYTES = sizeof(Heads)


@kernel
def feature_count(network: NetworkHeader, points: int32) -> int32:
    """The dense layer's inputs are the centroids, as a planar shape, and then the summary tensor."""
    return int32(2 * points + layer_at(network, network.summary).channels)


@kernel
def features_of(network: NetworkHeader, workspace: Bytes) -> Floats:
    return at_offset(scratch_of(network, workspace), scratch_bytes(network), float32)


@separate_kernel
def soft_argmax(sums: Pointer[int32], scales: Floats, side: int32, context: float32, xs: Floats, ys: Floats) -> None:
    """Write the centroids of 8 heatmaps' softmaxes. Their outermost cells lie at -context and context.

    The accumulators of each cell begin 16 after the last's. Times `scales` they are logits in base 2.
    """
    peak, scale = load(sums, 0, 8), load(scales, 0, 8)
    for cell in range(int32(side * side)):
        peak = maximum(peak, load(sums, 16 * cell, 8))
    mass, right, down = broadcast(float32(0), 8), broadcast(float32(0), 8), broadcast(float32(0), 8)
    for row in range(side):
        row_mass = broadcast(float32(0), 8)
        for column in range(side):
            weight = exp2_of_30_minus(convert(peak - load(sums, 0, 8), float32) * scale)
            row_mass += weight
            right += weight * to_float32(column)
            sums = advance(sums, 16)
        mass += row_mass
        down += row_mass * to_float32(row)
    spacing = float32(2) * context / to_float32(side - 1)
    store(xs, 0, right / mass * spacing - context)
    store(ys, 0, down / mass * spacing - context)


@kernel
def find_centroids(network: NetworkHeader, workspace: Bytes, shape: Floats, points: int32) -> None:
    """The output layer has a heatmap for each landmark. They are made 16 at a time, and read 8 at a time."""
    layer, sums = output_layer(network), scratch_of(network, workspace)
    for half in range(int32(points >> 3)):
        if half & 1 == 0:
            run_output_layer(network, workspace, int32(half >> 1), sums)
        scales, xs = advance(at_offset(network, layer.scales_at, float32), 8 * half), advance(shape, 8 * half)
        soft_argmax(advance(sums, 8 * (half & 1)), scales, layer.side, network.context, xs, advance(xs, points))


@separate_kernel
def apply_matrix(matrix: Floats, biases: Floats, inputs: Floats, count: int32, outputs: int32, out: Floats) -> None:
    """out = inputs @ matrix + biases. The matrix is stored as (outputs / 16, count, 16), and `count` is even."""
    for block in range(int32(outputs >> 4)):
        even, odd = load(biases, 16 * block, 16), broadcast(float32(0), 16)
        for pair in range(int32(count >> 1)):
            even += load(matrix, 0, 16) * inputs[2 * pair]
            odd += load(matrix, 16, 16) * inputs[2 * pair + 1]
            matrix = advance(matrix, 32)
        store(out, 16 * block, even + odd)


@kernel
def decode(network: NetworkHeader, workspace: Bytes, shape: Floats, points: int32) -> None:
    """Replace the centroids in `shape`, which is `features_of` the workspace, by landmarks in the crop's frame."""
    mean = at_offset(network, network.mean_at, float32)
    frame = fit_frame(at_offset(network, network.pseudo_inverse_at, float32), shape, points)
    # The dense layer sees the centroids with that similarity undone, less the mean shape.
    x, y, a, b = frame.centre.real, frame.centre.imag, frame.x_axis.real, frame.x_axis.imag
    shrink = float32(1) / (squared(frame.x_axis) + float32(layout.SCALE_EPSILON))
    inverse = Frame(scaled(point(-(a * x + b * y), b * x - a * y), shrink), scaled(point(a, -b), shrink))
    transform(inverse, shape, points)
    for block in range(int32(points >> 2)):
        store(shape, 8 * block, load(shape, 8 * block, 8) - load(mean, 8 * block, 8))
    summary = tensor_at(network, network.summary, workspace)
    for block in range(int32(summary.channels >> 4)):
        store(shape, 2 * points + 16 * block, convert(convert(load(summary.first, 16 * block, 16), int32), float32))

    features, count = feature_count(network, points), network.outputs
    dense, outputs = at_offset(network, network.dense_at, float32), advance(shape, features)
    apply_matrix(dense, advance(dense, features * count), shape, features, count, outputs)
    # The basis has rows of zeros for the outputs of the other heads.
    apply_matrix(at_offset(network, network.basis_at, float32), mean, outputs, count, int32(2 * points), shape)
    transform(frame, shape, points)


@separate_kernel
def run_network(
    network: NetworkHeader, points: int32, image: Image, box: OrientedBox, taps: int32, workspace: Bytes
) -> tuple[Floats, float32]:
    """Return the planar shape, measured from the box's origin, and the scale of the last crop's frame in pixels.

    The first pass crops by the box, and each later one by the frame that fits the last answer.
    """
    workspace, side = on_cache_line(workspace), layer_at(network, 0).side
    shape, pixels = features_of(network, workspace), as_pointer(scratch_of(network, workspace), uint16)
    frame, scale = frame_of(box), float32(0)
    for _ in range(network.passes):
        square = Frame(frame.centre, scaled(frame.x_axis, network.context))
        crop(image, box.left, box.top, square, side, pixels, taps)
        run_layers(network, pixels, workspace)
        find_centroids(network, workspace, shape, points)
        decode(network, workspace, shape, points)
        transform(frame, shape, points)
        scale = length(frame.x_axis)
        frame = fit_frame(at_offset(network, network.pseudo_inverse_at, float32), shape, points)
    return shape, scale


@kernel
def outputs_of(network: NetworkHeader, points: int32, workspace: Bytes) -> Floats:
    """The dense layer's outputs in the last `run_network`."""
    return advance(features_of(network, on_cache_line(workspace)), feature_count(network, points))


@kernel
def clear_heads(heads: Heads) -> None:
    for index in range(_HEADS_BYTES // 4):
        as_pointer(heads, float32)[index] = np.nan


@kernel
def read_heads(model: Model, workspace: Bytes, heads: Heads) -> None:
    """Copy the named outputs of the last `run_network` to `heads`. One that this release lacks is passed over."""
    clear_heads(heads)
    if model.engine != Engine.NETWORK:
        return
    network = as_pointer(at_address(model.section), NetworkHeader)
    outputs = outputs_of(network, padded(model.landmarks), workspace)
    if model.head_count == 0:  # A file with no table has this one head, after the shape's coefficients.
        heads.log_error = outputs[network.outputs - 1]
    for index in range(model.head_count):
        head = advance(at_offset(network, model.heads_at, HeadEntry), index)
        for each in range(int32(head.count if head.field + 4 * head.count <= _HEADS_BYTES else 0)):
            at_offset(heads, head.field, float32)[each] = outputs[head.first + each]
