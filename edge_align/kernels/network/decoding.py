"""A slim Deep Shape Network: crop, convolutions, heatmaps' centroids, one dense layer and the shape layer."""

from numpy import float32, int32, int64

from edge_align.kernels import layout
from edge_align.kernels.imaging.cropping import crop
from edge_align.kernels.imaging.pixels import Image, exactly
from edge_align.kernels.landmarks.shapes import Placement, fit_frame, frame_of, length, padded, place, point
from edge_align.kernels.layout import Handle, Net, TensorField
from edge_align.kernels.network.convolution import tensor_at, tensor_record
from edge_align.kernels.network.layers import (
    crop_room,
    field,
    head_of,
    layers_bytes,
    on_cache_line,
    run_head,
    run_layers,
    sums_bytes,
    sums_of,
)
from edge_align.kernels.primitives.functions import exponential, halvings
from edge_align.kernels.primitives.pointers import (
    Pointer,
    advance,
    as_pointer,
    kernel,
    not_inlined,
    section,
    separate_kernel,
)
from edge_align.kernels.primitives.vectors import at_least, convert, load, repeat, store


@kernel
def feature_count(network: Pointer, points: int32) -> int32:
    return int32(2 * points + tensor_record(network, field(network, Net.SUMMARY))[TensorField.CHANNELS])


@kernel
def workspace_bytes(network: Pointer, points: int32) -> int64:
    """The tensors, the sums, and then floats: the dense layer's inputs, which become the shape, and its outputs."""
    floats = feature_count(network, points) + field(network, Net.OUTPUTS)
    return int64(layers_bytes(network) + 4 * floats)


@separate_kernel
def find_centroids(sums: Pointer, gains: Pointer, side: int32, context: float32, xs: Pointer, ys: Pointer) -> None:
    """The softmax centroids of 8 heatmaps, whose cells are 16 sums apart. The outermost stand for the crop's edges."""
    not_inlined()
    peak, gain = load(sums, 0, 8), load(gains, 0, 8)
    for cell in range(int32(side * side)):
        peak = at_least(peak, load(sums, 16 * cell, 8))
    mass, right, down = repeat(float32(0), 8), repeat(float32(0), 8), repeat(float32(0), 8)
    for row in range(side):
        row_mass = repeat(float32(0), 8)
        for column in range(side):
            weight = halvings(convert(peak - load(sums, 0, 8), float32) * gain)
            row_mass += weight
            right += weight * exactly(column)
            sums = advance(sums, 16)
        mass += row_mass
        down += row_mass * exactly(row)
    tick = float32(2) * context / exactly(side - 1)
    store(xs, 0, right / mass * tick - context)
    store(ys, 0, down / mass * tick - context)


@kernel
def read_heatmaps(network: Pointer, memory: Pointer, shape: Pointer, points: int32) -> None:
    side, gains = (
        int32(head_of(network)[TensorField.SIDE]),
        section(network, head_of(network)[TensorField.GAINS_AT], float32),
    )
    for half in range(int32(points >> 3)):
        if half & 1 == 0:
            run_head(network, memory, int32(half >> 1))
        sums, xs = advance(sums_of(network, memory), 8 * (half & 1)), advance(shape, 8 * half)
        find_centroids(
            sums, advance(gains, 8 * half), side, as_pointer(network, float32)[Net.CONTEXT], xs, advance(xs, points)
        )


@separate_kernel
def apply_matrix(matrix: Pointer, biases: Pointer, inputs: Pointer, count: int32, outputs: int32, out: Pointer) -> None:
    """The matrix is (outputs / 16, count, 16), and `count` is even."""
    not_inlined()
    for block in range(int32(outputs >> 4)):
        even, odd = load(biases, 16 * block, 16), repeat(float32(0), 16)
        for pair in range(int32(count >> 1)):
            even += load(matrix, 0, 16) * inputs[2 * pair]
            odd += load(matrix, 16, 16) * inputs[2 * pair + 1]
            matrix = advance(matrix, 32)
        store(out, 16 * block, even + odd)


@kernel
def decode(network: Pointer, memory: Pointer, shape: Pointer, points: int32) -> float32:
    """From centroids to landmarks, in place, and the log of the expected error.

    There is room after the shape for the summary and the outputs.
    """
    mean, gauges = section(network, field(network, Net.MEAN_AT), float32), field(network, Net.GAUGES_AT)
    frame = fit_frame(section(network, gauges, float32), shape, points)
    x, y, a, b = frame
    shrink = float32(1) / (a * a + b * b + float32(layout.SCALE_EPSILON))
    place((-(a * x + b * y) * shrink, (b * x - a * y) * shrink, a * shrink, -b * shrink), shape, points)
    for block in range(int32(points >> 2)):
        store(shape, 8 * block, load(shape, 8 * block, 8) - load(mean, 8 * block, 8))
    summary = tensor_at(network, field(network, Net.SUMMARY), memory)
    for block in range(int32(summary.channels >> 4)):
        store(shape, 2 * points + 16 * block, convert(convert(load(summary.first, 16 * block, 16), int32), float32))

    features, outputs = feature_count(network, points), field(network, Net.OUTPUTS)
    dense, weights = section(network, field(network, Net.DENSE_AT), float32), advance(shape, features)
    apply_matrix(dense, advance(dense, features * outputs), shape, features, outputs, weights)
    apply_matrix(
        section(network, field(network, Net.BASIS_AT), float32), mean, weights, outputs, int32(2 * points), shape
    )
    place(frame, shape, points)
    return weights[outputs - 1]


@kernel
def shape_by_network(
    handle: Pointer, network: Pointer, image: Image, box: Placement, room: Pointer
) -> tuple[Pointer, float32]:
    """And its expected error, in pixels."""
    memory, points = on_cache_line(room), padded(handle[Handle.LANDMARKS])
    shape, levels = section(sums_of(network, memory), sums_bytes(network) >> 2, float32), crop_room(network, memory)
    side, context = int32(tensor_record(network, 0)[TensorField.SIDE]), as_pointer(network, float32)[Net.CONTEXT]
    frame, error = frame_of(box), float32(0)
    for _ in range(field(network, Net.PASSES)):
        crop(
            image, box.left, box.top, (frame[0], frame[1], frame[2] * context, frame[3] * context), side, levels, False
        )
        run_layers(network, levels, memory)
        read_heatmaps(network, memory, shape, points)
        error = exponential(decode(network, memory, shape, points)) * length(point(frame[2], frame[3]))
        place(frame, shape, points)
        frame = fit_frame(section(network, field(network, Net.GAUGES_AT), float32), shape, points)
    return shape, error
