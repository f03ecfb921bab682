"""Ridge regression under a prior: the solver that fits trees' leaves and a network's last layers."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np


class Design(Protocol):
    """A matrix Phi with a row for each sample, and the rows' weights W."""

    def spread(self, rows: np.ndarray) -> np.ndarray:
        """Phi' W rows"""

    def gram(self, values: np.ndarray) -> np.ndarray:
        """Phi' W Phi values"""

    def diagonal(self) -> np.ndarray: ...


@dataclass(frozen=True)
class Prior:
    """The penalty on values V: trace(V' (diag(diagonal) + factor factor') V)."""

    diagonal: np.ndarray
    factor: np.ndarray

    @classmethod
    def plain(cls, strength: float, count: int) -> "Prior":
        return cls(np.full(count, strength, np.float32), np.zeros((count, 0), np.float32))

    def times(self, values: np.ndarray) -> np.ndarray:
        return self.diagonal[:, None] * values + self.factor @ (self.factor.T @ values)


def solve_ridge(design: Design, targets: np.ndarray, prior: Prior, steps: int) -> np.ndarray:
    """The V that minimises the weighted |Phi V - targets|^2 plus the prior, by conjugate gradients."""
    # The preconditioner takes the prior's factor exactly, by Woodbury's identity.
    inverse = 1 / (design.diagonal() + prior.diagonal)[:, None]
    scaled = inverse * prior.factor
    core = np.linalg.inv(np.eye(scaled.shape[1]) + prior.factor.T @ scaled).astype(np.float32)

    def precondition(values: np.ndarray) -> np.ndarray:
        return inverse * values - scaled @ (core @ (scaled.T @ values))

    gradient = design.spread(targets)
    values = np.zeros_like(gradient)
    direction = precondition(gradient)
    slope = (gradient * direction).sum(0)
    for _ in range(steps):
        curved = design.gram(direction) + prior.times(direction)
        stride = slope / ((direction * curved).sum(0) + 1e-30)
        values += stride * direction
        gradient -= stride * curved
        downhill = precondition(gradient)
        slope, last = (gradient * downhill).sum(0), slope
        direction = downhill + slope / (last + 1e-30) * direction
    return values


@dataclass(frozen=True)
class DenseDesign:
    features: np.ndarray
    weights: np.ndarray

    def spread(self, rows: np.ndarray) -> np.ndarray:
        return self.features.T @ (rows * self.weights[:, None])

    def gram(self, values: np.ndarray) -> np.ndarray:
        return self.spread(self.features @ values)

    def diagonal(self) -> np.ndarray:
        return self.weights @ self.features**2


def solve_dense(features: np.ndarray, targets: np.ndarray, weights: np.ndarray, remembered: np.ndarray) -> np.ndarray:
    """The same for a dense layer, whose prior is the whole Gram matrix of what it once learnt from."""
    # Where that matrix is the identity, the prior is plain and the solver quick.
    floor = np.diag(1e-3 * remembered.diagonal() + 1e-6)
    whitening = np.linalg.inv(np.linalg.cholesky(remembered + floor)).T
    design = DenseDesign((features @ whitening).astype(np.float32), weights.astype(np.float32))
    return whitening @ solve_ridge(design, targets.astype(np.float32), Prior.plain(1, len(floor)), steps=60)
