"""A slim network as a TFLite file, written straight into the schema."""

import io
import zipfile
from typing import Any, NamedTuple

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from edge_align.converters.network import ConvNet, DetectorStage, Filters, Layer, SlimModel, branch_quantisation
from edge_align.kernels.layout import INPUT_SIGMAS, Opcode
from edge_align.runtime.card import Card
from edge_align.runtime.tflite_backend import CARD_FILE, CONVENTION_FILE, DECODER_ARRAYS, graph_checksum

_Operator, _Activation = schema.BuiltinOperator, schema.ActivationFunctionType
_TYPES = {"float32": schema.TensorType.FLOAT32, "int8": schema.TensorType.INT8, "int32": schema.TensorType.INT32}
_INT8_VERSIONS = {_Operator.CONV_2D: 3, _Operator.ADD: 2, _Operator.PAD: 2, _Operator.RESIZE_NEAREST_NEIGHBOR: 2}

Quantisation = tuple[float, int]  # An int8 tensor's scale and zero point.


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

    def tensor(self, name: str, shape: Any, parameters: Any, data: np.ndarray | None = None) -> int:
        kind = ("int8" if self.int8 else "float32") if data is None else data.dtype.name
        made = _made(schema.TensorT, name=name, shape=list(shape), type=_TYPES[kind])
        if self.int8 and parameters:
            scales = np.atleast_1d(parameters[0]).tolist()
            zero_points = [parameters[1]] * len(scales)
            made.quantization = _made(schema.QuantizationParametersT, scale=scales, zeroPoint=zero_points)
        if data is not None:
            made.buffer = len(self.buffers)
            self.buffers.append(_made(schema.BufferT, data=np.frombuffer(data.tobytes(), np.uint8)))
        self.tensors.append(made)
        return len(self.tensors) - 1

    def constant(self, data: np.ndarray, scales: np.ndarray | None = None) -> int:
        return self.tensor(f"constant{len(self.tensors)}", data.shape, None if scales is None else (scales, 0), data)

    def apply(self, operator: int, inputs: list[int], shape: Any, parameters: Quantisation, options: Any = None) -> int:
        output = self.tensor(f"tensor{len(self.tensors)}", shape, parameters)
        made = _made(schema.OperatorT, opcodeIndex=[*_INT8_VERSIONS].index(operator), inputs=inputs, outputs=[output])
        if options:
            made.builtinOptionsType = getattr(schema.BuiltinOptions, type(options).__name__.removesuffix("T"))
            made.builtinOptions = options
        self.operators.append(made)
        return output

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
            _made(schema.OperatorCodeT, builtinCode=code, deprecatedBuiltinCode=code, version=int8 if self.int8 else 1)
            for code, int8 in _INT8_VERSIONS.items()
        ]
        model = _made(schema.ModelT, version=3, description="edge-align", operatorCodes=codes, buffers=self.buffers)
        model.subgraphs = [_made(schema.SubGraphT, tensors=self.tensors, operators=self.operators, **numbered)]
        model.signatureDefs = [_made(schema.SignatureDefT, signatureKey="serving_default", **named)]
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


class _Tensor(NamedTuple):
    number: int
    maximum: float
    quantisation: Quantisation


def _convolution(graph: _Graph, layer: Layer, filters: Filters, made: list[_Tensor], maximum: float) -> _Tensor:
    (source, _, source_quantisation), skip = made[layer.source], made[layer.skip]
    shape, quantisation = (1, layer.side, layer.side, layer.channels), (maximum / 255, -128)
    if layer.stride > 1 and any(layer.padding):  # TFLite's own padding of a strided convolution is lopsided.
        pads = np.array([[0, 0], *([each] * 2 for each in layer.padding), [0, 0]], np.int32)
        padded = (graph.tensors[source].shape + pads.sum(1)).tolist()
        source = graph.apply(_Operator.PAD, [source, graph.constant(pads)], padded, source_quantisation)
    if graph.int8:
        weights, scales, biases, bias_scales = filters.quantised_for(source_quantisation[0])
        inputs = [source, graph.constant(weights, scales), graph.constant(biases, bias_scales)]
    else:
        inputs = [source, *(graph.constant(each.astype(np.float32)) for each in (filters.weights, filters.biases))]
    options = _made(schema.Conv2DOptionsT, strideH=layer.stride, strideW=layer.stride)
    options.padding = schema.Padding.SAME if layer.stride == 1 else schema.Padding.VALID
    options.fusedActivationFunction = _Activation.NONE if layer.skip else _Activation.RELU
    if not layer.skip:
        return _Tensor(graph.apply(_Operator.CONV_2D, inputs, shape, quantisation, options), maximum, quantisation)
    (scale, zero_point), addend = branch_quantisation(maximum, skip.maximum), skip.number
    branch = graph.apply(_Operator.CONV_2D, inputs, shape, (scale, zero_point - 128), options)
    if graph.tensors[addend].shape != list(shape):
        size, resizing = graph.constant(np.array(shape[1:3], np.int32)), schema.ResizeNearestNeighborOptionsT()
        addend = graph.apply(_Operator.RESIZE_NEAREST_NEIGHBOR, [addend, size], shape, skip.quantisation, resizing)
    adding = _made(schema.AddOptionsT, fusedActivationFunction=_Activation.RELU)
    return _Tensor(graph.apply(_Operator.ADD, [branch, addend], shape, quantisation, adding), maximum, quantisation)


OPERATIONS: dict[int, Any] = {Opcode.CONVOLUTION: _convolution}


def to_tflite(stored: SlimModel, card: Card, int8: bool, kept: list[int] | None = None) -> bytes:
    model, maxima = stored.with_plain_skips()
    graph = _hidden_layers(model, maxima, int8, last=-1, summary=model.summary)
    arrays = {name: getattr(model.decoder, name) for name in DECODER_ARRAYS}
    return _with_attachments(graph, card, model.convention(kept).to_json(), arrays)


def stage_to_tflite(stored: DetectorStage, card: Card, int8: bool, convention: str) -> bytes:
    """The head stays in floats, outside the graph: one int8 scale cannot serve both a logit and a box."""
    stage, maxima = stored.with_plain_skips()
    return _with_attachments(_hidden_layers(stage, maxima, int8, last=-1), card, convention, {"head": stage.head})


def _hidden_layers(model: ConvNet, maxima: list[float], int8: bool, **outputs: int) -> bytes:
    graph, quantisation = _Graph(int8), (INPUT_SIGMAS / 127, 0)
    made = [_Tensor(graph.tensor("crop", (1, model.side, model.side, 1), quantisation), maxima[0], quantisation)]
    for layer, filters, maximum in zip(model.layers, model.filters, maxima[1:], strict=True):
        made.append(OPERATIONS[layer.opcode](graph, layer, filters, made, maximum))
    return graph.to_bytes({"crop": made[0].number}, {name: made[index].number for name, index in outputs.items()})


def _with_attachments(graph: bytes, card: Card, convention: str, arrays: dict[str, np.ndarray]) -> bytes:
    files = {CARD_FILE: card.to_bytes().strip(), CONVENTION_FILE: convention.encode()}
    for name, values in arrays.items():
        np.save(array := io.BytesIO(), np.ascontiguousarray(values, np.float32))
        files[f"{name}.npy"] = array.getvalue()
    return _zipped(files, graph)


def attachments_alone(content: bytes) -> bytes:
    """Return a TFLite file's attachments as a zip archive of their own, as compilers for NPUs drop them."""
    with zipfile.ZipFile(io.BytesIO(content)) as attached:
        return _zipped({name: attached.read(name) for name in attached.namelist()})


def _zipped(files: dict[str, bytes], graph: bytes = b"") -> bytes:
    with zipfile.ZipFile(whole := io.BytesIO(graph), "a") as attached:
        attached.comment = graph_checksum(graph) if graph else b""
        for name, content in files.items():
            attached.writestr(zipfile.ZipInfo(name), content)  # Undated, so that one model gives one file.
    return whole.getvalue()
