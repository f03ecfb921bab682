"""Face frames, with points as complex numbers x + iy.

A frame (centre, x_axis) is the similarity transform that sends z to `centre + x_axis * z`. A face's frame sends
the mean shape, which spans [-1, 1], onto the face.
"""

from collections.abc import Sequence

import numpy as np

from edge_align.kernels.layout import BOX_WIDTH, CENTRE_DOWN


def as_complex(points: np.ndarray) -> np.ndarray:
    return points[..., 0] + 1j * points[..., 1]


def as_points(numbers: np.ndarray) -> np.ndarray:
    return np.array(numbers, np.complex64, order="C")[..., None].view(np.float32)


def box_frame(box: Sequence[float]) -> tuple[complex, complex]:
    left, top, width, height = box
    return complex(left + width / 2, top + CENTRE_DOWN * height), complex(width / BOX_WIDTH)


def box_around(points: np.ndarray) -> tuple[float, float, float, float]:
    """The box that a detector would most likely give for these points."""
    low, high = points.min(0), points.max(0)
    (x, y), side = (low + high) / 2, float((high - low).max()) / 2 * BOX_WIDTH
    return float(x) - side / 2, float(y) - CENTRE_DOWN * side, side, side


def fit_frame(mean: np.ndarray, shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least-squares frames that send the complex (landmarks,) `mean` onto each (..., landmarks) shape."""
    centred = mean - mean.mean()
    x_axis = (shapes * centred.conj()).sum(-1) / (abs(centred) ** 2).sum()
    return shapes.mean(-1) - x_axis * mean.mean(), x_axis


def pseudo_inverse(mean: np.ndarray) -> np.ndarray:
    """The (2, landmarks) rows whose conjugates, times a shape, give the centre and x axis that `fit_frame` would."""
    return np.array(fit_frame(mean, np.eye(len(mean)))).conj()


def in_own_frames(mean: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """Each shape with its translation, rotation and scale taken out."""
    centres, x_axes = fit_frame(mean, shapes)
    return (shapes - centres[:, None]) / x_axes[:, None]
