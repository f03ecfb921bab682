"""Head pose from iBUG's 68 landmarks, by POSIT (DeMenthon and Davis, 1995) in a camera rotated to face the head."""

from typing import NamedTuple

import numpy as np

from edge_align.kernels.landmarks.alignment import Points, point_at
from edge_align.kernels.model.settings import upright_x_axis
from edge_align.kernels.primitives.decorators import kernel, separate_kernel
from edge_align.kernels.primitives.functions import atan2_degrees, to_int32
from edge_align.kernels.primitives.geometry import length, point
from edge_align.kernels.primitives.pointers import constant_table
from edge_align.kernels.primitives.vectors import square_root
from edge_align.kernels.records import Intrinsics, Settings
from edge_align.kernels.types import complex64, float32, int32


class Vector3(NamedTuple):
    x: float32
    y: float32
    z: float32


class HeadPoint(NamedTuple):
    landmark: float32
    position: Vector3  # From the points' centroid.
    weights: Vector3  # Its column of the positions' pseudo-inverse.
    inner_weights: Vector3  # The same without the jaw's two points.


# ICT-FaceKit's average head, in millimetres: x right, y down, z away. Mirrored pairs that expressions move little.
_HALF_HEAD = {
    (0, 16): (75, -15, 73),
    (17, 26): (58, -34, 17),
    (21, 22): (12, -41, -11),
    (27, 27): (0, -20, -11),
    (30, 30): (0, 14, -35),
    (31, 35): (13, 29, -13),
    (33, 33): (0, 30, -20),
    (36, 45): (45, -17, 10),
    (39, 42): (18, -15, 4),
    (48, 54): (25, 53, -6),
    (51, 51): (0, 43, -22),
}
AVERAGE_HEAD = {
    index: (side * x, y, z) for pair, (x, y, z) in _HALF_HEAD.items() for index, side in zip(pair, (-1, 1), strict=True)
}
_CENTRED = np.array(list(AVERAGE_HEAD.values())) - np.mean(list(AVERAGE_HEAD.values()), 0)
HEAD_POINTS = len(AVERAGE_HEAD)
_INNER_WEIGHTS = np.pad(np.linalg.pinv(_CENTRED[2:] - _CENTRED[2:].mean(0)).T, ((2, 0), (0, 0)))
_TABLE = np.column_stack([list(AVERAGE_HEAD), _CENTRED, np.linalg.pinv(_CENTRED).T, _INNER_WEIGHTS])
head_points = constant_table(_TABLE.astype("<f4").tobytes(), HeadPoint)
# The jaw steadies a frontal pose, but slides along the silhouette as the head turns. It fades out between these sines.
_JAW_FADES = 0.3, 0.7


@kernel
def dot(first: Vector3, second: Vector3) -> float32:
    return first.x * second.x + first.y * second.y + first.z * second.z


@kernel
def cross(a: Vector3, b: Vector3) -> Vector3:
    return Vector3(a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x)


@kernel
def plus(first: Vector3, second: Vector3, factor: float32) -> Vector3:
    """first + second * factor"""
    return Vector3(first.x + second.x * factor, first.y + second.y * factor, first.z + second.z * factor)


@kernel
def unit(vector: Vector3) -> Vector3:
    factor = float32(1) / square_root(dot(vector, vector) + float32(1e-30))
    return Vector3(vector.x * factor, vector.y * factor, vector.z * factor)


@kernel
def ray_to(pixel: complex64, camera: Intrinsics, settings: Settings) -> Vector3:
    """The ray through a pixel, in the upright camera's axes, with z = 1."""
    focal, offset = camera.focal_lengths, pixel - camera.principal_point
    ray = point(offset.real / focal.real, offset.imag / focal.imag) * upright_x_axis(settings).conjugate()
    return Vector3(ray.real, ray.imag, float32(1))


@kernel
def sight_axes(ray: Vector3) -> tuple[Vector3, Vector3, Vector3]:
    """The right, down and forward axes of a virtual camera that looks straight along the ray."""
    ahead, one = unit(ray), float32(1)
    x, y, k = ahead.x, ahead.y, one / (one + ahead.z)
    return Vector3(one - x * x * k, -x * y * k, -x), Vector3(-x * y * k, one - y * y * k, -y), ahead


@separate_kernel
def find_pose(points: Points, settings: Settings) -> tuple[float32, float32, float32]:
    """Yaw, pitch and roll in degrees. With no intrinsics, the camera is taken to be far off and to face the head."""
    nose, one, zero = point_at(points, 29), float32(1), float32(0)
    far = float32(100) * length(point_at(points, 16) - point_at(points, 0)) + one
    camera = settings.camera if settings.camera.focal_lengths.real > zero else Intrinsics(point(far, far), nose)
    right, down, ahead = sight_axes(ray_to(nose, camera, settings))

    # The rows of the rotation from the head's axes to the virtual camera's.
    first = second = third = origin = Vector3(zero, zero, zero)
    inverse_depth = jaw = zero
    for _ in range(4):
        first = second = origin
        for index in range(int32(HEAD_POINTS)):
            landmark, position, weights, inner_weights = head_points()[index]
            weights = plus(plus(inner_weights, inner_weights, -jaw), weights, jaw)
            ray = ray_to(point_at(points, to_int32(landmark)), camera, settings)
            depth = (one + inverse_depth * dot(third, position)) / dot(ray, ahead)
            first, second = plus(first, weights, dot(ray, right) * depth), plus(second, weights, dot(ray, down) * depth)
        inverse_depth = square_root((dot(first, first) + dot(second, second)) * float32(0.5))
        # Orthonormalise the two rows symmetrically.
        both, apart = unit(plus(unit(first), unit(second), one)), unit(plus(unit(first), unit(second), -one))
        first, second = unit(plus(both, apart, one)), unit(plus(both, apart, -one))
        third = cross(first, second)
        jaw = min(max((float32(_JAW_FADES[1]) - abs(third.x)) / float32(_JAW_FADES[1] - _JAW_FADES[0]), zero), one)

    # The rotation's first column and last row, in the real camera's axes.
    column = plus(plus(plus(origin, right, first.x), down, second.x), ahead, third.x)
    row = plus(plus(plus(origin, first, right.z), second, down.z), third, ahead.z)
    yaw = atan2_degrees(column.z, length(point(column.x, column.y)))
    return yaw, atan2_degrees(-row.y, row.z), atan2_degrees(column.y, column.x)
