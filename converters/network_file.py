"""A slim network to and from `.eam`."""

import numpy as np

from edge_align.converters.network import Filters, Layer, SlimModel
from edge_align.errors import EdgeAlignError
from edge_align.kernels import layout
from edge_align.kernels.layout import Engine, Net, Tag, TensorField
from edge_align.runtime.card import Card
from edge_align.runtime.decoder import Decoder
from edge_align.runtime.frames import as_complex, as_points, frame_gauges
from edge_align.runtime.model_file import ModelFile, SectionWriter, aligned, pack_model

_FINE_STEPS = 256  # What rounding took from each weight is kept in these parts of its step.
_BLOCK = layout.CHANNEL_BLOCK


def write_network(model: SlimModel, card: Card, gram: bytes = b"") -> bytes:
    decoder, landmarks = model.decoder, len(model.decoder.mean)
    points = _rounded_up(landmarks, layout.POINT_BLOCK)
    # The kernels' softmax is in powers of 2.
    heatmaps = _padded(decoder.heatmaps.T / np.log(2), 0, _rounded_up(landmarks, _BLOCK))
    layers = [*model.layers, Layer(len(model.layers), 0, 1, 1, 1, model.layers[-1].side, len(heatmaps))]
    filters = [*model.filters, Filters(heatmaps[:, None, None], np.zeros(len(heatmaps)))]
    places, tensor_bytes = _place_tensors(model)

    writer = SectionWriter(layout.NET_WORDS + layout.TENSOR_WORDS * (len(layers) + 1))
    records, fine = [[*Layer(0, 0, 0, 0, 0, model.side, 1), places[0], 0, 0, 0, 0]], []
    for layer, each, place in zip(layers, filters, [*places[1:], 0], strict=True):
        steps, weights, biases = each.quantised()
        lost = each.weights / steps[:, None, None, None] - weights
        fine.append((lost * _FINE_STEPS).round().clip(-127, 127).astype(np.int8).tobytes())
        offsets = [
            writer.add(_blocked(weights), "i1"),
            writer.add(biases + _bias_lift(layer, weights, steps), "<i4"),
            writer.add(steps, "<f4"),
            writer.add((each.skip_gain / steps).round(), "<i2") if layer.skip else 0,
        ]
        records.append([*layer, place, *offsets])

    gauges = as_points(frame_gauges(as_complex(decoder.mean))).reshape(2, -1)
    dense = np.vstack([_planar(decoder.dense[: 2 * landmarks].T, points).T, decoder.dense[2 * landmarks : -1]])
    header = {
        Net.TENSORS: len(records),
        Net.SUMMARY: model.summary,
        Net.TENSOR_BYTES: tensor_bytes,
        Net.PASSES: model.passes,
        Net.CONTEXT: _float_word(decoder.context),
        Net.OUTPUTS: len(decoder.basis),
        Net.MEAN_AT: writer.add(_planar(decoder.mean.reshape(1, -1), points), "<f4"),
        Net.GAUGES_AT: writer.add(_planar(gauges, points), "<f4"),
        Net.DENSE_AT: writer.add(np.append(_in_columns(dense), decoder.dense[-1]), "<f4"),
        Net.BASIS_AT: writer.add(_in_columns(_planar(decoder.basis, points)), "<f4"),
    }
    section = writer.finish([*(header[name] for name in Net), *(word for record in records for word in record)])
    sections: dict[int, bytes] = {Tag.CARD: card.to_bytes(), Tag.NETWORK: section, Tag.FINE_WEIGHTS: b"".join(fine)}
    return pack_model(Engine.NETWORK, landmarks, sections | ({Tag.GRAM: gram} if gram else {}))


def read_network(file: ModelFile) -> SlimModel:
    """With its float weights."""
    content, fine = file.section(Tag.NETWORK), np.frombuffer(file.section(Tag.FINE_WEIGHTS), np.int8)
    if not len(fine):
        raise EdgeAlignError(f"{file.origin} was exported without its float weights. Use the model it came from.")

    def array(offset: int, kind: str, *shape: int) -> np.ndarray:
        return np.frombuffer(content, kind, int(np.prod(shape)), offset).reshape(shape)

    header, records = array(0, "<u4", layout.NET_WORDS).tolist(), tensor_records(file)
    layers, filters = [Layer(*record[: len(Layer._fields)].tolist()) for record in records], []
    for layer, record in zip(layers[1:], records[1:], strict=True):
        shape = (layer.channels, layer.rows, layer.columns, layers[layer.source].channels)
        run = _rounded_up(shape[2] * shape[3], layout.RUN_BLOCK)
        blocked = array(record[TensorField.WEIGHTS_AT], "i1", layer.channels // _BLOCK, layer.rows, run // 4, _BLOCK, 4)
        weights = np.moveaxis(blocked, 3, 1).reshape(*shape[:2], run)[..., : shape[2] * shape[3]].reshape(shape)
        if len(fine) < weights.size:
            raise EdgeAlignError(f"{file.origin}: its float weights are corrupt. Copy it again.")
        exact, fine = weights + fine[: weights.size].reshape(shape) / _FINE_STEPS, fine[weights.size :]
        steps = array(record[TensorField.GAINS_AT], "<f4", layer.channels).astype(float)
        biases = array(record[TensorField.BIASES_AT], "<i4", layer.channels) - _bias_lift(layer, weights, steps)
        skip_gain = float((array(record[TensorField.SKIP_WEIGHTS_AT], "<i2", layer.channels) * steps).max())
        filters.append(Filters(exact * steps[:, None, None, None], biases * steps, skip_gain if layer.skip else 0))

    landmarks, outputs = file.landmarks, header[Net.OUTPUTS]
    numbers = 2 * _rounded_up(landmarks, layout.POINT_BLOCK)
    features = numbers + layers[header[Net.SUMMARY]].channels
    stored = array(header[Net.DENSE_AT], "<f4", features + 1, outputs)
    dense = _from_columns(stored[:-1], features)
    decoder = Decoder(
        float(array(0, "<f4", layout.NET_WORDS)[Net.CONTEXT]),
        _paired(array(header[Net.MEAN_AT], "<f4", 1, numbers), landmarks).reshape(-1, 2),
        (filters[-1].weights[:landmarks, 0, 0].T * np.log(2)).astype(np.float32),
        np.vstack([_paired(dense[:numbers].T, landmarks).T, dense[numbers:], stored[-1]]),
        _paired(_from_columns(array(header[Net.BASIS_AT], "<f4", outputs, numbers), outputs), landmarks),
    )
    body = tuple(layers[1:-1]), tuple(filters[:-1])
    return SlimModel(layers[0].side, header[Net.PASSES], *body, header[Net.SUMMARY], decoder)


def tensor_records(file: ModelFile) -> np.ndarray:
    words = np.frombuffer(file.section(Tag.NETWORK)[: 4 * (layout.MAX_LAYERS + 1) * layout.TENSOR_WORDS], "<u4")
    return words[layout.NET_WORDS :][: layout.TENSOR_WORDS * words[Net.TENSORS]].reshape(-1, layout.TENSOR_WORDS)


def _place_tensors(model: SlimModel) -> tuple[list[int], int]:
    """Where each tensor lies in the workspace, and the room for them all. One that is done with gives up its place."""
    sizes = [
        (model.side + 2 * layout.CROP_BORDER) ** 2,
        *((each.side + 2) ** 2 * each.channels for each in model.layers),
    ]
    sizes = [aligned(size + layout.TENSOR_SLACK) for size in sizes]
    last_read = {
        read: index for index, layer in enumerate(model.layers, 1) for read in (layer.source, layer.skip or None)
    }
    last_read |= dict.fromkeys((model.summary, len(model.layers)), len(sizes))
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
    runs = _padded(runs, 2, _rounded_up(runs.shape[2], layout.RUN_BLOCK))
    return np.moveaxis(runs.reshape(len(runs) // _BLOCK, _BLOCK, runs.shape[1], -1, 4), 1, 3)


def _planar(rows: np.ndarray, points: int) -> np.ndarray:
    """Rows of (x, y) pairs as padded x's and then y's."""
    return _padded(rows.reshape(len(rows), -1, 2).swapaxes(1, 2), 2, points).reshape(len(rows), -1)


def _paired(rows: np.ndarray, landmarks: int) -> np.ndarray:
    return rows.reshape(len(rows), 2, -1)[..., :landmarks].swapaxes(1, 2).reshape(len(rows), -1)


def _in_columns(matrix: np.ndarray) -> np.ndarray:
    return matrix.reshape(len(matrix), -1, _BLOCK).swapaxes(0, 1)


def _from_columns(stored: np.ndarray, rows: int) -> np.ndarray:
    return stored.reshape(-1, rows, _BLOCK).swapaxes(0, 1).reshape(rows, -1)


def _padded(array: np.ndarray, axis: int, length: int) -> np.ndarray:
    return np.pad(array, [(0, length - size if index == axis else 0) for index, size in enumerate(array.shape)])


def _rounded_up(count: int, block: int) -> int:
    return count + -count % block


def _float_word(number: float) -> int:
    return int(np.float32(number).view(np.uint32))
