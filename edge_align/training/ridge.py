"""Fitting all of a stage's leaves at once, by ridge regression on which leaves each sample reached."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from edge_align.parallel import in_threads
from edge_align.training.trees import loops

_LEAST_BATCH, _MOST_BATCHES = 4096, 8


@dataclass(frozen=True)
class Design:
    """The matrix Phi with a row for each sample and a 1 for each leaf that it reached, and the rows' weights W."""

    leaves: np.ndarray
    weights: np.ndarray
    leaf_count: int

    def spread(self, rows: np.ndarray) -> np.ndarray:
        """Phi' W rows"""
        blocks = loops.in_blocks(rows * self.weights[:, None])
        return self._summed(
            lambda block, batch: loops.spread_to_leaves(self.leaves[batch], blocks[block, batch], self.leaf_count),
            len(blocks),
        )

    def gram(self, values: np.ndarray) -> np.ndarray:
        """Phi' W Phi values"""
        blocks = loops.in_blocks(np.ascontiguousarray(values, np.float32))
        return self._summed(
            lambda block, batch: loops.gram_times(self.leaves[batch], self.weights[batch], blocks[block]), len(blocks)
        )

    def diagonal(self) -> np.ndarray:
        return self.spread(np.ones((len(self.leaves), loops.BLOCK), np.float32))[:, 0]

    def _summed(self, part: Callable[[int, slice], np.ndarray], blocks: int) -> np.ndarray:
        """A block at a time, so that its values stay in the cache."""
        size = max(_LEAST_BATCH, len(self.leaves) // _MOST_BATCHES + 1)
        jobs = [
            (block, slice(start, start + size)) for block in range(blocks) for start in range(0, len(self.leaves), size)
        ]
        sums = np.zeros((self.leaf_count, blocks, loops.BLOCK), np.float32)
        for (block, _), result in zip(jobs, in_threads(lambda job: part(*job), jobs), strict=True):
            sums[:, block] += result
        return sums.reshape(self.leaf_count, -1)


@dataclass(frozen=True)
class Prior:
    """The penalty on leaf values V: trace(V' (diag(diagonal) + factor factor') V)."""

    diagonal: np.ndarray
    factor: np.ndarray

    @classmethod
    def plain(cls, strength: float, leaf_count: int) -> "Prior":
        return cls(np.full(leaf_count, strength, np.float32), np.zeros((leaf_count, 0), np.float32))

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
