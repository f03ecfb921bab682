"""Opening a model: what an `ea_model` holds, and the checks that fill it in."""

from numpy import int32, uint16, uint32, uint64

from edge_align.kernels import layout
from edge_align.kernels.layout import Engine, Handle, Header, Status, Tag
from edge_align.kernels.model.container import check_container, find_section
from edge_align.kernels.network.validation import check_detector, check_network
from edge_align.kernels.primitives.pointers import Pointer, address, advance, as_pointer, at_address, kernel
from edge_align.kernels.trees.validation import check_trees


@kernel
def misaligned(pointer: Pointer) -> bool:
    return address(pointer) & uint64(layout.BUFFER_ALIGNMENT - 1) != 0


@kernel
def is_open(handle: Pointer) -> bool:
    return address(handle) != 0 and not misaligned(handle) and handle[Handle.OPENED] == layout.MAGIC_LOW


@kernel
def section_of(handle: Pointer) -> Pointer:
    return at_address(uint64(handle[0]) | uint64(handle[1]) << uint64(32))


@kernel
def other_section(handle: Pointer) -> Pointer:
    return advance(section_of(handle), int32(handle[Handle.OTHER_AT]))


@kernel
def kept_landmark(handle: Pointer, index: int) -> int32:
    """Which of the model's own landmarks a caller's is."""
    return int32(as_pointer(other_section(handle), uint16)[index] if handle[Handle.OTHER_AT] else index)


@kernel
def check_kept(kept: Pointer, size: int, handle: Pointer) -> bool:
    count = size >> 1
    if count > handle[Handle.LANDMARKS] or size == 1:
        return False
    handle[Handle.KEPT] = count if count else handle[Handle.LANDMARKS]
    good = True
    for index in range(int32(count)):
        good &= as_pointer(kept, uint16)[index] < handle[Handle.LANDMARKS]
    return good


@kernel
def open_model(handle: Pointer, data: Pointer, size: int) -> Status:
    status = check_container(data, size)
    if status != Status.OK:
        return status
    header = as_pointer(data, uint32)
    engine = handle[Handle.ENGINE] = header[Header.ENGINE]
    handle[Handle.LANDMARKS] = header[Header.LANDMARKS]
    other, other_size = find_section(
        data, Tag.REFINEMENT_NETWORK.value if engine == Engine.DETECTOR else Tag.SUBSET.value
    )
    if engine == Engine.TREES or engine == Engine.NETWORK:
        trees, trees_size = find_section(data, Tag.TREES.value)
        start, length = (trees, trees_size) if engine == Engine.TREES else find_section(data, Tag.NETWORK.value)
        sound = check_kept(other, other_size, handle) and (
            engine == Engine.TREES or check_network(start, length, handle)
        )
        if sound and (engine == Engine.TREES or trees_size):
            sound, handle[Handle.TREES_AT] = check_trees(trees, trees_size, handle), address(trees) - address(start)
            handle[Handle.LEAST_BLUR] = min(find_section(data, Tag.DENOISE.value)[1], uint32(1))
    elif engine == Engine.DETECTOR:
        start, length = find_section(data, Tag.PROPOSAL_NETWORK.value)
        sound = check_detector(start, length, other, other_size, handle)
    else:
        return Status.UNSUPPORTED
    if not sound:
        return Status.CORRUPT
    handle[0], handle[1] = address(start), address(start) >> uint64(32)
    handle[Handle.OTHER_AT] = address(other) - address(start) if other_size else uint64(0)
    handle[Handle.OPENED] = layout.MAGIC_LOW
    return Status.OK
