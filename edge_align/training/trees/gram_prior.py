"""What a model remembers of its training data, so that it can adapt without it and not forget.

For each stage it is Phi' W Phi for one sample's weight, kept as the diagonal and the strongest
eigenvectors. It holds no pixels and no points.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge_align.errors import EdgeAlignError
from edge_align.kernels.layout import Tag
from edge_align.runtime.model_file import ModelFile
from edge_align.training.ridge import Prior
from edge_align.training.trees.cascade import Cascade
from edge_align.training.trees.design_matrix import LeafDesign

RANK = 42
_SPARE_RANK, _POWER_STEPS, _MOST_SAMPLES = 22, 2, 60_000
_LEVELS_PER_E_FOLD = 16


@dataclass(frozen=True)
class StageMemory:
    rarity: np.ndarray  # uint8 (leaves,): minus the logarithm of each leaf's share of the samples.
    factor: np.ndarray  # int8 (rank, leaves): eigenvectors times root eigenvalues, with shares divided out.

    def prior(self, strength: float, floor: float) -> Prior:
        """As much resistance to change as `strength` base samples would give."""
        weight = strength * np.exp(self.rarity / -_LEVELS_PER_E_FOLD)
        factor = self.factor.T * _factor_step(len(weight))
        unexplained = np.maximum(1 - (factor**2).sum(1), 0.2)
        return Prior(
            (weight * unexplained + floor).astype(np.float32), (factor * np.sqrt(weight)[:, None]).astype(np.float32)
        )


def _factor_step(leaf_count: int) -> float:
    """So coarse that rounding adds an eigenvalue of only a half, where the diagonal has 1."""
    return float(np.sqrt(6 / leaf_count))


def remember(design: LeafDesign, random: np.random.Generator) -> StageMemory:
    every = len(design.leaves) // _MOST_SAMPLES + 1
    weights = design.weights[::every]
    design = LeafDesign(np.ascontiguousarray(design.leaves[::every]), weights / weights.sum(), design.leaf_count)
    rarity = np.round(np.log(design.diagonal() + 1e-6) * -_LEVELS_PER_E_FOLD).clip(0, 255)
    scale = np.exp(rarity / (2 * _LEVELS_PER_E_FOLD))[:, None].astype(np.float32)

    image = random.standard_normal((design.leaf_count, RANK + _SPARE_RANK), np.float32)
    for _ in range(_POWER_STEPS + 1):
        span = np.zeros_like(image)
        span[:, : design.leaf_count] = np.linalg.qr(image)[0]
        image = scale * design.gram(scale * span)
    # Nystrom's approximation, which gains a step of the iteration for nothing.
    values, vectors = np.linalg.eigh((span.T @ image).astype(float))
    root = image @ (vectors / np.sqrt(np.maximum(values, 1e-3)))
    factor = root @ np.linalg.eigh(root.T @ root)[1][:, ::-1][:, :RANK]
    coded = np.round(factor.T / _factor_step(design.leaf_count)).clip(-127, 127)
    return StageMemory(rarity.astype(np.uint8), coded.astype(np.int8))


def pack_memory(stages: Sequence[StageMemory]) -> bytes:
    packer = zlib.compressobj(strategy=zlib.Z_HUFFMAN_ONLY)
    content = b"".join(stage.rarity.tobytes() + stage.factor.tobytes() for stage in stages)
    return len(stages[0].factor).to_bytes(4, "little") + packer.compress(content) + packer.flush()


def read_memory(file: ModelFile, cascade: Cascade) -> list[StageMemory]:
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
        raise EdgeAlignError(f"{file.origin}: its memory of its training data is corrupt. Copy it again.")
    tables = (part.reshape(rank + 1, -1) for part in np.split(np.frombuffer(content, np.int8), np.cumsum(sizes)[:-1]))
    return [StageMemory(table[0].view(np.uint8), table[1:]) for table in tables]
