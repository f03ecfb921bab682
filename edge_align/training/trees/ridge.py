"""The ridge regression that fits all the leaves of a stage together."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from edge_align.parallel import in_threads
from edge_align.training.trees import loops

_LEAST_BATCH, _MOST_BATCHES = 4096, 8


@dataclass(frozen=True)
class LeafDesign:
    """The matrix Phi with a row for each sample and a 1 for each leaf that it reached, and the rows' weights W."""

    leaves: np.ndarray  # uint16 (samples, trees)
    weights: np.ndarray  # float32 (samples,)
    leaf_count: int

    def transpose_times(self, rows: np.ndarray) -> np.ndarray:
        """Return Phi' W rows, for float32 (samples, a multiple of BLOCK) `rows`."""
        blocks = loops.in_blocks(rows * self.weights[:, None])
        return self._summed(
            lambda block, batch: loops.sum_by_leaf(self.leaves[batch], blocks[block, batch], self.leaf_count),
            len(blocks),
        )

    def gram_times(self, values: np.ndarray) -> np.ndarray:
        """Return Phi' W Phi values, for (leaves, a multiple of BLOCK) `values`."""
        blocks = loops.in_blocks(np.ascontiguousarray(values, np.float32))
        return self._summed(
            lambda block, batch: loops.gram_times(self.leaves[batch], self.weights[batch], blocks[block]), len(blocks)
        )

    def diagonal(self) -> np.ndarray:
        return self.transpose_times(np.ones((len(self.leaves), loops.BLOCK), np.float32))[:, 0]

    def _summed(self, part: Callable[[int, slice], np.ndarray], blocks: int) -> np.ndarray:
        """Sum `part` over batches of samples, a block of columns at a time so that they stay in the cache."""
        size = max(_LEAST_BATCH, len(self.leaves) // _MOST_BATCHES + 1)
        jobs = [
            (block, slice(start, start + size)) for block in range(blocks) for start in range(0, len(self.leaves), size)
        ]
        sums = np.zeros((self.leaf_count, blocks, loops.BLOCK), np.float32)
        for (block, _), result in zip(jobs, in_threads(lambda job: part(*job), jobs), strict=True):
            sums[:, block] += result
        return sums.reshape(self.leaf_count, -1)


@dataclass(frozen=True)
class Penalty:
    """The penalty on (leaves, components) values V: trace(V' (diag(diagonal) + factor factor') V). Both are float32."""

    diagonal: np.ndarray
    factor: np.ndarray  # (leaves, rank)

    @classmethod
    def uniform(cls, strength: float, leaves: int) -> "Penalty":
        return cls(np.full(leaves, strength, np.float32), np.zeros((leaves, 0), np.float32))

    def times(self, values: np.ndarray) -> np.ndarray:
        return self.diagonal[:, None] * values + self.factor @ (self.factor.T @ values)


def solve_ridge(design: LeafDesign, targets: np.ndarray, penalty: Penalty, steps: int) -> np.ndarray:
    """Minimise the weighted |Phi V - targets|^2 plus the penalty, by that many steps of conjugate gradients."""
    right, diagonal, factor = design.transpose_times(targets), penalty.diagonal[:, None], penalty.factor

    def operator(times: Callable[[np.ndarray], np.ndarray]) -> LinearOperator:
        """SciPy solves for one vector, so all the components are solved for as one."""
        return LinearOperator((right.size,) * 2, lambda flat: times(flat.reshape(right.shape)).ravel(), dtype="f4")

    # The preconditioner inverts the diagonal plus the penalty's factor exactly, by Woodbury's identity.
    inverse = 1 / (design.diagonal()[:, None] + diagonal)
    scaled = inverse * factor
    core = np.linalg.inv(np.eye(scaled.shape[1]) + factor.T @ scaled).astype(np.float32)
    preconditioner = operator(lambda values: inverse * values - scaled @ (core @ (scaled.T @ values)))
    system = operator(lambda values: design.gram_times(values) + penalty.times(values))
    return cg(system, right.ravel(), rtol=1e-7, maxiter=steps, M=preconditioner)[0].reshape(right.shape)
