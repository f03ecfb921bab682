"""Sheets of faces for a person to review: the teacher's labels, and a student before and after."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from edge_align.data.faces import Label, OpenPicture
from edge_align.data.images import write_image
from edge_align.data.schemes import Scheme, recognise_scheme
from edge_align.evaluation.drawing import BLUE, GREEN, ORANGE, face_tile, grid
from edge_align.evaluation.metrics import usual_errors
from edge_align.evaluation.scoring import Answers

_SHEET_COLUMNS, _SHEET_FACES = 10, 200
_COMPARED_FACES = 7


class Thumbnail(NamedTuple):
    uncertainty: float
    jpeg: np.ndarray


def thumbnail(opened: OpenPicture, label: Label) -> Thumbnail:
    if label.teacher is None:
        verdict, colour = "yours", BLUE
    else:
        verdict, colour = f"{'CHECK ' * label.uncertain}{label.uncertainty:.1f}", ORANGE if label.uncertain else GREEN
    name = Path(opened.picture.name).with_name(label.file.stem if label.file else opened.picture.stem).as_posix()
    caption = f"{verdict}  {name[len(verdict) - 26 :]}"
    tile = face_tile(opened.image, label.some_box, label.points, recognise_scheme(label.points[None]), colour, caption)
    return Thumbnail(label.uncertainty, cv2.imencode(".jpg", tile, [cv2.IMWRITE_JPEG_QUALITY, 90])[1])


def write_contact_sheets(thumbnails: Sequence[Thumbnail], folder: Path) -> list[Path]:
    """Write the sheets, most uncertain faces first, delete those that an earlier run left, and return the paths."""
    ordered = sorted(thumbnails, key=lambda each: -each.uncertainty)
    paths = []
    for page, start in enumerate(range(0, len(ordered), _SHEET_FACES), 1):
        tiles = [np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR)) for _, jpeg in ordered[start : start + _SHEET_FACES]]
        paths.append(folder / ("contact-sheet.jpg" if page == 1 else f"contact-sheet-{page}.jpg"))
        write_image(paths[-1], grid(tiles, _SHEET_COLUMNS))
    for outdated in set(folder.glob("contact-sheet-*.jpg")) - set(paths):
        if outdated.stem.removeprefix("contact-sheet-").isdigit():
            outdated.unlink()
    return paths


def write_before_after(answers: Answers, scheme: Scheme, truth_name: str, path: Path) -> None:
    """Draw faces at even steps from the old student's worst to its best, so that the choice flatters neither model."""
    before, after = (usual_errors(each, answers.truth, scheme)[1] for each in answers.predicted[:2])
    ranks = np.unique(np.linspace(0, len(before) - 1, _COMPARED_FACES).round().astype(int))
    columns = []
    for face in np.argsort(-before)[ranks]:
        image, box = answers.pictures[face].read(), answers.labels[face].some_box
        rows = [
            (answers.predicted[0, face], ORANGE, f"before: error {before[face]:.1f}"),
            (answers.predicted[1, face], GREEN, f"after: error {after[face]:.1f}"),
            (answers.labels[face].points, BLUE, truth_name),
        ]
        columns.append(
            np.vstack([face_tile(image, box, points, scheme, colour, text) for points, colour, text in rows])
        )
    write_image(path, np.hstack(columns))
