"""A slim network as a TFLite file, written straight into the schema."""

import io
import zipfile
from dataclasses import replace
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from edge_align.converters.network import Filters, Layer, SlimModel, branch_levels
from edge_align.kernels.layout import INPUT_SIGMAS
from edge_align.runtime import tflite_backend
from edge_align.runtime.card import Card
from edge_align.runtime.graph_aligner import Convention

_Operator, _Activation = schema.BuiltinOperator, schema.ActivationFunctionType
_TYPES = {"float32": schema.TensorType.FLOAT32, "int8": schema.TensorType.INT8, "int32": schema.TensorType.INT32}
_INT8_VERSIONS = {_Operator.CONV_2D: 3, _Operator.ADD: 2, _Operator.PAD: 2, _Operator.RESIZE_NEAREST_NEIGHBOR: 2}

Levels = tuple[float, int]  # An int8 tensor's step and zero.


def _made(kind: Any, **fields: Any) -> Any:
    made = kind()
    vars(made).update(fields)
    return made


class _Graph:
    def __init__(self, int8: bool) -> None:
        self.int8 = int8
        self.tensors: list[Any] = []
        self.operators: list[Any] = []
        self.buffers = [schema.BufferT()]

    def tensor(self, name: str, shape: Any, levels: tuple[Any, int] | None, data: np.ndarray | None = None) -> int:
        kind = ("int8" if self.int8 else "float32") if data is None else data.dtype.name
        made = _made(schema.TensorT, name=name, shape=list(shape), type=_TYPES[kind])
        if self.int8 and levels:
            steps = np.atleast_1d(levels[0]).tolist()
            made.quantization = _made(schema.QuantizationParametersT, scale=steps, zeroPoint=[levels[1]] * len(steps))
        if data is not None:
            made.buffer = len(self.buffers)
            self.buffers.append(_made(schema.BufferT, data=np.frombuffer(data.tobytes(), np.uint8)))
        self.tensors.append(made)
        return len(self.tensors) - 1

    def constant(self, data: np.ndarray, steps: np.ndarray | None = None) -> int:
        return self.tensor(f"constant{len(self.tensors)}", data.shape, None if steps is None else (steps, 0), data)

    def apply(self, operator: int, inputs: list[int], shape: Any, levels: Levels, options: Any = None) -> int:
        output = self.tensor(f"tensor{len(self.tensors)}", shape, levels)
        made = _made(
            schema.OperatorT, opcodeIndex=list(_INT8_VERSIONS).index(operator), inputs=inputs, outputs=[output]
        )
        if options:
            made.builtinOptionsType = getattr(schema.BuiltinOptions, type(options).__name__.removesuffix("T"))
            made.builtinOptions = options
        self.operators.append(made)
        return output

    def convolution(self, layer: Layer, filters: Filters, source: int, source_levels: Levels, levels: Levels) -> int:
        _, side, _, inputs = self.tensors[source].shape
        if layer.stride > 1 and any(layer.padding):  # TFLite's own padding of a strided convolution is lopsided.
            rows, columns = layer.padding
            pads = self.constant(np.array([[0, 0], [rows] * 2, [columns] * 2, [0, 0]], np.int32))
            padded = (1, side + 2 * rows, side + 2 * columns, inputs)
            source = self.apply(_Operator.PAD, [source, pads], padded, source_levels)
        if self.int8:
            steps, weights, _ = replace(filters, skip_gain=0).quantised()
            bias_steps = steps * np.float32(source_levels[0])
            biases = (filters.biases / bias_steps).round().astype(np.int32)
            constants = [self.constant(weights, steps), self.constant(biases, bias_steps)]
        else:
            constants = [self.constant(each.astype(np.float32)) for each in (filters.weights, filters.biases)]
        options = _made(schema.Conv2DOptionsT, strideH=layer.stride, strideW=layer.stride)
        options.padding = schema.Padding.SAME if layer.stride == 1 else schema.Padding.VALID
        options.fusedActivationFunction = _Activation.NONE if layer.skip else _Activation.RELU
        shape = (1, layer.side, layer.side, layer.channels)
        return self.apply(_Operator.CONV_2D, [source, *constants], shape, levels, options)

    def with_skip(self, branch: int, skip: int, skip_levels: Levels, levels: Levels) -> int:
        shape = self.tensors[branch].shape
        if self.tensors[skip].shape != shape:
            size, resizing = self.constant(np.array(shape[1:3], np.int32)), schema.ResizeNearestNeighborOptionsT()
            skip = self.apply(_Operator.RESIZE_NEAREST_NEIGHBOR, [skip, size], shape, skip_levels, resizing)
        adding = _made(schema.AddOptionsT, fusedActivationFunction=_Activation.RELU)
        return self.apply(_Operator.ADD, [branch, skip], shape, levels, adding)

    def to_bytes(self, inputs: dict[str, int], outputs: dict[str, int]) -> bytes:
        for name, index in (inputs | outputs).items():
            self.tensors[index].name = name
        ends = {"inputs": inputs, "outputs": outputs}
        named = {
            end: [_made(schema.TensorMapT, name=name, tensorIndex=index) for name, index in tensors.items()]
            for end, tensors in ends.items()
        }
        numbered = {end: list(tensors.values()) for end, tensors in ends.items()}
        codes = [
            _made(
                schema.OperatorCodeT, builtinCode=code, deprecatedBuiltinCode=code, version=version if self.int8 else 1
            )
            for code, version in _INT8_VERSIONS.items()
        ]
        model = _made(schema.ModelT, version=3, description="edge-align", operatorCodes=codes, buffers=self.buffers)
        model.subgraphs = [_made(schema.SubGraphT, tensors=self.tensors, operators=self.operators, **numbered)]
        model.signatureDefs = [_made(schema.SignatureDefT, signatureKey="serving_default", **named)]
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


def to_tflite(stored: SlimModel, card: Card, int8: bool, kept: list[int] | None = None) -> bytes:
    (model, tops), graph = stored.with_plain_skips(), _Graph(int8)
    levels: list[Levels] = [(INPUT_SIGMAS / 127, 0), *((top / 255, -128) for top in tops[1:])]
    made = [graph.tensor("crop", (1, model.side, model.side, 1), levels[0])]
    for index, (layer, filters) in enumerate(zip(model.layers, model.filters, strict=True), 1):
        source = made[layer.source], levels[layer.source]
        if layer.skip:
            step, zero = branch_levels(tops[index], tops[layer.skip])
            branch = graph.convolution(layer, filters, *source, (step, zero - 128))
            made.append(graph.with_skip(branch, made[layer.skip], levels[layer.skip], levels[index]))
        else:
            made.append(graph.convolution(layer, filters, *source, levels[index]))
    return _with_attachments(
        graph.to_bytes({"crop": made[0]}, {"last": made[-1], "summary": made[model.summary]}), model, card, kept
    )


def _with_attachments(graph: bytes, model: SlimModel, card: Card, kept: list[int] | None) -> bytes:
    convention = Convention(model.decoder.context, model.passes, model.decoder.mean, kept=kept)
    files = {
        tflite_backend.CARD_FILE: card.to_bytes().strip(),
        tflite_backend.CONVENTION_FILE: convention.to_json().encode(),
    }
    for name in tflite_backend.DECODER_ARRAYS:
        np.save(array := io.BytesIO(), np.ascontiguousarray(getattr(model.decoder, name), np.float32))
        files[f"{name}.npy"] = array.getvalue()
    with zipfile.ZipFile(whole := io.BytesIO(graph), "a") as attached:
        attached.comment = tflite_backend.graph_checksum(graph)
        for name, content in files.items():
            attached.writestr(zipfile.ZipInfo(name), content)  # Undated, so that one model gives one file.
    return whole.getvalue()
