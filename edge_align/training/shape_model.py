"""The fixed shape model that a network's last layer steers."""

from collections.abc import Sequence

import numpy as np

from edge_align.data.schemes import Scheme
from edge_align.runtime.frames import as_complex, as_points, box_frame, in_own_frames
from edge_align.training.examples import Example

_LEAST_SPREAD = 0.1  # So that the finest components learn as fast as the others.


def boxed_shapes(examples: Sequence[Example], scheme: Scheme) -> np.ndarray:
    """Each face's points in its box's frame, and their mirror images where the scheme has them."""
    frames = np.array([box_frame(example.box.tolist()) for example in examples])
    shapes = (as_complex(np.array([example.points for example in examples])) - frames[:, :1]) / frames[:, 1:]
    return shapes if scheme.mirror is None else np.concatenate([shapes, scheme.mirrored(shapes)])


def mean_shape(shapes: np.ndarray) -> np.ndarray:
    """Where the points usually lie in a box's frame, so that a frame fitted to them is like a box's."""
    mean = shapes.mean(0)
    for _ in range(3):
        mean = in_own_frames(mean, shapes).mean(0)
    return mean


def principal_components(mean: np.ndarray, shapes: np.ndarray, count: int) -> np.ndarray:
    """`count` complex rows, each about as long as its spread; rows past what the shapes have are zero."""
    rest = as_points(in_own_frames(mean, shapes) - mean).reshape(len(shapes), -1).astype(float)
    variances, directions = np.linalg.eigh(rest.T @ rest / len(rest))
    kept = min(count, max(rest.shape[1] - 4, 0))
    rows = (directions * np.sqrt(np.maximum(variances, _LEAST_SPREAD**2))).T[::-1][:kept]
    return as_complex(np.pad(rows, ((0, count - kept), (0, 0))).reshape(count, -1, 2))


def with_similarity(mean: np.ndarray, components: np.ndarray) -> np.ndarray:
    """Four rows that shift, scale and turn the mean a little, and then the components."""
    centred = mean - mean.mean()
    shift = np.full_like(mean, len(mean) ** -0.5)
    rows = [part * row for row in (shift, centred / np.linalg.norm(centred)) for part in (1, 1j)]
    return np.concatenate([2 * _LEAST_SPREAD * np.array(rows), components])


def neighbourhoods(mean: np.ndarray) -> list[list[int]]:
    """Parts for a scheme that names none: its points by quadrant, where a quadrant has three or more."""
    centred = mean - mean.mean()
    quadrants = 2 * (centred.real > 0) + (centred.imag > 0)
    groups = [np.flatnonzero(quadrants == quadrant).tolist() for quadrant in range(4)]
    return [group for group in groups if len(group) > 2] or [list(range(len(mean)))]
