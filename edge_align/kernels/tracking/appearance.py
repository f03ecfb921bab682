"""An appearance descriptor, by which the tracker notices that a track has passed to another person.

It holds the horizontal and vertical gradients of a 16 x 16 crop of the inner face, as int16. Each is divided by the
local brightness and then saturates, so that neither exposure nor a few strong edges govern the correlation.
"""

from edge_align.kernels import layout
from edge_align.kernels.imaging.cropping import FEWEST_TAPS, crop
from edge_align.kernels.imaging.pixels import Image
from edge_align.kernels.primitives.decorators import separate_kernel
from edge_align.kernels.primitives.geometry import scaled
from edge_align.kernels.primitives.pointers import on_stack
from edge_align.kernels.primitives.vectors import broadcast, convert, load, maximum, square_root, store, sum_lanes
from edge_align.kernels.records import DESCRIPTOR_LENGTH, DESCRIPTOR_SIDE, Frame
from edge_align.kernels.types import Pointer, float32, int16, int32, uint16

_SIDE, _PIXELS, _ROWS = DESCRIPTOR_SIDE, DESCRIPTOR_SIDE**2, DESCRIPTOR_LENGTH // DESCRIPTOR_SIDE
_RADIUS = 0.8 * layout.BOX_WIDTH / 2  # The crop leaves out the background, which changes as a face moves.
_HALF_SATURATION, _DARK, _UNIT = 0.08, 4 * layout.CROP_UNIT, 8192


@separate_kernel
def describe_appearance(image: Image, frame: Frame, out: Pointer[int16]) -> None:
    """Write the descriptor of the face in `frame` to `out`. Its rows alternate horizontal and vertical gradients."""
    pixels, inner_face = on_stack(uint16, _PIXELS), Frame(frame.centre, scaled(frame.x_axis, _RADIUS))
    crop(image, int32(0), int32(0), inner_face, int32(_SIDE), pixels, FEWEST_TAPS)
    for row in range(int32(_ROWS)):
        start, neighbour = _SIDE * (row >> 1), _SIDE if row & 1 else 1
        here, there = convert(load(pixels, start, _SIDE), int32), convert(load(pixels, start + neighbour, _SIDE), int32)
        size, brightness = maximum(there - here, here - there), convert(here + there + _DARK, float32)
        gradient = convert(there - here, float32) / (convert(size, float32) + brightness * float32(_HALF_SATURATION))
        store(out, _SIDE * row, convert(convert(gradient * float32(_UNIT), int32), int16))


@separate_kernel
def correlation(first: Pointer[int16], second: Pointer[int16]) -> float32:
    """The cosine between two descriptors: near 1 for one face in neighbouring frames, and seldom over 0.6 for two."""
    products = first_squares = second_squares = broadcast(float32(0), 8)
    for block in range(int32(DESCRIPTOR_LENGTH // 8)):
        a = convert(convert(load(first, 8 * block, 8), int32), float32)
        b = convert(convert(load(second, 8 * block, 8), int32), float32)
        products, first_squares, second_squares = products + a * b, first_squares + a * a, second_squares + b * b
    return sum_lanes(products) / square_root(sum_lanes(first_squares) * sum_lanes(second_squares) + float32(1))


@separate_kernel
def blend(template: Pointer[int16], descriptor: Pointer[int16], sixty_fourths: int32) -> None:
    """Move `template` that far towards `descriptor`. At 64 it becomes a copy, whatever it held."""
    for row in range(int32(_ROWS)):
        old = convert(load(template, _SIDE * row, _SIDE), int32)
        new = convert(load(descriptor, _SIDE * row, _SIDE), int32)
        store(template, _SIDE * row, convert(old + ((new - old) * sixty_fourths >> 6), int16))
