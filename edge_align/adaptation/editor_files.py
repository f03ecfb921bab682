"""Keeping an editor's files in a label folder in step with its `.pts` files, in both directions."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from edge_align.data.annotations.cvat import SKELETON_FILE, write_skeleton
from edge_align.data.annotations.formats import FORMATS, parse_annotations, read_content
from edge_align.data.annotations.records import Page, marks_of
from edge_align.data.edits import Edits, faces_in, label_files_in
from edge_align.data.faces import Label, OpenPicture
from edge_align.data.images import read_image
from edge_align.data.journal import Journal, content_digest
from edge_align.data.ledger import Entry, Ledger, Seen
from edge_align.data.merging import pair_up, same
from edge_align.data.moved_pictures import REPLACED
from edge_align.data.pictures import Picture
from edge_align.data.pts import labelled_points
from edge_align.errors import EdgeAlignError
from edge_align.files import path_from, write_atomically
from edge_align.runtime.frames import box_around

_NOT_XML = "\0-\x1f\ud800-\udfff\ufffe\uffff"
# dlib neither escapes nor unescapes names. Readers take a backslash for Windows' separator.
_UNWRITABLE = {"cvat": rf"[{_NOT_XML}\\]", "imglab": rf"[{_NOT_XML}\\&<>'\"]"}


def take_edits(journal: Journal) -> None:
    """Write what was changed in an editor into the `.pts` files. If this is interrupted, repeating it does no harm."""
    edits = Edits(journal)
    texts, journal.edited = journal.edited, {}
    for path, text in texts.items():
        if path.exists() and not journal.wrote(edits.pictures.get(path, ""), path):
            _keep_copy(journal.folder, path)
        path.unlink(missing_ok=True) if text is None else write_atomically(path, text.encode())
    if edits.any_read:
        edits.ledger.save(journal.folder)


def page_of(opened: OpenPicture, labels: Sequence[Label], format: str) -> Page | str:
    """Return what to write for the picture, or a line that says why the format cannot hold it."""
    picture, (height, width) = opened.picture, opened.image.shape[:2]
    try:
        if format == "imglab":
            read_image(picture.path, labelled_by_dlib=True)
    except EdgeAlignError:
        return f"{picture.path} has an EXIF rotation, which dlib ignores, so it has only .pts files."
    return Page(picture.name, (width, height), [(it.some_box, marks_of(it.points, it.visibility)) for it in labels])


def write_editor_files(
    journal: Journal, format: str, pictures: Sequence[Picture], made: Mapping[str, Page | str], problems: list[str]
) -> list[Path]:
    """Write what `page_of` made, by picture name, and return the files. One that is up to date is left alone."""
    folder, ledger = journal.folder, Ledger.read(journal.folder)
    if format == ledger.format == "pts":
        return []
    if ledger.others is None:
        ledger.others = list(label_files_in(folder)) if journal.holds_pictures else []
    problems += [each for each in made.values() if isinstance(each, str)]
    pages = {name: each for name, each in {**_kept_pages(ledger), **made}.items() if isinstance(each, Page)}
    counts = [len(marks) for page in pages.values() for _, marks in page.faces]
    ledger.format, ledger.landmarks = format, int(np.bincount(counts).argmax()) if counts else ledger.landmarks
    files = {} if format == "pts" else _by_file(journal, ledger, pictures, pages, problems)
    changes = dict(_changes(folder, ledger, files, problems))
    # The ledger goes first too, so that after an interruption the new files are known as ours, and as no edits.
    for name, (_, new) in changes.items():
        seen = ledger.files.setdefault(name, Seen())
        seen.written = seen.written or new.written
        for entry in new.images.values():
            history = ledger.history.setdefault(entry.picture, [])
            history += [face for face in entry.faces if not any(np.array_equal(face, old, True) for old in history)]
    ledger.save(folder)
    for name in [name for name, seen in ledger.files.items() if seen.written and name not in files]:
        if _may_replace(folder, name, ledger.files[name], problems):
            (folder / name).unlink(missing_ok=True)
            del ledger.files[name]
    for name, (content, new) in changes.items():
        if _may_replace(folder, name, ledger.files[name], problems):
            write_atomically(folder / name, content)
            ledger.files[name] = new
    ledger.save(folder)
    if format == "cvat" and counts and (changes or not (folder / SKELETON_FILE).exists()):
        written = [page for some in files.values() for page in some.values()]
        write_atomically(folder / SKELETON_FILE, write_skeleton(written, ledger.landmarks))
    return [folder / name for name in files]


def _kept_pages(ledger: Ledger) -> dict[str, Page]:
    """Return the pages as they were, for pictures that this run skipped: their faces may be half done."""
    return {
        each.picture: Page("", each.size, [(np.array(box_around(labelled_points(it[:, :2]))), it) for it in each.faces])
        for seen in ledger.files.values()
        for each in seen.images.values()
        if each.size
    }


def _by_file(
    journal: Journal, ledger: Ledger, pictures: Sequence[Picture], pages: Mapping[str, Page], problems: list[str]
) -> dict[str, dict[str, Page]]:
    """Sort the pages into files, and name each picture as its file must."""
    format, folder, files = FORMATS[ledger.format], journal.folder.resolve(), dict[str, dict[str, Page]]()
    for picture in (each for each in pictures if each.name in pages):
        name = format.file or str(PurePosixPath(picture.name).with_name(f"{picture.stem}.json"))
        image, page = picture.name, pages[picture.name]
        if format.relative_to_file:
            image = path_from((folder / name).parent, journal.pictures / image)
        if re.search(_UNWRITABLE.get(ledger.format, r"\\"), image):
            problems.append(f"{picture.path} has a name that {ledger.format} cannot hold, so it has only .pts files.")
        elif any(len(marks) != ledger.landmarks for _, marks in page.faces):
            problems.append(f"{picture.path} has a face without {ledger.landmarks} points, so it has only .pts files.")
        else:
            files.setdefault(name, {})[picture.name] = page._replace(image=image)
    return files


def _changes(
    folder: Path, ledger: Ledger, files: Mapping[str, Mapping[str, Page]], problems: list[str]
) -> Iterator[tuple[str, tuple[bytes, Seen]]]:
    """Yield the content and the record of each file that does not yet hold its pages."""
    names, others = tuple(map(str, range(ledger.landmarks))), set(ledger.others or ())
    for name, pages in files.items():
        content, path = FORMATS[ledger.format].write(list(pages.values()), ledger.landmarks), folder / name
        seen, digest = ledger.files.get(name, Seen()), content_digest(content)
        if digest == seen.digest:
            continue
        document = parse_annotations(content, path)  # What is recorded is what the format can hold.
        assert document is not None
        images = {it.image: Entry(key, faces_in(document, it.image, names), it.size) for key, it in pages.items()}
        if images.keys() == seen.images.keys() and all(_holds(seen.images[key], images[key]) for key in images):
            continue
        if seen.digest or seen.written or not path.exists():
            yield name, (content, Seen(images, digest, digest))
        elif name not in others or FORMATS[ledger.format].file:
            problems.append(f"{path} is yours, so it is not brought up to date. Move it away, and run this again.")


def _holds(old: Entry, new: Entry) -> bool:
    pairs = pair_up(old.faces, new.faces)
    all_paired = old.picture == new.picture and len(pairs) == len(old.faces) == len(new.faces)
    return all_paired and all(same(old.faces[first], new.faces[second]) for first, second in pairs.items())


def _may_replace(folder: Path, name: str, seen: Seen, problems: list[str]) -> bool:
    """Whether all the file's edits have been taken. It may hold more than we read, so an editor's version is copied."""
    if not (path := folder / name).exists():
        return True
    digest = content_digest(read_content(path))
    if digest != seen.digest:
        problems.append(f"{path} is not brought up to date, as some of its edits have not been taken.")
    elif digest != seen.written:
        _keep_copy(folder, path)
    return digest == seen.digest


def _keep_copy(folder: Path, path: Path) -> None:
    content = path.read_bytes()
    write_atomically(folder / REPLACED / "edited" / content_digest(content) / path.name, content)
