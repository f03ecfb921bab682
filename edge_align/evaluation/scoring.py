"""Running models over labelled faces."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from edge_align.data.detection import DEFAULT_FINDER, Finder
from edge_align.data.faces import Label, OpenPicture, Tally, each_picture
from edge_align.data.pictures import DataSet, Picture
from edge_align.errors import EdgeAlignError

Predictor = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Answers:
    """Several models' predictions for some labelled faces. Every field has an entry for each face."""

    pictures: list[Picture]
    labels: list[Label]
    predicted: np.ndarray  # (models, faces, landmarks, columns): x, y, and whatever else the predictors give.

    @property
    def truth(self) -> np.ndarray:
        return np.array([label.points for label in self.labels])


def check_landmarks(opened: OpenPicture, label: Label, landmarks: int) -> None:
    if len(label.points) != landmarks:
        raise EdgeAlignError(
            f"{opened.origin(label)} has {len(label.points)} points, but the model has {landmarks}. Fix it or move it."
        )


def scorable_labels(opened: OpenPicture, landmarks: int) -> list[Label]:
    labels = [label for label in opened.labels if not label.uncertain]
    for label in labels:
        check_landmarks(opened, label, landmarks)
    return labels


def answer_labelled(
    data: DataSet, predictors: Sequence[Predictor], landmarks: int, tally: Tally, finder: Finder = DEFAULT_FINDER
) -> Answers:
    """Run each predictor from each labelled face's given or detected box. A face with neither is only tallied."""

    def work(opened: OpenPicture) -> tuple[list[Label], list[tuple[Label, list[np.ndarray]]]]:
        labels = scorable_labels(opened, landmarks)
        boxed = [(label, label.box) for label in labels if label.box is not None]
        return labels, [(label, [each(opened.image, box) for each in predictors]) for label, box in boxed]

    pictures, faces = [], []
    for picture, (labels, found) in each_picture([data], work, tally, f"Scoring {data.name}", finder):
        if not labels:
            tally.unlabelled.append(str(picture.path))
        elif len(found) < len(labels):
            tally.no_face.append(str(picture.path))
        tally.scored_against_model += sum(label.teacher is not None for label in labels)
        pictures += [picture] * len(found)
        faces += found
    if not faces:
        raise EdgeAlignError(f"{data.source} has no labelled face with a box to score.{tally.why_so_few()}")
    scored, predicted = zip(*faces, strict=True)
    return Answers(pictures, list(scored), np.array(predicted).swapaxes(0, 1))
