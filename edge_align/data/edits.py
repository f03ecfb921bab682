"""What a person has changed in the editor's files of a label folder, as changes to its `.pts` files.

The `.pts` files remain the labels, so all that follows renamed pictures and tells a correction from the teacher's label
knows no other format. Nothing is written here: `label` makes the changes, and other commands read through them.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from itertools import count
from pathlib import Path, PurePosixPath

import numpy as np

from edge_align.data.annotations.formats import may_hold_annotations, parse_annotations, read_content
from edge_align.data.annotations.locating import is_file, labelme_picture, landmark_names
from edge_align.data.annotations.records import Document, marks_of, visibility_of
from edge_align.data.images import IMAGE_SUFFIXES
from edge_align.data.journal import Journal, content_digest
from edge_align.data.ledger import Entry, Ledger, Seen
from edge_align.data.merging import changed, distance, moved, pair_up, same
from edge_align.data.pts import face_suffix, format_pts, pts_by_stem
from edge_align.errors import EdgeAlignError
from edge_align.runtime.detector import MOST_DETECTIONS


def label_files_in(folder: Path) -> Iterator[str]:
    """Yield the names of what may be editors' files, except in hidden folders and in other label folders."""
    for parent, subfolders, names in os.walk(folder):
        subfolders[:] = sorted(
            name
            for name in subfolders
            if not name.startswith((".", "__MACOSX")) and not Journal.is_in(Path(parent, name))
        )
        paths = (Path(parent, name) for name in sorted(names) if not name.startswith("."))
        yield from (path.relative_to(folder).as_posix() for path in paths if may_hold_annotations(path))


def faces_in(document: Document, image: str, names: tuple[str, ...]) -> list[np.ndarray]:
    faces = [face for face in document.images[image] if face.parts]
    if len(faces) > MOST_DETECTIONS:
        raise EdgeAlignError(f"{faces[0].origin} has over the limit of {MOST_DETECTIONS:,} faces. Cut it into parts.")
    return [replace(face, names=names).marks() for face in faces]


class Edits:
    """Reads the changed files into `journal.edited`. `ledger` is then as it will be once those are written."""

    def __init__(self, journal: Journal) -> None:
        self.journal, self.ledger, self._records = journal, Ledger.read(journal.folder), journal.records()
        self.problems: list[str] = []
        self.broken: set[str] = set()  # Pictures whose edits cannot be used.
        self.pictures: dict[Path, str] = {}  # Of each `.pts` file that there was, if an edit may have changed it.
        self.any_read = False
        self._stems = cache(
            lambda folder: Counter(p.stem for p in folder.glob("*") if p.suffix.lower() in IMAGE_SUFFIXES)
        )
        self._pts_in = cache(lambda folder: pts_by_stem(folder, [path.name for path in folder.glob("*")]))
        self._added: dict[Path, list[Path]] = defaultdict(list)
        self._listed: set[str] = set()
        journal.edited = {}
        # Among the pictures, label files that were there before ours are the user's data, and no edits.
        found = () if journal.holds_pictures and self.ledger.others is None else label_files_in(journal.folder)
        gone = {name: each for name, each in self.ledger.files.items() if not (journal.folder / name).exists()}
        self.files = sorted({*found, *self.ledger.files} - {*gone, *(self.ledger.others or ())})
        for name in sorted(self.files, key=lambda name: (journal.folder / name).lstat().st_mtime):
            self._read(name)
        self.ledger.files = {name: each for name, each in self.ledger.files.items() if name not in gone}
        self.any_read |= bool(gone)
        # Deleting a picture's own file rejects its faces, but deleting all such files only clears them away.
        if self.ledger.format == "labelme" and self.ledger.files:
            for entry in (it for each in gone.values() if len(each.images) == 1 for it in each.images.values()):
                if entry.size and entry.picture not in self._listed and is_file(journal.pictures / entry.picture):
                    with suppress(EdgeAlignError):  # A bad `.pts` file is reported when its picture is read.
                        self._merge(entry.picture, [], entry.faces)

    def _read(self, name: str) -> None:
        path, seen = self.journal.folder / name, self.ledger.files.get(name, Seen())
        try:
            content = read_content(path)
            if content_digest(content) == seen.digest:
                return
            document = parse_annotations(content, path)
            if document is None and seen.written:
                raise EdgeAlignError(f"{path} no longer holds labels. Restore it, or delete it.")
        except EdgeAlignError as error:
            if len(seen.images) > 1:  # To go on would be to ignore every correction.
                raise
            self.problems.append(str(error))
            self.broken |= {entry.picture for entry in seen.images.values()}
            return
        if document is None:
            return
        self.ledger.files[name], self.any_read, problems = seen, True, len(self.problems)
        names = landmark_names([document])
        if self.ledger.landmarks not in (0, len(document.names)):
            names = tuple(map(str, range(self.ledger.landmarks)))
        before = {entry.picture: entry for entry in seen.images.values()}
        images = {}
        for image in document.images:
            known = image in seen.images and seen.images[image].picture in self._records
            picture = seen.images[image].picture if known else self._picture(path, document, image)
            try:
                faces, last = faces_in(document, image, names), before.get(picture or "", Entry("", []))
                if picture:
                    self._listed.add(picture)
                    self._merge(picture, faces, last.faces)
                    images[image] = Entry(picture, faces, last.size)
                elif not all(map(self._was_written, faces)):
                    raise EdgeAlignError(f"{path}: {image!r} is not among the pictures. Fix its name, or delete it.")
            except EdgeAlignError as error:
                self.problems.append(str(error))
                self.broken |= {picture} if picture else set()
        if len(self.problems) == problems:
            seen.images, seen.digest = images, content_digest(content)
        else:
            seen.images = {key: each for key, each in seen.images.items() if each.picture in self.broken} | images

    def _picture(self, path: Path, document: Document, image: str) -> str | None:
        """Return the picture that an editor calls `image`, which may have gained a folder or lost them all."""
        root = self.journal.pictures
        beside = labelme_picture(path, image) if document.format == "labelme" else path.parent / image
        for place in (root / image, path.parent.resolve() / image, beside.absolute(), root.parent / image):
            name = Path(os.path.relpath(place, root)).as_posix() if place.anchor == root.anchor else ".."
            if ".." not in name.split("/") and (name in self._records or is_file(root / name)):
                return name
        candidates = self._by_file_name[PurePosixPath(image).name]
        candidates = [name for name in candidates if f"/{image}".endswith(f"/{name}") or name.endswith(f"/{image}")]
        return candidates[0] if len(candidates) == 1 else None

    @cached_property
    def _by_file_name(self) -> dict[str, list[str]]:
        names = defaultdict(list)
        for name in self._records:
            names[PurePosixPath(name).name].append(name)
        return names

    @cached_property
    def _all_written(self) -> set[bytes]:
        return {_key(face) for faces in self.ledger.history.values() for face in faces}

    def _was_written(self, face: np.ndarray) -> bool:
        """Whether we wrote exactly this for any picture, as one that has been renamed since."""
        return _key(face) in self._all_written

    def _merge(self, picture: str, faces: list[np.ndarray], before: list[np.ndarray]) -> None:
        """Apply to the picture's `.pts` files what has changed from `before` to `faces`."""
        earlier = pair_up(faces, before)
        edited = [at for at, face in enumerate(faces) if at not in earlier or not same(face, before[earlier[at]])]
        deleted = [face for at, face in enumerate(before) if at not in earlier.values()]
        if not edited and not deleted:
            return
        stem, paths = self._files_of(picture)
        self.pictures |= dict.fromkeys(paths, picture)
        labels = [self.journal.read_pts(path) for path in paths]
        stored = [marks_of(*label) for label in labels]
        # A face that has been cut down to a few points is best known by what it was.
        places = pair_up(
            [before[earlier[at]] if at in earlier else face for at, face in enumerate(faces)] + deleted, stored
        )
        for at in range(len(faces), len(faces) + len(deleted)):
            if at in places:
                self.journal.edited[paths[places[at]]] = None
        for at in edited:
            face, place = faces[at], places.get(at)
            last = before[earlier[at]] if at in earlier else None if place is None else stored[place]
            if self._is_old_copy(picture, face, last):
                continue
            if place is None or last is None:
                self.journal.edited[self._new_file(picture, stem)] = format_pts(face[:, :2], visibility_of(face))
            elif not same(face, last):
                # Points that were left alone keep what the format cannot hold: fractions of a pixel, and some marks.
                marks = np.where(changed(face, last), face, stored[place])
                same_marks = (marks[:, 2] == stored[place][:, 2]).all()
                visibility = labels[place][1] if same_marks else visibility_of(marks)
                self.journal.edited[paths[place]] = format_pts(marks[:, :2], visibility)

    def _is_old_copy(self, picture: str, face: np.ndarray, last: np.ndarray | None) -> bool:
        """Whether the face is one that we wrote earlier. If only its marks differ from `last`, it is an undo."""
        if picture not in self._records:
            return self._was_written(face)
        if last is not None and not moved(face, last).any():
            return False
        apart = np.inf if last is None else distance(face, last)
        return any(same(face, old) and distance(face, old) < apart for old in self.ledger.history.get(picture, ()))

    def _files_of(self, picture: str) -> tuple[Path, list[Path]]:
        """Return the path that the picture's `.pts` files are named after, and those that there are."""
        path = self.journal.folder / picture
        listed = self._pts_in(path.parent)
        shared = path.name in listed or self._stems((self.journal.pictures / picture).parent)[path.stem] > 1
        stem = path if shared else path.with_name(path.stem)
        paths = (*listed.get(stem.name, ()), *self._added[stem])
        return stem, [each for each in paths if self.journal.edited.get(each, "") is not None]

    def _new_file(self, picture: str, stem: Path) -> Path:
        """A file that the journal lists is never used again, as its absence records a rejection."""
        taken = [path.name for path in (*self._pts_in(stem.parent).get(stem.name, ()), *self._added[stem])]
        taken += [face.file for face in self._records[picture].faces] if picture in self._records else []
        used = set(map(face_suffix, taken))
        suffix = next(each for face in count(1) if (each := f".face{face}" * (face > 1)) not in used)
        self._added[stem].append(path := stem.with_name(f"{stem.name}{suffix}.pts"))
        return path


def _key(face: np.ndarray) -> bytes:
    return np.nan_to_num(100 * face).round().astype(np.int64).tobytes()
