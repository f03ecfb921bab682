"""Finding the pictures of a data set, and the boxes and labels that go with each."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import TypeVar

import numpy as np

from edge_align.data.annotations.formats import FORMATS, may_hold_annotations
from edge_align.data.annotations.locating import read_file, read_found
from edge_align.data.annotations.records import Annotation
from edge_align.data.boxes import BOXES_FILE, BoxRow, read_boxes
from edge_align.data.images import IMAGE_SUFFIXES, decode_image, read_image
from edge_align.data.journal import Journal
from edge_align.data.media import VIDEO_SUFFIXES, Kind, kind_of
from edge_align.data.moved_pictures import LabelIndex
from edge_align.data.npz import NPZ_FILE, NpzRow, read_npz
from edge_align.data.pts import pts_by_stem, read_marked_pts
from edge_align.errors import EdgeAlignError

VIDEO_FRAMES = "video-frames"  # In a label folder: the frames chosen from videos, labelled in place.

Row = TypeVar("Row", BoxRow, NpzRow)


@dataclass(frozen=True)
class Picture:
    path: Path
    name: str  # Within its data set, with forward slashes.
    stem: str  # What its `.pts` files are named after.
    rows: tuple[BoxRow, ...] = ()
    annotations: tuple[Annotation, ...] = ()
    pts_files: tuple[Path, ...] = ()  # Beside it.
    npz_rows: tuple[NpzRow, ...] = ()
    journal: Journal | None = None
    journals: tuple[Journal, ...] = ()  # All that cover it, of which `journal` is the first.
    journal_name: str = ""  # As the journal has it, which is its former name if it has been moved since.
    journal_files: tuple[Path, ...] = ()  # Its `.pts` files in the journal's folder.
    content: Callable[[], bytes] | None = None  # For a video's frame that is in no file. Its path is then only a name.
    digest: str | None = None  # Of its file, if finding its labels has already hashed that.

    def read(self) -> np.ndarray:
        if self.content:
            return decode_image(self.content(), self.path)
        return read_image(self.path, labelled_by_dlib=any(each.by_dlib for each in self.annotations))

    def read_pts(self, path: Path) -> tuple[np.ndarray, np.ndarray | None]:
        """Read one of its `.pts` files, with any changes that were made in an editor."""
        edited_in = next((journal for journal in self.journals if path in journal.edited), None)
        return edited_in.read_pts(path) if edited_in else read_marked_pts(path)

    @property
    def has_labels(self) -> bool:
        return any((self.pts_files, self.npz_rows, self.journal_files, *(each.parts for each in self.annotations)))

    def pts_name(self, face: int) -> str:
        return f"{self.stem}.face{face + 1}.pts" if face else f"{self.stem}.pts"


@dataclass
class DataSet:
    source: Path
    pictures: list[Picture]
    problems: list[str] = field(default_factory=list)  # What was passed over, each as a line that names it.
    unread: list[Path] = field(default_factory=list)  # Videos, and files that are neither those nor pictures.
    label_index: LabelIndex | None = None  # Of the journal that `find_pictures` was given.

    @property
    def name(self) -> str:
        return self.source.resolve().name


def find_pictures(source: Path, journal: Journal | None = None, videos: Collection[Path] = ()) -> DataSet:
    """List a folder of pictures, a folder that `label` wrote, a label file or one picture, decoding nothing.

    `videos` are the files in it that the caller reads itself. If there are any, there need be no pictures.
    """
    if not source.exists():
        raise EdgeAlignError(f"{source} does not exist.")
    if source.name in (each.file for each in FORMATS.values()) and Journal.is_in(source.parent):
        source = source.parent  # Only the label folder knows which of the file's faces are the teacher's.
    if source.is_dir():
        if journal is None and Journal.is_in(source):
            journal = Journal.read(source)
            if not journal.pictures.is_dir():
                raise EdgeAlignError(
                    f"{source} holds labels for {journal.pictures}, which is gone. "
                    f"Run `edge-align label PICTURES --out {source}` with their new place."
                )
            data = replace(_from_folder(journal.pictures, journal), source=source, unread=[])
            if Journal.is_in(frames := source / VIDEO_FRAMES):
                more = _from_folder(frames, None)
                data.pictures += [replace(each, name=f"{VIDEO_FRAMES}/{each.name}") for each in more.pictures]
                data.problems += more.problems
        else:
            data = _from_folder(source, journal)
    elif may_hold_annotations(source):
        data = _from_annotations(source)
    else:
        data = _from_files([source])
    data.unread = sorted(set(data.unread) - set(videos))
    data.problems += [
        f"{path} is a video, which this command does not read. `track`, `label` and `distill` do."
        if path.suffix.lower() in VIDEO_SUFFIXES
        else f"{path} is not a picture in a format that we read."
        for path in data.unread
    ]
    if not data.pictures and not videos:
        reason = data.problems[0] if data.problems else f"Pictures end in {', '.join(IMAGE_SUFFIXES)}."
        raise EdgeAlignError(f"{source} holds no pictures. {reason}")
    return data


def find_all_pictures(sources: Sequence[Path], problems: list[str]) -> list[DataSet]:
    """List several sources, adding bad ones to `problems`. Single pictures from one folder make one data set."""
    data_sets, singles = [], defaultdict(list)
    for source in dict.fromkeys(sources):
        try:
            if source.is_file() and not may_hold_annotations(source):
                singles[source.parent].append(source)
            else:
                data_sets.append(find_pictures(source))
        except EdgeAlignError as error:
            problems.append(str(error))
    return data_sets + [_from_files(paths) for paths in singles.values()]


def thin_evenly(data_sets: list[DataSet], limit: int | None) -> None:
    """Keep at most `limit` pictures in all, at even steps."""
    total, passed = sum(len(data.pictures) for data in data_sets), 0
    if limit is not None and limit < total:
        chosen = {index * total // limit for index in range(limit)}
        for data in data_sets:
            pictures = data.pictures
            data.pictures = [picture for index, picture in enumerate(pictures, passed) if index in chosen]
            passed += len(pictures)


def _from_files(paths: list[Path]) -> DataSet:
    folder = paths[0].parent
    names = [entry.name for entry in folder.iterdir()]
    pts = pts_by_stem(folder, names)
    pictures = [Picture(path, path.name, path.stem, pts_files=pts.get(path.stem, ())) for path in paths]
    return DataSet(paths[0], _with_rows(pictures, _tables(folder, names), []))


def _from_annotations(path: Path) -> DataSet:
    pictures = []
    for place, name, faces in read_file(path):
        # A name is also where outputs go, so it must not lead out of their folder.
        inside = PurePosixPath(*(part for part in PurePosixPath(name).parts if part.strip("/.")))
        pictures.append(_annotated(Picture(place, str(inside), inside.stem), faces))
    return DataSet(path, pictures)


def _annotated(picture: Picture, faces: Sequence[Annotation]) -> Picture:
    """The faces' boxes become the picture's given ones, unless that would hide a face that has none."""
    rows = tuple(row for face in faces if (row := face.row))
    complete = len(rows) == len(faces) and not picture.pts_files
    return replace(picture, annotations=tuple(faces), rows=picture.rows or rows * complete)


def _from_folder(root: Path, journal: Journal | None) -> DataSet:
    data, tables, label_files = DataSet(root, []), [], []
    journals = [journal] if journal else []
    journals += [Journal.read(folder) for folder in root.resolve().parents if Journal.is_in(folder)]
    for folder, names in walk(root, data.problems):
        if Journal.is_in(folder):
            journals.append(Journal.read(folder))
        tables += _tables(folder, names)
        kinds = {folder / name: kind_of(folder / name) for name in names}
        data.unread += [path for path, kind in kinds.items() if kind in (Kind.VIDEO, Kind.OTHER)]
        label_files += [path for path, kind in kinds.items() if kind == Kind.ANNOTATIONS]
        paths = [path for path, kind in kinds.items() if kind == Kind.PICTURE]
        data.pictures += _pictures_among(paths, root, pts_by_stem(folder, names), data.problems)
    data.pictures = _with_rows(data.pictures, tables, data.problems)
    find, listed = _index_of(data.pictures), data.pictures
    editors_files = _tie_to_journals(data, journals)
    faces: dict[Path, list[Annotation]] = defaultdict(list)
    for place, name, found in read_found(
        [it for it in label_files if it.resolve() not in editors_files], data.problems
    ):
        if (index := find(place)) is None:
            data.problems.append(f"{found[0].origin}: {name!r} is not among the pictures. Fix or delete it.")
        else:
            faces[listed[index].path] = faces[listed[index].path] or found
    data.pictures = [_annotated(each, faces[each.path]) if each.path in faces else each for each in data.pictures]
    return data


def walk(root: Path, problems: list[str]) -> Iterator[tuple[Path, list[str]]]:
    """Yield each folder once with its file names, in natural order, following links and skipping hidden entries."""

    def unreadable(error: OSError) -> None:
        problems.append(f"{error.filename} cannot be read: {error.strerror}.")

    seen = set()
    for folder, subfolders, names in os.walk(root, onerror=unreadable, followlinks=True):
        real = Path(folder).resolve()
        visible = [name for name in subfolders if not name.startswith(".") and name != "__MACOSX"]
        subfolders[:] = [] if real in seen else sorted(visible, key=_natural)
        if real not in seen:
            seen.add(real)
            yield Path(folder), sorted((name for name in names if not name.startswith(".")), key=_natural)


def _natural(name: str) -> tuple[list[str | int], str]:
    """Return a sort key under which frame 10 follows frame 9."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name))], name


def _pictures_among(
    paths: list[Path], root: Path, pts: dict[str, tuple[Path, ...]], problems: list[str]
) -> Iterator[Picture]:
    stems = Counter(path.stem for path in paths)
    for path in paths:
        stem = path.stem if stems[path.stem] == 1 else path.name
        if stem != path.stem and path.stem in pts:
            problems.append(_shared_stem(path))
        else:
            yield Picture(path, path.relative_to(root).as_posix(), stem, pts_files=pts.get(stem, ()))


def _shared_stem(path: Path) -> str:
    return f"{path} shares {path.stem}.pts with another picture. If it is this one's, rename it {path.name}.pts."


def _tables(folder: Path, names: list[str]) -> list[Path]:
    """Return the files that have a row for each face."""
    return [folder / name for name in names if name.lower() in (BOXES_FILE, NPZ_FILE)]


def loosely(name: str) -> str:
    """Normalise a file name for comparison, as systems differ in case, spaces and how they store accents."""
    return unicodedata.normalize("NFKC", name).lower()


def stray_row(row: BoxRow | NpzRow) -> str:
    return f"{row.origin}: {row.image!r} is not among the pictures. Fix or delete the row."


def _index_of(pictures: list[Picture]) -> Callable[[Path], int | None]:
    exact = {os.path.abspath(picture.path): index for index, picture in enumerate(pictures)}  # noqa: PTH100
    any_case = {loosely(path): index for path, index in exact.items()}
    return lambda path: exact.get(key := os.path.abspath(path), any_case.get(loosely(key)))  # noqa: PTH100


def _with_rows(pictures: list[Picture], tables: list[Path], problems: list[str]) -> list[Picture]:
    find = _index_of(pictures)

    def matched(table: Path, rows: Iterable[Row]) -> Iterator[tuple[int, Row]]:
        for row in rows:
            if (index := find(table.parent / row.image)) is not None:
                yield index, row
            else:
                problems.append(stray_row(row))

    boxes: dict[int, dict[tuple[str, ...], BoxRow]] = defaultdict(dict)
    labels: dict[int, list[NpzRow]] = defaultdict(list)
    for table in tables:
        if table.name.lower() == BOXES_FILE:
            for index, box in matched(table, read_boxes(table)):
                boxes[index].setdefault(box.fields, box)
            continue
        try:
            for index, label in matched(table, read_npz(table)):
                labels[index].append(label)
        except EdgeAlignError as error:  # Other tools use this name too, so it must not make the pictures unreadable.
            problems.append(str(error))
    return [
        replace(picture, rows=tuple(boxes[index].values()), npz_rows=tuple(labels[index]))
        for index, picture in enumerate(pictures)
    ]


def _tie_to_journals(data: DataSet, journals: list[Journal]) -> set[Path]:
    """Tie each picture to the first journal that covers it. Return the editors' files, which that has dealt with."""
    root, covering, editors_files = data.source.resolve(), defaultdict(list), set()
    places = {each.path: (root / each.name, each.stem) for each in data.pictures} if journals else {}
    by_folder: dict[Path, Journal] = {}
    for journal in journals:
        by_folder.setdefault(journal.folder.resolve(), journal)
    for journal in by_folder.values():
        names = {
            path: place.relative_to(journal.pictures).as_posix()
            for path, (place, _) in places.items()
            if place.is_relative_to(journal.pictures)
        }
        index = LabelIndex(journal, {name: places[path][1] for path, name in names.items()})
        editors_files |= {(journal.folder / name).resolve() for name in index.edits.files}
        data.problems += index.edits.problems
        if journal is journals[0] and journal.pictures == root:
            data.label_index = index
            data.problems += sorted(index.orphans())
        for path, name in names.items():
            covering[path].append((index, name))
    data.pictures = [tied for each in data.pictures if (tied := _tied(each, covering[each.path], data.problems))]
    return editors_files


def _tied(picture: Picture, covering: list[tuple[LabelIndex, str]], problems: list[str]) -> Picture | None:
    if not covering:
        return picture
    (index, name), *others = covering
    if picture.stem != picture.path.stem and index.has_files(name, picture.path.stem):
        problems.append(_shared_stem(picture.path))
        return None
    beside = () if index.journal.in_place else picture.pts_files
    for other, other_name in others:
        if other.journal.in_place:
            recorded_as, files = other.stored(other_name)
            beside = tuple(path for path in files if not other.journal.wrote(recorded_as, path))
    recorded_as, files = index.stored(name)
    if recorded_as in index.edits.broken:
        return None
    journals = tuple(each.journal for each, _ in covering)
    picture = replace(picture, pts_files=beside, digest=index.digests.get(name), journals=journals)
    return replace(picture, journal=index.journal, journal_name=recorded_as, journal_files=files)
