"""Labels follow their picture when it is renamed or moved within its folder. Pictures are known by their digests."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from edge_align.data.edits import Edits
from edge_align.data.images import read_image
from edge_align.data.journal import Journal, Record, file_digest, pixel_digest
from edge_align.data.pts import face_suffix, labelled_points, pts_by_stem
from edge_align.errors import EdgeAlignError
from edge_align.parallel import in_threads
from edge_align.runtime.frames import box_around

REPLACED = ".replaced"  # In a label folder: the labels of pictures whose names others have taken, and old edits.
_BOX_NOISE = 0.02  # Of its width: how much a face's box may differ between two alike pictures.


class Stored(NamedTuple):
    """What a label folder holds for a picture."""

    recorded_as: str  # Its name in the journal; empty if that name's record is another picture's.
    files: tuple[Path, ...]


class _Places(NamedTuple):
    """A moved picture's recorded name, the files under that name, and those under its present one."""

    old: str
    left: tuple[Path, ...]
    moved: tuple[Path, ...]


def set_aside(folder: Path) -> Path:
    """Return the hidden folder that takes a clip's frames and labels when the clip, or how it is read, changes."""
    return folder.parent / f".{folder.name}"


class LabelIndex:
    """Finds pictures' labels in a label folder. It changes nothing there, except in `move_labels`.

    `stems` maps the name of each picture, within the journal's pictures, to what its `.pts` files are named after.
    """

    def __init__(self, journal: Journal, stems: Mapping[str, str]) -> None:
        self.journal, self._stems, self._records = journal, stems, journal.records()
        self.edits, self._edited = Edits(journal), defaultdict(list)
        for path in journal.edited:
            self._edited[path.parent].append(path)
        self._pts_in = cache(self._list_pts)
        # Of each picture's file. With no records nothing can have moved, so none is hashed.
        self.digests = dict(zip(stems, in_threads(self._file_digest, stems), strict=True)) if self._records else {}
        self._moves = self._find_moves()  # From each new name to the recorded one.
        self._moved_files = self._files_of_moved()
        self._left_names = set(self._moves.values())
        self._claimed = {path for files in self._moved_files.values() for path in files}

    def stored(self, name: str) -> Stored:
        if name in self._moves:
            return Stored(self._moves[name], self._moved_files[name])
        return Stored("" if name in self._left_names else name, self._unclaimed(name, self._stems[name]))

    def has_files(self, name: str, stem: str) -> bool:
        return bool(self._unclaimed(name, stem))

    def orphans(self) -> list[str]:
        """Return a message for each corrected label whose picture no longer exists."""
        in_use = {PurePosixPath(name).with_name(stem) for name, stem in self._stems.items()}
        return [
            f"{path} was corrected for {self.journal.pictures / name}, which is gone. Put that back, or delete this."
            for name in self._records.keys() - self._stems.keys() - self._left_names
            if not (self.journal.pictures / name).exists() and PurePosixPath(name).with_suffix("") not in in_use
            for path in self._unclaimed(name, self._recorded_stem(name))
            if not self.journal.wrote(name, path)
        ]

    def move_labels(self) -> bool:
        """Rename the files and records after their pictures' present names, and return whether any had to be."""
        moves = [(old, new, self._stems[new], self._moved_files[new]) for new, old in self._moves.items()]
        for name in self._moves.keys() & self._records.keys() - self._left_names:
            aside = f"{REPLACED}/{self._records[name].file_digest}/{PurePosixPath(name).name}"
            moves.append((name, aside, self._recorded_stem(name), self._unclaimed(name, self._recorded_stem(name))))
        files = {
            path: (self.journal.folder / new).with_name(f"{stem}{face_suffix(path.name)}.pts")
            for _, new, stem, paths in moves
            for path in paths
        }
        if blocked := [path for path in files.values() if path.exists() and path not in files]:
            raise EdgeAlignError(f"{blocked[0]} is in the way of a moved picture's label. Move or delete it.")
        if moves:
            self.journal.rename({old: (new, stem) for old, new, stem, _ in moves}, files)
        return bool(moves)

    def _list_pts(self, folder: Path) -> dict[str, tuple[Path, ...]]:
        paths = {*folder.glob("*"), *self._edited[folder]}
        return pts_by_stem(folder, [path.name for path in paths if self.journal.edited.get(path, "") is not None])

    def _find_moves(self) -> dict[str, str]:
        digests, records = self.digests, self._records
        unknown = [name for name in digests if name not in records or records[name].file_digest != digests[name]]
        if not unknown:
            return {}
        present = {name: digests.get(name) or self._file_digest(name) for name in records}
        gone = [each for name, each in records.items() if each.file_digest != present[name]]
        # Frames that were set aside took their labels with them, so a new copy of one starts afresh.
        gone = [each for each in gone if not set_aside((self.journal.pictures / each.picture).parent.parent).is_dir()]
        moves = _match({name: digests[name] for name in unknown}, gone, lambda record: record.file_digest)
        # Photo managers rewrite a picture's tags as they sort it.
        taken = set(moves.values())
        if gone := [record for record in gone if record.picture not in taken]:
            unknown = [name for name in unknown if name not in moves]
            pixels = dict(zip(unknown, in_threads(self._pixel_digest, unknown), strict=True))
            moves |= _match(pixels, gone, lambda record: record.pixel_digest)
        return {new: old for new, old in moves.items() if new != old}

    def _files_of_moved(self) -> dict[str, tuple[Path, ...]]:
        """Find each moved picture's `.pts` files, which the user may have moved with it or left behind."""
        found, contested = {}, {}
        for new, old in self._moves.items():
            places = _Places(old, self._files(old, self._recorded_stem(old)), self._files(new, self._stems[new]))
            if old in self._stems or new in self._records:  # As after renumbering: either place may be another's.
                contested[new] = places
            else:
                found[new] = tuple({face_suffix(path.name): path for path in (*places.left, *places.moved)}.values())
        votes = {new: self._signs_of_moving(new, places) for new, places in contested.items()}
        # Files that bear no sign go with the majority.
        undecided = [places for new, places in contested.items() if not votes[new]]
        majority = sum(votes.values()) or self._vote_by_position(undecided)
        found |= {new: each.moved if (votes[new] or majority) > 0 else each.left for new, each in contested.items()}
        return found

    def _signs_of_moving(self, new: str, places: _Places) -> int:
        """Return a positive vote if the files moved, judging by the teacher's digests and by names with one owner."""
        for_moved = sum(self.journal.wrote(places.old, path) for path in places.moved)
        for_left = sum(self.journal.wrote(places.old, path) for path in places.left)
        for_moved += bool(places.moved) and new not in self._records
        for_left += bool(places.left) and places.old not in self._stems
        return for_moved - for_left

    def _vote_by_position(self, contested: list[_Places]) -> int:
        """Vote by which files fit the recorded boxes. This decides if names were permuted and all labels corrected."""

        def misfit(old: str, files: tuple[Path, ...]) -> list[float]:
            boxes = {face_suffix(face.file): np.array(face.box) for face in self._records[old].faces}
            pairs = [(boxes[face_suffix(path.name)], path) for path in files if face_suffix(path.name) in boxes]
            around = [(box, box_around(labelled_points(self.journal.read_pts(pts)[0]))) for box, pts in pairs]
            return [float(abs(found - box).mean() / box[2]) for box, found in around]

        any_left, any_moved = any(each.left for each in contested), any(each.moved for each in contested)
        if not (any_left and any_moved):
            return any_moved - any_left
        left = np.mean([value for each in contested for value in misfit(each.old, each.left)] or [0])
        moved = np.mean([value for each in contested for value in misfit(each.old, each.moved)] or [0])
        if max(left, moved) <= 2 * min(left, moved) + _BOX_NOISE:
            raise EdgeAlignError(
                f"{self.journal.pictures / contested[0].old} and others have exchanged names, and nothing shows "
                "whether their .pts files went too. Undo that, then rename in two steps, with a `label` run between."
            )
        return 1 if moved < left else -1

    def _files(self, name: str, stem: str) -> tuple[Path, ...]:
        return self._pts_in((self.journal.folder / name).parent).get(stem, ())

    def _unclaimed(self, name: str, stem: str) -> tuple[Path, ...]:
        return tuple(path for path in self._files(name, stem) if path not in self._claimed)

    def _recorded_stem(self, name: str) -> str:
        path = PurePosixPath(name)
        return path.name if self._files(name, path.name) else path.stem

    def _file_digest(self, name: str) -> str | None:
        with suppress(OSError):
            path = self.journal.pictures / name
            return file_digest(path) if path.is_file() else None
        return None

    def _pixel_digest(self, name: str) -> str | None:
        with suppress(EdgeAlignError):
            return pixel_digest(read_image(self.journal.pictures / name))
        return None


def _match(digests: Mapping[str, str | None], records: list[Record], key: Callable[[Record], str]) -> dict[str, str]:
    """Pair each picture with a record that has its digest. Among copies, prefer the same path, then the same name."""
    pairs: dict[str, str] = {}
    for part_of_name in (str, lambda name: PurePosixPath(name).name, lambda _: ""):
        free, taken = defaultdict(list), set(pairs.values())
        for record in reversed(records):
            if record.picture not in taken:
                free[key(record), part_of_name(record.picture)].append(record.picture)
        for name, digest in digests.items():
            if name not in pairs and digest and (same := free[digest, part_of_name(name)]):
                pairs[name] = same.pop()
    return pairs
