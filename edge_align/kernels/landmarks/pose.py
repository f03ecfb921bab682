"""Head pose from iBUG's 68 landmarks, by POSIT (DeMenthon and Davis, 1995) in a camera turned to face the head."""

from typing import TypeAlias

import numpy as np
from numpy import complex64, float32, int32

from edge_align.kernels.imaging.pixels import whole
from edge_align.kernels.landmarks.alignment import Points, point_at
from edge_align.kernels.landmarks.shapes import length, point
from edge_align.kernels.layout import Setting
from edge_align.kernels.primitives.functions import degrees_of
from edge_align.kernels.primitives.pointers import (
    Pointer,
    advance,
    constant_floats,
    kernel,
    not_inlined,
    separate_kernel,
)
from edge_align.kernels.primitives.vectors import square_root
from edge_align.kernels.settings import numbers, rightwards

Vector3: TypeAlias = tuple[float32, float32, float32]

# An average head, in millimetres: x right, y down, z away. Mirrored pairs that expressions move little.
_HALF_HEAD = {
    (0, 16): (77, -16, 68),
    (17, 26): (60, -32, 18),
    (21, 22): (12, -37, -14),
    (27, 27): (0, -21, -14),
    (30, 30): (0, 16, -41),
    (31, 35): (16, 26, -18),
    (33, 33): (0, 31, -24),
    (36, 45): (45, -19, 10),
    (39, 42): (20, -18, 4),
    (48, 54): (29, 52, 6),
    (51, 51): (0, 46, -19),
}
HEAD = {
    index: (side * x, y, z) for pair, (x, y, z) in _HALF_HEAD.items() for index, side in zip(pair, (-1, 1), strict=True)
}
_CENTRED = np.array(list(HEAD.values())) - np.mean(list(HEAD.values()), 0)
ANCHORS, ANCHOR_FLOATS = len(HEAD), 7

# For each anchor: its landmark, its place, and its column of the pseudo-inverse.
anchors = constant_floats("head", np.column_stack([list(HEAD), _CENTRED, np.linalg.pinv(_CENTRED).T]).ravel())


@kernel
def dot(first: Vector3, second: Vector3) -> float32:
    return first[0] * second[0] + first[1] * second[1] + first[2] * second[2]


@kernel
def plus(first: Vector3, second: Vector3, factor: float32) -> Vector3:
    return first[0] + second[0] * factor, first[1] + second[1] * factor, first[2] + second[2] * factor


@kernel
def unit(vector: Vector3) -> Vector3:
    factor = float32(1) / square_root(dot(vector, vector) + float32(1e-30))
    return vector[0] * factor, vector[1] * factor, vector[2] * factor


@kernel
def ray_to(pixel: complex64, lens: tuple[complex64, complex64], settings: Pointer) -> Vector3:
    """In the upright camera's axes."""
    focal, gap = lens[0], pixel - lens[1]
    flat = point(gap.real / focal.real, gap.imag / focal.imag) * rightwards(settings).conjugate()
    return flat.real, flat.imag, float32(1)


@separate_kernel
def find_pose(points: Points, settings: Pointer, out: Pointer) -> None:
    """Yaw, pitch and roll in degrees. With no intrinsics, the camera is taken to be far off and to face the head."""
    not_inlined()
    camera, middle, one, zero = numbers(settings, Setting.CAMERA), point_at(points, 29), float32(1), float32(0)
    far = float32(100) * length(point_at(points, 16) - point_at(points, 0)) + one
    lens = (point(camera[0], camera[1]), point(camera[2], camera[3])) if camera[0] > zero else (point(far, far), middle)
    ahead = unit(ray_to(middle, lens, settings))
    x, y, bend = ahead[0], ahead[1], one / (one + ahead[2])
    right, down = (one - x * x * bend, -x * y * bend, -x), (-x * y * bend, one - y * y * bend, -y)

    first = second = third = (zero, zero, zero)
    nearness = zero
    for _ in range(3):
        first = second = (zero, zero, zero)
        for index in range(int32(ANCHORS)):
            row = advance(anchors(), ANCHOR_FLOATS * index)
            ray = ray_to(point_at(points, whole(row[0])), lens, settings)
            depth = (one + nearness * dot(third, (row[1], row[2], row[3]))) / dot(ray, ahead)
            first = plus(first, (row[4], row[5], row[6]), dot(ray, right) * depth)
            second = plus(second, (row[4], row[5], row[6]), dot(ray, down) * depth)
        nearness = square_root((dot(first, first) + dot(second, second)) * float32(0.5))
        # The two rows give way equally to become square.
        both, apart = unit(plus(unit(first), unit(second), one)), unit(plus(unit(first), unit(second), -one))
        first, second = unit(plus(both, apart, one)), unit(plus(both, apart, -one))
        third = (
            first[1] * second[2] - first[2] * second[1],
            first[2] * second[0] - first[0] * second[2],
            first[0] * second[1] - first[1] * second[0],
        )

    # Back in the real camera's axes: the rotation's first column and last row.
    across = plus(plus(plus((zero, zero, zero), right, first[0]), down, second[0]), ahead, third[0])
    last = plus(plus(plus((zero, zero, zero), first, right[2]), second, down[2]), third, ahead[2])
    out[0] = degrees_of(across[2], length(point(across[0], across[1])))
    out[1], out[2] = degrees_of(-last[1], last[2]), degrees_of(across[1], across[0])
