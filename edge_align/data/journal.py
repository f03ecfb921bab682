"""`labels.jsonl`, the record in a label folder of what the teacher wrote.

It is how we tell a teacher's label from a user's correction, and where labelling resumes.
"""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from edge_align.data.pts import face_suffix, read_pts
from edge_align.data.text import read_text
from edge_align.errors import EdgeAlignError
from edge_align.files import sync, write_atomically

JOURNAL_FILE = "labels.jsonl"
JOURNAL_VERSION = 1
_RENAMING_FILE = ".renaming.json"  # While labels are being renamed: every file to delete, and every file to write.


@dataclass(frozen=True)
class Written:
    """One `.pts` file as the teacher wrote it."""

    file: str
    digest: str
    box: list[float]
    doubt: float
    doubtful: bool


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


def points_digest(points: np.ndarray) -> str:
    """Of points as read from a `.pts`, so that saving the file with other line ends is no correction."""
    return hashlib.sha256(points.astype("<f4").tobytes()).hexdigest()[:16]


def pixel_digest(image: np.ndarray) -> str:
    return hashlib.sha256(image.data).hexdigest()[:16]


def file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:16]


class Journal:
    """A record is added before its files are written, and marked as done after."""

    def __init__(self, folder: Path, pictures: Path) -> None:
        self.folder, self.pictures = folder, pictures
        self.in_place = folder.resolve() == pictures
        self.done: dict[str, Record] = {}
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
            for entry in _entries(lines):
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
        """The folder's journal for these pictures; a new one if it has none."""
        pictures, path = pictures.resolve(), folder / JOURNAL_FILE
        kept = ""
        if path.exists():
            journal = cls.read(folder)
            if journal.pictures == pictures:
                return journal
            if journal.pictures.exists():
                raise EdgeAlignError(f"{folder} holds the labels of {journal.pictures}. Choose another --out.")
            kept = read_text(path, 1024).partition("\n")[2]  # The pictures have moved.
        header = {"edge_align_labels": JOURNAL_VERSION, "pictures": os.path.relpath(pictures, folder.resolve())}
        write_atomically(path, f"{json.dumps(header)}\n{kept}".encode())
        return cls.read(folder)

    def teacher_of(self, picture: str, file: str, points: np.ndarray) -> tuple[Record, Written] | None:
        """None if these points are not what a teacher wrote, which makes them the user's."""
        return self._written.get((picture, face_suffix(file), points_digest(points)))

    def wrote(self, picture: str, path: Path) -> bool:
        """Whether the file still holds what a teacher wrote."""
        try:
            return self.teacher_of(picture, path.name, read_pts(path)) is not None
        except EdgeAlignError:
            return False

    def records(self) -> dict[str, Record]:
        """Each picture's last."""
        return self.done | self._begun

    def rename(self, pictures: Mapping[str, tuple[str, str]], files: Mapping[Path, Path]) -> None:
        """Give pictures new names and stems in the journal, and move files, all or nothing. Then read it anew."""
        header, *lines = read_text(self.folder / JOURNAL_FILE, 1024).split("\n")
        entries = list(_entries(lines))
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
            self._written[record.picture, face_suffix(face.file), face.digest] = record, face


def finish_renaming(folder: Path) -> None:
    """The plan holds every file's content, so it can be carried out again after an interruption."""
    path = folder / _RENAMING_FILE
    if not path.exists():
        return
    plan = _parsed(read_text(path, 4096)) or {}
    names = [*plan.get("delete", ()), *plan.get("write", ())]
    if not names or any(".." in Path(name).parts or Path(name).anchor for name in names):
        raise EdgeAlignError(f"{path} is damaged. Restore the folder, or label into a new one.")
    for name in plan["delete"]:
        (folder / name).unlink(missing_ok=True)
    for name, content in plan["write"].items():
        write_atomically(folder / name, bytes.fromhex(content))
    path.unlink()
    sync(folder)


def _entries(lines: list[str]) -> Iterator[dict]:
    """A line that an interruption cut short stands for nothing."""
    return (entry for line in lines if line.rstrip().endswith("}") and (entry := _parsed(line)))


def _parsed(line: str) -> dict | None:
    try:
        return dict(json.loads(line))
    except json.JSONDecodeError:
        return None
