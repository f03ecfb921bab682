"""Shapes, boxes and frames, as every engine holds them.

A planar shape is float32: all its x's and then all its y's, each padded to `points`, a multiple of 8. It is measured
from a whole-pixel origin near the face, so that a face gives the same answer wherever it lies in the image.
"""

from typing import NamedTuple

from edge_align.kernels import layout
from edge_align.kernels.primitives.decorators import kernel
from edge_align.kernels.primitives.functions import to_int32
from edge_align.kernels.primitives.geometry import perpendicular, point, scaled
from edge_align.kernels.primitives.pointers import advance
from edge_align.kernels.primitives.vectors import broadcast, load, store, sum_lanes
from edge_align.kernels.records import Box, Frame
from edge_align.kernels.types import Floats, complex64, float32, int32

BOX_TO_FRAME_CENTRE = (layout.CENTRE_DOWN - 0.5) * layout.BOX_WIDTH  # Down the frame's y axis.


class OrientedBox(NamedTuple):
    """A face's box, which may be rotated: its top-left corner, measured from the pixel (left, top), and its edges."""

    left: int32
    top: int32
    corner: complex64
    across: complex64
    down: complex64


@kernel
def upright(box: Box) -> OrientedBox:
    left, top = to_int32(box.left), to_int32(box.top)
    corner = point(box.left - float32(left), box.top - float32(top))
    return OrientedBox(left, top, corner, point(box.width, float32(0)), point(float32(0), box.height))


@kernel
def reoriented(box: OrientedBox, right: complex64) -> OrientedBox:
    """The same upright rectangle, read as one whose top edge runs along `right`, which is 1, i, -1 or -i."""
    middle = box.corner + scaled(box.across + box.down, 0.5)
    width, height = (box.across.real, box.down.imag) if right.imag == float32(0) else (box.down.imag, box.across.real)
    across, down = scaled(right, width), scaled(perpendicular(right), height)
    return OrientedBox(box.left, box.top, middle - scaled(across + down, 0.5), across, down)


@kernel
def box_of(frame: Frame) -> OrientedBox:
    """The box that a detector would give for a face in this frame."""
    across = scaled(frame.x_axis, layout.BOX_WIDTH)
    corner = frame.centre - scaled(across, 0.5) - scaled(perpendicular(across), layout.CENTRE_DOWN)
    left, top = to_int32(corner.real), to_int32(corner.imag)
    return OrientedBox(left, top, corner - point(float32(left), float32(top)), across, perpendicular(across))


@kernel
def frame_of(box: OrientedBox) -> Frame:
    """The inverse of `box_of`, measured from the box's origin."""
    centre = box.corner + scaled(box.across, 0.5) + scaled(box.down, layout.CENTRE_DOWN)
    width = float32(layout.BOX_WIDTH)
    return Frame(centre, point(box.across.real / width, box.across.imag / width))


@kernel
def padded(landmarks: int32) -> int32:
    return int32((landmarks + layout.POINT_BLOCK - 1) & -layout.POINT_BLOCK)


@kernel
def inner_product(first: Floats, second: Floats, points: int32) -> complex64:
    """The sum of conj(first) * second over two planar shapes."""
    real, imaginary = broadcast(float32(0), 8), broadcast(float32(0), 8)
    for block in range(int32(points >> 3)):
        x, y = load(second, 8 * block, 8), load(second, points + 8 * block, 8)
        u, v = load(first, 8 * block, 8), load(first, points + 8 * block, 8)
        real += u * x + v * y
        imaginary += u * y - v * x
    return point(sum_lanes(real), sum_lanes(imaginary))


@kernel
def fit_frame(pseudo_inverse: Floats, shape: Floats, points: int32) -> Frame:
    """The least-squares frame from the mean shape to `shape`, by the two planar rows of the mean's pseudo-inverse."""
    centre = inner_product(pseudo_inverse, shape, points)
    return Frame(centre, inner_product(advance(pseudo_inverse, 2 * points), shape, points))


@kernel
def transform(frame: Frame, shape: Floats, points: int32) -> None:
    """Apply the frame to a planar shape, in place."""
    x, y, a, b = frame.centre.real, frame.centre.imag, frame.x_axis.real, frame.x_axis.imag
    for block in range(int32(points >> 3)):
        u, v = load(shape, 8 * block, 8), load(shape, points + 8 * block, 8)
        store(shape, 8 * block, u * a - v * b + x)
        store(shape, points + 8 * block, u * b + v * a + y)
