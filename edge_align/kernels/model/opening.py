"""Opening a model: validating each section that will run, and filling in the `Model` that refers to them."""

from ctypes import sizeof

from edge_align.kernels import layout
from edge_align.kernels.file_records import CascadeHeader, HeadEntry, Header, NetworkHeader
from edge_align.kernels.layout import Engine, Status, Tag
from edge_align.kernels.model.container import check_container, find_section
from edge_align.kernels.network.tensors import fill
from edge_align.kernels.network.validation import check_detector, check_heads, check_network
from edge_align.kernels.primitives.decorators import kernel, separate_kernel
from edge_align.kernels.primitives.pointers import address, advance, as_pointer, at_address, at_offset, on_stack
from edge_align.kernels.records import Heads, Model
from edge_align.kernels.trees.validation import check_trees
from edge_align.kernels.types import Bytes, int32, uint8, uint16, uint32

_MODEL_BYTES, _IN_VIEW = sizeof(Model), Heads.in_view.offset  # type: ignore[attr-defined]


@kernel
def offset_in(model: Model, section: Bytes, size: uint32) -> int32:
    """A section's offset from the model's main one, or 0 if its size is 0."""
    return int32(address(section) - model.section) if size else int32(0)


@kernel
def open_subset(model: Model, data: Bytes) -> bool:
    subset, size = find_section(data, Tag.SUBSET)
    count = int32(size >> 1)
    model.subset_at, model.output_landmarks = offset_in(model, subset, size), count if count else model.landmarks
    valid = count <= model.landmarks and size != 1
    for index in range(int32(count if valid else 0)):
        valid &= as_pointer(subset, uint16)[index] < model.landmarks
    return valid


@kernel
def open_trees(model: Model, data: Bytes) -> bool:
    trees, size = find_section(data, Tag.TREES)
    model.trees_at, model.min_blur = offset_in(model, trees, size), int32(find_section(data, Tag.DENOISE)[1] > 0)
    return (model.engine == Engine.NETWORK and size == 0) or check_trees(as_pointer(trees, CascadeHeader), size, model)


@kernel
def clear_model(model: Model) -> None:
    fill(as_pointer(model, uint8), _MODEL_BYTES, 0)


@separate_kernel
def open_model(model: Model, data: Bytes, size: uint32) -> Status:
    """`model` must be zeroed. Once this succeeds, no kernel can read outside `data` or write outside its workspace."""
    status, header = check_container(data, size), as_pointer(data, Header)
    if status != Status.OK:
        return status
    if not (header.engine == Engine.TREES or header.engine == Engine.NETWORK or header.engine == Engine.DETECTOR):
        return Status.UNSUPPORTED
    model.engine, model.landmarks = header.engine, header.landmarks
    tag = Tag.TREES if model.engine == Engine.TREES else Tag.NETWORK
    main, main_size = find_section(data, Tag.PROPOSAL_NETWORK if model.engine == Engine.DETECTOR else tag)
    model.section, network, valid = address(main), as_pointer(main, NetworkHeader), True
    if model.engine == Engine.DETECTOR:
        second, second_size = find_section(data, Tag.REFINEMENT_NETWORK)
        model.refinement_at = offset_in(model, second, second_size)
        valid = check_detector(network, main_size, as_pointer(second, NetworkHeader), second_size, model)
    elif model.engine == Engine.NETWORK:
        heads, heads_size = find_section(data, Tag.HEADS)
        model.heads_at = offset_in(model, heads, heads_size)
        valid = check_network(network, main_size, model)
        valid = valid and check_heads(network, as_pointer(heads, HeadEntry), heads_size, model)
    if valid and model.engine != Engine.DETECTOR:
        valid = open_subset(model, data) and open_trees(model, data)
    if not valid or model.workspace_bytes > layout.MAX_NETWORK_WORKSPACE:
        return Status.CORRUPT
    model.magic = layout.MAGIC_LOW
    return Status.OK


@separate_kernel
def attach_eyes(model: Model, eyes: Model) -> bool:
    """Give the model this open eye network, unless it marks other points than iBUG's. Return whether it is one."""
    fits = eyes.landmarks == layout.EYE_POINTS and eyes.workspace_bytes <= layout.MAX_WORKSPACE
    for index in range(eyes.head_count if fits else int32(0)):
        head = advance(at_offset(at_address(eyes.section), eyes.heads_at, HeadEntry), index)
        if head.field == _IN_VIEW and head.count == 1:
            if model.is_ibug:
                own = model.eyes
                own.section, own.workspace_bytes, own.in_view_output = eyes.section, eyes.workspace_bytes, head.first
            return True
    return False


@kernel
def open_eyes(model: Model, data: Bytes) -> Status:
    """Attach the eye network that an open model's file carries, if it has one. A failure closes the model."""
    (file, size), eyes = find_section(data, Tag.EYES), on_stack(Model, 1)
    clear_model(eyes)
    if size == 0 or (open_model(eyes, file, size) == Status.OK and attach_eyes(model, eyes)):
        return Status.OK
    clear_model(model)
    return Status.CORRUPT
