"""Validation of the `.eam` container: its header, checksum and section table, and the arrays in a section."""

from ctypes import sizeof

from edge_align.kernels import layout
from edge_align.kernels.file_records import Header, SectionEntry
from edge_align.kernels.layout import Status, Tag
from edge_align.kernels.primitives.decorators import kernel
from edge_align.kernels.primitives.pointers import advance, as_pointer, at_offset, constant_table
from edge_align.kernels.primitives.vectors import broadcast, convert, load, sum_lanes
from edge_align.kernels.types import Bytes, Record, float32, int32, int64, uint8, uint32

MAX_FLOAT = 1e4  # A model's floats are in units of the face's size.
_HEADER_BYTES, _ENTRY_BYTES = sizeof(Header), sizeof(SectionEntry)
_ADLER_MODULUS = 65521
_ADLER_RUN = 4096  # Bytes between reductions: few enough that no 32-bit sum overflows.
_countdown = constant_table(bytes(range(16, 0, -1)), uint8)


@kernel
def adler32(data: Bytes, size: int) -> uint32:
    """zlib's checksum, 16 bytes a step."""
    low, high, left = uint32(1), uint32(0), int32(size)
    while left >= 16:
        steps = int32((left if left < _ADLER_RUN else _ADLER_RUN) >> 4)
        sums, earlier = broadcast(uint32(0), 16), broadcast(uint32(0), 16)
        for step in range(steps):
            earlier += sums
            sums += convert(load(data, 16 * step, 16), uint32)
        weighted = (earlier << 4) + sums * convert(load(_countdown(), 0, 16), uint32)
        high = uint32(uint32(high + uint32(16 * steps) * low + sum_lanes(weighted)) % uint32(_ADLER_MODULUS))
        low = uint32(uint32(low + sum_lanes(sums)) % uint32(_ADLER_MODULUS))
        data, left = advance(data, 16 * steps), int32(left - 16 * steps)
    for index in range(left):
        low = uint32(uint32(low + data[index]) % uint32(_ADLER_MODULUS))
        high = uint32(uint32(high + low) % uint32(_ADLER_MODULUS))
    return uint32(high << 16 | low)


@kernel
def fits(offset: uint32, length: int, size: int) -> bool:
    """Whether an array of `length` bytes at `offset` is aligned, and lies within `size` bytes."""
    return offset & (layout.SECTION_ALIGNMENT - 1) == 0 and int64(offset) + int64(length) <= int64(size)


@kernel
def in_blocks(count: int, block: int, most: int) -> bool:
    """Whether `count` is a positive multiple of `block`, which is a power of 2, and at most `most`."""
    return block <= count <= most and count & (block - 1) == 0


@kernel
def floats_fit(section: Record, offset: uint32, count: int, size: int) -> bool:
    """Whether `count` floats at `offset` lie within the section's `size` bytes, and none is NaN or too large."""
    valid = fits(offset, 4 * count, size)
    for index in range(int32(count if valid else 0)):
        valid &= abs(at_offset(section, offset, float32)[index]) <= float32(MAX_FLOAT)
    return valid


@kernel
def section_entry(data: Bytes, index: int) -> SectionEntry:
    return advance(at_offset(data, _HEADER_BYTES, SectionEntry), index)


@kernel
def check_container(data: Bytes, size: uint32) -> Status:
    """`size` may exceed the file's own, as a flash partition's does."""
    header = as_pointer(data, Header)
    if size < 8 or header.magic_low != layout.MAGIC_LOW or header.magic_high != layout.MAGIC_HIGH:
        return Status.NOT_A_MODEL
    if size < _HEADER_BYTES:
        return Status.TRUNCATED
    if header.version > layout.FORMAT_VERSION:
        return Status.NEWER_FORMAT
    table_end = _HEADER_BYTES + _ENTRY_BYTES * int64(header.sections)
    if header.version == 0 or header.sections > layout.MAX_SECTIONS:
        return Status.CORRUPT
    if not table_end <= header.file_bytes <= layout.MAX_FILE_BYTES:
        return Status.CORRUPT
    if header.file_bytes > size:
        return Status.TRUNCATED
    if adler32(advance(data, layout.CHECKSUM_START), header.file_bytes - layout.CHECKSUM_START) != header.checksum:
        return Status.BAD_CHECKSUM
    valid = 2 <= header.landmarks <= layout.MAX_LANDMARKS
    for index in range(int32(header.sections)):
        valid &= fits(section_entry(data, index).offset, section_entry(data, index).size, header.file_bytes)
    return Status.OK if valid else Status.CORRUPT


@kernel
def find_section(data: Bytes, tag: Tag) -> tuple[Bytes, uint32]:
    """The first section with this tag in a checked container, and its size, which is 0 if there is none."""
    for index in range(int32(as_pointer(data, Header).sections)):
        entry = section_entry(data, index)
        if entry.tag == tag.value:
            return advance(data, entry.offset), entry.size
    return data, uint32(0)
