"""Finding the pictures of a data set, and the boxes and labels that go with each. Nothing is decoded here."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from edge_align.data.boxes import BOXES_FILE, BoxRow, read_boxes
from edge_align.data.images import IMAGE_SUFFIXES
from edge_align.data.imglab import Annotation, read_imglab
from edge_align.data.journal import Journal
from edge_align.errors import EdgeAlignError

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
    journal_files: tuple[Path, ...] = ()  # Its `.pts` files in the journal's folder.

    @property
    def journal_name(self) -> str:
        assert self.journal is not None
        return (self.path.parent.resolve() / self.path.name).relative_to(self.journal.pictures).as_posix()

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


def find_pictures(source: Path, journal: Journal | None = None) -> DataSet:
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
        else:
            data = _from_folder(source, journal)
    elif source.suffix.lower() == ".xml":
        data = _from_imglab(source)
    else:
        data = _from_file(source)
    if not data.pictures:
        reason = data.problems[0] if data.problems else f"Pictures end in {', '.join(IMAGE_SUFFIXES)}."
        raise EdgeAlignError(f"{source} holds no pictures. {reason}")
    return data


def thin_evenly(data_sets: list[DataSet], limit: int | None) -> None:
    """Keep at most `limit` pictures in all, at even steps."""
    total, passed = sum(len(data.pictures) for data in data_sets), 0
    if limit is not None and limit < total:
        chosen = {index * total // limit for index in range(limit)}
        for data in data_sets:
            pictures = data.pictures
            data.pictures = [picture for index, picture in enumerate(pictures, passed) if index in chosen]
            passed += len(pictures)


def _from_file(path: Path) -> DataSet:
    names = [entry.name for entry in path.parent.iterdir()]
    picture = Picture(path, path.name, path.stem, pts_files=_pts_by_stem(path.parent, names).get(path.stem, ()))
    return DataSet(path, _with_boxes([picture], _boxes_files(path.parent, names), []))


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
    data, journals, boxes_files = DataSet(root, []), [journal] if journal else [], []
    for folder, names in _walk(root, data.problems):
        if Journal.is_in(folder):
            journals.append(Journal.read(folder))
        boxes_files += _boxes_files(folder, names)
        data.pictures += _pictures_in(root, folder, names, data.problems)
    data.pictures = _with_journals(_with_boxes(data.pictures, boxes_files, data.problems), journals)
    return data


def _walk(root: Path, problems: list[str]) -> Iterator[tuple[Path, list[str]]]:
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
            problems.append(f"{path} shares {path.stem}.pts with another picture. Rename that file to {stem}.pts.")
        else:
            yield Picture(path, path.relative_to(root).as_posix(), stem, pts_files=pts.get(stem, ()))


def _pts_by_stem(folder: Path, names: list[str]) -> dict[str, tuple[Path, ...]]:
    found: dict[str, tuple[Path, ...]] = defaultdict(tuple)
    for name in sorted(names, key=lambda name: (len(name), name)):
        if match := _PTS_NAME.fullmatch(name):
            found[match[1]] += (folder / name,)
    return dict(found)


def _boxes_files(folder: Path, names: list[str]) -> list[Path]:
    return [folder / name for name in names if name.lower() == BOXES_FILE]


def _with_boxes(pictures: list[Picture], boxes_files: list[Path], problems: list[str]) -> list[Picture]:
    exact = {os.path.abspath(picture.path): index for index, picture in enumerate(pictures)}  # noqa: PTH100
    any_case = {path.lower(): index for path, index in exact.items()}
    rows: dict[int, dict[tuple[str, ...], BoxRow]] = defaultdict(dict)
    for boxes_file in boxes_files:
        for row in read_boxes(boxes_file):
            path = os.path.abspath(boxes_file.parent / row.image)  # noqa: PTH100
            if (index := exact.get(path, any_case.get(path.lower()))) is not None:
                rows[index].setdefault(row.fields, row)
            else:
                problems.append(f"{row.origin}: {row.image!r} is not among the pictures. Fix or delete the row.")
    return [replace(picture, rows=tuple(rows[index].values())) for index, picture in enumerate(pictures)]


def _with_journals(pictures: list[Picture], journals: list[Journal]) -> list[Picture]:
    places: dict[Path, tuple[Journal | None, dict[str, tuple[Path, ...]]]] = {}
    for folder in {picture.path.parent for picture in pictures}:
        real = folder.resolve()
        journal = next((each for each in journals if real.is_relative_to(each.pictures)), None)
        labels = journal.folder / real.relative_to(journal.pictures) if journal else None
        places[folder] = journal, _pts_by_stem(labels, [path.name for path in labels.glob("*")]) if labels else {}
    result = []
    for picture in pictures:
        journal, pts = places[picture.path.parent]
        in_place = journal is not None and journal.folder.resolve() == journal.pictures
        beside = () if in_place else picture.pts_files
        result.append(replace(picture, pts_files=beside, journal=journal, journal_files=pts.get(picture.stem, ())))
    return result
