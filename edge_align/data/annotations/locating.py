"""From label files to the paths of their pictures, and to one order of landmarks for them all."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from edge_align.data.annotations.formats import FORMAT_NAMES, parse_annotations, read_content
from edge_align.data.annotations.records import Annotation, Document, in_order
from edge_align.data.images import IMAGE_SUFFIXES
from edge_align.errors import EdgeAlignError

# COCO, CVAT and WFLW do not say which folder their names start from. These are tried in turn, from the file's.
_ROOTS = ((), ("*/", "images/*/"), ("..", "../*/", "../images/*/", "../../WFLW_images"))
_SAMPLED_NAMES = 20
_IBUG_NAMES = tuple(map(str, range(68)))

Located = tuple[Path, str, list[Annotation]]  # A picture's path, its name in the file, and its faces.


def read_file(path: Path) -> list[Located]:
    return list(_located({path: _read(path)}))


def read_found(paths: Sequence[Path], problems: list[str]) -> list[Located]:
    """Read the files that lie among a folder's pictures. One that is bad is added to `problems`."""
    each_picture, whole_sets = {}, defaultdict(list)
    for path in paths:
        try:
            document = _read(path)
            if document.format == "labelme":
                each_picture[path] = document
            else:
                whole_sets[path.parent].append((path, list(_located({path: document}))))
        except EdgeAlignError as error:
            problems.append(str(error))
    found = list(_located(each_picture))
    for files in whole_sets.values():
        if len(files) == 1:
            found += files[0][1]
        else:  # They are likely to be a training set and a test set, which must not be mixed.
            problems += [f"{path} is one of several label files in its folder. Name it to use it." for path, _ in files]
    return found


def _read(path: Path) -> Document:
    document = parse_annotations(read_content(path), path)
    if document is None:
        raise EdgeAlignError(f"{path} is not a picture, nor {FORMAT_NAMES}.")
    if not any(document.images.values()):
        raise EdgeAlignError(f'{path} marks no face. Draw points, or a box that is labelled "face".')
    if document.format == "labelme":
        stated = labelme_picture(path, *document.images)
        namesake = stated.parent / f"{path.stem}{stated.suffix}"
        if is_file(stated) and is_file(namesake) and not namesake.samefile(stated):  # As after renumbering both.
            raise EdgeAlignError(f"{path} names {stated.name}, but may be for {namesake.name}. Make its names agree.")
    return document


def landmark_names(documents: Sequence[Document]) -> tuple[str, ...]:
    if documents[0].names:
        return documents[0].names
    faces = [face for document in documents for faces in document.images.values() for face in faces if face.parts]
    sets = Counter(frozenset(part.name for part in face.parts) for face in faces)
    names, usual = in_order(frozenset[str]().union(*sets)), max(sets, key=sets.__getitem__, default=frozenset())
    # Where most faces are whole, another's extra point is a slip that must spoil only that face.
    if 2 * sets[usual] > len(faces) and (usual == set(_IBUG_NAMES) or all(face.by_order for face in faces)):
        return in_order(usual)
    numbers = tuple(filter(str.isdecimal, names))
    if documents[0].format == "imglab" or 2 * len(numbers) <= len(names):
        return names
    # Numbers with gaps are a few of iBUG's. A stray name among numbers is refused in its own face.
    counted = numbers in (tuple(map(str, range(first, first + len(numbers)))) for first in (0, 1))
    return _IBUG_NAMES if not counted and set(numbers) <= set(_IBUG_NAMES) else numbers


def _located(documents: Mapping[Path, Document]) -> Iterator[Located]:
    names = landmark_names(list(documents.values())) if documents else ()
    for path, document in documents.items():
        for image, place in _places(path, document).items():
            yield place, image, [replace(face, names=names) for face in document.images[image]]


def _places(path: Path, document: Document) -> dict[str, Path]:
    """Return the path of each picture that has a face."""
    marked = [image for image, faces in document.images.items() if faces]
    if document.format == "labelme":
        return {image: labelme_picture(path, image) for image in marked}
    subsets = defaultdict(list)
    for image in document.images:
        subsets[document.subsets.get(image)].append(image)
    roots = {
        subset: path.parent if document.format == "imglab" else _root(path, subsets[subset])
        for subset in dict.fromkeys(map(document.subsets.get, marked))
    }
    return {image: _picture(roots[document.subsets.get(image)], image) for image in marked}


def labelme_picture(path: Path, image: str) -> Path:
    """The picture is where the file says, or else beside it: the two are often moved or renamed together."""
    name = PurePosixPath(image)
    places = (path.parent / image, path.parent / name.name, path.parent / f"{path.stem}{name.suffix}")
    return next(filter(is_file, places), places[0])


def _picture(root: Path, image: str) -> Path:
    """CVAT lists a video's frames without their suffix."""
    suffixes = () if PurePosixPath(image).suffix else (*IMAGE_SUFFIXES, *map(str.upper, IMAGE_SUFFIXES))
    return next(filter(is_file, (root / f"{image}{suffix}" for suffix in suffixes)), root / image)


def is_file(path: Path) -> bool:
    """A name from a label file may be longer than the system allows."""
    try:
        return path.is_file()
    except OSError:
        return False


def _root(path: Path, images: list[str]) -> Path:
    sample = images[:: len(images) // _SAMPLED_NAMES + 1]
    for patterns in _ROOTS:
        found = [root for each in patterns for root in path.parent.glob(each)] if patterns else [path.parent]
        roots = (Path(os.path.abspath(each)) for each in found)  # noqa: PTH100
        counts = {root: sum(is_file(_picture(root, name)) for name in sample) for root in roots}
        # A few missing pictures must not decide between folders that use the same names, as video frames do.
        least = max(counts.values(), default=0) / 2
        likely = sorted(root for root in counts if counts[root] > least)
        best = [root for root in likely if root.name in (path.stem, *re.split(r"[\W_]+", path.stem))] or likely
        if len(best) == 1:
            return best[0] if patterns else path.parent
        if best:
            break
    where = f"is in both {best[0]} and {best[1]}" if best else "is in no folder near it"
    raise EdgeAlignError(f"{path} names {sample[0]}, which {where}. Put the file in its pictures' folder.")
