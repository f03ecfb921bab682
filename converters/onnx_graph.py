"""A slim network as an ONNX graph from grey levels to points, with int8 convolutions or float ones."""

from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from edge_align.converters.network import Filters, Layer, SlimModel, branch_levels
from edge_align.kernels.layout import INPUT_SIGMAS, INPUT_ZERO_POINT, MAX_ACTIVATION, SCALE_EPSILON
from edge_align.runtime.card import Card
from edge_align.runtime.decoder import Decoder
from edge_align.runtime.frames import as_complex, as_points, pseudo_inverse
from edge_align.runtime.graph_aligner import Convention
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

    def rounded(self, tensor: str, step: float, zero: int = 0) -> str:
        """As runtimes expect an 8-bit tensor to be marked."""
        levels = step, np.uint8(zero)
        return self("DequantizeLinear", self("QuantizeLinear", tensor, *levels), *levels) if self.int8 else tensor

    def convolution(self, layer: Layer, filters: Filters, source: str, source_step: float) -> str:
        weights, biases = filters.weights.transpose(0, 3, 1, 2), filters.biases
        if self.int8:
            steps, whole, _ = replace(filters, skip_gain=0).quantised()
            bias_steps = steps * np.float32(source_step)
            weights = self(
                "DequantizeLinear", whole.transpose(0, 3, 1, 2), steps, np.zeros(len(steps), np.int8), axis=0
            )  # type: ignore[assignment]
            biases = self("DequantizeLinear", (biases / bias_steps).round().astype(np.int32), bias_steps, axis=0)  # type: ignore[assignment]
        return self("Conv", source, weights, biases, pads=layer.padding * 2, strides=[layer.stride] * 2)


def to_onnx(stored: SlimModel, card: Card, int8: bool, kept: list[int] | None = None) -> bytes:
    (model, tops), graph = stored.with_plain_skips(), _Graph(int8)
    # Tensors keep to 7 bits, as ours do. With 8, ONNX Runtime's sums saturate on processors without VNNI.
    steps = [top / MAX_ACTIVATION for top in tops]
    centred = graph("Sub", "view", graph("ReduceMean", "view"))
    spread = graph("Add", graph("Sqrt", graph("ReduceMean", graph("Mul", centred, centred))), 1.0)
    made = [
        graph.rounded(
            graph("Clip", graph("Div", centred, spread), -INPUT_SIGMAS, INPUT_SIGMAS), steps[0], INPUT_ZERO_POINT
        )
    ]
    for index, (layer, filters) in enumerate(zip(model.layers, model.filters, strict=True), 1):
        tensor = graph.convolution(layer, filters, made[layer.source], steps[layer.source])
        if layer.skip:
            skip = made[layer.skip]
            if model.layers[layer.skip - 1].side != layer.side:
                skip = graph.rounded(graph("Resize", skip, "", [1.0, 1.0, 2.0, 2.0], mode="nearest"), steps[layer.skip])
            tensor = graph("Add", graph.rounded(tensor, *branch_levels(tops[index], tops[layer.skip])), skip)
        made.append(graph.rounded(graph("Relu", tensor), steps[index]))
    points = _decode(graph, model.decoder, made[-1], model.layers[-1].side, made[model.summary])
    graph.nodes.append(helper.make_node("Identity", [points], ["points"]))

    view = helper.make_tensor_value_info("view", TensorProto.FLOAT, [1, 1, model.side, model.side])
    answer = helper.make_tensor_value_info("points", TensorProto.FLOAT, [1, len(model.decoder.mean), 2])
    body = helper.make_graph(graph.nodes, card.kind, [view], [answer], graph.constants)
    whole = helper.make_model(body, opset_imports=[helper.make_opsetid("", 13)], ir_version=7)
    helper.set_model_props(
        whole, {METADATA_KEY: Convention(model.decoder.context, model.passes, model.decoder.mean, kept=kept).to_json()}
    )
    return with_card(whole.SerializeToString(), card)


def with_card(graph: bytes, card: Card) -> bytes:
    model = onnx.load_from_string(graph)
    model.metadata_props.add(key=CARD_KEY, value=card.to_bytes().strip().decode())
    return bytes(model.SerializeToString())


def _decode(graph: _Graph, decoder: Decoder, last: str, side: int, summary: str) -> str:
    """`Decoder.points`, with a frame as a centre and the matrix [[a, b], [-b, a]]."""
    logits = graph("MatMul", decoder.heatmaps.T, graph("Reshape", last, [-1, side * side]))
    centroids = graph("MatMul", graph("Softmax", logits), decoder.cells(side))
    flat = graph("Reshape", centroids, [1, -1])
    (x, y), (a, b) = (
        [as_points(gauge * part).ravel() for part in (1, 1j)] for gauge in pseudo_inverse(as_complex(decoder.mean))
    )
    centre = graph("MatMul", flat, np.stack([x, y], 1))
    turn = graph("Reshape", graph("MatMul", flat, np.stack([a, b, -b, a], 1)), [2, 2])
    squared = graph("Add", graph("Mul", graph("ReduceSumSquare", turn), 0.5), SCALE_EPSILON)
    levelled = graph("MatMul", graph("Sub", centroids, centre), graph("Div", graph("Transpose", turn), squared))
    inputs = [graph("Reshape", each, [1, -1]) for each in (graph("Sub", levelled, decoder.mean), summary)]
    weights = graph("Gemm", graph("Concat", *inputs, axis=1), decoder.dense[:-1], decoder.dense[-1])
    shape = graph("Reshape", graph("Gemm", weights, decoder.basis, decoder.mean.ravel()), [1, -1, 2])
    return graph("Add", graph("MatMul", shape, turn), centre)
