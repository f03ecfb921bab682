"""Reading labelled data sets into examples."""

from collections import Counter
from collections.abc import Callable, Container, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edge_align.data.faces import Label, OpenPicture, Tally, each_picture
from edge_align.data.layout_300w import training_set
from edge_align.data.pictures import Picture
from edge_align.errors import EdgeAlignError
from edge_align.training.examples import FOR_TREES, Example, Shrinking, make_example
from edge_align.training.provenance import terms_of

FEWEST_FACES = 10
PointsOf = Callable[[Label], np.ndarray]
_FEWEST_POINTS = 3  # Fewer are too few to place the missing ones.


class _Face(NamedTuple):
    example: Example
    origin: Path
    model_labelled: bool
    terms: tuple[str, ...]


class LabelledData:
    """The labelled faces of some data sets, without the uncertain ones, and what a model's card should say of them."""

    def __init__(
        self,
        sources: Sequence[Path],
        tally: Tally,
        how: Shrinking = FOR_TREES,
        landmarks: int | None = None,
        left_out: Container[Picture] = (),
        points_of: PointsOf = lambda label: label.points,
    ) -> None:
        """Without `landmarks`, the commonest number of points is taken to be the right one."""
        read = {source: _read(source, tally, how, left_out, points_of) for source in dict.fromkeys(sources)}
        found = [read[source] for source in sources]  # A source is repeated to raise its weight.
        counts = Counter(len(face.example.points) for faces in found for face in faces)
        landmarks = landmarks or (counts.most_common(1)[0][0] if counts else 0)
        self.examples: list[Example] = []
        self.descriptions: list[str] = []
        self.terms: dict[str, None] = {}
        for source, faces in zip(sources, found, strict=True):
            faults = [_fault(face.example.points, landmarks) for face in faces]
            tally.skipped += [
                f"{face.origin} {fault}. Fix it or move it." for face, fault in zip(faces, faults, strict=True) if fault
            ]
            faces = [face for face, fault in zip(faces, faults, strict=True) if not fault]
            if not faces:
                raise EdgeAlignError(f"{source} has no labelled face to learn from.{tally.why_so_few()}")
            self.examples += [face.example for face in faces]
            model_labelled = sum(face.model_labelled for face in faces)
            self.descriptions.append(
                f"{len(faces):,} faces from {source.resolve().name}"
                + (f", {model_labelled:,} of them model-labelled" if model_labelled else "")
            )
            self.terms |= dict.fromkeys(term for face in faces for term in face.terms)
        if len(self.examples) < FEWEST_FACES:
            raise too_few_faces(sources, len(self.examples), tally)


def _fault(points: np.ndarray, landmarks: int) -> str:
    """Say why a face cannot be learnt from, or nothing if it can."""
    if len(points) != landmarks:
        return f"has {len(points)} points, not {landmarks}"
    labelled = np.isfinite(points).all(1).sum()
    return f"has only {labelled} of its points labelled" if labelled < min(_FEWEST_POINTS, landmarks) else ""


def _read(source: Path, tally: Tally, how: Shrinking, left_out: Container[Picture], points_of: PointsOf) -> list[_Face]:
    def face(opened: OpenPicture, label: Label) -> _Face:
        example = make_example(opened.image, label.some_box, points_of(label), how, label.visibility)
        picture = opened.picture
        return _Face(example, label.file or picture.path, label.teacher is not None, terms_of(source, picture, label))

    def work(opened: OpenPicture) -> list[_Face]:
        return [face(opened, label) for label in opened.labels if not label.uncertain]

    faces, data = [], training_set(source)
    data.pictures = [picture for picture in data.pictures if picture not in left_out]
    for picture, found in each_picture([data], work, tally, f"Reading {source.name}"):
        faces += found
        tally.unlabelled += [] if found else [str(picture.path)]
    return faces


def too_few_faces(sources: Sequence[Path], count: int, tally: Tally, detail: str = "") -> EdgeAlignError:
    return EdgeAlignError(
        f"too few faces to learn from in {', '.join(map(str, sources))}: {count}, where at least {FEWEST_FACES} "
        f"are needed and a few hundred are better.{detail}{tally.why_so_few()}"
    )
