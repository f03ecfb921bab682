"""The slim networks and the detector, to and from `.eam`."""

import numpy as np

from edge_align.converters.layer_section import LayerReader, LayerWriter, array_at, padded, rounded_up
from edge_align.converters.network import SlimModel, SpotterModel
from edge_align.kernels import layout
from edge_align.kernels.layout import Engine, Net, Tag
from edge_align.runtime.card import Card
from edge_align.runtime.decoder import Decoder
from edge_align.runtime.frames import as_complex, as_points, frame_gauges
from edge_align.runtime.model_file import ModelFile, pack_model

_BLOCK = layout.COMPONENT_BLOCK
SPOTTER_TAGS = (Tag.SCAN, Tag.LOOK)


def write_network(model: SlimModel, card: Card, gram: bytes = b"") -> bytes:
    decoder, landmarks = model.decoder, len(model.decoder.mean)
    points = rounded_up(landmarks, layout.POINT_BLOCK)
    # The kernels' softmax is in powers of 2.
    writer = LayerWriter(model, decoder.heatmaps / np.log(2), np.zeros(landmarks), [model.summary])
    gauges = as_points(frame_gauges(as_complex(decoder.mean))).reshape(2, -1)
    dense = np.vstack([_planar(decoder.dense[: 2 * landmarks].T, points).T, decoder.dense[2 * landmarks : -1]])
    header = {
        Net.SUMMARY: model.summary,
        Net.PASSES: model.passes,
        Net.CONTEXT: int(np.float32(decoder.context).view(np.uint32)),
        Net.OUTPUTS: len(decoder.basis),
        Net.MEAN_AT: writer.add(_planar(decoder.mean.reshape(1, -1), points), "<f4"),
        Net.GAUGES_AT: writer.add(_planar(gauges, points), "<f4"),
        Net.DENSE_AT: writer.add(np.append(_in_columns(dense), decoder.dense[-1]), "<f4"),
        Net.BASIS_AT: writer.add(_in_columns(_planar(decoder.basis, points)), "<f4"),
    }
    sections: dict[int, bytes] = {
        Tag.CARD: card.to_bytes(),
        Tag.NETWORK: writer.section(header),
        Tag.FINE_WEIGHTS: writer.fine,
    }
    return pack_model(Engine.NETWORK, landmarks, sections | ({Tag.GRAM: gram} if gram else {}))


def read_network(file: ModelFile) -> SlimModel:
    """With its float weights."""
    (side, layers, filters, head), content = LayerReader(file).read(Tag.NETWORK), file.section(Tag.NETWORK)
    header = array_at(content, 0, "<u4", layout.NET_WORDS).tolist()
    landmarks, outputs = file.landmarks, header[Net.OUTPUTS]
    numbers = 2 * rounded_up(landmarks, layout.POINT_BLOCK)
    features = numbers + layers[header[Net.SUMMARY] - 1].channels
    stored = array_at(content, header[Net.DENSE_AT], "<f4", features + 1, outputs)
    dense = _from_columns(stored[:-1], features)
    decoder = Decoder(
        float(array_at(content, 0, "<f4", layout.NET_WORDS)[Net.CONTEXT]),
        _paired(array_at(content, header[Net.MEAN_AT], "<f4", 1, numbers), landmarks).reshape(-1, 2),
        (head.weights[:landmarks, 0, 0].T * np.log(2)).astype(np.float32),
        np.vstack([_paired(dense[:numbers].T, landmarks).T, dense[numbers:], stored[-1]]),
        _paired(_from_columns(array_at(content, header[Net.BASIS_AT], "<f4", outputs, numbers), outputs), landmarks),
    )
    return SlimModel(side, layers, filters, header[Net.PASSES], header[Net.SUMMARY], decoder)


def write_detector(spotters: list[SpotterModel], card: Card, gram: bytes = b"") -> bytes:
    """The scan's network, and then the close look's."""
    writers = [LayerWriter(each, each.head[:-1], each.head[-1]) for each in spotters]
    sections: dict[int, bytes] = {Tag.CARD: card.to_bytes()}
    sections |= {tag: writer.section({}) for tag, writer in zip(SPOTTER_TAGS, writers, strict=True)}
    sections |= {Tag.FINE_WEIGHTS: b"".join(writer.fine for writer in writers)} | ({Tag.GRAM: gram} if gram else {})
    return pack_model(Engine.DETECTOR, 2, sections)


def read_detector(file: ModelFile) -> list[SpotterModel]:
    return [
        SpotterModel(side, layers, filters, np.vstack([head.weights[:4, 0, 0].T, head.biases[:4]]))
        for side, layers, filters, head in map(LayerReader(file).read, SPOTTER_TAGS)
    ]


def _planar(rows: np.ndarray, points: int) -> np.ndarray:
    """Rows of (x, y) pairs as padded x's and then y's."""
    return padded(rows.reshape(len(rows), -1, 2).swapaxes(1, 2), 2, points).reshape(len(rows), -1)


def _paired(rows: np.ndarray, landmarks: int) -> np.ndarray:
    return rows.reshape(len(rows), 2, -1)[..., :landmarks].swapaxes(1, 2).reshape(len(rows), -1)


def _in_columns(matrix: np.ndarray) -> np.ndarray:
    return matrix.reshape(len(matrix), -1, _BLOCK).swapaxes(0, 1)


def _from_columns(stored: np.ndarray, rows: int) -> np.ndarray:
    return stored.reshape(-1, rows, _BLOCK).swapaxes(0, 1).reshape(rows, -1)
