"""Having the teacher label the faces that have no label yet, in memory or into a folder."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

import numpy as np

from edge_align.adaptation.editor_files import page_of, take_edits, write_editor_files
from edge_align.adaptation.frame_selection import ClipOptions, find_videos
from edge_align.adaptation.frame_storage import clip_record, part_of_clip, write_frames
from edge_align.adaptation.teacher import Teacher
from edge_align.adaptation.worth_correcting import Candidate, Suggestion, candidate, worth_correcting
from edge_align.data.annotations.records import Page
from edge_align.data.boxes import same_face
from edge_align.data.faces import Label, OpenPicture, Tally, each_picture
from edge_align.data.journal import Journal, Record, Written, finish_renaming, pixel_digest, points_digest
from edge_align.data.ledger import Ledger
from edge_align.data.pictures import VIDEO_FRAMES, DataSet, Picture, find_pictures
from edge_align.data.pts import face_suffix, format_pts, parse_pts
from edge_align.errors import EdgeAlignError
from edge_align.evaluation.sheets import Thumbnail, thumbnail, write_contact_sheets
from edge_align.files import check_output, write_atomically

_FOUND = "found by"


def _given_boxes(opened: OpenPicture) -> list[list[str]]:
    """Return the picture's rows of boxes.csv or, if it has none, any options that change how faces are found."""
    rows, choices = [list(row.fields) for row in opened.picture.rows], opened.finder.choices
    return rows or ([[_FOUND, *choices]] if choices else [])


def _already_labelled(opened: OpenPicture, by: Teacher, or_any: bool = False) -> bool:
    """Whether a label folder has dealt with this picture and these boxes, by that teacher or by any."""
    picture, record = opened.picture, opened.record
    if record is None or picture.journal is None or picture.journal.interrupted(picture.journal_name):
        return False
    wanted = _given_boxes(opened)
    # Only options that are given call for a new search.
    same_boxes = record.given_boxes == wanted or (not wanted and record.given_boxes[0][0] == _FOUND)
    if record.teacher == by.identity:
        return same_boxes
    # Another search is no reason to replace another teacher's labels, and with them their terms.
    return or_any and (same_boxes or not picture.rows)


def _rejected(opened: OpenPicture) -> list[Written]:
    """Return the faces whose `.pts` the user deleted."""
    present = {face_suffix(path.name) for path in opened.picture.journal_files}
    return [face for face in opened.record.faces if face_suffix(face.file) not in present] if opened.record else []


def _terms(opened: OpenPicture, teacher: Teacher) -> tuple[str, ...]:
    """A student learns from a label's box as well as its points, so a box that we found brings the detector's terms."""
    path = opened.picture.path
    found, clip = not opened.picture.rows or part_of_clip(path), clip_record(path)
    of_boxes = clip.terms if clip else opened.finder.terms if found else ()
    # Frames that an early release chose keep their boxes, and only the journal knows on what terms.
    earlier = opened.record.terms if opened.record and part_of_clip(path) and not clip else ()
    return tuple(dict.fromkeys((*teacher.terms, *of_boxes, *earlier)))


def _label_afresh(opened: OpenPicture, teacher: Teacher) -> list[Label]:
    own = [label for label in opened.labels if label.teacher is None]
    taken = [label.some_box for label in own] + [np.array(face.box) for face in _rejected(opened)]
    fresh = [teacher.label(opened.image, box) for box in opened.boxes if same_face(box, taken) is None]
    return own + [replace(label, terms=_terms(opened, teacher)) for label in fresh]


def set_upright(opened: OpenPicture, rotation: int) -> int:
    """Rotate the picture's finder, and return the rotation that the picture needs. Video frames are stored upright."""
    if not rotation or part_of_clip(opened.picture.path):
        return 0
    opened.finder = replace(opened.finder, rotation=rotation)
    return rotation


def label_picture(opened: OpenPicture, teacher: Teacher | None, keep_other_teachers: bool) -> list[Label]:
    """Return the labels on disk, and the teacher's for any other faces."""
    if teacher is None or _already_labelled(opened, teacher, keep_other_teachers):
        return opened.labels
    return _label_afresh(opened, teacher)


@dataclass
class LabelReport:
    out: str
    tally: Tally = field(default_factory=Tally)
    labelled_now: int = 0
    labelled_before: int = 0
    own: int = 0
    doubtful: list[str] = field(default_factory=list)
    contact_sheets: list[str] = field(default_factory=list)
    format: str = "pts"
    editor_files: list[str] = field(default_factory=list)
    worth_correcting: list[Suggestion] = field(default_factory=list)


def label_folder(
    source: Path, out: Path, teacher: Teacher, options: ClipOptions | None = None, format: str | None = None
) -> LabelReport:
    """Write a `.pts` for each face, and contact sheets. What a user wrote, changed or deleted in `out` stays so.

    `source` is a video, or a folder of pictures and videos. The frames chosen from videos are written into `out`.
    `format` adds an editor's files, and by default is the one that `out` has.
    """
    options, report, frames = options or ClipOptions(), LabelReport(str(out)), out / VIDEO_FRAMES
    videos = find_videos(source, options.raw)
    options.check_used(videos)
    if source.is_file() and not videos:
        raise EdgeAlignError(f"{source} is a file. Name a folder of pictures, or a video; for a raw dump, give --raw.")
    for folder in (out, frames):
        finish_renaming(folder)
        if videos and Journal.is_in(folder):  # Now, as frames may be set aside with their `.pts` files.
            take_edits(Journal.read(folder))
    report.format = format or Ledger.read(out if Journal.is_in(out) else frames).format
    if Journal.is_in(source) and Journal.read(source).pictures != source.resolve():
        raise EdgeAlignError(f"{source} holds labels. Name the folder of pictures, and give this one as --out.")
    # An empty folder is refused before anything is written.
    data = DataSet(source, []) if source in videos else find_pictures(source, videos=videos)
    check_output(out / "contact-sheet.jpg")
    write_frames(videos, frames, options.tracking_with([teacher.model], teacher.terms), report.tally)
    has_frames, within = bool(videos) and frames.is_dir(), frames.resolve().is_relative_to(source.resolve())
    candidates = []
    if data.pictures or (has_frames and within):
        candidates += _label_pictures(source, out, teacher, options, report, videos)
    else:
        report.tally.skipped += data.problems
    if has_frames and not within:
        candidates += _label_pictures(frames, frames, teacher, options, report)
    if not report.contact_sheets:
        raise EdgeAlignError(f"{source} gave no face to label.{report.tally.why_so_few()}")
    report.worth_correcting = worth_correcting(candidates)
    return report


def _label_pictures(
    folder: Path, out: Path, teacher: Teacher, options: ClipOptions, report: LabelReport, videos: Sequence[Path] = ()
) -> list[Candidate]:
    take_edits(journal := Journal.open(out, folder))
    data = find_pictures(folder, journal, videos)
    if data.label_index and data.label_index.move_labels():
        data = find_pictures(folder, journal := Journal.read(out), videos)

    def work(opened: OpenPicture) -> tuple[list[Label], list[tuple[Thumbnail, Candidate]], Page | str, Record | None]:
        record, upright = None, replace(teacher, rotation=set_upright(opened, options.picture_rotation))
        if _already_labelled(opened, teacher):
            labels = opened.labels
        else:
            labels, record = _plan_files(opened, _label_afresh(opened, upright), teacher)
        faces = [(thumbnail(opened, label), candidate(opened, label)) for label in labels]
        return labels, faces, page_of(opened, labels, report.format), record

    thumbnails, candidates, pages = list[Thumbnail](), list[Candidate](), {}
    for picture, (labels, faces, page, record) in each_picture([data], work, report.tally, "Labelling", options.finder):
        if record is not None:
            _write(journal, picture, record, labels)
        model_labels = [label for label in labels if label.teacher is not None]
        report.labelled_now += len(model_labels) if record else 0
        report.labelled_before += 0 if record else len(model_labels)
        report.own += len(labels) - len(model_labels)
        report.doubtful += [str(label.file) for label in model_labels if label.uncertain]
        if not labels and not journal.done[picture.journal_name].faces:
            report.tally.no_face.append(str(picture.path))
        thumbnails += [small for small, _ in faces]
        candidates += [each for _, each in faces]
        pages[picture.name] = page
    report.editor_files += map(
        str, write_editor_files(journal, report.format, data.pictures, pages, report.tally.skipped)
    )
    report.contact_sheets += [str(path) for path in write_contact_sheets(thumbnails, out)] if thumbnails else []
    return candidates


def _plan_files(opened: OpenPicture, labels: list[Label], teacher: Teacher) -> tuple[list[Label], Record]:
    """Give each new label a file that no user's label has, and a record of it."""
    picture = opened.picture
    assert picture.journal is not None
    folder = (picture.journal.folder / picture.journal_name).parent
    rejected = _rejected(opened)
    taken = {
        path.name.lower() for path in picture.journal_files if not picture.journal.wrote(picture.journal_name, path)
    }
    taken |= {path.name.lower() for path in picture.pts_files} | {face.file.lower() for face in rejected}
    names = (name for face in count() if (name := picture.pts_name(face)).lower() not in taken)
    planned = [label if label.teacher is None else replace(label, file=folder / next(names)) for label in labels]
    faces = [
        Written(
            label.file.name,
            points_digest(parse_pts(format_pts(label.points), "")),
            label.some_box.tolist(),
            label.uncertainty,
            label.uncertain,
        )
        for label in planned
        if label.teacher is not None and label.file is not None
    ]
    # A corrected face stays on record, so that deleting its file rejects it, and so that a rename can be followed.
    own = {
        face_suffix(each.file.name)
        for each in labels
        if not each.teacher and each.file and each.file in picture.journal_files
    }
    corrected = [face for face in opened.record.faces if face_suffix(face.file) in own] if opened.record else []
    record = Record(
        picture.journal_name,
        opened.digest,
        pixel_digest(opened.image),
        _given_boxes(opened),
        teacher.identity,
        list(_terms(opened, teacher)),
        faces + corrected + rejected,
    )
    return planned, record


def _write(journal: Journal, picture: Picture, record: Record, labels: list[Label]) -> None:
    journal.begin(record)
    fresh = {label.file: label.points for label in labels if label.teacher is not None and label.file is not None}
    for path in {*picture.journal_files, *fresh}:
        # Asked again now, as a user may be correcting files while labelling runs.
        if not path.exists() or journal.wrote(picture.journal_name, path):
            if path in fresh:
                write_atomically(path, format_pts(fresh[path]).encode())
            else:
                path.unlink(missing_ok=True)
    journal.finish(record)
