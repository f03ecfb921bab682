"""Reading and writing the `.eam` container. The opening kernel does the checking."""

import ctypes
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from edge_align.errors import EdgeAlignError
from edge_align.files import read_bytes
from edge_align.kernels import layout
from edge_align.kernels.layout import Engine, Header, Status, Tag
from edge_align.kernels.types import Record
from edge_align.runtime.binding import Library
from edge_align.runtime.card import Card

_TRAINER_TAGS = {Tag.TREE_PRIOR, Tag.WEIGHT_RESIDUALS, Tag.NETWORK_PRIOR}


def aligned(size: int) -> int:
    return size + -size % layout.SECTION_ALIGNMENT


class SectionWriter:
    """Builds a section: its records, and then the aligned arrays that they point to."""

    def __init__(self, record_bytes: int) -> None:
        self._content = bytearray(aligned(record_bytes))

    def add(self, array: np.ndarray, dtype: str) -> int:
        """Append the array, and return its offset."""
        offset, content = len(self._content), array.astype(dtype).tobytes()
        self._content += content.ljust(aligned(len(content)), b"\0")
        return offset

    def finish(self, *records: Record) -> bytes:
        start = b"".join(map(bytes, records))
        return start + self._content[len(start) :]


def array_at(section: bytes, offset: int, dtype: str, *shape: int) -> np.ndarray:
    return np.frombuffer(section, dtype, int(np.prod(shape)), offset).reshape(shape)


def pack_model(engine: int, landmarks: int, sections: Mapping[Any, bytes]) -> bytes:
    offset = aligned(4 * (layout.HEADER_WORDS + layout.ENTRY_WORDS * len(sections)))
    table = []
    for tag, content in sections.items():
        table += [tag, offset, len(content), layout.TRAINER_ONLY if tag in _TRAINER_TAGS else 0]
        offset += aligned(len(content))
    header = [layout.MAGIC_LOW, layout.MAGIC_HIGH, layout.FORMAT_VERSION, 0, offset, engine, landmarks, len(sections)]
    parts = [np.array(header + table, "<u4").tobytes(), *sections.values()]
    return seal(b"".join(part.ljust(aligned(len(part)), b"\0") for part in parts))


def seal(content: bytes) -> bytes:
    """`content` with its checksum filled in."""
    checked = content[layout.CHECKED_FROM :]
    return content[: 4 * Header.CHECKSUM] + zlib.adler32(checked).to_bytes(4, "little") + checked


def read_model(path: Path) -> bytes:
    return read_bytes(path, layout.MAX_FILE_BYTES >> 20, "No model is that large")


class ModelFile:
    """A checked model, in memory of its own, so that replacing the file cannot disturb a running program."""

    def __init__(self, content: bytes, library: Library, origin: str = "the model") -> None:
        self.library, self.origin = library, origin
        room = np.empty(len(content) + layout.SECTION_ALIGNMENT, np.uint8)
        self._bytes = room[-room.ctypes.data % layout.SECTION_ALIGNMENT :][: len(content)]
        self._bytes[:] = np.frombuffer(content, np.uint8)
        self.handle = (ctypes.c_uint64 * (layout.HANDLE_WORDS // 2))()
        status = library.ea_open(self.handle, self._bytes.ctypes.data, len(content))
        if status not in (Status.OK, Status.UNSUPPORTED):
            way_out = (
                "Upgrade edge-align"
                if status == Status.NEWER_FORMAT
                else "Copy it again, or name an .eam, .onnx or .tflite file"
            )
            raise EdgeAlignError(f"{origin}: {library.message(status)}. {way_out}.")
        header = self._bytes[: 4 * layout.HEADER_WORDS].view("<u4").tolist()
        self.version, self.size = header[Header.VERSION], header[Header.FILE_BYTES]
        self.checksum, self.landmarks = header[Header.CHECKSUM], header[Header.LANDMARKS]
        if header[Header.ENGINE] not in set(Engine):
            raise EdgeAlignError(f"{origin}: this kind of model needs a newer edge-align. Upgrade edge-align.")
        self.engine = Engine(header[Header.ENGINE])
        self.workspace_size = library.ea_workspace_size(self.handle)
        self.idle_workspaces: list[ctypes.Array[ctypes.c_uint32]] = []
        rows = self._bytes[4 * layout.HEADER_WORDS :][: 4 * layout.ENTRY_WORDS * header[Header.SECTIONS]]
        self._table = rows.view("<u4").reshape(-1, layout.ENTRY_WORDS).tolist()
        try:
            self.card = Card.from_bytes(self.section(Tag.CARD))
        except (ValueError, RecursionError) as error:
            raise EdgeAlignError(f"{origin}: its model card is corrupt ({error}). Copy it again.") from None

    @classmethod
    def read(cls, path: Path, library: Library) -> "ModelFile":
        return cls(read_model(path), library, str(path))

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is opened anew, as the handle holds the addresses of this one's memory."""
        return ModelFile, (self._bytes.tobytes(), self.library, self.origin)

    def borrow_workspace(self) -> ctypes.Array[ctypes.c_uint32]:
        """Put it back among the idle ones, as a new one has to be cleared."""
        try:
            return self.idle_workspaces.pop()
        except IndexError:
            return (ctypes.c_uint32 * (self.workspace_size // 4))()

    def section(self, tag: int) -> bytes:
        """A copy of the section; empty if there is none."""
        for found, offset, size, _ in self._table:
            if found == tag:
                return self._bytes[offset : offset + size].tobytes()
        return b""

    def sections(self) -> dict[int, bytes]:
        return {tag: self.section(tag) for tag, *_ in self._table}

    @property
    def is_refined(self) -> bool:
        """Whether it is a network that trees follow."""
        return self.engine == Engine.NETWORK and any(tag == Tag.TREES and size for tag, _, size, _ in self._table)

    def deployed(self, changes: Mapping[int, bytes] | None = None) -> bytes:
        """The file without what only the trainer needs, and with those sections replaced or added."""
        kept = [tag for tag, _, _, flags in self._table if not flags & layout.TRAINER_ONLY]
        return pack_model(self.engine, self.landmarks, {tag: self.section(tag) for tag in kept} | dict(changes or {}))
