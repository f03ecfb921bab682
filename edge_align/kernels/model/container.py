"""Checks of the `.eam` container: header, checksum, section table, and the arrays in a section."""

from numpy import float32, int32, int64, uint32

from edge_align.kernels import layout
from edge_align.kernels.layout import Entry, Header, Status
from edge_align.kernels.primitives.pointers import Pointer, advance, as_pointer, constant_bytes, kernel, section
from edge_align.kernels.primitives.vectors import convert, load, repeat, total

LARGEST_NUMBER = 1e4  # A model's numbers are in units of the face's size.
ADLER_MODULUS = 65521
ADLER_RUN = 4096  # Bytes between reductions; few enough that no 32-bit sum overflows.


@kernel
def adler32(data: Pointer, size: int) -> uint32:
    """zlib's checksum, 16 bytes a step."""
    low, high = uint32(1), uint32(0)
    left = int32(size)
    while left >= 16:
        steps = int32((left if left < ADLER_RUN else ADLER_RUN) >> 4)
        sums = repeat(uint32(0), 16)
        earlier = repeat(uint32(0), 16)
        for step in range(steps):
            earlier += sums
            sums += convert(load(data, 16 * step, 16), uint32)
        weighted = (earlier << 4) + sums * convert(load(countdown(), 0, 16), uint32)
        high = uint32(uint32(high + uint32(16 * steps) * low + total(weighted)) % uint32(ADLER_MODULUS))
        low = uint32(uint32(low + total(sums)) % uint32(ADLER_MODULUS))
        data = advance(data, 16 * steps)
        left = int32(left - 16 * steps)
    for index in range(left):
        low = uint32(uint32(low + data[index]) % uint32(ADLER_MODULUS))
        high = uint32(uint32(high + low) % uint32(ADLER_MODULUS))
    return uint32(high << 16 | low)


@kernel
def countdown() -> Pointer:
    return constant_bytes("\x10\x0f\x0e\x0d\x0c\x0b\x0a\x09\x08\x07\x06\x05\x04\x03\x02\x01")


@kernel
def fits(offset: int, length: int, room: int) -> bool:
    """Whether an aligned array of `length` bytes at `offset` lies within `room` bytes."""
    return offset & (layout.SECTION_ALIGNMENT - 1) == 0 and bool(int64(offset) + int64(length) <= int64(room))


@kernel
def counted(count: int, block: int, most: int) -> bool:
    return block <= count <= most and count & (block - 1) == 0


@kernel
def modest(numbers: Pointer, count: int) -> bool:
    good = True
    for index in range(int32(count)):
        good &= abs(numbers[index]) <= float32(LARGEST_NUMBER)
    return good


@kernel
def floats_fit(start: Pointer, offset: int, count: int, size: int) -> bool:
    return fits(offset, 4 * count, size) and modest(section(start, offset, float32), count)


@kernel
def table_entry(data: Pointer, index: int) -> Pointer:
    return advance(as_pointer(data, uint32), layout.HEADER_WORDS + layout.ENTRY_WORDS * index)


@kernel
def check_container(data: Pointer, size: int) -> Status:
    """`size` may exceed the file's own, as a flash partition's does."""
    header = as_pointer(data, uint32)
    if size < 8 or header[Header.MAGIC_LOW] != layout.MAGIC_LOW or header[Header.MAGIC_HIGH] != layout.MAGIC_HIGH:
        return Status.NOT_A_MODEL
    if size < 4 * layout.HEADER_WORDS:
        return Status.TRUNCATED
    if header[Header.VERSION] > layout.FORMAT_VERSION:
        return Status.NEWER_FORMAT
    file_bytes, sections = header[Header.FILE_BYTES], header[Header.SECTIONS]
    if header[Header.VERSION] == 0 or file_bytes > layout.MAX_FILE_BYTES or sections > layout.MAX_SECTIONS:
        return Status.CORRUPT
    if file_bytes < 4 * (layout.HEADER_WORDS + layout.ENTRY_WORDS * int64(sections)):
        return Status.CORRUPT
    if file_bytes > size:
        return Status.TRUNCATED
    if adler32(advance(data, layout.CHECKED_FROM), int32(file_bytes - layout.CHECKED_FROM)) != header[Header.CHECKSUM]:
        return Status.BAD_CHECKSUM
    if not 2 <= header[Header.LANDMARKS] <= layout.MAX_LANDMARKS:
        return Status.CORRUPT
    for index in range(int32(sections)):
        entry = table_entry(data, index)
        if not fits(entry[Entry.OFFSET], entry[Entry.BYTES], file_bytes):
            return Status.CORRUPT
    return Status.OK


@kernel
def find_section(data: Pointer, tag: int) -> tuple[Pointer, uint32]:
    """The first section with this tag in a checked container, and its size; 0 if there is none."""
    for index in range(int32(as_pointer(data, uint32)[Header.SECTIONS])):
        entry = table_entry(data, index)
        if entry[Entry.TAG] == tag:
            return advance(data, entry[Entry.OFFSET]), entry[Entry.BYTES]
    return data, uint32(0)
