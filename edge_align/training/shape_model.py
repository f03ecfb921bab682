"""The PCA shape model. Shapes are complex arrays of (faces, landmarks)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from edge_align.data.schemes import Scheme
from edge_align.errors import EdgeAlignError
from edge_align.runtime.frames import as_complex, as_points, box_frame, fit_frame, in_own_frames
from edge_align.training.examples import Example

_LEAST_DEVIATION = 0.1  # So that the finest components learn as fast as the others.
_IMPUTING_COMPONENTS, _IMPUTING_NOISE = 20, 0.02  # The noise is a standard deviation in the face's frame.


def boxed_shapes(examples: Sequence[Example], scheme: Scheme) -> np.ndarray:
    """Return each face's points in its box's frame, and their mirror images where the scheme has them.

    Missing points are imputed.
    """
    frames = np.array([box_frame(example.box.tolist()) for example in examples])
    shapes = (as_complex(np.array([example.points for example in examples])) - frames[:, :1]) / frames[:, 1:]
    return impute(shapes if scheme.mirror is None else np.concatenate([shapes, scheme.mirrored(shapes)]))


def with_imputed_points(examples: Sequence[Example], scheme: Scheme) -> Sequence[Example]:
    """Return the examples with no point missing. Repeats of a face stay one object."""
    distinct = {id(example): example for example in examples}
    if not any(np.isnan(example.points).any() for example in distinct.values()):
        return examples
    for (key, example), shape in zip(distinct.items(), boxed_shapes([*distinct.values()], scheme), strict=False):
        centre, x_axis = box_frame(example.box.tolist())
        points = np.where(np.isnan(example.points), as_points(centre + x_axis * shape), example.points)
        distinct[key] = replace(example, points=points)
    return [distinct[id(example)] for example in examples]


def impute(shapes: np.ndarray) -> np.ndarray:
    """Replace NaN points by their posterior mean under a probabilistic PCA of the shapes themselves.

    No profile shows its far side, so the model starts from the most complete shapes and takes in more each round.
    """
    missing = np.isnan(shapes)
    if not missing.any():
        return shapes
    if len(never := np.flatnonzero(missing.all(0))):
        raise EdgeAlignError(f"no face has point {never[0]} (from 0) labelled. Add faces that have it.")
    filled, counts, partial = np.where(missing, np.nanmean(shapes, 0), shapes), missing.sum(1), missing.any(1)
    known = ~missing[partial]
    for most_missing in (counts.min(), *np.quantile(counts[partial], (0.1, 0.25, 0.45, 0.6, 0.75, 1, 1))):
        trusted, own = filled[counts <= most_missing], filled[partial]
        mean = mean_shape(trusted)
        components = principal_components(mean, trusted, _IMPUTING_COMPONENTS, least_deviation=0)
        basis = np.vstack([np.ones_like(mean), np.full_like(mean, 1j), mean, 1j * mean, components])
        centres, x_axes = (each[:, None] for each in fit_frame(mean, own))
        grams = np.tensordot(known, (basis[:, None] * basis.conj()).real, (1, 2))
        projections = ((((own - centres) / x_axes - mean) * known) @ basis.conj().T).real
        weights = np.linalg.solve(grams + _IMPUTING_NOISE**2 * np.eye(len(basis)), projections[..., None])[..., 0]
        filled[partial] = np.where(known, own, centres + x_axes * (mean + weights @ basis))
    return filled


def mean_shape(shapes: np.ndarray) -> np.ndarray:
    """Return the Procrustes mean. It stays in a box's frame, so that a frame fitted to it is like a box's."""
    mean = shapes.mean(0)
    for _ in range(3):
        mean = in_own_frames(mean, shapes).mean(0)
    return mean


def principal_axes(rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the `count` largest mean squares of (n, d) `rows`, and their unit directions, which are zero past d."""
    variances, directions = np.linalg.eigh((rows.T @ rows).astype(float) / len(rows))
    missing = (0, max(count - len(variances), 0))
    return np.pad(variances[::-1][:count], missing), np.pad(directions.T[::-1][:count], (missing, (0, 0)))


def principal_components(
    mean: np.ndarray, shapes: np.ndarray, count: int, least_deviation: float = _LEAST_DEVIATION
) -> np.ndarray:
    """Return `count` complex rows, each scaled by its standard deviation. Rows past the shapes' rank are zero."""
    rest = as_points(in_own_frames(mean, shapes) - mean).reshape(len(shapes), -1).astype(float)
    variances, directions = principal_axes(rest, count)
    directions[max(rest.shape[1] - 4, 0) :] = 0  # Aligning the shapes took four degrees of freedom.
    rows = directions * np.sqrt(np.maximum(variances, least_deviation**2))[:, None]
    return as_complex(rows.reshape(count, -1, 2))


def with_similarity(mean: np.ndarray, shapes: np.ndarray, count: int) -> np.ndarray:
    """Return `count` complex rows: four that shift, scale and rotate the mean a little, then principal components."""
    centred = mean - mean.mean()
    shift = np.full_like(mean, len(mean) ** -0.5)
    rows = [part * row for row in (shift, centred / np.linalg.norm(centred)) for part in (1, 1j)]
    return np.concatenate(
        [2 * _LEAST_DEVIATION * np.array(rows), principal_components(mean, shapes, count - len(rows))]
    )


def neighbourhoods(mean: np.ndarray) -> list[list[int]]:
    """Make parts for a scheme that names none: its points by quadrant, where a quadrant has three or more."""
    centred = mean - mean.mean()
    quadrants = 2 * (centred.real > 0) + (centred.imag > 0)
    groups = [np.flatnonzero(quadrants == quadrant).tolist() for quadrant in range(4)]
    return [group for group in groups if len(group) > 2] or [list(range(len(mean)))]
