"""The detector for TFLite and ONNX: a file for each of its two networks. The search around them is the app's."""

import io
import json
import zipfile
from collections.abc import Callable

import numpy as np

from edge_align.converters.network_file import read_detector
from edge_align.kernels import layout
from edge_align.runtime.cropping import crop_by_numpy
from edge_align.runtime.model_file import ModelFile
from edge_align.runtime.onnx_backend import open_session
from edge_align.runtime.pixels import describe_image
from edge_align.runtime.tflite_backend import TfliteGraph

_ANCHORS = layout.TILE_ANCHOR_SIZE, layout.REFINEMENT_FACE_SIZE  # In the pixels of each network's crop.
_LOG_GAIN = 255 / np.log1p(255 / layout.LOG_OFFSET)


def detector_graphs(file: ModelFile, kind: str, int8: bool) -> list[bytes]:
    """Return the proposal network and the refinement network."""
    if kind == "onnx":
        from edge_align.converters.onnx_graph import stage_to_onnx as convert
    else:
        from edge_align.converters.tflite import stage_to_tflite as convert
    logarithm = {"log_offset": layout.LOG_OFFSET, "log_gain": _LOG_GAIN}
    return [
        convert(stage, file.card, int8, json.dumps({"side": stage.side, "anchor": anchor} | logarithm))
        for stage, anchor in zip(read_detector(file), _ANCHORS, strict=True)
    ]


def box_drift(exported: list[bytes], exact: list[bytes], kind: str) -> Callable[[np.ndarray, np.ndarray], float]:
    """Return a function of a face: how far `exported` moves or resizes its box, in % of it, in the worse network."""
    stages = [[_runner(each, kind) for each in pair] for pair in zip(exported, exact, strict=True)]

    def drift(image: np.ndarray, box: np.ndarray) -> float:
        pixels, centre, drifts = describe_image(image, None), complex(*np.add(box[:2], np.divide(box[2:], 2))), []
        for runners, side, anchor in zip(stages, (layout.TILE_SIDE, layout.REFINEMENT_SIDE), _ANCHORS, strict=True):
            grey = crop_by_numpy(pixels, centre, complex(box[2] * side / anchor / 2), side)
            found, wanted = (run((_LOG_GAIN * np.log1p(grey / layout.LOG_OFFSET)).astype("f4")) for run in runners)
            drifts.append(100 * abs(found - wanted)[wanted[:, 0].argmax(), 1:].mean())
        return float(max(drifts))

    return drift


def _runner(content: bytes, kind: str) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function from a crop to its (cells, 4) logits and box regressions."""
    if kind == "onnx":
        session = open_session(content)
        return lambda crop: session.run(None, {"view": crop[None, None]})[0].reshape(4, -1).T
    head, graph = np.load(io.BytesIO(zipfile.ZipFile(io.BytesIO(content)).read("head.npy"))), TfliteGraph(content)
    return lambda crop: graph.run(crop)[0].reshape(-1, len(head) - 1) @ head[:-1] + head[-1]
