"""Validation of the trees' section. What passes cannot make `cascade` read or write out of bounds."""

from ctypes import sizeof

from edge_align.kernels import layout
from edge_align.kernels.file_records import CascadeHeader, StageRecord
from edge_align.kernels.landmarks.shapes import padded
from edge_align.kernels.model.container import MAX_FLOAT, fits, floats_fit, in_blocks
from edge_align.kernels.primitives.decorators import kernel
from edge_align.kernels.primitives.pointers import at_offset
from edge_align.kernels.records import Model
from edge_align.kernels.trees.cascade import stage_at, workspace_offsets
from edge_align.kernels.types import float32, int32, int64, uint16, uint32

_HEADER_BYTES, _STAGE_BYTES = sizeof(CascadeHeader), sizeof(StageRecord)


@kernel
def stage_is_valid(cascade: CascadeHeader, size: uint32, stage: StageRecord, landmarks: int32) -> bool:
    anchors, count, depth, components = stage.anchors, int64(stage.trees), stage.depth, stage.components
    valid = (
        in_blocks(anchors, layout.ANCHOR_BLOCK, layout.MAX_ANCHORS)
        and in_blocks(count, layout.TREE_BLOCK, layout.MAX_TREES)
        and 1 <= depth <= layout.MAX_DEPTH
        and count << depth <= layout.MAX_LEAVES
        and in_blocks(components, layout.COMPONENT_BLOCK, layout.MAX_COMPONENTS)
        and abs(stage.scale) <= float32(MAX_FLOAT)
        and fits(stage.pairs_at, 4 * anchors, size)
        and floats_fit(cascade, stage.blends_at, anchors, size)
        and floats_fit(cascade, stage.offsets_at, 2 * layout.PIXELS_PER_ANCHOR * anchors, size)
        and fits(stage.splits_at, 4 * ((count << depth) - count), size)
        and fits(stage.leaves_at, (count << depth) * components, size)
        and fits(stage.basis_at, 4 * padded(landmarks) * components, size)
    )
    for index in range(int32(2 * anchors if valid else 0)):
        valid &= at_offset(cascade, stage.pairs_at, uint16)[index] < landmarks
    return valid


@kernel
def check_trees(cascade: CascadeHeader, size: uint32, model: Model) -> bool:
    """Validate the section against `model.landmarks`, and add the workspace that it needs to the model's."""
    if not (
        size >= _HEADER_BYTES
        and 0 <= cascade.stages <= layout.MAX_STAGES
        and _HEADER_BYTES + _STAGE_BYTES * cascade.stages <= size
        and floats_fit(cascade, cascade.initial_shape_at, 2 * padded(model.landmarks), size)
        and floats_fit(cascade, cascade.pseudo_inverse_at, 2 * padded(model.landmarks), size)
    ):
        return False
    for index in range(cascade.stages):
        stage = stage_at(cascade, index)
        if not stage_is_valid(cascade, size, stage, model.landmarks):
            return False
        model.max_pixels = max(model.max_pixels, int32(layout.PIXELS_PER_ANCHOR * stage.anchors))
        model.max_trees = max(model.max_trees, stage.trees)
    model.workspace_bytes += uint32(workspace_offsets(model)[-1])
    return True
