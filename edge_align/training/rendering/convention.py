"""Moving 68 points to where iBUG defines them. The amounts were judged by eye, on the portraits alone."""

import numpy as np

# Points that move part of the way to a neighbour. iBUG lines up the lips' points under the peaks of the Cupid's bow,
# and puts the inner corners of the mouth well inside the outer ones.
_LIP_MOVES = (
    ([61, 63, 65, 67], [62, 62, 66, 66], 1 / 3),
    ([56, 58], [57, 57], 1 / 4),
    ([60, 64], [62, 62], 1 / 10),
)
# Each lid's points from the outer corner, and how far across the eye its middle two lie. iBUG puts them at the thirds.
_LIDS = (([[36, 37, 38, 39], [45, 44, 43, 42]], (0.22, 0.61)), ([[36, 41, 40, 39], [45, 46, 47, 42]], (0.27, 0.68)))
_BROW_DROPS = 0.025 * np.array([0.2, 0.6, 0.8, 0.8, 0.8, 0.8, 0.8, 0.8, 0.6, 0.2])  # From the nose's root to the chin.
_JAW_RISE = 1 / 3  # Of its first step.


def corrected_picks(points: np.ndarray) -> np.ndarray:
    """Take (68 or more, 3) points picked from MediaPipe's mesh, and correct all but the lips and lids."""
    points = points.copy()
    points[17:27] += _BROW_DROPS[:, None] * (points[8] - points[27])  # The picks follow a brow's upper edge.
    points[[0, 16]] += _JAW_RISE * (points[[0, 16]] - points[[1, 15]])  # iBUG's jaw starts level with the eyes.
    for part in (points[:9], points[8:17], points[27:31]):
        part[:] = evenly_spaced(part, np.array([0, 0, 1]))
    return points


def with_ibug_lips_and_lids(points: np.ndarray) -> np.ndarray:
    """Take the head's landmarks or the picks, whose lips and lids agree with each other."""
    points = points.copy()
    for moved, towards, share in _LIP_MOVES:
        points[moved] += share * (points[towards] - points[moved])
    for lids, places in _LIDS:  # A cubic keeps the arch, which sliding along a polyline would flatten.
        points[lids] = np.vander(np.linspace(0, 1, 4)) @ np.linalg.inv(np.vander([0, *places, 1])) @ points[lids]
    return points


def evenly_spaced(line: np.ndarray, sight: np.ndarray) -> np.ndarray:
    """Slide (n, 3) points along their polyline until they look evenly spaced from that direction."""
    arc = np.r_[0, np.linalg.norm(np.cross(np.diff(line, axis=0), sight), axis=1).cumsum()]
    return np.transpose([np.interp(np.linspace(0, arc[-1], len(line)), arc, axis) for axis in line.T])
