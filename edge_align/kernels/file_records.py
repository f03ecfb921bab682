"""The records of an `.eam` file, all little-endian. A field named `*_at` is a byte offset from its section's start."""

from edge_align.kernels.types import Record, float32, int32, record, uint16, uint32


@record
class Header(Record):
    """The start of the file. A `SectionEntry` for each section follows."""

    magic_low: uint32
    magic_high: uint32
    version: uint32
    checksum: uint32  # Adler-32 of every byte after it.
    file_bytes: uint32
    engine: uint32
    landmarks: uint32
    sections: uint32


@record
class SectionEntry(Record):
    tag: uint32
    offset: uint32  # From the start of the file.
    size: uint32
    flags: uint32


@record
class CascadeHeader(Record):
    """The start of the trees' section. A `StageRecord` for each stage follows."""

    stages: int32
    initial_shape_at: uint32  # A planar shape, in a box that runs from 0 to 1.
    pseudo_inverse_at: uint32  # A planar shape, whose products with a shape give that shape's rotation and scale.


@record
class StageRecord(Record):
    anchors: int32  # Points between two landmarks, around each of which the stage reads PIXELS_PER_ANCHOR pixels.
    trees: int32
    depth: int32
    components: int32  # The leaves hold the coefficients of this many basis shapes.
    scale: float32  # What one unit of coefficient times basis is in the face's frame.
    pairs_at: uint32  # uint16 (anchors, 2): the two landmarks.
    blends_at: uint32  # float32 (anchors,): 0 at the first landmark, 1 at the second.
    offsets_at: uint32  # float32 (anchors / 8, PIXELS_PER_ANCHOR, 2, 8), in the face's frame.
    splits_at: uint32  # uint32 (trees x (2^depth - 1),): every tree's root, then every tree's next depth, and so on.
    leaves_at: uint32  # int8 (trees x 2^depth, components)
    basis_at: uint32  # int16 (padded landmarks / 8, components, 2, 8)


@record
class NetworkHeader(Record):
    """The start of a network's section. A `LayerRecord` follows for the input, each hidden layer and the output layer.

    The detector's networks set only `layers` and `tensor_bytes`.
    """

    layers: int32
    summary: int32  # The 1 x 1 tensor that the dense layer reads.
    tensor_bytes: int32  # The part of the workspace that the tensors share.
    passes: int32
    context: float32  # The crop spans [-context, context] of the face's frame.
    outputs: int32  # Of the dense layer.
    mean_at: uint32  # The planar mean shape.
    pseudo_inverse_at: uint32  # Two planar shapes, whose products with a shape give its frame's centre and x axis.
    dense_at: uint32  # float32 (outputs / 16, inputs, 16), and then the biases.
    basis_at: uint32  # float32 (2 x padded landmarks / 16, outputs, 16)


@record
class LayerRecord(Record):
    """An operation and the square tensor that it makes. Layers and tensors share their indices."""

    source: uint32
    skip: uint32  # A tensor that is upsampled to this one's side and added before the ReLU; 0 for none.
    rows: int32  # The filter's.
    columns: int32
    stride: uint16
    opcode: uint16  # The input has none, and holds the network's flags here.
    side: int32
    channels: int32
    workspace_offset: uint32
    weights_at: uint32  # int8 (channels / 16, rows, row bytes / 4, 16, 4)
    biases_at: uint32  # int32 (channels,)
    scales_at: uint32  # float32 (channels,): from accumulators to activations.
    skip_weights_at: uint32  # int16 (channels,)


@record
class HeadEntry(Record):
    """One row of the `HEAD` section, which names a run of the dense layer's outputs."""

    first: uint32
    count: uint32
    field: uint32  # Its byte offset in `records.Heads`.
