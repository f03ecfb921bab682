"""The faces of a picture: its boxes, given or found, and the labels that are on disk for it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np

from edge_align.data.annotations.records import Annotation, visibility_of
from edge_align.data.boxes import BOXES_FILE, BoxRow, same_face
from edge_align.data.detection import DEFAULT_FINDER, Finder
from edge_align.data.journal import Record, file_digest, pixel_digest
from edge_align.data.npz import NpzRow
from edge_align.data.pictures import DataSet, Picture
from edge_align.data.pts import face_suffix, labelled_points
from edge_align.errors import EdgeAlignError
from edge_align.parallel import in_threads
from edge_align.progress import progress
from edge_align.runtime.detector import MOST_DETECTIONS
from edge_align.runtime.face import IBUG_GROUPS, Pose
from edge_align.runtime.frames import box_around
from edge_align.runtime.framing import reframed

Result = TypeVar("Result")

_CHIN = range(6, 11)  # Of iBUG's 68 points.


@dataclass(frozen=True)
class Label:
    points: np.ndarray  # (landmarks, 2), in pixels from 0. A missing point is NaN.
    box: np.ndarray | None = None  # None where no box was given and the detector missed the face.
    file: Path | None = None
    teacher: str | None = None  # The teacher's identity, or None for the user's own label.
    terms: tuple[str, ...] = ()
    uncertainty: float = 0.0  # How far the teacher's two predictions lie apart, in % of the box's size.
    uncertain: bool = False  # Such a label is left out of training and scoring.
    visibility: np.ndarray | None = None  # (landmarks,): 1 in view, 0 occluded or turned away, NaN unknown.
    pose: Pose | None = None
    irises: np.ndarray | None = None  # These two are as a `Face` gives them.
    gaze: np.ndarray | None = None

    @property
    def some_box(self) -> np.ndarray:
        """The box, or else one around the points. That will do for training, but leaks the truth into a score."""
        return self.points_box if self.box is None else self.box

    @property
    def points_box(self) -> np.ndarray:
        return np.array(box_around(labelled_points(self.points)))

    @property
    def places_box(self) -> bool:
        """Whether the labelled points span the face, so that `points_box` frames it."""
        known = ~np.isnan(self.points[:, 0])
        if len(known) == 68:
            return bool(known[IBUG_GROUPS["brows"]].any() and known[_CHIN].any())
        return bool(known.mean() > 0.5)

    def face_among(self, boxes: Sequence[np.ndarray]) -> int | None:
        """Return the index of the box that frames this label's face, or None."""
        if self.places_box or not boxes:
            return same_face(self.points_box, boxes)
        # A few points do not show the face's size, so take the most central box that they lie in, or just outside.
        offsets = self._offsets(np.array(boxes))
        return int(offsets.argmin()) if offsets.min() < 0.7 else None

    def is_near(self, box: np.ndarray) -> bool:
        """Whether the box could be this label's, however it is framed."""
        return bool(self._offsets(box) < 1)

    def _offsets(self, boxes: np.ndarray) -> np.ndarray:
        """Return how far the points' centre is from each box's, as a share of its size."""
        return abs((np.nanmean(self.points, 0) - boxes[..., :2]) / boxes[..., 2:] - 0.5).max(-1)


def _read_label(picture: Picture, path: Path) -> Label:
    points, visibility = picture.read_pts(path)
    return Label(points, file=path, visibility=visibility)


def _row_label(row: NpzRow) -> Label:
    irises, gaze = row.optional("irises"), row.optional("gaze")
    return Label(row.points(), visibility=row.visibility(), pose=row.pose(), irises=irises, gaze=gaze)


class OpenPicture:
    """A decoded picture. Each member raises EdgeAlignError if the file behind it is bad."""

    def __init__(self, picture: Picture, finder: Finder = DEFAULT_FINDER) -> None:
        self.picture, self.finder = picture, finder
        sources = picture.rows, picture.pts_files, picture.annotations, picture.npz_rows, picture.journal_files
        if max(map(len, sources)) > MOST_DETECTIONS:
            raise EdgeAlignError(f"{picture.path} has over the limit of {MOST_DETECTIONS:,} faces. Cut it into parts.")
        self.image = picture.read()
        for each in picture.annotations:
            each.check_size(self.image.shape)

    @cached_property
    def boxes(self) -> list[np.ndarray]:
        """The given boxes, or else the detected ones. The caller must verify these, as one may be a weak detection."""
        return [self.given_box(row) for row in self.picture.rows] or self.finder.find(self.image)

    def confident_boxes(self) -> list[np.ndarray]:
        """Return the given boxes, or else the ones that `find_faces` finds."""
        return self.boxes if self.picture.rows else self.finder.find(self.image, accept_weak=False)

    def given_box(self, row: BoxRow) -> np.ndarray:
        return np.array(reframed(row.box(self.image.shape).tolist(), self.finder.framing, self.finder.rotation))

    @cached_property
    def digest(self) -> str:
        return self.picture.digest or file_digest(self.picture.path)

    @cached_property
    def record(self) -> Record | None:
        """The journal's record of this picture, or None if it has none or the picture has changed since."""
        journal = self.picture.journal
        record = journal.done.get(self.picture.journal_name) if journal else None
        return record if record and self._is_picture_of(record) else None

    def _is_picture_of(self, record: Record) -> bool:
        return record.file_digest == self.digest or record.pixel_digest == pixel_digest(self.image)

    @cached_property
    def labels(self) -> list[Label]:
        """The labels, each with its given or detected box where there is one."""
        return self.boxed_labels(search=True)

    def boxed_labels(self, search: bool) -> list[Label]:
        """Without `search`, no box comes from the detector, as is right for scoring or training one."""
        return [self._with_box(each, len(self.unboxed_labels) == 1, search) for each in self.unboxed_labels]

    @cached_property
    def unboxed_labels(self) -> list[Label]:
        """One label for each face: the first of a correction, a `.pts`, a label file's, an `.npz` row, a teacher's."""
        picture = self.picture
        stored = [label for path in picture.journal_files if (label := self._stored_label(path))]
        beside = [_read_label(picture, path) for path in picture.pts_files]
        annotated = [self._annotated_label(each) for each in picture.annotations if each.parts]
        rows = [_row_label(row) for row in picture.npz_rows]
        labels = [label for label in stored if label.teacher is None]
        for group in (beside, annotated, rows, [label for label in stored if label.teacher is not None]):
            taken = [label.points_box for label in labels]
            boxes = [label.points_box for label in group]
            replaced = {label.face_among(boxes) for label in labels if not label.places_box}
            labels += [each for at, each in enumerate(group) if at not in replaced and each.face_among(taken) is None]
        return labels

    def origin(self, label: Label) -> str:
        """Name one of this picture's labels in a message."""
        return str(label.file or f"the label of {self.picture.path}")

    def _annotated_label(self, face: Annotation) -> Label:
        marks, box = face.marks(), self.given_box(row) if (row := face.row) else None
        label = Label(marks[:, :2].astype(np.float32), visibility=visibility_of(marks))
        return replace(label, box=box) if box is not None and label.is_near(box) else label

    def _stored_label(self, path: Path) -> Label | None:
        assert self.picture.journal is not None
        own = _read_label(self.picture, path)
        if known := self.picture.journal.teacher_of(self.picture.journal_name, path.name, own.points, own.visibility):
            record, face = known
            box, terms = np.array(face.box), tuple(record.terms)
            label = Label(own.points, box, path, record.teacher, terms, face.doubt, face.doubtful)
            return label if self._is_picture_of(record) else None
        if self.record is None and self.picture.journal_name in self.picture.journal.done:
            raise EdgeAlignError(
                f"{path} was corrected for an earlier picture of that name than {self.picture.path}. "
                "Delete it, or if it still fits, rename both."
            )
        origin = self.picture.journal.origins.get((self.picture.journal_name, face_suffix(path.name)))
        if not (origin and self._is_picture_of(origin[0])):
            return own
        # A corrected label is the user's, but its box and the points that were left alone are still the teacher's.
        record, face = origin
        same = not self.picture.rows and own.face_among([box := np.array(face.box)]) is not None
        return replace(own, box=box if same else None, terms=tuple(record.terms))

    def _with_box(self, label: Label, alone: bool, search: bool) -> Label:
        low, high = np.nanmin(label.points, 0), np.nanmax(label.points, 0)
        if (high < 0).any() or (low >= self.image.shape[1::-1]).any():
            raise EdgeAlignError(
                f"{self.origin(label)} has its points off {self.picture.path}. Fix it or move it out of the folder."
            )
        if label.box is not None:
            return label
        if self.picture.rows:
            boxes = self.boxes
        elif label.places_box:
            boxes = self._boxes_near(label.points_box) if search else []
        else:  # It may be a teacher's label, cut down.
            journal = self.picture.journal
            boxes = (journal and journal.boxes.get(self.picture.journal_name)) or (self.boxes if search else [])
        paired = alone and len(self.picture.rows) == 1 and label.is_near(boxes[0])
        index = 0 if paired else label.face_among(boxes)
        if index is None and not label.places_box:
            raise EdgeAlignError(
                f"{self.origin(label)} has too few points to place a box. Draw one, or add it to {BOXES_FILE}."
            )
        terms = label.terms if self.picture.rows else (*label.terms, *self.finder.terms)
        return label if index is None else replace(label, box=boxes[index], terms=terms)

    def _boxes_near(self, box: np.ndarray) -> list[np.ndarray]:
        """Detect in a crop around a labelled face, which may be a small one in a large picture."""
        left, top = np.maximum(box[:2] - box[2:] / 2, 0).astype(int)
        right, bottom = np.maximum(box[:2] + 1.5 * box[2:], 0).astype(int) + 1
        found = self.finder.find(self.image[top : max(bottom, top + 1), left : max(right, left + 1)], search_side=240)
        return [each + np.array([left, top, 0, 0]) for each in found]


@dataclass
class Tally:
    """The pictures behind a result, and which of them could not be used."""

    pictures: int = 0
    no_face: list[str] = field(default_factory=list)
    unlabelled: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    scored_against_model: int = 0  # Faces whose truth was a teacher's uncorrected label.

    def add(self, other: "Tally") -> None:
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) + value)

    def why_so_few(self) -> str:
        """Return a sentence, with a leading space, to append to an error about too few faces."""
        causes = {"showed no face": self.no_face, "had no label": self.unlabelled, "were skipped": self.skipped}
        reasons = [f"{len(paths)} {cause} (first: {paths[0].rstrip('.')})" for cause, paths in causes.items() if paths]
        return f" Of {self.pictures} pictures, {'; '.join(reasons)}." if reasons else ""


def each_picture(
    data_sets: Iterable[DataSet],
    work: Callable[[OpenPicture], Result],
    tally: Tally,
    description: str,
    finder: Finder = DEFAULT_FINDER,
) -> Iterator[tuple[Picture, Result]]:
    """Run `work` on every picture in threads, in order. One that raises EdgeAlignError is tallied and skipped."""

    def attempt(picture: Picture) -> Result | EdgeAlignError:
        try:
            return work(OpenPicture(picture, finder))
        except EdgeAlignError as error:
            return error

    if finder is not DEFAULT_FINDER:
        _ = finder.model  # Load it now, so that a bad detector is not blamed on each picture.
    pictures = []
    for data in data_sets:
        pictures += data.pictures
        tally.skipped += data.problems
    tally.pictures += len(pictures)
    results = progress(in_threads(attempt, pictures), description, len(pictures))
    for result, picture in zip(results, pictures, strict=True):
        if isinstance(result, EdgeAlignError):
            named = picture.path.name in str(result) or f"{picture.stem}.pts" in str(result)
            tally.skipped.append(str(result) if named else f"{picture.path}: {result}")
        else:
            yield picture, result
