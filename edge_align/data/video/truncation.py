"""Signs in a file's own structure that its end is missing, which FFmpeg passes over in silence."""

import os
from pathlib import Path

import av

_TS_PACKET_BYTES = 188, 192, 204
_MATROSKA_SEGMENT = b"\x18\x53\x80\x67"
_OGG_PAGE, _LONGEST_OGG_PAGE, _OGG_END_OF_STREAM = b"OggS\0", 1 << 16, 4


def is_truncated(path: Path, container: str, stream: av.VideoStream) -> bool:
    """Whether the file ends early, where its format can tell. `container` is FFmpeg's name for the format."""
    size = path.stat().st_size
    if container == "mov":
        return any(entry.pos + entry.size > size for entry in stream.index_entries[-1:])
    if container == "mpegts":
        return all(size % each for each in _TS_PACKET_BYTES)
    with path.open("rb") as file:
        if container == "matroska":
            return _segment_end(file.read(256)) > size
        if container == "ogg":
            file.seek(max(size - _LONGEST_OGG_PAGE, 0), os.SEEK_SET)
            flags = file.read().rpartition(_OGG_PAGE)[2][:1]
            return not (flags and flags[0] & _OGG_END_OF_STREAM)
    return False


def _segment_end(head: bytes) -> int:
    """Return the offset at which a Matroska segment ends, or 0 if that is not stated, as in a live recording."""
    before, _, rest = head.partition(_MATROSKA_SEGMENT)
    length = 9 - rest[0].bit_length() if rest else 0  # The leading zero bits give the size's length.
    unknown = (1 << 7 * length) - 1
    size = int.from_bytes(rest[:length]) & unknown
    return 0 if size == unknown else len(before) + len(_MATROSKA_SEGMENT) + length + size
