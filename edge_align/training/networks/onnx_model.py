"""A large PyTorch network as an `.eam` that holds an ONNX graph."""

import warnings
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np
import onnx
import torch

from edge_align.kernels.layout import Engine, Tag
from edge_align.runtime.card import Card
from edge_align.runtime.graph_aligner import Convention
from edge_align.runtime.model_file import pack_model
from edge_align.runtime.onnx_backend import METADATA_KEY, import_onnxruntime
from edge_align.training.networks.base import LandmarkNetwork

_INPUT_NAME = "view"  # Stored models and exported graphs have this name.


def to_onnx_model(
    network: LandmarkNetwork, card: Card, passes: int, mirror: Sequence[int] | None, calibration: np.ndarray
) -> bytes:
    """The network's `quantisable_layers` become int8, with ranges from the (count, side, side) `calibration` pixels."""
    with TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"), torch.no_grad():
        path, inputs = Path(scratch) / "network.onnx", torch.zeros(1, 1, network.side, network.side)
        names = {"input_names": [_INPUT_NAME], "output_names": ["points"]}
        torch.onnx.export(network.eval(), (inputs,), path, dynamo=False, opset_version=17, **names)  # type: ignore[arg-type]
        if network.quantisable_layers:
            _quantise(path, network.quantisable_layers, calibration)
        model = onnx.load(path)
    mirror = mirror if network.averages_mirror_image else None
    convention = Convention(network.context, passes, network.mean.numpy(), mirror)
    onnx.helper.set_model_props(model, {METADATA_KEY: convention.to_json()})
    return pack_model(Engine.ONNX, len(network.mean), {Tag.CARD: card.to_bytes(), Tag.GRAPH: model.SerializeToString()})


def _quantise(path: Path, layers: Sequence[str], calibration: np.ndarray) -> None:
    quantization = import_module(".quantization", import_onnxruntime().__name__)
    # Optimising here would store the sampling grids, which the runtime can work out for itself.
    quantization.quant_pre_process(path, path, skip_optimization=True, skip_symbolic_shape=True)
    scopes = tuple(f"/{layer.replace('.', '/')}" for layer in layers)  # The exporter names nodes after their modules.
    nodes = [node.name for node in onnx.load(path).graph.node if node.name.startswith(scopes)]
    assert all(any(node.startswith(scope) for node in nodes) for scope in scopes), "the exporter's node names changed"
    feeds = iter({_INPUT_NAME: pixels[None, None]} for pixels in calibration)
    quantization.quantize_static(
        path,
        path,
        SimpleNamespace(get_next=lambda: next(feeds, None)),
        nodes_to_quantize=nodes,
        op_types_to_quantize=["Conv", "Relu", "MaxPool", "MatMul", "Gemm"],
        per_channel=True,
        reduce_range=True,  # With 8-bit weights, sums saturate on processors without VNNI.
        activation_type=quantization.QuantType.QUInt8,
    )
