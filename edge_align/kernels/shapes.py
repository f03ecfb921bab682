"""Shapes and frames, as every engine holds them.

A shape is its x's, then its y's, each padded to whole blocks. It is measured from a whole-pixel origin near the face,
so that a face gives the same answer wherever it lies in the picture.
A frame (x, y, a, b) sends z to x + iy + (a + ib) z.
"""

from typing import TypeAlias

from numpy import float32, int32

from edge_align.kernels import layout
from edge_align.kernels.pointers import Pointer, advance, kernel
from edge_align.kernels.vectors import load, repeat, store, total

Frame: TypeAlias = tuple[float32, float32, float32, float32]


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


@kernel
def write_points(shape: Pointer, landmarks: int32, left: int32, top: int32, out: Pointer) -> None:
    for index in range(landmarks):
        out[2 * index] = shape[index] + float32(left)
        out[2 * index + 1] = shape[padded(landmarks) + index] + float32(top)
