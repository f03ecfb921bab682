"""The two-stage detector. The proposal network runs on the pyramid's tiles, and the refinement network on proposals."""

import math

from edge_align.kernels import layout
from edge_align.kernels.detection.pyramid import Pyramid, count_tiles, find_tile, in_region, plan_pyramid
from edge_align.kernels.file_records import NetworkHeader
from edge_align.kernels.imaging.cropping import TAPS_BY_SIZE, crop, crop_tile
from edge_align.kernels.imaging.pixels import Image
from edge_align.kernels.model.settings import upright_x_axis
from edge_align.kernels.network.convolution import run_output_layer
from edge_align.kernels.network.layers import on_cache_line, run_layers, scratch_of
from edge_align.kernels.network.tensors import layer_at, output_layer
from edge_align.kernels.primitives.decorators import kernel, separate_kernel
from edge_align.kernels.primitives.functions import exp, log2, to_float32, to_int32
from edge_align.kernels.primitives.geometry import length, point, scaled, squared
from edge_align.kernels.primitives.pointers import advance, as_pointer, at_address, at_offset, on_stack
from edge_align.kernels.primitives.vectors import convert, load, store
from edge_align.kernels.records import MAX_PROPOSALS, Detection, Frame, Model, Settings
from edge_align.kernels.types import Bytes, Pointer, complex64, float32, int32, uint16

_CELLS = layout.TILE_SIDE // layout.CELL_STRIDE
_LOGIT, _X, _Y, _LOG_SIZE = range(4)  # The channels of both networks' output layers.
_LOG_GAIN = 255 * layout.CROP_UNIT / math.log2(1 + 255 / layout.LOG_OFFSET)
_CERTAIN_LOGIT = 3.0
_NESTED_MARGIN = 2.0  # The extra logit that a detection needs where it may be only part of a larger face.
_REJECTION_MARGIN = -2.5  # A proposal this far under the threshold after one refinement gets no second.

Detections = Pointer[Detection]
Sums = Pointer[int32]


@separate_kernel
def run_on_crop(network: NetworkHeader, image: Image, centre: complex64, step: complex64, workspace: Bytes) -> Sums:
    """Run either network on the crop at `centre` whose pixels are `step` apart. Return its (cells, 16) accumulators.

    The input is the logarithm of the grey levels, which keeps a dark face's contrast.
    """
    workspace, side = on_cache_line(workspace), layer_at(network, 0).side
    sums, left, top = scratch_of(network, workspace), to_int32(centre.real), to_int32(centre.imag)
    frame = Frame(centre - point(float32(left), float32(top)), scaled(step, to_float32(side >> 1)))
    pixels = as_pointer(sums, uint16)
    if side == layout.TILE_SIDE and (step.real == float32(0) or step.imag == float32(0)):
        crop_tile(image, left, top, frame, pixels)
    else:
        crop(image, left, top, frame, side, pixels, TAPS_BY_SIZE)
    for block in range(int32(side * side >> 3)):
        grey = convert(convert(load(pixels, 8 * block, 8), int32), float32)
        logs = log2(grey * float32(1 / layout.CROP_UNIT / layout.LOG_OFFSET) + float32(1))
        store(pixels, 8 * block, convert(convert(logs * float32(_LOG_GAIN), int32), uint16))
    run_layers(network, pixels, workspace)
    run_output_layer(network, workspace, int32(0), sums)
    return sums


@kernel
def dequantise(network: NetworkHeader, cell: Sums, channel: int) -> float32:
    return float32(cell[channel]) * at_offset(network, output_layer(network).scales_at, float32)[channel]


@kernel
def decode_cell(network: NetworkHeader, cell: Sums, centre: complex64, anchor: complex64) -> Detection:
    """Apply a cell's box regression to the anchor box at `centre`, whose top edge is the vector `anchor`."""
    shift = point(dequantise(network, cell, _X), dequantise(network, cell, _Y))
    log_size = min(max(dequantise(network, cell, _LOG_SIZE), float32(-1)), float32(1))
    return Detection(centre + anchor * shift, exp(log_size) * length(anchor), dequantise(network, cell, _LOGIT))


@kernel
def overlap(centre: complex64, size: float32, other: complex64, other_size: float32) -> bool:
    """Whether two boxes are on one face. A far smaller face may be in front of a larger one."""
    larger, smaller = max(size, other_size), min(size, other_size)
    radius = float32(0.45) * larger if larger < float32(2.2) * smaller else float32(0.3) * smaller
    return squared(centre - other) < radius * radius


@separate_kernel
def merge_detection(new: Detection, detections: Detections, count: int32, capacity: int32) -> int32:
    """Non-maximum suppression, one detection at a time. Return the new count.

    `new` competes with the first detection that it overlaps. If there is none, it is appended, or in a full list it
    competes with the weakest. `capacity` is at least 1.
    """
    rival = count if count < capacity else int32(0)
    for index in range(count):
        other = detections[index]
        if overlap(new.centre, new.size, other.centre, other.size):
            rival = index
            break
        if count == capacity and other.logit < detections[rival].logit:
            rival = index
    if rival == count or new.logit > detections[rival].logit:
        detections[rival] = new
    return int32(count + (rival == count))


@separate_kernel
def propose(
    detector: Model, image: Image, settings: Settings, pyramid: Pyramid, tile: int32, workspace: Bytes,
    proposals: Detections, count: int32,
) -> int32:  # fmt: skip
    """Merge one tile's proposals into the `count` of a list that holds MAX_PROPOSALS. Return the new count."""
    network, (centre, scale, _) = as_pointer(at_address(detector.section), NetworkHeader), find_tile(pyramid, tile)
    step, threshold = scaled(upright_x_axis(settings), scale), min(settings.strictness, float32(0))
    cell = run_on_crop(network, image, centre, step, workspace)
    logit_scale = at_offset(network, output_layer(network).scales_at, float32)[_LOGIT]
    for row in range(int32(_CELLS)):
        for column in range(int32(_CELLS)):
            if float32(cell[_LOGIT]) * logit_scale > threshold:
                in_half_cells = point(to_float32(2 * column + 1 - _CELLS), to_float32(2 * row + 1 - _CELLS))
                anchor_centre = centre + step * scaled(in_half_cells, layout.CELL_STRIDE / 2)
                proposal = decode_cell(network, cell, anchor_centre, scaled(step, layout.TILE_ANCHOR_SIZE))
                if in_region(pyramid, proposal):
                    count = merge_detection(proposal, proposals, count, int32(MAX_PROPOSALS))
            cell = advance(cell, layout.CHANNEL_BLOCK)
    return count


@separate_kernel
def refine(detector: Model, image: Image, proposal: Detection, right: complex64, workspace: Bytes) -> Detection:
    """The refinement network's box and logit for a proposal. `right` is the unit vector along the face's x axis."""
    network = at_offset(at_address(detector.section), detector.refinement_at, NetworkHeader)
    anchor = scaled(right, proposal.size)
    cell = run_on_crop(network, image, proposal.centre, scaled(anchor, 1 / layout.REFINEMENT_FACE_SIZE), workspace)
    return decode_cell(network, cell, proposal.centre, anchor)


@kernel
def already_found(proposal: Detection, found: Detections, count: int32) -> bool:
    """Whether a certain detection overlaps it. A weak one does not count, as it may only be badly framed."""
    certain = False
    for index in range(count):
        centre, size, logit = found[index]
        certain |= logit > float32(_CERTAIN_LOGIT) and overlap(proposal.centre, proposal.size, centre, size)
    return certain


@kernel
def is_nested(detection: Detection, found: Detections, count: int32) -> bool:
    """Whether it lies within a far larger face."""
    nested = False
    for index in range(count):
        (centre, size, _), radius = found[index], float32(0.5) * found[index].size
        nested |= size > float32(2.2) * detection.size and squared(detection.centre - centre) < radius * radius
    return nested


@kernel
def detect_all(
    detector: Model, image: Image, settings: Settings, workspace: Bytes, out: Detections, capacity: int32
) -> int32:
    """Write the image's faces to `out`, and return their number.

    Each proposal is refined twice, as the first run frames it better for the second.
    """
    shorter = float32(min(image.width, image.height))
    pyramid = plan_pyramid(image, settings, min(shorter / float32(8), max(shorter / float32(30), float32(60))))
    proposals, right, count = on_stack(Detection, MAX_PROPOSALS), upright_x_axis(settings), int32(0)
    for tile in range(count_tiles(pyramid)):
        for index in range(propose(detector, image, settings, pyramid, int32(tile), workspace, proposals, int32(0))):
            if already_found(proposals[index], out, count):
                continue
            first = refine(detector, image, proposals[index], right, workspace)
            if first.logit > settings.strictness + float32(_REJECTION_MARGIN):
                centre, size, logit = refine(detector, image, first, right, workspace)
                face = Detection(centre, size, first.logit * float32(0.25) + logit * float32(0.75))
                threshold = settings.strictness + float32(_NESTED_MARGIN if is_nested(face, out, count) else 0.0)
                if face.logit > threshold and in_region(pyramid, face):
                    count = merge_detection(face, out, count, capacity)
    return count
