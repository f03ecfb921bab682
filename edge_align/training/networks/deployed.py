"""Running a stored network's layers on the deployed kernel, so that the trainer sees just what a board will."""

from collections.abc import Sequence

import numpy as np

from edge_align.converters.layer_section import layer_records
from edge_align.kernels.layout import CROP_UNIT, Tag
from edge_align.runtime.model_file import ModelFile


def run_layers(file: ModelFile, tag: Tag, wanted: Sequence[int], levels: np.ndarray) -> list[np.ndarray]:
    """Those tensors for each view. Only the summary and the last, -1, outlast the run."""
    room, content = np.empty(file.workspace_size + 64, np.uint8), file.section(tag)
    workspace, network, tensors = room[-room.ctypes.data % 64 :], np.frombuffer(content, np.uint32).copy(), []
    for layer in map(layer_records(content)[:-1].__getitem__, wanted):
        shape = (layer.side + 2, layer.side + 2, layer.channels)
        tensors.append(np.ndarray(shape, np.uint8, workspace, layer.workspace_offset)[1:-1, 1:-1])
    results = [np.empty((len(levels), *tensor.shape), np.float32) for tensor in tensors]
    for index, crop in enumerate((levels * CROP_UNIT + 0.5).astype(np.uint16)):
        file.library.ea_run_layers(network.ctypes.data, crop.ctypes.data, workspace.ctypes.data)
        for result, tensor in zip(results, tensors, strict=True):
            result[index] = tensor
    return results
