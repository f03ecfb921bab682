"""A large PyTorch network as an `.eam` that holds an ONNX graph."""

import warnings
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType, SimpleNamespace
from typing import Any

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
_OUTPUT_AXES = {"Conv": 0, "Gemm": 0, "MatMul": 1}  # Of each operation's weights, as PyTorch exports them.
_FEWEST_INT8_WEIGHTS = 24_000  # Smaller layers, such as those that give coordinates, stay float.


def to_onnx_model(
    network: LandmarkNetwork, card: Card, passes: int, mirror: Sequence[int] | None, calibration: np.ndarray
) -> bytes:
    """The network's `quantisable_layers` become int8, with ranges from the (count, side, side) `calibration` pixels."""
    with TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"), torch.no_grad():
        path, inputs = Path(scratch) / "network.onnx", torch.zeros(1, 1, network.side, network.side)
        names = {"input_names": [_INPUT_NAME], "output_names": list(network.outputs)}
        torch.onnx.export(network.eval(), (inputs,), path, dynamo=False, opset_version=17, **names)  # type: ignore[arg-type]
        if network.quantisable_layers:
            _quantise(path, network.quantisable_layers, calibration)
        if network.dynamic_layers:
            _quantise_dynamically(path, network.dynamic_layers)
        model = onnx.load(path)
    if not network.quantisable_layers:
        _store_weights_as_int8(model.graph)
    mirror = mirror if network.averages_mirror_image else None
    convention = Convention(network.context, passes, network.mean.numpy(), mirror)
    onnx.helper.set_model_props(model, {METADATA_KEY: convention.to_json()})
    return pack_model(Engine.ONNX, len(network.mean), {Tag.CARD: card.to_bytes(), Tag.GRAPH: model.SerializeToString()})


def _store_weights_as_int8(graph: onnx.GraphProto) -> None:
    """Quarter the file. ONNX Runtime folds the added nodes as it loads, so these layers still run in float."""
    output_axes = {node.input[1]: _OUTPUT_AXES[node.op_type] for node in graph.node if node.op_type in _OUTPUT_AXES}
    for tensor in list(graph.initializer):
        name, weights = tensor.name, onnx.numpy_helper.to_array(tensor)
        if name not in output_axes or weights.size < _FEWEST_INT8_WEIGHTS:
            continue
        inputs = tuple(axis for axis in range(weights.ndim) if axis != output_axes[name])
        scales = abs(weights).max(inputs, keepdims=True) / np.float32(127) + np.float32(1e-20)
        tensor.CopyFrom(onnx.numpy_helper.from_array(np.rint(weights / scales).astype(np.int8), f"{name}.int8"))
        graph.initializer.append(onnx.numpy_helper.from_array(scales, f"{name}.scales"))
        graph.node.insert(0, onnx.helper.make_node("Mul", [f"{name}.float", f"{name}.scales"], [name]))
        graph.node.insert(0, onnx.helper.make_node("Cast", [tensor.name], [f"{name}.float"], to=tensor.FLOAT))


def _prepared(path: Path, layers: Sequence[str]) -> tuple[ModuleType, dict[str, Any]]:
    """Ready the graph for ONNX Runtime's quantiser. Return that module, and its options for these layers."""
    quantization = import_module(".quantization", import_onnxruntime().__name__)
    # Optimising here would store the sampling grids, which the runtime can work out for itself.
    quantization.quant_pre_process(path, path, skip_optimization=True, skip_symbolic_shape=True)
    scopes = tuple(f"/{layer.replace('.', '/')}" for layer in layers)  # The exporter names nodes after their modules.
    nodes = [node.name for node in onnx.load(path).graph.node if node.name.startswith(scopes)]
    assert all(any(node.startswith(scope) for node in nodes) for scope in scopes), "the exporter's node names changed"
    # With 8-bit weights, sums saturate on processors without VNNI.
    return quantization, {"nodes_to_quantize": nodes, "per_channel": True, "reduce_range": True}


def _quantise(path: Path, layers: Sequence[str], calibration: np.ndarray) -> None:
    quantization, options = _prepared(path, layers)
    feeds = iter({_INPUT_NAME: pixels[None, None]} for pixels in calibration)
    quantization.quantize_static(
        path,
        path,
        SimpleNamespace(get_next=lambda: next(feeds, None)),
        op_types_to_quantize=["Conv", "Relu", "MaxPool", "MatMul", "Gemm"],
        activation_type=quantization.QuantType.QUInt8,
        **options,
    )


def _quantise_dynamically(path: Path, layers: Sequence[str]) -> None:
    quantization, options = _prepared(path, layers)
    quantization.quantize_dynamic(path, path, ["MatMul"], **options)
