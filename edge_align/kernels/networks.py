"""A slim Deep Shape Network: crop, convolutions, heatmaps' centroids, one dense layer and the shape layer."""

from numpy import float32, int8, int32, int64, uint16, uint32, uint64

from edge_align.kernels import layout
from edge_align.kernels.convolution import (
    BAND_PIXELS,
    WIDEST_TILE,
    accumulate,
    convolve,
    fill,
    open_window,
    tensor_at,
    tensor_record,
)
from edge_align.kernels.cropping import crop, standardise_crop
from edge_align.kernels.layout import Handle, Net, TensorField
from edge_align.kernels.pointers import (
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
from edge_align.kernels.sampling import Image, exactly, whole
from edge_align.kernels.shapes import fit_frame, padded, place, write_points
from edge_align.kernels.vectors import Lanes, at_least, at_most, convert, load, repeat, store

CACHE_LINE = 64


@kernel
def field(network: Pointer, name: Net) -> int32:
    return int32(as_pointer(network, uint32)[name])


@kernel
def sums_bytes(network: Pointer) -> int32:
    """Room for a band's sums, a block of heatmaps, or the crop before it is standardised."""
    side = int32(tensor_record(network, 0)[TensorField.SIDE])
    cells = int32(tensor_record(network, field(network, Net.TENSORS) - 1)[TensorField.SIDE])
    pixels = max(int64(cells * cells), int64(BAND_PIXELS)) + WIDEST_TILE
    return int32(max(64 * pixels, int64(2 * side * side)))


@kernel
def feature_count(network: Pointer, points: int32) -> int32:
    return int32(2 * points + tensor_record(network, field(network, Net.SUMMARY))[TensorField.CHANNELS])


@kernel
def workspace_bytes(network: Pointer, points: int32) -> int64:
    """The tensors, the sums, and then floats: the dense layer's inputs, which become the shape, and its outputs."""
    floats = feature_count(network, points) + field(network, Net.OUTPUTS)
    return int64(CACHE_LINE + field(network, Net.TENSOR_BYTES) + sums_bytes(network) + 4 * floats)


@kernel
def sums_of(network: Pointer, memory: Pointer) -> Pointer:
    return section(memory, field(network, Net.TENSOR_BYTES), int32)


@kernel
def run_layers(network: Pointer, levels: Pointer, memory: Pointer, sums: Pointer) -> None:
    view = tensor_at(network, 0, memory)
    fill(advance(memory, tensor_record(network, 0)[TensorField.PLACE]), view.pitch * view.pitch, layout.CROP_ZERO)
    standardise_crop(levels, view.side, view.first, view.pitch)
    for index in range(1, field(network, Net.TENSORS) - 1):
        convolve(network, int32(index), memory, sums)


@kernel
def halvings(count: Lanes) -> Lanes:
    """2 ^ (30 - count) for counts of 0 or more, to 1 part in 10,000."""
    steps = convert(count, int32)
    rest = count - convert(steps, float32)
    curve = ((rest * float32(-0.0397) + float32(0.2312)) * rest + float32(-0.6915)) * rest + float32(1)
    return curve * convert(repeat(int32(1 << 30), 8) >> at_most(at_least(steps, 0), 31), float32)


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


@separate_kernel
def read_heatmaps(network: Pointer, memory: Pointer, sums: Pointer, shape: Pointer, points: int32) -> None:
    not_inlined()
    layer = tensor_record(network, field(network, Net.TENSORS) - 1)
    window, side = open_window(network, layer, memory, on_stack(int32, 72)), int32(layer[TensorField.SIDE])
    weights = section(network, layer[TensorField.WEIGHTS_AT], int8)
    biases = section(network, layer[TensorField.BIASES_AT], int32)
    gains, context = section(network, layer[TensorField.GAINS_AT], float32), as_pointer(network, float32)[Net.CONTEXT]
    for half in range(int32(points >> 3)):
        if half & 1 == 0:
            corner, top = window.corner, int32(0)
            while top < side:
                accumulate(
                    window, corner, int32(window.band_rows * side), weights, biases, advance(sums, 16 * top * side)
                )
                corner, top = advance(corner, window.band_step), int32(top + window.band_rows)
            weights, biases = advance(weights, 16 * window.rows * window.run), advance(biases, 16)
        xs = advance(shape, 8 * half)
        find_centroids(advance(sums, 8 * (half & 1)), advance(gains, 8 * half), side, context, xs, advance(xs, points))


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
def decode(network: Pointer, memory: Pointer, shape: Pointer, points: int32) -> None:
    """From centroids to landmarks, in place. There is room after the shape for the summary and the outputs."""
    mean, gauges = section(network, field(network, Net.MEAN_AT), float32), field(network, Net.GAUGES_AT)
    frame = fit_frame(section(network, gauges, float32), shape, points)
    x, y, a, b = frame
    shrink = float32(1) / (a * a + b * b + float32(layout.LEAST_SCALE_SQUARED))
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


@separate_kernel
def align_by_network(
    handle: Pointer, network: Pointer, image: Image, box: Pointer, room: Pointer, out: Pointer
) -> None:
    not_inlined()
    memory = advance(room, int32(uint64(0) - address(room) & uint64(CACHE_LINE - 1)))
    landmarks, sums = int32(handle[Handle.LANDMARKS]), sums_of(network, memory)
    points, shape = padded(landmarks), section(sums_of(network, memory), sums_bytes(network) >> 2, float32)
    side, context = int32(tensor_record(network, 0)[TensorField.SIDE]), as_pointer(network, float32)[Net.CONTEXT]
    left, top = whole(box[0]), whole(box[1])
    x = box[0] - float32(left) + box[2] * float32(0.5)
    y = box[1] - float32(top) + box[3] * float32(layout.CENTRE_DOWN)
    frame = x, y, box[2] / float32(layout.BOX_WIDTH), float32(0)
    for _ in range(field(network, Net.PASSES)):
        levels = as_pointer(sums, uint16)
        crop(image, left, top, (frame[0], frame[1], frame[2] * context, frame[3] * context), side, levels)
        run_layers(network, levels, memory, sums)
        read_heatmaps(network, memory, sums, shape, points)
        decode(network, memory, shape, points)
        place(frame, shape, points)
        frame = fit_frame(section(network, field(network, Net.GAUGES_AT), float32), shape, points)
    write_points(shape, landmarks, left, top, out)
