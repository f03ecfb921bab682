"""A network's Gram prior: a summary of its training samples that lets it adapt without them and not forget.

It is the Gram matrix of each layer's channels, and of the dense layer's inputs. It penalises a change of weights by how
much that would have changed the outputs on the training samples. It holds no pixels and no points.
"""

from dataclasses import dataclass

import numpy as np

from edge_align.converters.network import SlimModel
from edge_align.errors import EdgeAlignError
from edge_align.kernels.layout import Tag
from edge_align.runtime.model_file import ModelFile


@dataclass(frozen=True)
class NetworkPrior:
    layers: list[np.ndarray]  # For each layer's output, up to a scale.
    dense: np.ndarray  # The mean over the samples.

    def to_bytes(self) -> bytes:
        return pack_grams([*self.layers, self.dense])

    @classmethod
    def read(cls, file: ModelFile, model: SlimModel) -> "NetworkPrior":
        *layers, dense = read_grams(file, [*(layer.channels for layer in model.layers), len(model.decoder.dense)])
        return cls(layers, dense)


def pack_grams(grams: list[np.ndarray]) -> bytes:
    """Store each symmetric matrix's lower triangle as float32."""
    return b"".join(gram[np.tril_indices(len(gram))].astype("<f4").tobytes() for gram in grams)


def read_grams(file: ModelFile, sizes: list[int]) -> list[np.ndarray]:
    content, ends = file.section(Tag.NETWORK_PRIOR), np.cumsum([size * (size + 1) // 2 for size in sizes])
    numbers = np.frombuffer(content if len(content) == 4 * ends[-1] else b"", "<f4")
    if not len(numbers) or not np.isfinite(numbers).all():
        raise EdgeAlignError(
            f"{file.origin}: its Gram prior, which adapting needs, is missing or corrupt. Copy it again."
        )
    grams = [np.zeros((size, size)) for size in sizes]
    for gram, triangle in zip(grams, np.split(numbers, ends[:-1]), strict=True):
        gram[np.tril_indices(len(gram))] = gram.T[np.tril_indices(len(gram))] = triangle
    return grams
