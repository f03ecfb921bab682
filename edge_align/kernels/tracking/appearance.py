"""An appearance descriptor, by which the tracker notices that a track has passed to another person.

It holds the horizontal and vertical gradients of a 16 x 16 crop of the inner face. Each is divided by the local
brightness and then saturates, so that neither exposure nor a few strong edges govern the correlation.
"""

from numpy import complex64, float32, int16, int32, uint16

from edge_align.kernels import layout
from edge_align.kernels.imaging.cropping import crop
from edge_align.kernels.imaging.pixels import Image
from edge_align.kernels.landmarks.shapes import times
from edge_align.kernels.primitives.pointers import Pointer, not_inlined, on_stack, separate_kernel
from edge_align.kernels.primitives.vectors import at_least, convert, load, repeat, square_root, store, total

_SIDE = 16
_PIXELS, _ROWS = _SIDE * _SIDE, 2 * (_SIDE - 1)
DESCRIPTOR_WORDS = _ROWS * _SIDE // 2  # It is int16.
_REACH = 0.8 * layout.BOX_WIDTH / 2  # The crop leaves out the background, which changes as a face moves.
_HALF_SATURATION, _DARK, _UNIT = 0.08, 4 * layout.CROP_UNIT, 8192


@separate_kernel
def describe_appearance(image: Image, centre: complex64, turn: complex64, out: Pointer) -> None:
    """Write the descriptor of the face in that frame to `out`."""
    not_inlined()
    pixels, reach = on_stack(uint16, _PIXELS), times(turn, _REACH)
    crop(image, int32(0), int32(0), (centre.real, centre.imag, reach.real, reach.imag), int32(_SIDE), pixels, True)
    for row in range(int32(_ROWS)):
        start, neighbour = _SIDE * (row >> 1), _SIDE if row & 1 else 1
        here, there = convert(load(pixels, start, _SIDE), int32), convert(load(pixels, start + neighbour, _SIDE), int32)
        size, brightness = at_least(there - here, here - there), convert(here + there + _DARK, float32)
        gradient = convert(there - here, float32) / (convert(size, float32) + brightness * float32(_HALF_SATURATION))
        store(out, _SIDE * row, convert(convert(gradient * float32(_UNIT), int32), int16))


@separate_kernel
def correlation(first: Pointer, second: Pointer) -> float32:
    """The cosine between two descriptors: near 1 for one face in neighbouring frames, and seldom over 0.6 for two."""
    not_inlined()
    products = first_squares = second_squares = repeat(float32(0), 8)
    for block in range(int32(2 * _ROWS)):
        a = convert(convert(load(first, 8 * block, 8), int32), float32)
        b = convert(convert(load(second, 8 * block, 8), int32), float32)
        products, first_squares, second_squares = products + a * b, first_squares + a * a, second_squares + b * b
    return total(products) / square_root(total(first_squares) * total(second_squares) + float32(1))


@separate_kernel
def blend(template: Pointer, descriptor: Pointer, sixty_fourths: int32) -> None:
    """Move `template` that far towards `descriptor`. At 64 it becomes a copy, whatever it held."""
    not_inlined()
    for row in range(int32(_ROWS)):
        old = convert(load(template, _SIDE * row, _SIDE), int32)
        new = convert(load(descriptor, _SIDE * row, _SIDE), int32)
        store(template, _SIDE * row, convert(old + ((new - old) * sixty_fourths >> 6), int16))
