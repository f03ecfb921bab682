"""`labels.jsonl`, the record in a label folder of what the teacher wrote.

It is how we tell a teacher's label from a user's correction, and where labelling resumes.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from edge_align.data.pts import face_suffix, parse_marked_pts, read_marked_pts
from edge_align.errors import EdgeAlignError
from edge_align.files import path_from, read_text, sync, write_atomically

JOURNAL_FILE = "labels.jsonl"
JOURNAL_VERSION = 1
_RENAMING_FILE = ".renaming.json"  # While labels are being renamed: every file to delete, and every file to write.


@dataclass(frozen=True)
class Written:
    """One `.pts` file as the teacher wrote it. Here and in `Record`, the field names are the stored JSON keys."""

    file: str
    digest: str
    box: list[float]
    doubt: float  # `Label.uncertainty`.
    doubtful: bool  # `Label.uncertain`.


@dataclass(frozen=True)
class Record:
    picture: str
    # Either digest shows that a picture is the same: editing a tag changes one, and another decoder the other.
    file_digest: str
    pixel_digest: str
    given_boxes: list[list[str]]
    teacher: str
    terms: list[str]
    faces: list[Written]


def content_digest(content: bytes | memoryview) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def points_digest(points: np.ndarray) -> str:
    """Hash the parsed points of a `.pts`, so that saving the file with other line endings is not a correction."""
    return content_digest(points.astype("<f4").tobytes())


def pixel_digest(image: np.ndarray) -> str:
    return content_digest(image.data)


def file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:16]


class Journal:
    """A write-ahead log: a picture's record is appended before its files are written, and marked as done after."""

    def __init__(self, folder: Path, pictures: Path) -> None:
        self.folder, self.pictures = folder, pictures
        self.in_place = folder.resolve() == pictures
        self.holds_pictures = pictures.is_relative_to(folder.resolve())
        self.done: dict[str, Record] = {}
        self.boxes: dict[str, list[np.ndarray]] = {}  # By picture, of every face that a teacher has labelled.
        # `.pts` files that an editor's file supersedes: the text of each, or None if it is deleted. `Edits` fills it.
        self.edited: dict[Path, str | None] = {}
        # By picture and face suffix: the record under which a teacher last wrote that file, whatever it holds now.
        self.origins: dict[tuple[str, str], tuple[Record, Written]] = {}
        self._begun: dict[str, Record] = {}
        self._written: dict[tuple[str, str, str], tuple[Record, Written]] = {}

    @classmethod
    def read(cls, folder: Path) -> "Journal":
        path = folder / JOURNAL_FILE
        if (folder / _RENAMING_FILE).exists():
            raise EdgeAlignError(f"`edge-align label` was stopped while it renamed files in {folder}. Run it again.")
        try:
            first, *lines = read_text(path, 1024).split("\n")
            header = json.loads(first)
            if header["edge_align_labels"] > JOURNAL_VERSION:
                raise EdgeAlignError(f"{path} was written by a newer edge-align. Upgrade edge-align.")
            journal = cls(folder, (folder / header["pictures"]).resolve())
            for entry in json_lines(lines):
                journal._take(entry)
        except (KeyError, TypeError, json.JSONDecodeError):
            raise EdgeAlignError(f"{path} is damaged. Restore it, or label into a new folder.") from None
        return journal

    @staticmethod
    def is_in(folder: Path) -> bool:
        """Whether the folder holds our journal, and not another tool's file of that name."""
        path = folder / JOURNAL_FILE
        if not path.is_file():
            return False
        with path.open("rb") as stream:
            return b'"edge_align_labels"' in stream.read(64)

    @classmethod
    def open(cls, folder: Path, pictures: Path) -> "Journal":
        """Read the folder's journal of these pictures, or start one if it has none."""
        pictures, path = pictures.resolve(), folder / JOURNAL_FILE
        kept = ""
        if path.exists():
            journal = cls.read(folder)
            if journal.pictures == pictures:
                return journal
            if journal.pictures.exists():
                raise EdgeAlignError(f"{folder} holds the labels of {journal.pictures}. Choose another --out.")
            kept = read_text(path, 1024).partition("\n")[2]  # The pictures have moved.
        header = {"edge_align_labels": JOURNAL_VERSION, "pictures": path_from(folder.resolve(), pictures)}
        write_atomically(path, f"{json.dumps(header)}\n{kept}".encode())
        return cls.read(folder)

    def teacher_of(
        self, picture: str, file: str, points: np.ndarray, visibility: np.ndarray | None
    ) -> tuple[Record, Written] | None:
        """Return the record of the teacher that wrote exactly these points, or None if they are the user's."""
        if visibility is not None:  # A teacher writes no marks, so adding one is a correction.
            return None
        return self._written.get((picture, face_suffix(file), points_digest(points)))

    def read_pts(self, path: Path) -> tuple[np.ndarray, np.ndarray | None]:
        return parse_marked_pts(text, str(path)) if (text := self.edited.get(path)) else read_marked_pts(path)

    def wrote(self, picture: str, path: Path) -> bool:
        """Whether the file still holds what a teacher wrote."""
        try:
            return self.teacher_of(picture, path.name, *self.read_pts(path)) is not None
        except EdgeAlignError:
            return False

    def records(self) -> dict[str, Record]:
        """Return each picture's latest record, finished or not."""
        return self.done | self._begun

    def rename(self, pictures: Mapping[str, tuple[str, str]], files: Mapping[Path, Path]) -> None:
        """Atomically give records their new (name, stem) and move `files`. The journal must then be read again."""
        header, *lines = read_text(self.folder / JOURNAL_FILE, 1024).split("\n")
        entries = list(json_lines(lines))
        for entry in entries:
            key = "done" if "done" in entry else "picture"
            if entry[key] in pictures:
                entry[key], stem = pictures[entry[key]]
                for face in entry.get("faces", ()):
                    face["file"] = f"{stem}{face_suffix(face['file'])}.pts"
        written = {new.relative_to(self.folder).as_posix(): old.read_bytes().hex() for old, new in files.items()}
        written[JOURNAL_FILE] = "\n".join([header, *map(json.dumps, entries)]).encode().hex()
        plan = {"delete": [old.relative_to(self.folder).as_posix() for old in files], "write": written}
        write_atomically(self.folder / _RENAMING_FILE, json.dumps(plan).encode())
        finish_renaming(self.folder)

    def interrupted(self, picture: str) -> bool:
        return picture in self._begun

    def begin(self, record: Record) -> None:
        self._append(asdict(record))

    def finish(self, record: Record) -> None:
        self._append({"done": record.picture})

    def _append(self, entry: dict) -> None:
        with (self.folder / JOURNAL_FILE).open("a", encoding="utf-8") as stream:
            stream.write("\n" + json.dumps(entry))
        self._take(entry)

    def _take(self, entry: dict) -> None:
        if "done" in entry:
            if record := self._begun.pop(entry["done"], None):
                self.done[record.picture] = record
            return
        record = replace(Record(**entry), faces=[Written(**face) for face in entry["faces"]])
        self._begun[record.picture] = record
        for face in record.faces:
            key = record.picture, face_suffix(face.file)
            self._written[*key, face.digest] = record, face
            if key not in self.origins or self.origins[key][1] != face:  # Rejected and corrected faces are copied.
                self.origins[key] = record, face
            self.boxes.setdefault(record.picture, []).append(np.array(face.box))


def finish_renaming(folder: Path) -> None:
    """Carry out a pending rename. Its plan holds every file's content, so it can be repeated after an interruption."""
    path = folder / _RENAMING_FILE
    if not path.exists():
        return
    plan: dict = next(json_lines([read_text(path, 4096)]), {})
    names = [*plan.get("delete", ()), *plan.get("write", ())]
    if not names or any(".." in Path(name).parts or Path(name).anchor for name in names):
        raise EdgeAlignError(f"{path} is damaged. Restore the folder, or label into a new one.")
    for name in plan["delete"]:
        (folder / name).unlink(missing_ok=True)
    for name, content in plan["write"].items():
        write_atomically(folder / name, bytes.fromhex(content))
    path.unlink()
    sync(folder)


def json_lines(lines: Iterable[str | bytes], kind: type = dict) -> Iterator[Any]:
    """Yield the entries of an append-only log that are of that type. A line that an interruption cut is skipped."""
    for line in lines:
        with suppress(ValueError):
            if isinstance(entry := json.loads(line), kind):
                yield entry
