"""`labels.ledger`, the record in a label folder of what an editor's files held when they were last read or written."""

import json
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import numpy as np

from edge_align.data.annotations.formats import FORMATS
from edge_align.errors import EdgeAlignError
from edge_align.files import read_text, write_atomically

LEDGER_FILE = "labels.ledger"


@dataclass
class Entry:
    """A picture in an editor's file. Here and below, the field names are the stored JSON keys."""

    picture: str  # As the journal names it.
    faces: list[np.ndarray]  # The marks of each.
    size: tuple[int, int] | None = None  # Known if we wrote the entry.


@dataclass
class Seen:
    images: dict[str, Entry] = field(default_factory=dict)
    digest: str = ""  # Of the last content whose edits are all in the `.pts` files.
    written: str = ""  # Of the last content that we wrote. A file that has none is never deleted.


@dataclass
class Ledger:
    format: str = "pts"
    landmarks: int = 0
    files: dict[str, Seen] = field(default_factory=dict)
    # By picture, every face that we have ever written. An old copy of a file holds these, and they are no edits.
    history: dict[str, list[np.ndarray]] = field(default_factory=dict)
    others: list[str] | None = None  # The label files among the pictures before we wrote any, once we have.

    @classmethod
    def read(cls, folder: Path) -> "Ledger":
        path = folder / LEDGER_FILE
        if not path.exists():
            return cls()
        try:
            stored = json.loads(read_text(path, 4096))
            ledger = cls(**stored)
            ledger.history = {name: list(map(_marks, faces)) for name, faces in stored["history"].items()}
            ledger.files = {_inside(name): _seen(**each) for name, each in stored["files"].items()}
            if ledger.format in ("pts", *FORMATS):
                return ledger
        except (AttributeError, KeyError, TypeError, ValueError):
            pass
        raise EdgeAlignError(f"{path} is damaged, or from a newer edge-align. Restore it, or upgrade.")

    def save(self, folder: Path) -> None:
        text = json.dumps(self, default=lambda it: it.round(3).ravel().tolist() if type(it) is np.ndarray else vars(it))
        write_atomically(folder / LEDGER_FILE, text.encode())


def _marks(values: list[float]) -> np.ndarray:
    return np.array(values, float).reshape(-1, 3)


def _inside(name: str) -> str:
    if ".." in PurePosixPath(name).parts or Path(name).anchor:
        raise ValueError(name)
    return name


def _seen(images: dict, digest: str, written: str) -> Seen:
    entries = {
        image: Entry(_inside(each["picture"]), list(map(_marks, each["faces"])), each["size"])
        for image, each in images.items()
    }
    return Seen(entries, digest, written)
