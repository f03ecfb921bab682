"""Ridge regression for a change of a dense layer, under its Gram prior."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

NEW_CAMERA_SHARE = 0.25  # Of an adapted model's Gram prior, so that adapting it again protects this camera too.


def solve_dense(features: np.ndarray, targets: np.ndarray, weights: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Return the (inputs, outputs) V that minimises the weighted |features V - targets|^2 + trace(V' prior V)."""
    weighted = features.T * weights.astype(float)
    floor = np.diag(1e-3 * prior.diagonal() + 1e-6)  # It holds still the inputs that never varied.
    return cho_solve(cho_factor(weighted @ features + prior + floor), weighted @ targets)


def with_new_camera(prior: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Return the Gram prior of a layer that has been adapted to these (samples, inputs) features."""
    return (1 - NEW_CAMERA_SHARE) * prior + NEW_CAMERA_SHARE * features.T @ features.astype(float) / len(features)
