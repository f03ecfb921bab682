"""Labels follow their picture when it is renamed or moved within its folder. Pictures are known by their digests."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from edge_align.data.images import read_image
from edge_align.data.journal import Journal, Record, file_digest, pixel_digest
from edge_align.data.pts import face_suffix, pts_by_stem
from edge_align.errors import EdgeAlignError
from edge_align.parallel import in_threads

_REPLACED = ".replaced"  # In a label folder: the labels of pictures whose names others have taken.


class Stored(NamedTuple):
    """What a label folder holds for a picture."""

    recorded_as: str  # Its name in the journal; empty if that name's record is another picture's.
    files: tuple[Path, ...]


class LabelIndex:
    """Finds pictures' labels in a label folder. It changes nothing there, except in `move_labels`.

    `stems` maps the name of each picture, within the journal's pictures, to what its `.pts` files are named after.
    """

    def __init__(self, journal: Journal, stems: Mapping[str, str]) -> None:
        self.journal, self._stems, self._records = journal, stems, journal.records()
        self._pts_in = cache(lambda folder: pts_by_stem(folder, [path.name for path in folder.glob("*")]))
        self._moves = self._find_moves() if self._records else {}  # From each new name to the recorded one.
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
        """A line for each correction whose picture is nowhere to be found."""
        return [
            f"{path} was corrected for {self.journal.pictures / name}, which is gone. Put that back, or delete this."
            for name in self._records.keys() - self._stems.keys() - self._left_names
            if not (self.journal.pictures / name).exists() and PurePosixPath(name).stem not in self._stems_beside(name)
            for path in self._unclaimed(name, self._recorded_stem(name))
            if not self.journal.wrote(name, path)
        ]

    def move_labels(self) -> bool:
        """Give the files and records their pictures' present names. False if they all have them."""
        moves = [(old, new, self._stems[new], self._moved_files[new]) for new, old in self._moves.items()]
        for name in self._moves.keys() & self._records.keys() - self._left_names:
            aside = f"{_REPLACED}/{self._records[name].file_digest}/{PurePosixPath(name).name}"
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

    def _find_moves(self) -> dict[str, str]:
        digests = dict(zip(self._stems, in_threads(self._file_digest, self._stems), strict=True))
        unknown = [
            name for name in digests if name not in self._records or self._records[name].file_digest != digests[name]
        ]
        if not unknown:
            return {}
        gone = [
            each
            for name, each in self._records.items()
            if each.file_digest != (digests.get(name) or self._file_digest(name))
        ]
        moves = _match({name: digests[name] for name in unknown}, gone, lambda record: record.file_digest)
        # Photo managers rewrite a picture's tags as they sort it.
        taken = set(moves.values())
        if gone := [record for record in gone if record.picture not in taken]:
            unknown = [name for name in unknown if name not in moves]
            pixels = dict(zip(unknown, in_threads(self._pixel_digest, unknown), strict=True))
            moves |= _match(pixels, gone, lambda record: record.pixel_digest)
        return {new: old for new, old in moves.items() if new != old}

    def _files_of_moved(self) -> dict[str, tuple[Path, ...]]:
        """A user may have moved the `.pts` files along with the pictures, or left them."""
        found, contested, votes_for_moved = {}, {}, 0
        for new, old in self._moves.items():
            left, moved = self._files(old, self._recorded_stem(old)), self._files(new, self._stems[new])
            vote = sum(self.journal.wrote(old, path) for path in moved) - sum(
                self.journal.wrote(old, path) for path in left
            )
            votes_for_moved += vote
            if old in self._stems or new in self._records:  # As after renumbering: either place may be another's.
                contested[new] = left, moved, vote
            else:
                found[new] = tuple({face_suffix(path.name): path for path in (*left, *moved)}.values())
        # Only the teacher's untouched files show whose they are. The others go with the majority.
        return found | {
            new: moved if (vote or votes_for_moved) > 0 else left for new, (left, moved, vote) in contested.items()
        }

    def _files(self, name: str, stem: str) -> tuple[Path, ...]:
        return self._pts_in((self.journal.folder / name).parent).get(stem, ())

    def _unclaimed(self, name: str, stem: str) -> tuple[Path, ...]:
        return tuple(path for path in self._files(name, stem) if path not in self._claimed)

    def _recorded_stem(self, name: str) -> str:
        path = PurePosixPath(name)
        return path.name if self._files(name, path.name) else path.stem

    def _stems_beside(self, name: str) -> set[str]:
        return self._stems_by_folder.get(PurePosixPath(name).parent, set())

    @cached_property
    def _stems_by_folder(self) -> dict[PurePosixPath, set[str]]:
        found = defaultdict(set)
        for name, stem in self._stems.items():
            found[PurePosixPath(name).parent].add(stem)
        return found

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
    """Pairs each picture with a record of its digest. Among copies, those with the same path or file name go first."""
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
