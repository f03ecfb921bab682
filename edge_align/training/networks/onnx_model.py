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
from edge_align.training.networks.parts import Network


def to_onnx_model(
    network: Network, card: Card, passes: int, mirror: Sequence[int] | None, calibration: np.ndarray | None
) -> bytes:
    """With views for `calibration`, the convolutions and the large dense layers become int8."""
    with TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"), torch.no_grad():
        path, view = Path(scratch) / "network.onnx", torch.zeros(1, 1, network.side, network.side)
        names = {"input_names": ["view"], "output_names": ["points"]}
        torch.onnx.export(network.eval(), (view,), path, dynamo=False, opset_version=17, **names)  # type: ignore[arg-type]
        if calibration is not None:
            _quantise(path, calibration)
        model = onnx.load(path)
    convention = Convention(network.context, passes, network.mean.numpy(), mirror)
    onnx.helper.set_model_props(model, {METADATA_KEY: convention.to_json()})
    return pack_model(Engine.ONNX, len(network.mean), {Tag.CARD: card.to_bytes(), Tag.GRAPH: model.SerializeToString()})


def _quantise(path: Path, views: np.ndarray) -> None:
    quantization = import_module(".quantization", import_onnxruntime().__name__)
    # Optimising here would store the sampling grids, which the runtime can work out for itself.
    quantization.quant_pre_process(path, path, skip_optimization=True, skip_symbolic_shape=True)
    parts = ("/body", "feature_image")  # What gives coordinates stays float.
    inner = [node.name for node in onnx.load(path).graph.node if any(part in node.name for part in parts)]
    feeds = iter({"view": view[None, None]} for view in views)
    quantization.quantize_static(
        path,
        path,
        SimpleNamespace(get_next=lambda: next(feeds, None)),
        nodes_to_quantize=inner,
        op_types_to_quantize=["Conv", "Relu", "MaxPool", "MatMul", "Gemm"],
        per_channel=True,
        reduce_range=True,  # With 8-bit weights, sums saturate on processors without VNNI.
        activation_type=quantization.QuantType.QUInt8,
    )
