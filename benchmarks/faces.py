"""The faces that a benchmark runs over."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from edge_align.benchmarks.protocol import Face
from edge_align.data.faces import OpenPicture, Tally, each_picture
from edge_align.data.images import to_grey
from edge_align.data.layout_300w import test_sets
from edge_align.data.pictures import thin_evenly
from edge_align.data.portraits import portraits, warped_portrait
from edge_align.data.video.source import Video
from edge_align.evaluation.drawing import in_colour

PORTRAIT_FACES, PORTRAIT_FACE_SIZE, CLIP_FRAMES = 100, 150, 120
_MARGIN = 1.0  # Boxes' worth of picture kept on each side.

Labelled = tuple[np.ndarray, np.ndarray, np.ndarray | None]  # Image, box and, if known, true points.


@dataclass(frozen=True)
class FaceChoice:
    data: Sequence[Path] = ()
    limit: int | None = None
    frame: tuple[int, int] | None = None  # The width and height of a frame to put each face in.
    colour: bool = False
    clip: Path | None = None  # To track through, in place of faces.

    def describe(self) -> str:
        source = (
            self.clip.name
            if self.clip
            else (
                ", ".join(path.resolve().name for path in self.data)
                or f"warps of a portrait, {PORTRAIT_FACE_SIZE} pixels"
            )
        )
        framed = f", in {self.frame[0]} x {self.frame[1]} frames" if self.frame else ""
        return f"{source}{framed}, {'BGR' if self.colour else 'grey'}"


def chosen_faces(choice: FaceChoice, tally: Tally) -> Iterator[tuple[Face, np.ndarray | None]]:
    if choice.clip:
        yield from _from_clip(choice.clip, choice)
        return
    random = np.random.default_rng(0)
    for image, box, truth in (
        _from_data(choice, tally) if choice.data else _from_portrait(choice.limit or PORTRAIT_FACES)
    ):
        if choice.frame:
            size = np.array(choice.frame)
            corner = np.round(box[:2] - random.random(2) * np.maximum(size - box[2:], 0)).astype(int)
        else:
            corner = np.maximum(box[:2] - _MARGIN * box[2:], 0).astype(int)
            size = np.minimum(box[:2] + (1 + _MARGIN) * box[2:] + 1, image.shape[1::-1]).astype(int) - corner
        shift = np.column_stack([np.eye(2), -corner])
        image = in_colour(image) if choice.colour else to_grey(image)
        image = cv2.warpAffine(
            image, shift, tuple(size.tolist()), flags=cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE
        )
        yield (image, (*(box[:2] - corner), *box[2:])), None if truth is None else truth - corner


def _from_clip(clip: Path, choice: FaceChoice) -> Iterator[tuple[Face, None]]:
    """Its first frames, scaled to fill the chosen size."""
    for frame in islice(Video(clip.absolute()), choice.limit or CLIP_FRAMES):
        image, own = frame.in_colour() if choice.colour else frame.pixels, np.array(frame.pixels.shape[1::-1])
        size = np.array(choice.frame or own)
        scale = (size / own).max()
        yield (
            (
                cv2.warpAffine(
                    image, np.column_stack([np.eye(2) * scale, (size - scale * own) / 2]), tuple(size.tolist())
                ),
                (0, 0, 1, 1),
            ),
            None,
        )


def _from_portrait(count: int) -> Iterator[Labelled]:
    random, portrait = np.random.default_rng(0), portraits()[0]
    for _ in range(count):
        yield (*warped_portrait(portrait, (2 * PORTRAIT_FACE_SIZE,) * 2, PORTRAIT_FACE_SIZE, random), None)


def _from_data(choice: FaceChoice, tally: Tally) -> Iterator[Labelled]:
    taught: list[bool] = []

    def work(opened: OpenPicture) -> list[Labelled]:
        if not opened.picture.has_labels:
            return [(opened.image, box, None) for box in opened.confident_boxes()]
        labels = [label for label in opened.labels if label.box is not None and not label.doubtful]
        taught.extend(label.teacher is not None for label in labels)
        return [(opened.image, label.some_box, label.points) for label in labels]

    data_sets = [data for source in choice.data for data in test_sets(source).values()]
    thin_evenly(data_sets, choice.limit)
    for picture, faces in each_picture(data_sets, work, tally, "Reading faces"):
        tally.no_face += [] if faces else [str(picture.path)]
        yield from faces
    tally.scored_against_model += sum(taught)
