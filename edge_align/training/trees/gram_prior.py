"""A cascade's Gram prior: a summary of its training samples that lets it adapt without them and not forget.

For each stage it is Phi' W Phi (see `ridge.py`) with weights that sum to 1, kept as its diagonal and its strongest
eigenvectors. It holds no pixels and no points.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge_align.errors import EdgeAlignError
from edge_align.kernels.layout import Tag
from edge_align.runtime.model_file import ModelFile
from edge_align.training.trees.cascade import Cascade
from edge_align.training.trees.ridge import LeafDesign, Penalty

RANK = 42
_OVERSAMPLING, _POWER_STEPS, _MOST_SAMPLES = 22, 2, 60_000
_STEPS_PER_E_FOLD = 16


@dataclass(frozen=True)
class StagePrior:
    log_rarity: np.ndarray  # uint8 (leaves,): minus the logarithm of each leaf's share of the samples.
    factor: np.ndarray  # int8 (rank, leaves): eigenvectors times root eigenvalues, with shares divided out.

    def penalty(self, strength: float, floor: float) -> Penalty:
        """Resist change as `strength` training samples would, with `floor` added to the diagonal."""
        weight = strength * np.exp(self.log_rarity / -_STEPS_PER_E_FOLD)
        factor = self.factor.T * _factor_step(len(weight))
        unexplained = np.maximum(1 - (factor**2).sum(1), 0.2)
        return Penalty(
            (weight * unexplained + floor).astype(np.float32), (factor * np.sqrt(weight)[:, None]).astype(np.float32)
        )


def _factor_step(leaf_count: int) -> float:
    """Return the quantisation step at which rounding adds an eigenvalue of only a half, where the diagonal is 1."""
    return float(np.sqrt(6 / leaf_count))


def estimate_prior(
    design: LeafDesign, random: np.random.Generator, earlier: Penalty | None = None, share: float = 1.0
) -> StagePrior:
    """Summarise `share` times the design's Gram matrix, plus `earlier`.

    The eigenvectors are found by randomised subspace iteration, as the Gram matrix is too large to form.
    """
    every = len(design.leaves) // round(share * _MOST_SAMPLES) + 1
    weights, earlier = design.weights[::every], earlier or Penalty.uniform(0, design.leaf_count)
    weights = np.float32(share) * weights / weights.sum()
    design = LeafDesign(np.ascontiguousarray(design.leaves[::every]), weights, design.leaf_count)
    diagonal = design.diagonal() + earlier.diagonal + (earlier.factor**2).sum(1)
    log_rarity = np.round(np.log(diagonal + 1e-6) * -_STEPS_PER_E_FOLD).clip(0, 255)
    scale = np.exp(log_rarity / (2 * _STEPS_PER_E_FOLD))[:, None].astype(np.float32)

    product = random.standard_normal((design.leaf_count, RANK + _OVERSAMPLING), np.float32)
    for _ in range(_POWER_STEPS + 1):
        span = np.zeros_like(product)
        span[:, : design.leaf_count] = np.linalg.qr(product)[0]
        product = scale * (design.gram_times(scale * span) + earlier.times(scale * span))
    # Nystrom's approximation, which gains a step of the iteration for nothing.
    values, vectors = np.linalg.eigh((span.T @ product).astype(float))
    root = product @ (vectors / np.sqrt(np.maximum(values, 1e-3)))
    factor = root @ np.linalg.eigh(root.T @ root)[1][:, ::-1][:, :RANK]
    coded = np.round(factor.T / _factor_step(design.leaf_count)).clip(-127, 127)
    return StagePrior(log_rarity.astype(np.uint8), coded.astype(np.int8))


def pack_priors(stages: Sequence[StagePrior]) -> bytes:
    packer = zlib.compressobj(strategy=zlib.Z_HUFFMAN_ONLY)
    content = b"".join(stage.log_rarity.tobytes() + stage.factor.tobytes() for stage in stages)
    return len(stages[0].factor).to_bytes(4, "little") + packer.compress(content) + packer.flush()


def read_priors(file: ModelFile, cascade: Cascade) -> list[StagePrior]:
    packed = file.section(Tag.TREE_PRIOR)
    if not packed:
        raise EdgeAlignError(
            f"{file.origin} was exported without what adapting needs. Use the model it was exported from, or --base."
        )
    rank = min(int.from_bytes(packed[:4], "little"), 1024)
    sizes = [(rank + 1) * len(stage.leaves) for stage in cascade.stages]
    try:
        content = zlib.decompressobj().decompress(packed[4:], sum(sizes) + 1)
    except zlib.error:
        content = b""
    if len(content) != sum(sizes):
        raise EdgeAlignError(f"{file.origin}: its Gram prior, which adapting needs, is corrupt. Copy it again.")
    tables = (part.reshape(rank + 1, -1) for part in np.split(np.frombuffer(content, np.int8), np.cumsum(sizes)[:-1]))
    return [StagePrior(table[0].view(np.uint8), table[1:]) for table in tables]
