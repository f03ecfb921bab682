"""Meshes, their vertex normals, and a z-buffer rasteriser."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numba import float32

from edge_align.training.compiling import loop

FAR = -1e4
_OPAQUE = 0.6  # A fragment with less alpha hides no landmark and casts no shadow.


class Mesh(NamedTuple):
    """A surface whose albedo is `texture[uv] * gain + base`. Each value is per vertex, or one for all."""

    vertices: np.ndarray
    triangles: np.ndarray
    base: np.ndarray | float = 0.0
    gain: np.ndarray | float = 0.0
    texture: np.ndarray = np.zeros((2, 2), np.float32)
    uv: np.ndarray | float = 0.0  # In texels.
    alpha: np.ndarray | float = 1.0
    fray: float = 0.0  # How much the texture's departure from 1 adds to alpha, so that hair ends in strands.
    gloss: np.ndarray | float = 0.0
    solid: bool = True  # Then its back faces are culled.


def ramp(values: np.ndarray, start: float, end: float) -> np.ndarray:
    """Go linearly from 0 at `start` to 1 at `end`, and stay level outside."""
    return np.clip((values - start) / (end - start), 0, 1)


@cache
def grid_triangles(rows: int, columns: int) -> np.ndarray:
    corners = np.arange(rows * columns, dtype=np.uint32).reshape(rows, columns)[:-1, :-1].reshape(-1, 1)
    return (corners + np.array([0, columns, 1, 1, columns, columns + 1], np.uint32)).reshape(-1, 3)


def sheet(grid: np.ndarray) -> Mesh:
    """Join (rows, columns, 3) vertices. Seen from outside, rows run down and columns to the right."""
    return Mesh(grid.reshape(-1, 3), grid_triangles(*grid.shape[:2]), solid=False)


def tubes(paths: np.ndarray, radii: np.ndarray | float, sides: int = 6) -> Mesh:
    """Sweep circles along (tubes, steps, 3) paths, none of which runs along (0, 0.6, 0.8)."""
    along = np.gradient(paths, axis=1)
    first = np.cross(along, (0, 0.6, 0.8))
    axes = np.stack([first, np.cross(first, along)], 2)
    axes *= np.asarray(radii)[..., None, None] / np.linalg.norm(axes, axis=3, keepdims=True)
    angles = np.linspace(0, 2 * np.pi, sides + 1)
    rings = paths[:, :, None] + np.c_[np.cos(angles), np.sin(angles)] @ axes
    starts = np.arange(len(paths), dtype=np.uint32)[:, None, None] * (rings[0].size // 3)
    return Mesh(rings.reshape(-1, 3), (starts + grid_triangles(*rings.shape[1:3])).reshape(-1, 3))


@loop
def vertex_normals(vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Return the (vertices, 3) unit normals, weighted by area, of anticlockwise triangles."""
    out = np.zeros_like(vertices)
    for index in range(len(triangles)):
        a, b, c = triangles[index, 0], triangles[index, 1], triangles[index, 2]
        for axis, i, j in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):
            cross = (vertices[b, i] - vertices[a, i]) * (vertices[c, j] - vertices[a, j])
            cross -= (vertices[b, j] - vertices[a, j]) * (vertices[c, i] - vertices[a, i])
            for corner in (a, b, c):
                out[corner, axis] += cross
    for index in range(len(out)):
        inverse = 1 / (np.sqrt(out[index, 0] ** 2 + out[index, 1] ** 2 + out[index, 2] ** 2) + 1e-12)
        for axis in range(3):
            out[index, axis] *= inverse
    return out


def draw(mesh: Mesh, projected: np.ndarray, depth: np.ndarray, image: np.ndarray | None = None) -> None:
    """Blend a mesh, with vertices at `projected` (column, row, z), into a square float32 image and its z-buffer."""
    values = np.empty((8, len(projected)), np.float32)
    values[:3], values[3] = projected.T, mesh.alpha
    if image is not None:
        values[4:6], values[6], values[7] = np.transpose(mesh.uv), mesh.gain, mesh.base
    _rasterise(values, mesh.triangles, mesh.solid, mesh.texture, np.float32(mesh.fray), depth, image)


@loop
def _rasterise(
    values: np.ndarray,
    triangles: np.ndarray,
    solid: bool,
    texture: np.ndarray,
    fray: float,
    depth: np.ndarray,
    image: np.ndarray | None,
) -> None:
    """`values` is (8, vertices): column, row, z, alpha, u, v, gain, base. With no image, write only the depth."""
    zero, one, last = float32(0), float32(1), float32(len(depth) - 1)
    last_u, last_v = float32(texture.shape[1] - 1.001), float32(texture.shape[0] - 1.001)

    def mixed(at: tuple, k: int) -> float:
        a, b, c, s, t = at
        return values[k, a] + s * (values[k, b] - values[k, a]) + t * (values[k, c] - values[k, a])

    for index in range(len(triangles)):
        a, b, c = triangles[index, 0], triangles[index, 1], triangles[index, 2]
        ax, ay, bx, by, cx, cy = values[0, a], values[1, a], values[0, b], values[1, b], values[0, c], values[1, c]
        area = (bx - ax) * (cy - ay) - (cx - ax) * (by - ay)
        if area == 0 or (solid and area > 0) or max(values[3, a], values[3, b], values[3, c]) <= -fray:
            continue
        left, right = np.ceil(max(min(ax, bx, cx), zero)), np.floor(min(max(ax, bx, cx), last))
        top, bottom = np.ceil(max(min(ay, by, cy), zero)), np.floor(min(max(ay, by, cy), last))
        if not (left <= right and top <= bottom):
            continue
        inverse = one / area
        for y in range(np.uint32(top), np.uint32(bottom + one)):
            for x in range(np.uint32(left), np.uint32(right + one)):
                dx, dy = (float32(x) - ax) * inverse, (float32(y) - ay) * inverse
                s, t = dx * (cy - ay) - dy * (cx - ax), dy * (bx - ax) - dx * (by - ay)
                at = a, b, c, s, t
                if min(one - s - t, s, t) < -1e-5 or mixed(at, 2) <= depth[y, x]:
                    continue
                alpha = mixed(at, 3)
                if image is not None:
                    u, v = min(max(zero, mixed(at, 4)), last_u), min(max(zero, mixed(at, 5)), last_v)
                    i, j, across = np.uint32(v), np.uint32(u), u - np.floor(u)
                    upper = texture[i, j] + across * (texture[i, j + 1] - texture[i, j])
                    lower = texture[i + 1, j] + across * (texture[i + 1, j + 1] - texture[i + 1, j])
                    texel = upper + (v - np.floor(v)) * (lower - upper)
                    alpha = min(max(alpha + fray * (texel - one), zero), one)
                    image[y, x] += alpha * (texel * mixed(at, 6) + mixed(at, 7) - image[y, x])
                if alpha > _OPAQUE:
                    depth[y, x] = mixed(at, 2)
