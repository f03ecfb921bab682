"""Reading and writing the `.eam` container. The opening kernel does the checking."""

import ctypes
import zlib
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from edge_align.errors import EdgeAlignError
from edge_align.files import read_bytes
from edge_align.kernels import layout
from edge_align.kernels.file_records import Header, SectionEntry
from edge_align.kernels.layout import Engine, Status, Tag
from edge_align.kernels.records import Model
from edge_align.kernels.types import Record
from edge_align.runtime.binding import Library
from edge_align.runtime.card import Card

# `deployed` leaves these out. An export has its detector in a file of its own.
_TRAINER_TAGS = {Tag.TREE_PRIOR, Tag.WEIGHT_RESIDUALS, Tag.NETWORK_PRIOR, Tag.OFFSETS, Tag.DETECTOR}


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
    offset, table = aligned(ctypes.sizeof(Header) + ctypes.sizeof(SectionEntry) * len(sections)), b""
    for tag, content in sections.items():
        table += bytes(SectionEntry(tag, offset, len(content), layout.TRAINER_ONLY if tag in _TRAINER_TAGS else 0))
        offset += aligned(len(content))
    header = Header(
        layout.MAGIC_LOW, layout.MAGIC_HIGH, layout.FORMAT_VERSION, 0, offset, engine, landmarks, len(sections)
    )
    return seal(b"".join(part.ljust(aligned(len(part)), b"\0") for part in (bytes(header) + table, *sections.values())))


def seal(content: bytes) -> bytes:
    """`content` with its checksum filled in."""
    checked = content[layout.CHECKSUM_START :]
    return content[: layout.CHECKSUM_START - 4] + zlib.adler32(checked).to_bytes(4, "little") + checked


def read_model(path: Path) -> bytes:
    return read_bytes(path, layout.MAX_FILE_BYTES >> 20, "No model is that large")


class ModelFile:
    """A checked model, in memory of its own, so that replacing the file cannot disturb a running program."""

    def __init__(self, content: bytes, library: Library, origin: str = "the model") -> None:
        self.library, self.origin = library, origin
        spare = np.empty(len(content) + layout.SECTION_ALIGNMENT, np.uint8)
        self._bytes = spare[-spare.ctypes.data % layout.SECTION_ALIGNMENT :][: len(content)]
        self._bytes[:] = np.frombuffer(content, np.uint8)
        self.handle = Model()
        status = library.ea_open(self.handle, self._bytes.ctypes.data, len(content))
        if status not in (Status.OK, Status.UNSUPPORTED):
            newer = status == Status.NEWER_FORMAT
            way_out = "Upgrade edge-align" if newer else "Copy it again, or name an .eam, .onnx or .tflite file"
            raise EdgeAlignError(f"{origin}: {library.message(status)}. {way_out}.")
        library.ea_set_eyes(self.handle, None)  # A call that wants the eye network takes `with_eyes`.
        (header,) = Header.read(content)
        self.version, self.size = header.version, header.file_bytes
        self.checksum, self.landmarks = header.checksum, header.landmarks
        if header.engine not in set(Engine):
            raise EdgeAlignError(f"{origin}: this kind of model needs a newer edge-align. Upgrade edge-align.")
        self.engine, self.workspace_size = Engine(header.engine), library.ea_workspace_size(self.handle)
        self.idle_workspaces: list[ctypes.Array[ctypes.c_uint32]] = []
        self._table = SectionEntry.read(content, ctypes.sizeof(header), header.sections)
        try:
            self.card = Card.from_bytes(self.section(Tag.CARD))
        except (ValueError, RecursionError) as error:
            raise EdgeAlignError(f"{origin}: its model card is corrupt ({error}). Copy it again.") from None

    @classmethod
    def read(cls, path: Path, library: Library) -> "ModelFile":
        return cls(read_model(path), library, str(path))

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is opened anew, as the handle holds the addresses of this one's memory."""
        return ModelFile, (self.to_bytes(), self.library, self.origin)

    def to_bytes(self) -> bytes:
        return self._bytes.tobytes()

    @cached_property
    def own_eyes(self) -> "ModelFile | None":
        """The eye network that the file carries."""
        return ModelFile(content, self.library, self.origin) if (content := self.section(Tag.EYES)) else None

    @cached_property
    def own_detector(self) -> "ModelFile | None":
        """The detector that the file carries."""
        file = ModelFile(content, self.library, self.origin) if (content := self.section(Tag.DETECTOR)) else None
        if file and file.engine != Engine.DETECTOR:
            raise EdgeAlignError(f"{self.origin}: the detector that it carries is corrupt. Copy it again.")
        return file

    def with_eyes(self, eyes: "ModelFile | None") -> Model:
        """A handle that runs that eye network too. It needs the larger of the two files' workspaces."""
        handle = Model.from_buffer_copy(self.handle) if eyes else self.handle
        if eyes and self.library.ea_set_eyes(handle, eyes.handle):
            raise EdgeAlignError(f"{eyes.origin} is not an eye network that this release can run. Name another.")
        return handle

    def carrying(self, eyes: "ModelFile | None") -> dict[int, bytes]:
        """The change for `deployed` that makes the file carry that eye network, or none."""
        return {Tag.EYES: eyes.deployed() if eyes else b""} if eyes or self.own_eyes else {}

    def borrow_workspace(self) -> ctypes.Array[ctypes.c_uint32]:
        """Return it to `idle_workspaces` afterwards. Reusing it saves zeroing a new one."""
        try:
            return self.idle_workspaces.pop()
        except IndexError:
            return (ctypes.c_uint32 * (self.workspace_size // 4))()

    def section(self, tag: int) -> bytes:
        """A copy of the section; empty if there is none."""
        entry = next((each for each in self._table if each.tag == tag), SectionEntry())
        return self._bytes[entry.offset :][: entry.size].tobytes()

    def sections(self) -> dict[int, bytes]:
        return {entry.tag: self.section(entry.tag) for entry in self._table}

    @property
    def is_refined(self) -> bool:
        """Whether it is a network whose answer trees refine."""
        return self.engine == Engine.NETWORK and self.handle.trees_at != 0

    def changed(self, changes: Mapping[int, bytes]) -> bytes:
        """The whole file, with those sections replaced or added. An empty one is left out."""
        sections = {tag: content for tag, content in (self.sections() | dict(changes)).items() if content}
        return pack_model(self.engine, self.landmarks, sections)

    def deployed(self, changes: Mapping[int, bytes] | None = None) -> bytes:
        """The file without what only the trainer needs, and with those sections replaced or added."""
        kept = [entry.tag for entry in self._table if not entry.flags & layout.TRAINER_ONLY]
        return pack_model(self.engine, self.landmarks, {tag: self.section(tag) for tag in kept} | dict(changes or {}))
