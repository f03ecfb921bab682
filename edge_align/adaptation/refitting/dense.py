"""Ridge regression for a change of a dense layer, under its Gram prior."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve


def solve_dense(features: np.ndarray, targets: np.ndarray, weights: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Return the (inputs, outputs) V that minimises the weighted |features V - targets|^2 + trace(V' prior V)."""
    weighted = features.T * weights.astype(float)
    floor = np.diag(1e-3 * prior.diagonal() + 1e-6)  # It holds still the inputs that never varied.
    return cho_solve(cho_factor(weighted @ features + prior + floor), weighted @ targets)
