"""The slim networks and the detector, to and from `.eam`."""

from ctypes import sizeof

import numpy as np

from edge_align.converters.layer_section import LayerReader, LayerWriter, padded, rounded_up
from edge_align.converters.network import DetectorStage, SlimModel
from edge_align.errors import EdgeAlignError
from edge_align.kernels import layout
from edge_align.kernels.file_records import HeadEntry, NetworkHeader
from edge_align.kernels.layout import Engine, Tag
from edge_align.kernels.records import Heads
from edge_align.runtime.card import Card
from edge_align.runtime.decoder import Decoder
from edge_align.runtime.frames import as_complex, as_points, pseudo_inverse
from edge_align.runtime.model_file import ModelFile, array_at, pack_model

_BLOCK = layout.COMPONENT_BLOCK
DETECTOR_TAGS = (Tag.PROPOSAL_NETWORK, Tag.REFINEMENT_NETWORK)


def write_network(model: SlimModel, card: Card, prior: bytes = b"") -> bytes:
    decoder, landmarks = model.decoder, len(model.decoder.mean)
    points = rounded_up(landmarks, layout.POINT_BLOCK)
    # The kernels' softmax is in powers of 2.
    writer = LayerWriter(model, decoder.heatmaps / np.log(2), np.zeros(landmarks), [model.summary])
    header, inverse = writer.header, as_points(pseudo_inverse(as_complex(decoder.mean))).reshape(2, -1)
    dense = np.vstack([_planar(decoder.dense[: 2 * landmarks].T, points).T, decoder.dense[2 * landmarks : -1]])
    header.summary, header.passes = model.summary, model.passes
    header.context, header.outputs = decoder.context, len(decoder.basis)
    header.mean_at = writer.add(_planar(decoder.mean.reshape(1, -1), points), "<f4")
    header.pseudo_inverse_at = writer.add(_planar(inverse, points), "<f4")
    header.dense_at = writer.add(np.append(_in_columns(dense), decoder.dense[-1]), "<f4")
    header.basis_at = writer.add(_in_columns(_planar(decoder.basis, points)), "<f4")
    sections = {Tag.CARD: card.to_bytes(), Tag.NETWORK: writer.section(), Tag.WEIGHT_RESIDUALS: writer.residuals}
    # Without the table, a file with the default heads stays the size of its parent, and fits the same partition.
    if decoder.heads not in ({}, _heads(b"", header.outputs)):
        sections[Tag.HEADS] = _head_table(decoder.heads, header.outputs)
    return pack_model(Engine.NETWORK, landmarks, sections | ({Tag.NETWORK_PRIOR: prior} if prior else {}))


def read_network(file: ModelFile) -> SlimModel:
    """The file must hold its float weights, which `export` leaves out."""
    (side, layers, filters, last), section = LayerReader(file).read(Tag.NETWORK), file.section(Tag.NETWORK)
    (header,), landmarks = NetworkHeader.read(section), file.landmarks
    numbers, outputs = 2 * rounded_up(landmarks, layout.POINT_BLOCK), header.outputs
    features = numbers + layers[header.summary - 1].channels
    stored = array_at(section, header.dense_at, "<f4", features + 1, outputs)
    dense = _from_columns(stored[:-1], features)
    decoder = Decoder(
        header.context,
        _paired(array_at(section, header.mean_at, "<f4", 1, numbers), landmarks).reshape(-1, 2),
        (last.weights[:landmarks, 0, 0].T * np.log(2)).astype(np.float32),
        np.vstack([_paired(dense[:numbers].T, landmarks).T, dense[numbers:], stored[-1]]),
        _paired(_from_columns(array_at(section, header.basis_at, "<f4", outputs, numbers), outputs), landmarks),
        _heads(file.section(Tag.HEADS), outputs),
    )
    return SlimModel(side, layers, filters, header.passes, header.summary, decoder)


def _head_table(heads: dict[str, slice], outputs: int) -> bytes:
    assert heads["log_error"] == slice(outputs - 1, outputs), "in format 1, log_error must be the last head"
    named = {name: run for name, run in heads.items() if name != "shape"}
    assert all(4 * (run.stop - run.start) == getattr(Heads, name).size for name, run in named.items())
    entries = (HeadEntry(run.start, run.stop - run.start, getattr(Heads, name).offset) for name, run in named.items())
    return b"".join(map(bytes, entries))


def _heads(table: bytes, outputs: int) -> dict[str, slice]:
    """The shape's coefficients come first. With no table, the only other head is the error, in the last output."""
    names = {getattr(Heads, name).offset: name for name in Heads.__annotations__}
    entries = HeadEntry.read(table, 0, len(table) // sizeof(HeadEntry)) or [HeadEntry(outputs - 1, 1, 0)]
    if any(entry.field not in names for entry in entries):
        raise EdgeAlignError("the model has an output that this release would lose. Upgrade edge-align.")
    heads = {names[entry.field]: slice(entry.first, entry.first + entry.count) for entry in entries}
    return {"shape": slice(0, min(entry.first for entry in entries)), **heads}


def write_detector(stages: list[DetectorStage], card: Card, prior: bytes = b"") -> bytes:
    """`stages` are the proposal network and the refinement network."""
    writers = [LayerWriter(each, each.head[:-1], each.head[-1]) for each in stages]
    sections = {Tag.CARD: card.to_bytes(), **dict(zip(DETECTOR_TAGS, map(LayerWriter.section, writers), strict=True))}
    sections[Tag.WEIGHT_RESIDUALS] = b"".join(writer.residuals for writer in writers)
    return pack_model(Engine.DETECTOR, 2, sections | ({Tag.NETWORK_PRIOR: prior} if prior else {}))


def read_detector(file: ModelFile) -> list[DetectorStage]:
    return [
        DetectorStage(side, layers, filters, np.vstack([head.weights[:4, 0, 0].T, head.biases[:4]]))
        for side, layers, filters, head in map(LayerReader(file).read, DETECTOR_TAGS)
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
