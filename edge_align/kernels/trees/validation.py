"""Checks of the trees' section. What passes them cannot make `trees` read or write out of bounds."""

from numpy import float32, int32, int64, uint16, uint32

from edge_align.kernels import layout
from edge_align.kernels.landmarks.shapes import padded
from edge_align.kernels.layout import Handle, StageField, Trees
from edge_align.kernels.model.container import counted, fits, floats_fit, modest
from edge_align.kernels.primitives.pointers import Pointer, advance, as_pointer, kernel, section
from edge_align.kernels.trees.cascade import stage_record, workspace_offsets


@kernel
def stage_is_sound(trees: Pointer, size: int, stage: Pointer, landmarks: int) -> bool:
    anchors, count = int64(stage[StageField.ANCHORS]), int64(stage[StageField.TREES])
    depth, components = int64(stage[StageField.DEPTH]), int64(stage[StageField.COMPONENTS])
    if not (
        counted(anchors, layout.ANCHOR_BLOCK, layout.MAX_ANCHORS)
        and counted(count, layout.TREE_BLOCK, layout.MAX_TREES)
        and counted(depth, 1, layout.MAX_DEPTH)
        and count << depth <= layout.MAX_LEAVES
        and counted(components, layout.COMPONENT_BLOCK, layout.MAX_COMPONENTS)
        and modest(as_pointer(advance(stage, StageField.STEP.value), float32), 1)
        and fits(stage[StageField.LANDMARKS_AT], 4 * anchors, size)
        and floats_fit(trees, stage[StageField.BLENDS_AT], anchors, size)
        and floats_fit(trees, stage[StageField.OFFSETS_AT], 2 * layout.PIXELS_PER_ANCHOR * anchors, size)
        and fits(stage[StageField.SPLITS_AT], 4 * ((count << depth) - count), size)
        and fits(stage[StageField.LEAVES_AT], (count << depth) * components, size)
        and fits(stage[StageField.BASIS_AT], 4 * padded(landmarks) * components, size)
    ):
        return False
    pairs = section(trees, stage[StageField.LANDMARKS_AT], uint16)
    highest = uint16(0)
    for index in range(int32(2 * anchors)):
        highest = max(highest, pairs[index])
    return bool(highest < landmarks)


@kernel
def check_trees(trees: Pointer, size: int, handle: Pointer) -> bool:
    """Check the section against the handle's landmarks, and add the workspace it needs there."""
    header, landmarks = as_pointer(trees, uint32), handle[Handle.LANDMARKS]
    if size < 4 * layout.TREES_WORDS or header[Trees.STAGES] > layout.MAX_STAGES:
        return False
    stages, numbers = int32(header[Trees.STAGES]), 2 * padded(landmarks)
    if not (
        fits(0, 4 * (layout.TREES_WORDS + layout.STAGE_WORDS * stages), size)
        and floats_fit(trees, header[Trees.START_AT], numbers, size)
        and floats_fit(trees, header[Trees.GAUGE_AT], numbers, size)
    ):
        return False
    for index in range(stages):
        stage = stage_record(trees, index)
        if not stage_is_sound(trees, size, stage, landmarks):
            return False
        handle[Handle.PIXELS] = max(handle[Handle.PIXELS], uint32(layout.PIXELS_PER_ANCHOR * stage[StageField.ANCHORS]))
        handle[Handle.TREES] = max(handle[Handle.TREES], stage[StageField.TREES])
    handle[Handle.WORKSPACE_BYTES] += uint32(workspace_offsets(handle)[-1])
    return bool(handle[Handle.WORKSPACE_BYTES] <= layout.MAX_NETWORK_WORKSPACE)
