"""Running a stored network's layers on the deployed kernel, so that the trainer sees just what a board will."""

from collections.abc import Sequence

import numpy as np

from edge_align.converters.layer_section import layer_records
from edge_align.kernels.layout import CROP_UNIT, Tag
from edge_align.runtime.model_file import ModelFile


def run_layers(file: ModelFile, tag: Tag, wanted: Sequence[int], pixels: np.ndarray) -> list[np.ndarray]:
    """Return the `wanted` layers' quantised activations, as float (count, side, side, channels), for each crop.

    `pixels` is (count, side, side). The workspace is reused, so only the summary layer and the last, -1, can be read.
    """
    room, content = np.empty(file.workspace_size + 64, np.uint8), file.section(tag)
    workspace, network, tensors = room[-room.ctypes.data % 64 :], np.frombuffer(content, np.uint32).copy(), []
    for layer in map(layer_records(content)[:-1].__getitem__, wanted):
        shape = (layer.side + 2, layer.side + 2, layer.channels)
        tensors.append(np.ndarray(shape, np.uint8, workspace, layer.workspace_offset)[1:-1, 1:-1])
    results = [np.empty((len(pixels), *tensor.shape), np.float32) for tensor in tensors]
    for index, crop in enumerate((pixels * CROP_UNIT + 0.5).astype(np.uint16)):
        file.library.ea_run_layers(network.ctypes.data, crop.ctypes.data, workspace.ctypes.data)
        for result, tensor in zip(results, tensors, strict=True):
            result[index] = tensor
    return results


def cell_features(file: ModelFile, tag: Tag, pixels: np.ndarray) -> np.ndarray:
    """Return what a detector stage's head reads, with a 1 for its bias, as (count, cells, channels + 1)."""
    (last,) = run_layers(file, tag, [-1], pixels)
    return np.pad(last.reshape(len(last), -1, last.shape[-1]), [(0, 0), (0, 0), (0, 1)], constant_values=1)
