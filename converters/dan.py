"""Trained weights of the two-stage Deep Alignment Network, as an `.eam` that holds an ONNX graph.

python -m edge_align.converters.dan OUT.eam WEIGHTS.safetensors...
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

from edge_align.data.schemes import IBUG_68
from edge_align.data.terms import BUNDLED_TERMS
from edge_align.files import write_atomically
from edge_align.kernels.layout import Engine, Tag
from edge_align.runtime.card import Card
from edge_align.runtime.frames import as_complex, as_points
from edge_align.runtime.model_file import pack_model
from edge_align.runtime.onnx_backend import METADATA_KEY

VIEW_SIDE, VIEW_CONTEXT = 256, 2.0  # As in training.
SIDE = 112
STAGE_CONTEXTS = (1.7, 1.35)
CONVOLUTIONS = (0, 1, 3, 4, 6, 7, 9, 10)

CARD = Card(
    name="dan",
    kind="dan",
    scheme=IBUG_68.name,
    training_data=(
        "2,012 faces of 300W's training set (AFW, LFPW, HELEN), with the iBUG group's points",
        "about 9,000 model-labelled faces from Faces in the Wild and Pointing'04",
    ),
    terms=BUNDLED_TERMS,
    method="A two-stage Deep Alignment Network at half width, trained from scratch; int8 weights, float arithmetic.",
)


class Graph:
    """Collects ONNX nodes. An input is an earlier node's name, or a constant."""

    def __init__(self) -> None:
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

    def small_weights(self, weights: np.ndarray) -> str:
        """Stored as int8 with a step for each output. ONNX Runtime turns them back into floats on loading."""
        step = np.abs(weights).max(tuple(range(1, weights.ndim)), keepdims=True) / 127 + 1e-20
        return self("Mul", self("Cast", np.round(weights / step).astype(np.int8), to=TensorProto.FLOAT), step)


def _folded(weights: dict[str, np.ndarray], layer: str, norm: str) -> tuple[np.ndarray, np.ndarray]:
    gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
    matrix = weights[f"{layer}.weight"]
    bias = weights[f"{norm}.bias"] - gain * weights[f"{norm}.running_mean"]
    return matrix * gain.reshape(-1, *[1] * (matrix.ndim - 1)), bias


def _stage(graph: Graph, weights: dict[str, np.ndarray], name: str, planes: str, gain: float) -> tuple[str, str]:
    """The stage's step as (68, 2), and its last hidden layer."""
    for count, index in enumerate(CONVOLUTIONS):
        matrix, bias = _folded(weights, f"{name}.body.{index}.0", f"{name}.body.{index}.1")
        planes = graph("Relu", graph("Conv", planes, graph.small_weights(matrix), bias, pads=[1] * 4))
        if count % 2:
            planes = graph("MaxPool", planes, kernel_shape=[2, 2], strides=[2, 2])
    matrix, bias = _folded(weights, f"{name}.body.14", f"{name}.body.15")
    features = graph("Relu", graph("Gemm", graph("Flatten", planes), graph.small_weights(matrix), bias, transB=1))
    head, head_bias = gain * weights[f"{name}.head.weight"], gain * weights[f"{name}.head.bias"]
    return graph("Reshape", graph("Gemm", features, head, head_bias, transB=1), [-1, 2]), features


def _ticks(side: int) -> np.ndarray:
    return (np.arange(side) + 0.5) * 2 / side - 1


def _look(graph: Graph, turn: Any, centre: Any, context: float) -> str:
    """The view through a frame, 2 x 2 samples a pixel, with zero mean and unit spread."""
    linear = graph("Mul", graph("Transpose", turn), context / VIEW_CONTEXT)
    shift = graph("Reshape", graph("Mul", centre, 1 / VIEW_CONTEXT), [2, 1])
    matrix = graph("Reshape", graph("Concat", linear, shift, axis=1), [1, 2, 3])
    grid = graph("AffineGrid", matrix, [1, 1, 2 * SIDE, 2 * SIDE])
    crop = graph("GridSample", "view", grid, padding_mode="border")
    crop = graph("AveragePool", crop, kernel_shape=[2, 2], strides=[2, 2])
    centred = graph("Sub", crop, graph("ReduceMean", crop))
    spread = graph("Sqrt", graph("ReduceMean", graph("Mul", centred, centred)))
    return graph("Div", centred, graph("Add", spread, 1.0))


def _fit_frame(graph: Graph, mean: np.ndarray, shape: str) -> tuple[str, str]:
    """The matrix and centre for which `mean @ matrix + centre` is nearest to `shape`."""
    centred = as_complex(mean - mean.mean(0))
    a, b = (as_points(centred * factor).ravel() / (abs(centred) ** 2).sum() for factor in (1, 1j))
    turn = graph("Reshape", graph("MatMul", graph("Reshape", shape, [1, -1]), np.stack([a, b, -b, a], 1)), [2, 2])
    return turn, graph("Sub", graph("ReduceMean", shape, [0]), graph("MatMul", mean.mean(0, keepdims=True), turn))


def _heatmap(graph: Graph, shape: str) -> str:
    """1 / (1 + the distance in pixels to the nearest point)."""
    squares = []
    for axis, spread_over in enumerate(([-1, 1, SIDE], [-1, SIDE, 1])):
        places = graph("Mul", graph("Gather", shape, [axis], axis=1), SIDE / 2 / STAGE_CONTEXTS[1])
        gap = graph("Sub", _ticks(SIDE) * SIDE / 2, places)
        squares.append(graph("Reshape", graph("Mul", gap, gap), spread_over))
    distance = graph("Sqrt", graph("ReduceMin", graph("Add", *squares), [0]))
    return graph("Reshape", graph("Reciprocal", graph("Add", distance, 1.0)), [1, 1, SIDE, SIDE])


def dan_graph(weights: dict[str, np.ndarray]) -> bytes:
    graph, mean = Graph(), weights["mean"]
    step, features = _stage(graph, weights, "first", _look(graph, np.eye(2), np.zeros(2), STAGE_CONTEXTS[0]), 0.1)
    rough = graph("Add", mean, step)
    turn, centre = _fit_frame(graph, mean, rough)
    back = graph("Div", graph("Transpose", turn), graph("Mul", graph("ReduceSumSquare", turn), 0.5))
    start = graph("MatMul", graph("Sub", rough, centre), back)

    matrix, bias = graph.small_weights(weights["feature_image.weight"]), weights["feature_image.bias"]
    picture = graph("Reshape", graph("Relu", graph("Gemm", features, matrix, bias, transB=1)), [1, 1, 56, 56])
    picture = graph("Resize", picture, "", [1.0, 1.0, 2.0, 2.0], mode="nearest")
    planes = graph("Concat", _look(graph, turn, centre, STAGE_CONTEXTS[1]), _heatmap(graph, start), picture, axis=1)
    final = graph("Add", start, _stage(graph, weights, "second", planes, 0.05)[0])
    placed = graph("Reshape", graph("Add", graph("MatMul", final, turn), centre), [1, -1, 2])
    graph.nodes.append(helper.make_node("Identity", [placed], ["points"]))

    view = helper.make_tensor_value_info("view", TensorProto.FLOAT, [1, 1, VIEW_SIDE, VIEW_SIDE])
    points = helper.make_tensor_value_info("points", TensorProto.FLOAT, [1, len(mean), 2])
    body = helper.make_graph(graph.nodes, "dan", [view], [points], graph.constants)
    model = helper.make_model(body, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
    convention = {"context": VIEW_CONTEXT, "passes": 2, "mean": mean.round(6).tolist()}
    helper.set_model_props(model, {METADATA_KEY: json.dumps(convention)})
    return bytes(model.SerializeToString())


def convert_dan(weight_files: list[Path]) -> bytes:
    weights = {name: value.astype(float) for path in weight_files for name, value in load_file(path).items()}
    return pack_model(Engine.ONNX, len(weights["mean"]), {Tag.CARD: CARD.to_bytes(), Tag.GRAPH: dan_graph(weights)})


if __name__ == "__main__":
    write_atomically(Path(sys.argv[1]), convert_dan([Path(each) for each in sys.argv[2:]]))
