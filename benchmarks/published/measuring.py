"""A model's error on 300W, its time, and its error as the faces are rolled."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from edge_align.benchmarks.suite.timing import median_seconds
from edge_align.data.faces import OpenPicture
from edge_align.data.pictures import find_pictures
from edge_align.data.schemes import IBUG_68
from edge_align.evaluation.metrics import usual_errors
from edge_align.runtime.aligner import Aligner
from edge_align.runtime.loading import load_aligner, model_path

ROLLS = 15, 30, 45, 60, 75, 90
_TIMED_FACES = 30

LabelledFace = tuple[np.ndarray, np.ndarray, np.ndarray]  # Image, box and points.


def table(data: Path, models: Sequence[str]) -> Iterator[str]:
    """Markdown rows."""
    common, challenging = (_faces(data / "300w" / part) for part in ("common", "challenging"))
    heading = ["Model", "common", "challenging", "full", *(f"{roll}°" for roll in ROLLS), "ms", "MB"]
    yield f"| {' | '.join(heading)} |"
    yield "|---" * len(heading) + "|"
    for model in models:
        aligner, full = load_aligner(model), common + challenging
        upright = errors_at_roll(aligner, full, 0)
        errors = [upright[: len(common)], upright[len(common) :], upright]
        errors += [errors_at_roll(aligner, full, roll) for roll in ROLLS]
        milliseconds = 1e3 * median_seconds(aligner.align, [face[:2] for face in common[:_TIMED_FACES]])
        cells = [*(each.mean() for each in errors), milliseconds, model_path(model).stat().st_size / 1e6]
        yield f"| `{aligner.card.name}` | {' | '.join(f'{cell:.2f}' for cell in cells)} |"


def errors_at_roll(aligner: Aligner, faces: Sequence[LabelledFace], degrees: float) -> np.ndarray:
    """Each picture is rotated about its box's centre, every other one anticlockwise, and the box stays as it was."""
    found, truth = [], []
    for index, (image, box, points) in enumerate(faces):
        rotation = cv2.getRotationMatrix2D((box[:2] + box[2:] / 2).tolist(), degrees * (-1) ** index, 1)
        rolled = cv2.warpAffine(image, rotation, image.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)
        found.append(aligner.align(rolled, box))
        truth.append(points @ rotation[:, :2].T + rotation[:, 2])
    return usual_errors(np.array(found), np.array(truth), IBUG_68)[1]


def _faces(folder: Path) -> list[LabelledFace]:
    opened = map(OpenPicture, find_pictures(folder).pictures)
    return [(each.image, label.some_box, label.points) for each in opened for label in each.labels]
