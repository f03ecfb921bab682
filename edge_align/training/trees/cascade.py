"""A cascade of trees as arrays, and its section of the model file."""

from ctypes import sizeof
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from edge_align.kernels import layout
from edge_align.kernels.file_records import CascadeHeader, StageRecord
from edge_align.kernels.layout import Engine, Tag
from edge_align.runtime.card import Card
from edge_align.runtime.frames import as_complex
from edge_align.runtime.model_file import ModelFile, SectionWriter, array_at, pack_model

_BASIS_RANGE = 8191  # Leaves room in the kernel's 32-bit sums.
_GROUP, _BLOCK = layout.PIXELS_PER_ANCHOR, layout.ANCHOR_BLOCK


@dataclass(frozen=True)
class Probes:
    """Where a stage reads. An anchor lies between two landmarks, and has pixels at offsets in the face's frame."""

    pairs: np.ndarray  # (anchors, 2)
    blends: np.ndarray  # (anchors,)
    offsets: np.ndarray  # (anchors, PIXELS_PER_ANCHOR), complex

    def in_pixel_order(self, values: np.ndarray) -> np.ndarray:
        """Flatten (anchors, PIXELS_PER_ANCHOR) values into the order that the kernel reads them."""
        return values.reshape(-1, _BLOCK, _GROUP).transpose(0, 2, 1).ravel()

    def by_anchor(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(-1, _GROUP, _BLOCK).transpose(0, 2, 1).reshape(-1, _GROUP)

    def positions(self, shape: np.ndarray) -> np.ndarray:
        first, second = shape[self.pairs.T]
        return self.in_pixel_order((first + self.blends * (second - first))[:, None] + self.offsets)


@dataclass(frozen=True)
class Stage:
    probes: Probes
    splits: np.ndarray  # The forest's heap, level by level; see `pack_splits`.
    leaves: np.ndarray  # int8 (trees << depth, components)
    basis: np.ndarray  # int16 (components, 2, landmarks)
    step: float  # What one unit of leaves @ basis is, in the face's frame.

    @classmethod
    def idle(cls, probes: Probes, landmarks: int, splits: np.ndarray | None = None, trees: int = 4) -> "Stage":
        """A stage that reads its pixels and walks its trees, but moves nothing."""
        splits = np.zeros(trees, np.uint32) if splits is None else splits
        leaves = np.zeros((len(splits) + trees, layout.COMPONENT_BLOCK), np.int8)
        return cls(probes, splits, leaves, np.zeros((layout.COMPONENT_BLOCK, 2, landmarks), np.int16), 0.0)

    @property
    def trees(self) -> int:
        return len(self.leaves) - len(self.splits)

    @property
    def depth(self) -> int:
        return (len(self.leaves) // self.trees).bit_length() - 1

    def regression(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the float (leaves, components) values, and their unit directions, each as x's and then y's."""
        directions = self.basis.reshape(len(self.basis), -1) * self.step
        lengths = np.linalg.norm(directions, axis=1)
        unit = directions / np.maximum(lengths, 1e-30)[:, None]
        return (self.leaves * lengths).astype(np.float32), unit.astype(np.float32)

    def with_regression(self, values: np.ndarray, directions: np.ndarray) -> "Stage":
        """Quantise what `regression` returns, with a step for each component at which no sum overflows 16 bits."""
        largest = np.abs(values).reshape(self.trees, -1, values.shape[1]).max(1).astype(float)
        steps = np.maximum(largest.max(0) / 127, largest.sum(0) / (32767 - self.trees)) + 1e-20
        scaled = directions * steps[:, None]
        step = float(np.float32(np.abs(scaled).max() / _BASIS_RANGE))
        basis = np.round(scaled / step).astype(np.int16).reshape(len(steps), 2, -1)
        return replace(self, leaves=np.round(values / steps).astype(np.int8), basis=basis, step=step)


def pack_splits(first: np.ndarray, second: np.ndarray, threshold: np.ndarray) -> np.ndarray:
    """A node takes its second branch when pixel[first] - pixel[second] > threshold."""
    pixels = first.astype(np.uint32) << layout.PIXEL_BITS | second.astype(np.uint32)
    return pixels << layout.BIAS_BITS | ((1 << layout.BIAS_BITS - 1) - 1 - threshold).astype(np.uint32)


@dataclass(frozen=True)
class Cascade:
    start: np.ndarray  # The initial shape, complex, with the box running from 0 to 1 + 1j.
    mean: np.ndarray  # The mean shape, complex and centred, which defines the face's frame.
    stages: tuple[Stage, ...] = ()
    initialiser: ModelFile | None = None  # A slim network, whose points are the initial shape in place of `start`.
    denoises: bool = False

    def then(self, stage: Stage) -> "Cascade":
        return replace(self, stages=(*self.stages, stage))

    def to_model(self, card: Card, prior: bytes = b"") -> bytes:
        engine, sections = (Engine.NETWORK, self.initialiser.sections()) if self.initialiser else (Engine.TREES, {})
        sections |= {Tag.CARD: card.to_bytes(), Tag.TREES: self._to_section()}
        sections |= {Tag.DENOISE: b"\1"} if self.denoises else {}
        return pack_model(engine, len(self.mean), sections | ({Tag.TREE_PRIOR: prior} if prior else {}))

    def _to_section(self) -> bytes:
        writer = SectionWriter(sizeof(CascadeHeader) + sizeof(StageRecord) * len(self.stages))
        add, inverse, records = writer.add, self.mean / (abs(self.mean) ** 2).sum(), []
        header = CascadeHeader(len(self.stages), add(planar(self.start), "<f4"), add(planar(inverse), "<f4"))
        for stage in self.stages:
            probes, components = stage.probes, len(stage.basis)
            around = probes.in_pixel_order(probes.offsets).reshape(-1, 1, _BLOCK)
            basis = _padded(stage.basis).reshape(components, 2, -1, layout.POINT_BLOCK).transpose(2, 0, 1, 3)
            record = StageRecord(len(probes.pairs), stage.trees, stage.depth, components, stage.step)
            record.pairs_at, record.blends_at = add(probes.pairs, "<u2"), add(probes.blends, "<f4")
            record.offsets_at = add(np.hstack([around.real, around.imag]), "<f4")
            record.splits_at, record.leaves_at = add(stage.splits, "<u4"), add(stage.leaves, "i1")
            record.basis_at = add(basis, "<i2")
            records.append(record)
        return writer.finish(header, *records)

    @classmethod
    def from_model(cls, file: ModelFile) -> "Cascade":
        section, landmarks, stages = file.section(Tag.TREES), file.landmarks, []
        array, points = partial(array_at, section), landmarks + -landmarks % layout.POINT_BLOCK
        (header,) = CascadeHeader.read(section)
        start = as_complex(array(header.initial_shape_at, "<f4", 2, points).T[:landmarks])
        inverse = as_complex(array(header.pseudo_inverse_at, "<f4", 2, points).T[:landmarks])
        for record in StageRecord.read(section, sizeof(header), header.stages):
            anchors, leaves, components = record.anchors, record.trees << record.depth, record.components
            around = array(record.offsets_at, "<f4", anchors // _BLOCK, _GROUP, 2, _BLOCK).transpose(0, 3, 1, 2)
            pairs, blends = array(record.pairs_at, "<u2", anchors, 2), array(record.blends_at, "<f4", anchors)
            probes = Probes(pairs, blends, as_complex(around).reshape(anchors, _GROUP))
            basis = array(record.basis_at, "<i2", points // layout.POINT_BLOCK, components, 2, layout.POINT_BLOCK)
            basis = basis.transpose(1, 2, 0, 3).reshape(components, 2, points)[..., :landmarks]
            splits = array(record.splits_at, "<u4", leaves - record.trees)
            stages.append(Stage(probes, splits, array(record.leaves_at, "i1", leaves, components), basis, record.scale))
        initialiser = _initialiser_in(file) if file.is_refined else None
        return cls(
            start, inverse / (abs(inverse) ** 2).sum(), tuple(stages), initialiser, bool(file.section(Tag.DENOISE))
        )


def _initialiser_in(file: ModelFile) -> ModelFile:
    sections = {tag: content for tag, content in file.sections().items() if tag not in (Tag.TREES, Tag.TREE_PRIOR)}
    return ModelFile(pack_model(Engine.NETWORK, file.landmarks, sections), file.library, file.origin)


def _padded(array: np.ndarray) -> np.ndarray:
    return np.pad(array, [*[(0, 0)] * (array.ndim - 1), (0, -array.shape[-1] % layout.POINT_BLOCK)])


def planar(shapes: np.ndarray) -> np.ndarray:
    """Convert complex (..., landmarks) shapes to the kernel's float32 x's and y's, padded to whole blocks."""
    return _padded(np.stack([shapes.real, shapes.imag], -2).astype(np.float32))
