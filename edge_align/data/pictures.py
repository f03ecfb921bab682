"""Finding the pictures of a data set, and the boxes and labels that go with each. Nothing is decoded here."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path, PurePosixPath

from edge_align.data.boxes import BOXES_FILE, BoxRow, read_boxes
from edge_align.data.images import IMAGE_SUFFIXES
from edge_align.data.imglab import Annotation, read_imglab
from edge_align.data.journal import Journal
from edge_align.errors import EdgeAlignError

VIDEO_FRAMES = "video-frames"  # In a label folder: the frames chosen from videos, labelled in place.
_OUR_PICTURES = re.compile(r"contact-sheet(-\d+)?\.jpg|.*\.(before-after|drawn)\.jpg")
_PTS_NAME = re.compile(r"(.*?)(\.face\d+)?\.pts", re.IGNORECASE | re.DOTALL)
_OTHER_PICTURES = (".avif", ".dng", ".gif", ".heic", ".heif")


@dataclass(frozen=True)
class Picture:
    path: Path
    name: str  # Within its data set, with forward slashes.
    stem: str  # What its `.pts` files are named after.
    rows: tuple[BoxRow, ...] = ()
    annotations: tuple[Annotation, ...] = ()
    pts_files: tuple[Path, ...] = ()  # Beside it.
    journal: Journal | None = None
    journal_name: str = ""  # Within the journal's pictures.
    journal_files: tuple[Path, ...] = ()  # Its `.pts` files in the journal's folder.

    @property
    def has_labels(self) -> bool:
        return bool(self.pts_files or self.journal_files or any(each.parts for each in self.annotations))

    def pts_name(self, face: int) -> str:
        return f"{self.stem}.face{face + 1}.pts" if face else f"{self.stem}.pts"


@dataclass
class DataSet:
    source: Path
    pictures: list[Picture]
    problems: list[str] = field(default_factory=list)  # What was passed over, each as a line that names it.

    @property
    def name(self) -> str:
        return self.source.resolve().name


def find_pictures(source: Path, journal: Journal | None = None, may_be_empty: bool = False) -> DataSet:
    """`source` is a folder of pictures, a folder that `label` wrote, an imglab XML file or one picture."""
    if not source.exists():
        raise EdgeAlignError(f"{source} does not exist.")
    if source.is_dir():
        if journal is None and Journal.is_in(source):
            journal = Journal.read(source)
            if not journal.pictures.is_dir():
                raise EdgeAlignError(
                    f"{source} holds labels for {journal.pictures}, which is gone. "
                    f"Run `edge-align label PICTURES --out {source}` with their new place."
                )
            data = replace(_from_folder(journal.pictures, journal), source=source)
            if Journal.is_in(frames := source / VIDEO_FRAMES):
                more = _from_folder(frames, None)
                data.pictures += [replace(each, name=f"{VIDEO_FRAMES}/{each.name}") for each in more.pictures]
                data.problems += more.problems
        else:
            data = _from_folder(source, journal)
    elif source.suffix.lower() == ".xml":
        data = _from_imglab(source)
    else:
        data = _from_files([source])
    if not data.pictures and not may_be_empty:
        reason = data.problems[0] if data.problems else f"Pictures end in {', '.join(IMAGE_SUFFIXES)}."
        raise EdgeAlignError(f"{source} holds no pictures. {reason}")
    return data


def find_all_pictures(sources: Sequence[Path], problems: list[str]) -> list[DataSet]:
    """Single pictures from one folder make one data set, so that the folder is read once. Bad sources are noted."""
    data_sets, singles = [], defaultdict(list)
    for source in dict.fromkeys(sources):
        try:
            if source.is_file() and source.suffix.lower() != ".xml":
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
    pts = _pts_by_stem(folder, names)
    pictures = [Picture(path, path.name, path.stem, pts_files=pts.get(path.stem, ())) for path in paths]
    return DataSet(paths[0], _with_boxes(pictures, _boxes_files(folder, names), []))


def _from_imglab(path: Path) -> DataSet:
    pictures = []
    for name, annotations in read_imglab(path).items():
        if annotations:
            # A name is also where outputs go, so it must not lead out of their folder.
            inside = PurePosixPath(*(part for part in PurePosixPath(name).parts if part.strip("/.")))
            rows = tuple(each.row for each in annotations)
            pictures.append(Picture(path.parent / name, str(inside), inside.stem, rows, tuple(annotations)))
    return DataSet(path, pictures)


def _from_folder(root: Path, journal: Journal | None) -> DataSet:
    data, boxes_files = DataSet(root, []), []
    journals = [journal] if journal else []
    journals += [Journal.read(folder) for folder in root.resolve().parents if Journal.is_in(folder)]
    for folder, names in walk(root, data.problems):
        if Journal.is_in(folder):
            journals.append(Journal.read(folder))
        boxes_files += _boxes_files(folder, names)
        data.pictures += _pictures_in(root, folder, names, data.problems)
    data.pictures = _with_journals(
        root, _with_boxes(data.pictures, boxes_files, data.problems), journals, data.problems
    )
    return data


def walk(root: Path, problems: list[str]) -> Iterator[tuple[Path, list[str]]]:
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
    """So that frame 10 follows frame 9."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name))], name


def _pictures_in(root: Path, folder: Path, names: list[str], problems: list[str]) -> Iterator[Picture]:
    paths = [folder / name for name in names if not _OUR_PICTURES.fullmatch(name)]
    problems += [
        f"{path} is in a format we do not read. Save it as JPEG or PNG."
        for path in paths
        if path.suffix.lower() in _OTHER_PICTURES
    ]
    paths = [path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES]
    stems, pts = Counter(path.stem for path in paths), _pts_by_stem(folder, names)
    for path in paths:
        stem = path.stem if stems[path.stem] == 1 else path.name
        if stem != path.stem and path.stem in pts:
            problems.append(_shared_stem(path))
        else:
            yield Picture(path, path.relative_to(root).as_posix(), stem, pts_files=pts.get(stem, ()))


def _shared_stem(path: Path) -> str:
    return f"{path} shares {path.stem}.pts with another picture. If it is this one's, rename it {path.name}.pts."


def _pts_by_stem(folder: Path, names: list[str]) -> dict[str, tuple[Path, ...]]:
    found: dict[str, tuple[Path, ...]] = defaultdict(tuple)
    for name in sorted(names, key=lambda name: (len(name), name)):
        if match := _PTS_NAME.fullmatch(name):
            found[match[1]] += (folder / name,)
    return dict(found)


def _boxes_files(folder: Path, names: list[str]) -> list[Path]:
    return [folder / name for name in names if name.lower() == BOXES_FILE]


def loosely(name: str) -> str:
    """Systems differ in case, in their spaces, and in whether an accent is part of its letter."""
    return unicodedata.normalize("NFKC", name).lower()


def _with_boxes(pictures: list[Picture], boxes_files: list[Path], problems: list[str]) -> list[Picture]:
    exact = {os.path.abspath(picture.path): index for index, picture in enumerate(pictures)}  # noqa: PTH100
    any_case = {loosely(path): index for path, index in exact.items()}
    rows: dict[int, dict[tuple[str, ...], BoxRow]] = defaultdict(dict)
    for boxes_file in boxes_files:
        for row in read_boxes(boxes_file):
            path = os.path.abspath(boxes_file.parent / row.image)  # noqa: PTH100
            if (index := exact.get(path, any_case.get(loosely(path)))) is not None:
                rows[index].setdefault(row.fields, row)
            else:
                problems.append(f"{row.origin}: {row.image!r} is not among the pictures. Fix or delete the row.")
    return [replace(picture, rows=tuple(rows[index].values())) for index, picture in enumerate(pictures)]


def _with_journals(root: Path, pictures: list[Picture], journals: list[Journal], problems: list[str]) -> list[Picture]:
    """Tie each picture to the first journal that covers it."""

    @cache
    def pts_in(folder: Path) -> dict[str, tuple[Path, ...]]:
        return _pts_by_stem(folder, [path.name for path in folder.glob("*")])

    result, real_root = [], root.resolve()
    for picture in pictures:
        place = real_root / picture.name
        covering = [
            (each, place.relative_to(each.pictures).as_posix())
            for each in journals
            if place.is_relative_to(each.pictures)
        ]
        if covering:
            journal, name = covering[0]
            beside = () if journal.in_place else picture.pts_files
            for other, other_name in covering[1:]:
                beside = tuple(path for path in beside if not (other.in_place and other.wrote(other_name, path)))
            stored = pts_in((journal.folder / name).parent)
            if picture.stem != picture.path.stem and picture.path.stem in stored:
                problems.append(_shared_stem(picture.path))
                continue
            files = stored.get(picture.stem, ())
            picture = replace(picture, pts_files=beside, journal=journal, journal_name=name, journal_files=files)
        result.append(picture)
    return result
