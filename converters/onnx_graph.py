"""A slim network as an ONNX graph from grey levels to points, with int8 convolutions or float ones."""

from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from edge_align.converters.network import ConvNet, DetectorStage, Filters, Layer, SlimModel, branch_quantisation
from edge_align.kernels.layout import INPUT_SIGMAS, INPUT_ZERO_POINT, MAX_ACTIVATION, SCALE_EPSILON, Opcode
from edge_align.runtime.card import Card
from edge_align.runtime.decoder import Decoder
from edge_align.runtime.frames import as_complex, as_points, pseudo_inverse
from edge_align.runtime.onnx_backend import CARD_KEY, METADATA_KEY


class _Graph:
    """Collects nodes. An input is an earlier node's name, or a constant."""

    def __init__(self, int8: bool) -> None:
        self.int8 = int8
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = f"n{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return str(self.constants[-1].name)

    def quantised(self, tensor: str, scale: float, zero_point: int = 0) -> str:
        """Mark a tensor as uint8, with the pair of nodes that runtimes expect."""
        scaling = scale, np.uint8(zero_point)
        return self("DequantizeLinear", self("QuantizeLinear", tensor, *scaling), *scaling) if self.int8 else tensor


class _Tensor(NamedTuple):
    name: str
    side: int
    maximum: float

    @property
    def scale(self) -> float:
        """Tensors keep to 7 bits, as ours do. With 8, ONNX Runtime's sums saturate on processors without VNNI."""
        return self.maximum / MAX_ACTIVATION


def _convolution(graph: _Graph, layer: Layer, filters: Filters, made: list[_Tensor], maximum: float) -> str:
    source, skip = made[layer.source], made[layer.skip]
    constants: list[Any] = [filters.weights.transpose(0, 3, 1, 2), filters.biases]
    if graph.int8:
        weights, scales, biases, bias_scales = filters.quantised_for(source.scale)
        zeros = np.zeros(len(scales), np.int8)
        constants[0] = graph("DequantizeLinear", weights.transpose(0, 3, 1, 2), scales, zeros, axis=0)
        constants[1] = graph("DequantizeLinear", biases, bias_scales, axis=0)
    kernel = [layer.rows, layer.columns]  # Optional in ONNX, but OpenCV needs it.
    tensor = graph(
        "Conv", source.name, *constants, kernel_shape=kernel, pads=layer.padding * 2, strides=[layer.stride] * 2
    )
    if layer.skip:
        addend = skip.name
        if skip.side != layer.side:
            addend = graph.quantised(graph("Resize", addend, "", [1.0, 1.0, 2.0, 2.0], mode="nearest"), skip.scale)
        tensor = graph("Add", graph.quantised(tensor, *branch_quantisation(maximum, skip.maximum)), addend)
    return graph("Relu", tensor)


OPERATIONS: dict[int, Any] = {Opcode.CONVOLUTION: _convolution}


def to_onnx(stored: SlimModel, card: Card, int8: bool, kept: list[int] | None = None) -> bytes:
    (model, maxima), graph = stored.with_plain_skips(), _Graph(int8)
    made, convention = _hidden_layers(graph, model, maxima), model.convention(kept)
    points, dense = _decode(graph, model.decoder, made[-1].name, made[-1].side, made[model.summary].name)
    outputs = {"points": (points, [1, len(model.decoder.mean), 2])}
    if convention.in_view is not None:
        picking = np.eye(len(model.decoder.basis))[:, [convention.in_view]]
        outputs["in_view"] = graph("Sigmoid", graph("MatMul", dense, picking)), [1, 1]
    return _finished(graph, model.side, outputs, card, convention.to_json())


def stage_to_onnx(stored: DetectorStage, card: Card, int8: bool, convention: str) -> bytes:
    (stage, maxima), graph = stored.with_plain_skips(), _Graph(int8)
    last = _hidden_layers(graph, stage, maxima)[-1]
    cells = graph("Conv", last.name, stage.head[:-1].T[:, :, None, None], stage.head[-1], kernel_shape=[1, 1])
    return _finished(graph, stage.side, {"cells": (cells, [1, 4, last.side, last.side])}, card, convention)


def _hidden_layers(graph: _Graph, model: ConvNet, maxima: list[float]) -> list[_Tensor]:
    centred = graph("Sub", "view", graph("ReduceMean", "view"))
    sigma = graph("Add", graph("Sqrt", graph("ReduceMean", graph("Mul", centred, centred))), 1.0)
    clipped = graph("Clip", graph("Div", centred, sigma), -INPUT_SIGMAS, INPUT_SIGMAS)
    made = [_Tensor(graph.quantised(clipped, maxima[0] / MAX_ACTIVATION, INPUT_ZERO_POINT), model.side, maxima[0])]
    for layer, filters, maximum in zip(model.layers, model.filters, maxima[1:], strict=True):
        tensor = OPERATIONS[layer.opcode](graph, layer, filters, made, maximum)
        made.append(_Tensor(graph.quantised(tensor, maximum / MAX_ACTIVATION), layer.side, maximum))
    return made


def _finished(
    graph: _Graph, side: int, outputs: dict[str, tuple[str, list[int]]], card: Card, convention: str
) -> bytes:
    """`outputs` gives each output's node and shape."""
    graph.nodes += [helper.make_node("Identity", [node], [name]) for name, (node, _) in outputs.items()]
    crop = helper.make_tensor_value_info("view", TensorProto.FLOAT, [1, 1, side, side])
    ends = [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, (_, shape) in outputs.items()]
    body = helper.make_graph(graph.nodes, card.kind, [crop], ends, graph.constants)
    whole = helper.make_model(body, opset_imports=[helper.make_opsetid("", 13)], ir_version=7)
    helper.set_model_props(whole, {METADATA_KEY: convention})
    return with_card(whole.SerializeToString(), card)


def with_card(graph: bytes, card: Card) -> bytes:
    model = onnx.load_from_string(graph)
    model.metadata_props.add(key=CARD_KEY, value=card.to_bytes().strip().decode())
    return bytes(model.SerializeToString())


def _decode(graph: _Graph, decoder: Decoder, last: str, side: int, summary: str) -> tuple[str, str]:
    """`Decoder.points`, with a frame as a centre and the matrix [[a, b], [-b, a]]. Also the dense outputs."""
    logits = graph("MatMul", decoder.heatmaps.T, graph("Reshape", last, [-1, side * side]))
    centroids = graph("MatMul", graph("Softmax", logits), decoder.cells(side))
    flat = graph("Reshape", centroids, [1, -1])
    x, y, a, b = (as_points(row * part).ravel() for row in pseudo_inverse(as_complex(decoder.mean)) for part in (1, 1j))
    centre = graph("MatMul", flat, np.stack([x, y], 1))
    rotation = graph("Reshape", graph("MatMul", flat, np.stack([a, b, -b, a], 1)), [2, 2])
    squared = graph("Add", graph("Mul", graph("ReduceSumSquare", rotation), 0.5), SCALE_EPSILON)
    normalised = graph("MatMul", graph("Sub", centroids, centre), graph("Div", graph("Transpose", rotation), squared))
    inputs = [graph("Reshape", each, [1, -1]) for each in (graph("Sub", normalised, decoder.mean), summary)]
    weights = graph("Gemm", graph("Concat", *inputs, axis=1), decoder.dense[:-1], decoder.dense[-1])
    shape = graph("Reshape", graph("Gemm", weights, decoder.basis, decoder.mean.ravel()), [1, -1, 2])
    return graph("Add", graph("MatMul", shape, rotation), centre), weights
