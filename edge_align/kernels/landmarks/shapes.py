"""Shapes and frames, as every engine holds them.

A shape is its x's, then its y's, each padded to whole blocks. It is measured from a whole-pixel origin near the face,
so that a face gives the same answer wherever it lies in the picture.
A frame (x, y, a, b) sends z to x + iy + (a + ib) z.
"""

from typing import NamedTuple, TypeAlias

from numpy import complex64, float32, int32

from edge_align.kernels import layout
from edge_align.kernels.imaging.pixels import whole
from edge_align.kernels.primitives.pointers import Pointer, advance, kernel
from edge_align.kernels.primitives.vectors import load, repeat, square_root, store, total

Frame: TypeAlias = tuple[float32, float32, float32, float32]


class Placement(NamedTuple):
    """A box, which may be turned: its first corner from the whole pixel (left, top), and its two edges."""

    left: int32
    top: int32
    corner: complex64
    across: complex64
    down: complex64


@kernel
def point(x: float32, y: float32) -> complex64:
    return complex64(complex(float32(x), float32(y)))


@kernel
def times(number: complex64, factor: float32) -> complex64:
    return point(number.real * float32(factor), number.imag * float32(factor))


@kernel
def quarter_turn(number: complex64) -> complex64:
    return point(-number.imag, number.real)


@kernel
def squared(number: complex64) -> float32:
    return number.real * number.real + number.imag * number.imag


@kernel
def length(number: complex64) -> float32:
    return square_root(squared(number))


@kernel
def over(number: complex64, divisor: complex64) -> complex64:
    return times(number * divisor.conjugate(), float32(1) / squared(divisor))


@kernel
def upright(box: Pointer) -> Placement:
    left, top = whole(box[0]), whole(box[1])
    corner = point(box[0] - float32(left), box[1] - float32(top))
    return Placement(left, top, corner, point(box[2], float32(0)), point(float32(0), box[3]))


@kernel
def turned(box: Placement, right: complex64) -> Placement:
    """The same box, read as one whose top edge runs that way. `right` is a quarter turn."""
    middle = box.corner + times(box.across + box.down, 0.5)
    width, height = (box.across.real, box.down.imag) if right.imag == float32(0) else (box.down.imag, box.across.real)
    across, down = times(right, width), times(quarter_turn(right), height)
    return Placement(box.left, box.top, middle - times(across + down, 0.5), across, down)


@kernel
def box_in_frame(centre: complex64, turn: complex64) -> Placement:
    across = times(turn, float32(layout.BOX_WIDTH))
    corner = centre - times(across, float32(0.5)) - times(quarter_turn(across), float32(layout.CENTRE_DOWN))
    left, top = whole(corner.real), whole(corner.imag)
    return Placement(left, top, corner - point(float32(left), float32(top)), across, quarter_turn(across))


@kernel
def frame_of(box: Placement) -> Frame:
    centre = box.corner + times(box.across, float32(0.5)) + times(box.down, float32(layout.CENTRE_DOWN))
    width = float32(layout.BOX_WIDTH)
    return centre.real, centre.imag, box.across.real / width, box.across.imag / width


@kernel
def padded(landmarks: int) -> int32:
    return int32((int32(landmarks) + layout.POINT_BLOCK - 1) & -layout.POINT_BLOCK)


@kernel
def measure(gauge: Pointer, shape: Pointer, points: int) -> tuple[float32, float32]:
    """The dot and cross products of two shapes. The right gauge makes them the (x, y) or (a, b) of a fitted frame."""
    a, b = repeat(float32(0), 8), repeat(float32(0), 8)
    for block in range(int32(points >> 3)):
        x, y = load(shape, 8 * block, 8), load(shape, points + 8 * block, 8)
        u, v = load(gauge, 8 * block, 8), load(gauge, points + 8 * block, 8)
        a += u * x + v * y
        b += u * y - v * x
    return total(a), total(b)


@kernel
def fit_frame(gauges: Pointer, shape: Pointer, points: int) -> Frame:
    """The least-squares frame that sends the mean shape onto `shape`."""
    x, y = measure(gauges, shape, points)
    a, b = measure(advance(gauges, 2 * points), shape, points)
    return x, y, a, b


@kernel
def place(frame: Frame, shape: Pointer, points: int) -> None:
    x, y, a, b = frame
    for block in range(int32(points >> 3)):
        u, v = load(shape, 8 * block, 8), load(shape, points + 8 * block, 8)
        store(shape, 8 * block, u * a - v * b + x)
        store(shape, points + 8 * block, u * b + v * a + y)
