"""Adapting a slim network with no PyTorch and no base data: only its last dense layer is refitted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from edge_align.converters.network import SlimModel
from edge_align.converters.network_file import tensor_records
from edge_align.data.schemes import Scheme
from edge_align.kernels import layout
from edge_align.kernels.layout import TensorField
from edge_align.parallel import over_slices
from edge_align.runtime.frames import as_complex, as_points
from edge_align.runtime.model_file import ModelFile
from edge_align.training.examples import Example
from edge_align.training.networks.memory import Memory
from edge_align.training.networks.recipes import ADAPTING
from edge_align.training.networks.views import Viewer
from edge_align.training.ridge import Prior, solve_ridge

_VIEWS, _BATCH = 10_240, 256
_REMEMBERED_WEIGHT = 3  # How much the training views outweigh the new ones.
_USUAL_ERROR = 0.03  # Views that are further off than this weigh less, so that it is the mean distance that falls.
_SOLVER_STEPS = 60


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


def refit_last_layer(
    file: ModelFile, model: SlimModel, memory: Memory, examples: Sequence[Example], scheme: Scheme, seed: int
) -> SlimModel:
    """It moves least where the training views had most to say."""
    decoder = model.decoder
    viewer = Viewer(examples, scheme, as_complex(decoder.mean), model.side, decoder.context)

    def observe(batch: slice) -> tuple[np.ndarray, np.ndarray]:
        views = viewer.draw(_BATCH, ADAPTING, (seed, batch.start))
        features, centre, turn = decoder.features(*run_layers(file, model.summary, views.levels))
        return features, (views.points - centre) / turn - decoder.shapes(features)

    with threadpool_limits(1, "blas"):
        features, misses = map(np.concatenate, zip(*over_slices(observe, _VIEWS, _BATCH), strict=True))
        weights = 1 / np.hypot(abs(misses).mean(1), _USUAL_ERROR)
        # Where the remembered Gram matrix is the identity, the prior is plain and the solver quick.
        floor = np.diag(1e-3 * memory.dense.diagonal() + 1e-6)
        whitening = np.linalg.inv(np.linalg.cholesky(memory.dense + floor)).T
        design = DenseDesign((features @ whitening).astype(np.float32), (weights / weights.sum()).astype(np.float32))
        targets = as_points(misses).reshape(len(misses), -1) @ np.linalg.pinv(decoder.basis, 1e-5)
        change = whitening @ solve_ridge(design, targets, Prior.plain(_REMEMBERED_WEIGHT, len(floor)), _SOLVER_STEPS)
    return replace(model, decoder=replace(decoder, dense=(decoder.dense + change).astype(np.float32)))


def run_layers(file: ModelFile, summary: int, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each view's last tensor and summary, from the deployed kernel."""
    room = np.empty(file.library.ea_workspace_size(file.handle) + 64, np.uint8)
    workspace, records = room[-room.ctypes.data % 64 :], tensor_records(file)[[-2, summary]].tolist()
    tensors = []
    for record in records:
        side, channels = record[TensorField.SIDE] + 2, record[TensorField.CHANNELS]
        tensors.append(np.ndarray((side, side, channels), np.uint8, workspace, record[TensorField.PLACE])[1:-1, 1:-1])
    last, summaries = (np.empty((len(levels), *tensor.shape), np.float32) for tensor in tensors)
    for index, crop in enumerate((levels * layout.CROP_UNIT + 0.5).astype(np.uint16)):
        file.library.ea_run_layers(file.handle, crop.ctypes.data, workspace.ctypes.data)
        last[index], summaries[index] = tensors
    return last, summaries.reshape(len(levels), -1)
