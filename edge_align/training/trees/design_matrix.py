"""Which leaves each sample reached, as the matrix of the ridge regression that fits a stage's leaves."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from edge_align.parallel import in_threads
from edge_align.training.trees import loops

_LEAST_BATCH, _MOST_BATCHES = 4096, 8


@dataclass(frozen=True)
class LeafDesign:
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
