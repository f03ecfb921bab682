"""The faces that a benchmark runs over."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from edge_align.data.faces import OpenPicture, Tally, each_picture
from edge_align.data.images import in_colour, resample, to_grey
from edge_align.data.layout_300w import test_sets
from edge_align.data.pictures import thin_evenly
from edge_align.data.portraits import portraits, warped_portrait
from edge_align.data.schemes import IBUG_68
from edge_align.data.video.frame import upright
from edge_align.data.video.source import Video
from edge_align.errors import EdgeAlignError
from edge_align.evaluation.metrics import face_errors

PORTRAIT_FACES, PORTRAIT_FACE_SIZE, CLIP_FRAMES = 100, 150, 120


class Sample(NamedTuple):
    image: np.ndarray
    box: np.ndarray
    points: Any = None  # The true (landmarks, 2) points, NaN where one is missing, or None with no label.


@dataclass(frozen=True)
class FaceChoice:
    data: Sequence[Path] = ()  # With none, the faces are warps of a portrait.
    limit: int | None = None
    frame: tuple[int, int] | None = None  # The width and height of a frame to put each face in.
    colour: bool = False
    clip: Path | None = None  # To track through, in place of faces.
    rotation: int = 0  # What sets the clip's frames upright, as the runners track upright faces.

    def describe(self) -> str:
        names = self.clip.name if self.clip else ", ".join(path.resolve().name for path in self.data)
        source = names or f"warps of a portrait, {PORTRAIT_FACE_SIZE} pixels"
        framed = f", in {self.frame[0]} x {self.frame[1]} frames" if self.frame else ""
        return f"{source}{framed}, {'BGR' if self.colour else 'grey'}"


def chosen_faces(choice: FaceChoice, tally: Tally) -> Iterator[Sample]:
    """Yield each face at a random place in a frame of the chosen size, or else cropped to three times its box."""
    if choice.clip:
        yield from _from_clip(choice.clip, choice)
        return
    random, count = np.random.default_rng(0), choice.limit or PORTRAIT_FACES
    size: Any = (2 * PORTRAIT_FACE_SIZE,) * 2
    for image, box, truth in _from_data(choice, tally) if choice.data else warps(size, PORTRAIT_FACE_SIZE, count):
        if choice.frame:
            size = np.array(choice.frame)
            corner = np.round(box[:2] - random.random(2) * np.maximum(size - box[2:], 0)).astype(int)
        else:
            corner = np.maximum(box[:2] - box[2:], 0).astype(int)
            size = np.minimum(box[:2] + 2 * box[2:] + 1, image.shape[1::-1]).astype(int) - corner
        image = resample(in_colour(image) if choice.colour else to_grey(image), complex(*corner), 1, size, extend=True)
        yield Sample(image, box - np.append(corner, (0, 0)), None if truth is None else truth - corner)


def warps(size: tuple[int, int], face_size: float, count: int, seed: int = 0) -> Iterator[Sample]:
    """Yield BGR images of that (width, height), each a random warp of one portrait."""
    random, portrait = np.random.default_rng(seed), portraits()[0]
    return (Sample(*warped_portrait(portrait, size, face_size, random)) for _ in range(count))


@cache
def labelled(folder: Path, grey: bool = True) -> list[Sample]:
    """Return a labelled folder's faces, each with its whole picture. Every point must be labelled."""
    faces = [face for face in _from_data(FaceChoice([folder]), Tally()) if face.points is not None]
    if any(np.isnan(face.points).any() for face in faces):
        raise EdgeAlignError(f"{folder} has labels with missing points, and this benchmark needs all. Use `evaluate`.")
    return [face._replace(image=to_grey(face.image)) if grey else face for face in faces]


def errors(found: Sequence[Any], faces: Sequence[Any], normalisation: str = "inter-ocular") -> np.ndarray:
    """Return the error, in %, of the (68, 2) points found for each face, against its `points`."""
    truth = np.array([face.points for face in faces])
    if np.isnan(face_errors(truth, truth, IBUG_68)[normalisation]).any():
        raise EdgeAlignError(f"some labels lack the eye points that the {normalisation} error needs. Use `evaluate`.")
    return face_errors(np.array(found), truth, IBUG_68)[normalisation]


def _from_clip(clip: Path, choice: FaceChoice) -> Iterator[Sample]:
    """Yield the clip's first frames, scaled to fill the chosen size. Their boxes are placeholders."""
    for frame in islice(Video(clip.absolute()), choice.limit or CLIP_FRAMES):
        image = upright(frame.in_colour() if choice.colour else frame.pixels, choice.rotation)
        own = image.shape[1::-1]
        size = choice.frame or own
        step = np.divide(own, size).min()
        yield Sample(resample(image, (complex(*own) - step * complex(*size)) / 2, step, size), np.array([0, 0, 1, 1]))


def _from_data(choice: FaceChoice, tally: Tally) -> Iterator[Sample]:
    def work(opened: OpenPicture) -> tuple[list[Sample], int]:
        if not opened.picture.has_labels:
            return [Sample(opened.image, box) for box in opened.confident_boxes()], 0
        labels = [label for label in opened.labels if label.box is not None and not label.uncertain]
        taught = sum(label.teacher is not None for label in labels)
        return [Sample(opened.image, label.some_box, label.points) for label in labels], taught

    data_sets = [data for source in choice.data for data in test_sets(source).values()]
    thin_evenly(data_sets, choice.limit)
    for picture, (faces, taught) in each_picture(data_sets, work, tally, "Reading faces"):
        tally.no_face += [] if faces else [str(picture.path)]
        tally.scored_against_model += taught
        yield from faces
