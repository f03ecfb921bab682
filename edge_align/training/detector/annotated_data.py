"""Reading data sets into the detector's scenes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from edge_align.data.faces import OpenPicture, Tally, each_picture
from edge_align.data.heads import MarkedFaces
from edge_align.data.layout_300w import training_set
from edge_align.errors import EdgeAlignError
from edge_align.runtime.framing import reframed
from edge_align.training.detector.scenes import Scene, make_scene
from edge_align.training.detector.targets import LEAST_FACE
from edge_align.training.labelled_data import FEWEST_FACES, too_few_faces
from edge_align.training.provenance import terms_of

_CLOSE_UP = 1 / 3  # Of a picture's longer side. Close-ups often show other faces that have no box.


class AnnotatedData:
    """The scenes of some data sets, and what a model's card should say of them."""

    def __init__(self, sources: Sequence[Path], tally: Tally) -> None:
        self.descriptions: list[str] = []
        self.terms: dict[str, None] = {}
        # A source is repeated to raise its weight. Its copies share their scenes, so that one can be held out whole.
        read = {source: self._read_source(source, tally) for source in dict.fromkeys(sources)}
        if not any(scene.complete for scenes in read.values() for scene in scenes):
            read = {source: [replace(each, complete=True) for each in scenes] for source, scenes in read.items()}
        self.scenes = [scene for source in sources for scene in read[source]]
        sizes = np.concatenate([[], *(scene.sizes for scene in self.scenes)])
        self.faces = int((sizes >= LEAST_FACE).sum())
        if self.faces < FEWEST_FACES:
            small = f" Another {len(sizes) - self.faces} are too small in their pictures. Cut those into parts."
            raise too_few_faces(sources, self.faces, tally, small * (len(sizes) > self.faces))

    def _read_source(self, source: Path, tally: Tally) -> list[Scene]:
        marked, scenes = MarkedFaces(data := training_set(source)), list[Scene]()
        for picture, (scene, terms) in each_picture(
            [data], partial(_read, source, marked), tally, f"Reading {source.name}"
        ):
            tally.unlabelled += [] if scene else [str(picture.path)]
            scenes += [scene] if scene else []
            self.terms |= dict.fromkeys(terms)
        faces = sum(len(scene.sizes) for scene in scenes)
        if not faces and not marked.as_heads:
            raise EdgeAlignError(f"{source} marks no face to learn from.{tally.why_so_few()}")
        self.descriptions.append(f"{faces:,} faces from {source.resolve().name}")
        return scenes


def _read(source: Path, marked: MarkedFaces, opened: OpenPicture) -> tuple[Scene | None, list[str]]:
    boxes = marked.boxes(opened)
    if marked.as_heads:
        return make_scene(opened.image, [np.array(reframed(box.tolist(), "head")) for box in boxes], True), []
    if not boxes:
        return None, []
    complete = max(box[2] for box in boxes) < _CLOSE_UP * max(opened.image.shape[:2])
    terms = [term for label in opened.unboxed_labels for term in terms_of(source, opened.picture, label)]
    labels = opened.unboxed_labels
    alone = len(labels) == 1 and not complete and not labels[0].uncertain
    return make_scene(opened.image, boxes, complete, labels[0].points if alone else None), terms
