"""The ICT-FaceKit morphable head: its shapes, its regions, and where iBUG's 68 points lie on it."""

from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from edge_align.training.compiling import loop
from edge_align.training.rendering.convention import evenly_spaced, with_ibug_lips_and_lids
from edge_align.training.rendering.rasteriser import ramp, vertex_normals

IDENTITIES = 50
# Ranges of ICT-FaceKit's vertices. Pairs are the person's right, then left.
FACE_END, SKIN_END, MOUTH_END, GUMS, TEETH, BODY_END = 9409, 11248, 13294, 14062, 17039, 21451
EYEBALLS = (slice(23021, 23791), slice(21451, 22221))

# For points 16 down to 8: the place on the jaw line, then the furthest that the point may slide over the cheek.
_JAW_PATHS = [
    ((7.4, 3.2, 2.3), (5.0, 3.2, 8.2)),
    ((7.2, 1.1, 2.3), (3.4, 1.2, 9.7)),
    ((6.9, -1.0, 2.5), (3.0, -0.8, 10.1)),
    ((6.4, -3.0, 3.1), (3.2, -2.7, 9.8)),
    ((5.6, -4.8, 4.3), (2.6, -4.5, 9.9)),
    ((4.5, -6.0, 6.1), (1.5, -5.6, 10.6)),
    ((3.1, -7.0, 7.9), (0.9, -6.4, 10.8)),
    ((1.6, -7.6, 9.4), (0.5, -6.9, 10.8)),
    ((0.0, -7.7, 10.1), (0.0, -6.9, 10.9)),
]
_JAW_STEPS = 16
SKULL_CENTRE = np.array([0, 5, 0.5])
# The scalp's grid, in degrees from the crown and from straight ahead.
POLAR, AZIMUTH = np.meshgrid(np.linspace(0, 150, 26), np.linspace(-180, 180, 49), indexing="ij")


class Head:
    """A head's weights are its 50 identity weights, then one for each expression in `names`."""

    def __init__(self, path: Path) -> None:
        with np.load(path) as file:
            self.neutral, self.landmarks, self.names = file["neutral"], file["landmarks"], file["names"].tolist()
            self._basis = np.concatenate([file["identity"], file["expression"]])
            self._steps = np.r_[file["identity_step"], file["expression_step"]]
            triangles = file["triangles"].astype(np.uint32)
        self.triangles = triangles[triangles.max(1) < BODY_END]
        self.skin_triangles = triangles[triangles.max(1) < SKIN_END]
        self.eye_triangles = [
            triangles[(triangles[:, 0] >= eye.start) & (triangles[:, 0] < eye.stop)] - eye.start for eye in EYEBALLS
        ]
        self.blinks = [self.index(f"eyeBlink_{side}") for side in "RL"]
        self._mark_regions()

        paths = np.array(_JAW_PATHS)
        paths = np.concatenate([paths[:-1] * (-1, 1, 1), paths[::-1]])
        centre = np.array([0, -1, 3])
        self._jaw = self._surface(centre, np.linspace(paths[:, 0], paths[:, 1], _JAW_STEPS, axis=1) - centre)
        polar, azimuth = np.radians(POLAR), np.radians(AZIMUTH)
        self.rays = np.dstack([np.sin(polar) * np.sin(azimuth), np.cos(polar), np.sin(polar) * np.cos(azimuth)])
        self._scalp = self._surface(SKULL_CENTRE, self.rays)
        # The file's jaw landmarks lie on the cheeks, and a portrait's on its outline.
        outline = self.points(self.neutral, vertex_normals(self.neutral, self.triangles), np.array([0, 0, 200]))[:17]
        self.landmarks[:17] = KDTree(self.neutral[:SKIN_END]).query(outline)[1]
        self.landmark_basis = self._basis[:, self.landmarks] * self._steps[:, None, None]

    def _mark_regions(self) -> None:
        (x, y, z), index = self.neutral[:BODY_END].T, np.arange(BODY_END)
        skin, facing = index < SKIN_END, vertex_normals(self.neutral, self.triangles)[:BODY_END, 2]
        self._ears = (abs(x) > 7.2 + 0.12 * y) & (abs(y - 0.8) < 3.5) & (z < 1.8)
        self.in_mouth = (index >= GUMS) | ~skin & (index < MOUTH_END) & (z < 9.6)
        # Each of these is 0 to 1: what a frontal portrait shows, what turns with the shoulders,
        # what the jaw shades, and the upper lids.
        frontal = np.maximum(ramp(facing, 0.05, 0.4), ramp(z, 7, 8.5) * (y > -6))
        self.photographed = frontal * ramp(z + 0.5 * np.minimum(y + 3, 0), 2.5, 4.5) * ~self.in_mouth
        self.torso = ramp(y + 0.55 * np.maximum(z, -3), -5, -13) * skin
        self.throat = ramp(y + 0.55 * z, -2.3, -4.5) * ramp(y, -15, -8) * ramp(z, -2, 2) * skin
        lids = np.linalg.norm(self._basis[self.blinks, :BODY_END].astype(float).sum(0), axis=1)
        self.lids = lids / lids.max()
        lower_face = (index < FACE_END) & (y < 2) & (y > -11) & (z > 1.5)
        self.beard = np.flatnonzero(lower_face)
        inside = self.triangles[lower_face[self.triangles].all(1)]
        self.beard_triangles = np.searchsorted(self.beard, inside).astype(np.uint32)

    def _surface(self, centre: np.ndarray, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return (..., 4) vertices and weights that interpolate where (..., 3) rays from `centre` leave the skin."""
        skin = np.flatnonzero(~self._ears[:SKIN_END])
        own, rays = (
            each / np.linalg.norm(each, axis=-1, keepdims=True) for each in (self.neutral[skin] - centre, rays)
        )
        distances, nearest = KDTree(own).query(rays, 4)
        weights = 1 / (distances + 0.005)
        return skin[nearest], weights / weights.sum(-1, keepdims=True)

    def index(self, expression: str) -> int:
        return IDENTITIES + self.names.index(expression)

    def vertices(self, weights: np.ndarray) -> np.ndarray:
        out = self.neutral.copy()
        _add_shapes(self._basis.reshape(len(weights), -1), (weights * self._steps).astype(np.float32), out.ravel())
        return out

    def scalp_radii(self, vertices: np.ndarray) -> np.ndarray:
        """Return the skin's distances from SKULL_CENTRE, on the grid of POLAR and AZIMUTH."""
        return np.linalg.norm(_interpolate(vertices, *self._scalp) - SKULL_CENTRE, axis=2)

    def points(self, vertices: np.ndarray, normals: np.ndarray, camera: np.ndarray) -> np.ndarray:
        """Return the (68, 3) landmarks. Each jaw point slides along its path until the skin faces the camera."""
        paths = _interpolate(vertices, *self._jaw)
        sight = camera - paths
        facing = (_interpolate(normals, *self._jaw) * sight).sum(2) / np.linalg.norm(sight, axis=2)
        # A soft count of the steps that face away is continuous in pose, as the first zero crossing would not be.
        slide = ramp(facing[:, 1:] + facing[:, :-1], 0.2, -0.2).sum(1)
        weights = np.maximum(1 - abs(np.arange(_JAW_STEPS) - slide[:, None]), 0)
        points = np.r_[(weights[..., None] * paths).sum(1), vertices[self.landmarks[17:]]]
        for half in (points[:9], points[8:17]):  # iBUG spaces each half of the jaw evenly in the picture.
            half[:] = evenly_spaced(half, sight[8, 0])
        return with_ibug_lips_and_lids(points)


def _interpolate(values: np.ndarray, vertices: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return (weights[..., None, :] @ values[vertices])[..., 0, :]


@loop
def _add_shapes(basis: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """Add `weights @ basis` to `out`, with no float copy of the int8 (shapes, coordinates) basis."""
    for shape in np.flatnonzero(weights):
        weight, row = weights[shape], basis[shape]
        for index in range(len(out)):
            out[index] += weight * np.float32(row[index])
