"""A network's layers, to and from the section of an `.eam` that holds them."""

from collections.abc import Sequence
from ctypes import sizeof

import numpy as np

from edge_align.converters.network import ConvNet, Filters, Layer
from edge_align.errors import EdgeAlignError
from edge_align.kernels import layout
from edge_align.kernels.file_records import LayerRecord, NetworkHeader
from edge_align.kernels.layout import Tag
from edge_align.runtime.model_file import ModelFile, SectionWriter, aligned, array_at

_RESIDUAL_STEPS = 256  # Each weight's rounding error is stored as an int8, in these fractions of its scale.
_BLOCK = layout.CHANNEL_BLOCK


class LayerWriter(SectionWriter):
    """Quantises a network's layers. `residuals` holds the rounding errors, from which the float weights come back."""

    def __init__(self, model: ConvNet, weights: np.ndarray, biases: np.ndarray, live_after: Sequence[int] = ()) -> None:
        """`weights` (channels, outputs) and `biases` are the output layer's. `live_after` tensors outlast a run."""
        outputs = rounded_up(len(biases), _BLOCK)
        layers = [*model.layers, Layer(len(model.layers), 0, 1, 1, 1, model.layers[-1].side, outputs)]
        filters = [*model.filters, Filters(padded(weights.T, 0, outputs)[:, None, None], padded(biases, 0, outputs))]
        super().__init__(sizeof(NetworkHeader) + sizeof(LayerRecord) * (len(layers) + 1))
        offsets, tensor_bytes = _plan_workspace(model, live_after)
        self.header = NetworkHeader(layers=len(layers) + 1, tensor_bytes=tensor_bytes)
        self._records, self.residuals = [LayerRecord(side=model.side, channels=1, opcode=layout.BOUNDED_WEIGHTS)], b""
        for layer, each, offset in zip(layers, filters, [*offsets[1:], 0], strict=True):
            scales, weights, biases = each.quantised()
            errors = each.weights / scales[:, None, None, None] - weights
            self.residuals += (errors * _RESIDUAL_STEPS).round().clip(-127, 127).astype(np.int8).tobytes()
            record = LayerRecord(**layer._asdict(), workspace_offset=offset)
            record.weights_at = self.add(_blocked(weights), "i1")
            record.biases_at = self.add(biases + (0 if layer is layers[-1] else _folded(layer, weights, scales)), "<i4")
            record.scales_at = self.add(scales, "<f4")
            record.skip_weights_at = self.add((each.skip_gain / scales).round(), "<i2") if layer.skip else 0
            self._records.append(record)

    def section(self) -> bytes:
        return self.finish(self.header, *self._records)


class LayerReader:
    """Restores float weights. A file's networks must be read in the order that they were written."""

    def __init__(self, file: ModelFile) -> None:
        self._file, self._residuals = file, np.frombuffer(file.section(Tag.WEIGHT_RESIDUALS), np.int8)
        if not len(self._residuals):
            raise EdgeAlignError(f"{file.origin} was exported without its float weights. Use the model it came from.")

    def read(self, tag: Tag) -> tuple[int, tuple[Layer, ...], tuple[Filters, ...], Filters]:
        """Return the input's side, the hidden layers, their filters, and the output layer's filters."""
        section = self._file.section(tag)
        records, filters = layer_records(section), []
        layers = [Layer(*(getattr(record, name) for name in Layer._fields)) for record in records]
        for layer, record in zip(layers[1:], records[1:], strict=True):
            shape = (layer.channels, layer.rows, layer.columns, layers[layer.source].channels)
            groups = rounded_up(shape[2] * shape[3], layout.RUN_BLOCK) // 4
            blocked = array_at(section, record.weights_at, "i1", shape[0] // _BLOCK, shape[1], groups, _BLOCK, 4)
            weights = np.moveaxis(blocked, 3, 1).reshape(*shape[:2], -1)[..., : shape[2] * shape[3]].reshape(shape)
            if len(self._residuals) < weights.size:
                raise EdgeAlignError(f"{self._file.origin}: its float weights are corrupt. Copy it again.")
            residuals, self._residuals = np.split(self._residuals, [weights.size])
            scales = array_at(section, record.scales_at, "<f4", layer.channels).astype(float)
            biases = array_at(section, record.biases_at, "<i4", layer.channels).astype(float)
            biases -= 0 if layer is layers[-1] else _folded(layer, weights, scales)
            skip_gain = (array_at(section, record.skip_weights_at, "<i2", layer.channels) * scales).max()
            exact = (weights + residuals.reshape(shape) / _RESIDUAL_STEPS) * scales[:, None, None, None]
            filters.append(Filters(exact, biases * scales, float(skip_gain) if layer.skip else 0))
        return layers[0].side, tuple(layers[1:-1]), tuple(filters[:-1]), filters[-1]


def layer_records(section: bytes) -> list[LayerRecord]:
    return LayerRecord.read(section, sizeof(NetworkHeader), NetworkHeader.read(section)[0].layers)


def _plan_workspace(model: ConvNet, live_after: Sequence[int]) -> tuple[list[int], int]:
    """Return each tensor's offset in the workspace, and their total size. A dead tensor's space is reused."""
    sizes = [(model.side + 2 * layout.CROP_BORDER) ** 2, *((one.side + 2) ** 2 * one.channels for one in model.layers)]
    sizes, numbered = [aligned(size + layout.TENSOR_SLACK) for size in sizes], list(enumerate(model.layers, 1))
    last_read = {tensor: index for index, layer in numbered for tensor in (layer.source, layer.skip or None)}
    last_read |= dict.fromkeys((*live_after, len(model.layers)), len(sizes))
    offsets = [0]
    for index, layer in numbered:
        live = [(offsets[one], offsets[one] + sizes[one]) for one in range(index) if last_read.get(one, 0) >= index]
        if layer.skip not in (0, layer.source) and last_read[layer.skip] == index and sizes[layer.skip] == sizes[index]:
            offsets.append(offsets[layer.skip])  # In place: each activation is read just before it is replaced.
        else:
            starts = sorted([0, *(end for _, end in live)])
            offsets.append(next(at for at in starts if all(at + sizes[index] <= low or at >= end for low, end in live)))
    return offsets, max(offset + size for offset, size in zip(offsets, sizes, strict=True))


def _folded(layer: Layer, weights: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """What is folded into the bias: the input's zero point, and 0.5 so that truncation rounds to nearest."""
    half = np.round(0.5 / np.maximum(scales, 1e-9).astype(float))
    return half - weights.sum((1, 2, 3), np.int32) * (0 if layer.source else layout.INPUT_ZERO_POINT)


def _blocked(weights: np.ndarray) -> np.ndarray:
    """(channels, rows, columns, inputs) in the order of `LayerRecord.weights_at`."""
    rows = weights.reshape(*weights.shape[:2], -1)
    rows = padded(rows, 2, rounded_up(rows.shape[2], layout.RUN_BLOCK))
    return np.moveaxis(rows.reshape(len(rows) // _BLOCK, _BLOCK, rows.shape[1], -1, 4), 1, 3)


def padded(array: np.ndarray, axis: int, length: int) -> np.ndarray:
    return np.pad(array, [(0, length - size if index == axis else 0) for index, size in enumerate(array.shape)])


def rounded_up(count: int, block: int) -> int:
    return count + -count % block
