"""Geometric augmentation: random crop frames and smooth warps. Points are complex, in the frame of a face's box."""

from dataclasses import dataclass

import numpy as np

from edge_align.kernels.layout import BOX_WIDTH, CENTRE_DOWN
from edge_align.runtime.frames import as_complex, as_points, fit_frame

_BUMP_WIDTHS = np.array([0.5, 0.35, 0.35, 0.35, 0.35], np.float32)
_INVERSION_STEPS = 4


@dataclass(frozen=True)
class Geometric:
    """By default, samples are only mirrored. The fields from `tracked` on are shares of all samples."""

    roll: float = 0.0  # In radians.
    shift: float = 0.0  # In half-widths of the face.
    scale: float = 0.0  # Of the logarithm of the crop's size.
    uniform: bool = False  # Whether those three are bounds, and not standard deviations.
    stretch: float = 0.0  # The standard deviation of a stretch along a random direction.
    warp_strength: float = 0.6  # 1 imitates a yaw with a standard deviation of about 15 degrees.
    tracked: float = 0.0  # Framed by their own points, as the tracker frames them, with half the jitter.
    tight: float = 0.0  # Framed by their points' bounding box, with half the jitter.
    wide: float = 0.0  # With twice the jitter.
    about_box: float = 0.0  # Rolled about the box's centre, and not about the frame's origin, which lies below it.
    warped: float = 0.0
    lost: float = 0.0  # Showing no upright face. From these, a network learns to predict a large error.
    cropped: float = 0.0  # Cut from their surroundings, so that a border does not betray a tightly cropped data set.
    reflected: float = 0.0  # Padded by reflection, and not with the edge's pixels. Half as many of the cropped ones.


def square_grid(half_side: float, nodes: int) -> np.ndarray:
    """Return (1, nodes * nodes) complex points, row by row, that span the square [-half_side, half_side]."""
    ticks = np.linspace(-half_side, half_side, nodes)
    return (ticks + 1j * ticks[:, None]).reshape(1, -1)


def mirror_where(mirrored: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Negate x in the rows of (count, n) `points` for which the (count,) mask is true."""
    return np.where(mirrored[:, None], -points.conj(), points)


def random_frames(
    points: np.ndarray, mean: np.ndarray, settings: Geometric, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Draw a crop frame for each row of (count, landmarks) `points`.

    Returns the frames' (count, 1) centres and x axes, and a (count,) mask of the crops that have lost their face.
    """
    count, shares = len(points), np.c_[[settings.tracked, settings.wide, settings.tight, settings.lost]]
    tracked, wide, tight, lost = random.random((4, count)) < shares
    fitted_centre, fitted_axis = fit_frame(mean, points)
    centre, x_axis = np.where(tracked, fitted_centre, 0), np.where(tracked, fitted_axis, 1)
    low, high = as_points(points).min(1), as_points(points).max(1)
    centre = np.where(tight, as_complex(low + (high - low) * (0.5, CENTRE_DOWN)), centre)
    x_axis = np.where(tight, (high - low)[:, 0] / BOX_WIDTH, x_axis)

    x, y, roll, scale = random.uniform(-1, 1, (4, count)) if settings.uniform else random.normal(size=(4, count))
    damping = np.where(tracked | tight, 0.5, 1)
    jitter = damping * np.where(wide, 2, 1)
    shift = settings.shift * jitter * (x + 1j * y)
    change = np.exp(jitter * (settings.scale * scale + 1j * settings.roll * damping * roll))
    if settings.about_box:
        shift += (random.random(count) < settings.about_box) * 1j * (CENTRE_DOWN - 0.5) * BOX_WIDTH * (change - 1)
    # A lost crop shows a face on its side, or what lies beside the face.
    beside, direction = random.random(count) < 0.7, np.exp(2j * np.pi * random.random(count))
    shift = np.where(lost & beside, 1.7 * direction, shift)
    rotation = np.exp(1j * random.uniform(1.5, 2 * np.pi - 1.5, count))
    change = np.where(lost, np.where(beside, random.uniform(0.25, 0.6, count), 1) * rotation, change)
    return (centre + x_axis * shift)[:, None], (x_axis * change)[:, None], lost


def crop_tightly(source: np.ndarray, points: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return a square of `source` with a narrow margin around (landmarks, 2) `points`, and its (x, y) corner."""
    low, high = points.min(0), points.max(0)
    middle, reach = (low + high) / 2, (high - low).max() * random.uniform(0.62, 0.8)
    first = np.clip(middle - reach, 0, np.array(source.shape[::-1]) - 1).astype(int)
    last = np.maximum(middle + reach, first).astype(int)
    return source[first[1] : last[1] + 1, first[0] : last[0] + 1], first


class Warps:
    """A smooth random warp for each row of (count, landmarks) `points`. They stand in for other people and poses."""

    def __init__(self, points: np.ndarray, strength: float, random: np.random.Generator) -> None:
        count = len(points)

        def normal(*deviations: float) -> np.ndarray:
            return as_complex(random.normal(0, strength, (count, 1, 2)) * deviations).astype(np.complex64)

        # A broad Gaussian bump in the middle of the face imitates yaw and pitch. Small ones change its features.
        chosen = np.take_along_axis(points, random.integers(points.shape[1], size=(count, 4)), 1)
        self._peaks = np.hstack([points.mean(1, keepdims=True) - 0.1j, chosen])
        self._moves = np.hstack([normal(0.13, 0.09), *(normal(0.035, 0.035) for _ in range(4))])
        self._shear = normal(0.035, 0.035)

    def backward(self, warped: np.ndarray) -> np.ndarray:
        """Map (count, n) points of the warped faces to the original faces."""
        return warped + self._displacement(warped)

    def forward(self, points: np.ndarray) -> np.ndarray:
        """Invert `backward` by fixed-point iteration."""
        moved = points
        for _ in range(_INVERSION_STEPS):
            moved = points - self._displacement(moved)
        return moved

    def _displacement(self, at: np.ndarray) -> np.ndarray:
        gap = at[:, :, None] - self._peaks[:, None]
        weights = np.exp((gap.real**2 + gap.imag**2) / (-2 * _BUMP_WIDTHS**2))
        return (weights * self._moves[:, None]).sum(-1) + self._shear * at.conj()
