"""Adapting a slim network with no PyTorch and no base data: only its last dense layer is refitted."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from edge_align.converters.network import SlimModel
from edge_align.data.schemes import Scheme
from edge_align.kernels.layout import Tag
from edge_align.parallel import over_slices
from edge_align.runtime.frames import as_complex, as_points
from edge_align.runtime.model_file import ModelFile
from edge_align.training.examples import Example
from edge_align.training.networks.deployed import run_layers
from edge_align.training.networks.gram_prior import Memory
from edge_align.training.networks.settings import ADAPTING
from edge_align.training.networks.views import Viewer
from edge_align.training.ridge import solve_dense

_VIEWS, _BATCH = 10_240, 256
_REMEMBERED_WEIGHT = 3  # How much the training views outweigh the new ones.
_USUAL_ERROR = 0.03  # Views that are further off than this weigh less, so that it is the mean distance that falls.


def refit_last_layer(
    file: ModelFile, model: SlimModel, memory: Memory, examples: Sequence[Example], scheme: Scheme, seed: int
) -> SlimModel:
    """It moves least where the training views had most to say."""
    decoder = model.decoder
    viewer = Viewer(examples, scheme, as_complex(decoder.mean), model.side, decoder.context)

    def observe(batch: slice) -> tuple[np.ndarray, np.ndarray]:
        views = viewer.draw(_BATCH, ADAPTING, (seed, batch.start))
        features, centre, turn = decoder.features(*run_layers(file, Tag.NETWORK, [-1, model.summary], views.levels))
        return features, (views.points - centre) / turn - decoder.shapes(features @ decoder.dense)

    with threadpool_limits(1, "blas"):
        features, misses = map(np.concatenate, zip(*over_slices(observe, _VIEWS, _BATCH), strict=True))
        weights = 1 / np.hypot(abs(misses).mean(1), _USUAL_ERROR)
        targets = as_points(misses).reshape(len(misses), -1) @ np.linalg.pinv(decoder.basis, 1e-5)
        change = solve_dense(features, targets, weights / weights.sum(), _REMEMBERED_WEIGHT * memory.dense)
        # The last output is the error to expect, which has just fallen.
        left = abs(
            misses - decoder.shapes(features @ (decoder.dense + change)) + decoder.shapes(features @ decoder.dense)
        )
        surprise = np.log(left.mean(1).clip(1e-3, 0.6)) - features @ decoder.dense[:, -1]
        change[:, -1:] = solve_dense(features, surprise[:, None], np.full(_VIEWS, 1 / _VIEWS), memory.dense)
    return replace(model, decoder=replace(decoder, dense=(decoder.dense + change).astype(np.float32)))
