"""A network's layers to and from the section of an `.eam` that holds them."""

from collections.abc import Mapping, Sequence

import numpy as np

from edge_align.converters.network import Filters, Layer, Stack
from edge_align.errors import EdgeAlignError
from edge_align.kernels import layout
from edge_align.kernels.layout import Net, Tag, TensorField
from edge_align.runtime.model_file import ModelFile, SectionWriter, aligned

_FINE_STEPS = 256  # What rounding took from each weight is kept in these parts of its step.
_BLOCK = layout.CHANNEL_BLOCK


class LayerWriter(SectionWriter):
    def __init__(self, model: Stack, head: np.ndarray, head_biases: np.ndarray, kept: Sequence[int] = ()) -> None:
        """The head is (channels, outputs). `kept` are the tensors, besides the last, that are read afterwards."""
        outputs = rounded_up(len(head_biases), _BLOCK)
        layers = [*model.layers, Layer(len(model.layers), 0, 1, 1, 1, model.layers[-1].side, outputs)]
        filters = [*model.filters, Filters(padded(head.T, 0, outputs)[:, None, None], padded(head_biases, 0, outputs))]
        super().__init__(layout.NET_WORDS + layout.TENSOR_WORDS * (len(layers) + 1))
        places, self._tensor_bytes = _place_tensors(model, kept)
        self._records, self.fine = [[*Layer(0, 0, 0, 0, 0, model.side, 1), places[0], 0, 0, 0, 0]], b""
        for layer, each, place in zip(layers, filters, [*places[1:], 0], strict=True):
            steps, weights, biases = each.quantised()
            lost = each.weights / steps[:, None, None, None] - weights
            self.fine += (lost * _FINE_STEPS).round().clip(-127, 127).astype(np.int8).tobytes()
            offsets = [
                self.add(_blocked(weights), "i1"),
                self.add(biases + (0 if layer is layers[-1] else _bias_lift(layer, weights, steps)), "<i4"),
                self.add(steps, "<f4"),
                self.add((each.skip_gain / steps).round(), "<i2") if layer.skip else 0,
            ]
            self._records.append([*layer, place, *offsets])

    def section(self, fields: Mapping[Net, int]) -> bytes:
        header = {Net.TENSORS: len(self._records), Net.TENSOR_BYTES: self._tensor_bytes, **fields}
        return self.finish([*(header.get(name, 0) for name in Net), *(word for row in self._records for word in row)])


class LayerReader:
    """Reads a file's sections in the order that they were written, with their float weights."""

    def __init__(self, file: ModelFile) -> None:
        self._file, self._fine = file, np.frombuffer(file.section(Tag.FINE_WEIGHTS), np.int8)
        if not len(self._fine):
            raise EdgeAlignError(f"{file.origin} was exported without its float weights. Use the model it came from.")

    def read(self, tag: Tag) -> tuple[int, tuple[Layer, ...], tuple[Filters, ...], Filters]:
        """The crop's side, the layers, their filters, and the head's."""
        content = self._file.section(tag)
        records = tensor_records(content)
        layers, filters = [Layer(*record[: len(Layer._fields)].tolist()) for record in records], []
        for layer, record in zip(layers[1:], records[1:], strict=True):
            shape = (layer.channels, layer.rows, layer.columns, layers[layer.source].channels)
            run = rounded_up(shape[2] * shape[3], layout.RUN_BLOCK)
            blocked = array_at(
                content, record[TensorField.WEIGHTS_AT], "i1", shape[0] // _BLOCK, shape[1], run // 4, _BLOCK, 4
            )
            weights = np.moveaxis(blocked, 3, 1).reshape(*shape[:2], run)[..., : shape[2] * shape[3]].reshape(shape)
            if len(self._fine) < weights.size:
                raise EdgeAlignError(f"{self._file.origin}: its float weights are corrupt. Copy it again.")
            fine, self._fine = np.split(self._fine, [weights.size])
            steps, biases, skips = (
                array_at(content, record[name], kind, layer.channels).astype(float)
                for name, kind in (
                    (TensorField.GAINS_AT, "<f4"),
                    (TensorField.BIASES_AT, "<i4"),
                    (TensorField.SKIP_WEIGHTS_AT, "<i2"),
                )
            )
            biases -= 0 if layer is layers[-1] else _bias_lift(layer, weights, steps)
            exact = (weights + fine.reshape(shape) / _FINE_STEPS) * steps[:, None, None, None]
            filters.append(Filters(exact, biases * steps, float((skips * steps).max()) if layer.skip else 0))
        return layers[0].side, tuple(layers[1:-1]), tuple(filters[:-1]), filters[-1]


def array_at(content: bytes, offset: int, kind: str, *shape: int) -> np.ndarray:
    return np.frombuffer(content, kind, int(np.prod(shape)), offset).reshape(shape)


def tensor_records(content: bytes) -> np.ndarray:
    count = array_at(content, 0, "<u4", layout.NET_WORDS)[Net.TENSORS]
    return array_at(content, 4 * layout.NET_WORDS, "<u4", count, layout.TENSOR_WORDS)


def _place_tensors(model: Stack, kept: Sequence[int]) -> tuple[list[int], int]:
    """Where each tensor lies in the workspace, and the room for them all. One that is done with gives up its place."""
    sizes = [
        (model.side + 2 * layout.CROP_BORDER) ** 2,
        *((each.side + 2) ** 2 * each.channels for each in model.layers),
    ]
    sizes = [aligned(size + layout.TENSOR_SLACK) for size in sizes]
    last_read = {
        read: index for index, layer in enumerate(model.layers, 1) for read in (layer.source, layer.skip or None)
    }
    last_read |= dict.fromkeys((*kept, len(model.layers)), len(sizes))
    places = [0]
    for index, layer in enumerate(model.layers, 1):
        live = [(places[each], places[each] + sizes[each]) for each in range(index) if last_read.get(each, 0) >= index]
        if layer.skip not in (0, layer.source) and last_read[layer.skip] == index and sizes[layer.skip] == sizes[index]:
            places.append(places[layer.skip])  # Each level is read just before it is replaced.
        else:
            starts = sorted([0, *(end for _, end in live)])
            places.append(next(at for at in starts if all(at + sizes[index] <= low or at >= end for low, end in live)))
    return places, max(place + size for place, size in zip(places, sizes, strict=True))


def _bias_lift(layer: Layer, weights: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Half a level, so that cutting rounds, less what the crop's raised zero adds."""
    half = np.round(0.5 / np.maximum(steps, 1e-9).astype(float))
    return half - weights.sum((1, 2, 3), np.int32) * (0 if layer.source else layout.CROP_ZERO)


def _blocked(weights: np.ndarray) -> np.ndarray:
    runs = weights.reshape(*weights.shape[:2], -1)
    runs = padded(runs, 2, rounded_up(runs.shape[2], layout.RUN_BLOCK))
    return np.moveaxis(runs.reshape(len(runs) // _BLOCK, _BLOCK, runs.shape[1], -1, 4), 1, 3)


def padded(array: np.ndarray, axis: int, length: int) -> np.ndarray:
    return np.pad(array, [(0, length - size if index == axis else 0) for index, size in enumerate(array.shape)])


def rounded_up(count: int, block: int) -> int:
    return count + -count % block
