"""Faces from a camera and its empty scenes in, a detector adapted to them out."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np

from edge_align.adaptation.collecting import Collection, LabelledFace
from edge_align.adaptation.comparison import FEWEST_SCORED
from edge_align.adaptation.frame_selection import ClipOptions, find_videos, open_clip
from edge_align.adaptation.refitting.detector import adapt_detector
from edge_align.adaptation.reports import DetectorScores
from edge_align.adaptation.teacher import Teacher
from edge_align.adaptation.upright import Upright
from edge_align.adaptation.validation import VALIDATION_SHARE
from edge_align.converters.network_file import read_detector, write_detector
from edge_align.data.boxes import same_face
from edge_align.data.detection import Finder
from edge_align.data.faces import Label, Tally, each_picture
from edge_align.data.pictures import find_pictures, thin_evenly
from edge_align.data.video.frame import upright
from edge_align.errors import EdgeAlignError
from edge_align.kernels.layout import Tag
from edge_align.parallel import in_threads
from edge_align.runtime.detector import Detector
from edge_align.runtime.model_file import ModelFile
from edge_align.training.detector.scenes import Scene, make_scene
from edge_align.training.examples import Shrinking
from edge_align.training.networks.gram_prior import pack_grams, read_grams

SHRINKING = Shrinking(64)
_MOST_EMPTY = 200  # From each source.
_FEWEST_MENDED = 2  # Of the misses and false positives. One fewer may well be chance.
_MOST_RECALL_LOST = 0.02  # In exchange for fewer false positives.


class DetectorStudent:
    """The constructor reads the model and the empty scenes, so that bad input is refused before long work."""

    def __init__(self, file: ModelFile, empty: Sequence[Path], options: ClipOptions, tally: Tally) -> None:
        self.file, self._stages = file, read_detector(file)
        self._grams = read_grams(file, [len(each.head) for each in self._stages])
        self._smallest_face = options.finder.smallest_face
        self._empty: list[Scene] = []
        self._validation: list[Scene] = []
        for source in empty:
            scenes = _empty_scenes(source, options, tally)
            split = len(scenes) - round(VALIDATION_SHARE * len(scenes))
            self._empty += scenes[:split]
            self._validation += scenes[split:]

    @staticmethod
    def suits(file: ModelFile) -> bool:
        """An exported detector lacks the Gram prior that adapting needs."""
        return bool(file.section(Tag.NETWORK_PRIOR))

    def adapted(self, faces: Collection, teacher: Teacher | None, seed: int) -> tuple[ModelFile | None, DetectorScores]:
        """Return the adapted detector if it is better on the validation set, and the scores."""
        training, validation = (
            [face for face in some if face.label.places_box] for some in (faces.training, faces.validation)
        )
        scores = DetectorScores(empty_scenes=len(self._empty) + len(self._validation))
        if not (training and validation):
            return None, scores
        recall, false_finds = self._score(self.file, validation, teacher)
        scores.recall_before = scores.recall_after = 100 * recall
        scores.false_finds_before = scores.false_finds_after = false_finds
        pictures = len(self._validation) or len({face.picture.path for face in validation})

        def mistakes(recall: float, false_finds: float) -> int:
            return round((1 - recall) * len(validation) + false_finds * pictures)

        if mistakes(recall, false_finds) < _FEWEST_MENDED:
            return None, scores
        # With no empty scenes, what lies around the faces is all that shows what a face is not.
        scenes = [
            make_scene(face.example.patch, [Label(face.example.points).points_box], not self._empty)
            for face in training
        ]
        stages, grams = adapt_detector(self.file, self._stages, self._grams, scenes + self._empty, seed)
        card = replace(faces.card(self.file), method="Its parent's networks, with the last layers refitted.")
        adapted = ModelFile(write_detector(stages, card, pack_grams(grams)), self.file.library)
        new_recall, new_false_finds = self._score(adapted, validation, teacher)
        mended = mistakes(recall, false_finds) - mistakes(new_recall, new_false_finds)
        if mended < _FEWEST_MENDED or new_recall < recall - _MOST_RECALL_LOST:
            return None, scores
        scores.recall_after, scores.false_finds_after = 100 * new_recall, new_false_finds
        scores.detector_adapted, scores.improved = True, len(validation) >= FEWEST_SCORED
        return adapted, scores

    def _score(self, file: ModelFile, faces: list[LabelledFace], teacher: Teacher | None) -> tuple[float, float]:
        """Return the share of the faces that are found, and the false positives per picture."""
        finder = Finder(Detector(file), self._smallest_face)

        def score(some: list[LabelledFace]) -> tuple[int, int]:
            stored, rotation = some[0].picture.read(), some[0].rotation
            view, image = Upright(rotation, stored.shape), upright(stored, rotation)
            truth = [view.points_box(face.label) for face in some]
            matches = [(same_face(box, truth), box) for box in finder.find(image, accept_weak=False)]
            # A detection with no label may be a face that was missed so far, which the teacher would be sure of.
            strays = [box for match, box in matches if match is None and not self._validation]
            false = sum(not _is_face(teacher, image, box) for box in strays)
            return len({match for match, _ in matches} - {None}), false

        pictures = [list(some) for _, some in groupby(faces, lambda face: face.picture.path)]
        found, false = np.sum(list(in_threads(score, pictures)), 0).tolist()
        in_empty = [len(finder.find(scene.image, accept_weak=False)) for scene in self._validation]
        return found / len(faces), float(np.mean(in_empty)) if in_empty else false / len(pictures)


def _is_face(teacher: Teacher | None, image: np.ndarray, box: np.ndarray) -> bool:
    try:
        return bool(teacher and not teacher.label(image, box).uncertain)
    except EdgeAlignError:  # A plug-in may refuse what is no face.
        return False


def _empty_scenes(source: Path, options: ClipOptions, tally: Tally) -> list[Scene]:
    videos, scenes = find_videos(source, options.raw), []
    for path in videos:
        some: list[Scene] = []
        every = 1
        for frame in open_clip(path, options):
            if frame.number % every == 0:
                some.append(make_scene(upright(frame.in_colour(), options.rotation), [], complete=True))
            if len(some) > max(_MOST_EMPTY // len(videos), 8):
                some, every = some[::2], 2 * every
        scenes += some
    if source not in videos:
        data = [find_pictures(source, videos=videos)]
        thin_evenly(data, _MOST_EMPTY)
        read = each_picture(
            data, lambda opened: make_scene(upright(opened.image, options.rotation), [], True), tally, "Reading"
        )
        scenes += [scene for _, scene in read]
    if not scenes:
        raise EdgeAlignError(f"{source} gave no empty scene.{tally.why_so_few()}")
    return scenes
