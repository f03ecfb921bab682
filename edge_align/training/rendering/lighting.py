"""Gouraud shading from an ambient light and one lamp, with a shadow map."""

import numpy as np
from numpy.random import Generator

from edge_align.training.compiling import loop
from edge_align.training.rendering.face import rotation_matrix
from edge_align.training.rendering.rasteriser import FAR, Mesh, draw, vertex_normals

_MAP_SIDE, _TEXELS_PER_CM = 128, 3.2


def lit(meshes: list[Mesh], casters: list[Mesh], random: Generator) -> list[Mesh]:
    """Multiply each mesh's albedo by a random light. The meshes lie around the origin, in the camera's axes."""
    axes = rotation_matrix(random.normal(0, 50), random.normal(25, 25), 0)
    strength, exposure = 0.88 * random.random(), random.uniform(0.75, 1.15) + random.random() ** 6
    to_map = axes.T * np.array([_TEXELS_PER_CM, -_TEXELS_PER_CM, 1], np.float32)
    middle = np.array([_MAP_SIDE / 2, _MAP_SIDE / 2, 0], np.float32)
    depth = np.full((_MAP_SIDE, _MAP_SIDE), FAR, np.float32)
    for mesh in casters:
        draw(mesh, mesh.vertices @ to_map + middle, depth)
    shaded = []
    for mesh in meshes:
        normals = vertex_normals(mesh.vertices, mesh.triangles)
        # The offset along the normal keeps a surface from shadowing itself.
        in_map = (mesh.vertices + 0.35 * normals) @ to_map + middle
        diffuse, specular = exposure * _shade(normals, in_map, depth, axes[2], strength)
        shaded.append(mesh._replace(gain=mesh.gain * diffuse, base=mesh.base * diffuse + mesh.gloss * specular))
    return shaded


@loop
def _shade(normals: np.ndarray, in_map: np.ndarray, depth: np.ndarray, lamp: np.ndarray, strength: float) -> np.ndarray:
    """Return (2, vertices) diffuse and specular light. `lamp` is the unit vector towards it."""
    out, half_length = np.empty((2, len(normals)), np.float32), np.sqrt(2.001 + 2 * lamp[2])
    for index in range(len(normals)):
        x, y, z = normals[index, 0], normals[index, 1], normals[index, 2]
        cosine, column, row, clear = x * lamp[0] + y * lamp[1] + z * lamp[2], in_map[index, 0], in_map[index, 1], 1.0
        if cosine > 0 and min(column, row) >= 1 and max(column, row) < len(depth) - 2:
            for i in range(round(row) - 1, round(row) + 2):  # Percentage-closer filtering.
                for j in range(round(column) - 1, round(column) + 2):
                    clear -= (depth[i, j] > in_map[index, 2] + 0.4) / 9
        ambient = 0.66 + 0.34 * abs(z) + 0.14 * y
        out[0, index] = (1 - strength) * ambient + 1.3 * strength * max(cosine, 0) * (1.3 - 0.3 * cosine) * clear
        out[1, index] = clear * (cosine > 0) * max((cosine + z) / half_length, 0.1) ** 24
    return out
