"""`distill --student detector`: faces from a camera and its empty scenes in, a detector adapted to them out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np

from edge_align.adaptation.collecting import Collection, LabelledFace
from edge_align.adaptation.frame_selection import ClipOptions, find_videos, open_clip
from edge_align.adaptation.refitting.detector import adapt_detector
from edge_align.adaptation.reports import DetectorReport
from edge_align.adaptation.validation import VALIDATION_SHARE
from edge_align.converters.network_file import read_detector, write_detector
from edge_align.data.faces import Tally, each_picture
from edge_align.data.pictures import find_pictures, thin_evenly
from edge_align.data.video.frame import upright
from edge_align.errors import EdgeAlignError
from edge_align.evaluation.detecting import match_finds
from edge_align.kernels.layout import Tag
from edge_align.runtime.card import Card
from edge_align.runtime.detector import Detector
from edge_align.runtime.frames import box_around
from edge_align.runtime.model_file import ModelFile
from edge_align.training.detector.scenes import Scene, make_scene
from edge_align.training.examples import Shrinking
from edge_align.training.networks.gram_prior import read_grams

SHRINKING = Shrinking(64)
_MOST_EMPTY = 200  # From each source.


class DetectorStudent:
    """The constructor reads the model and the empty scenes, so that bad input is refused before long work."""

    def __init__(self, file: ModelFile, empty: Sequence[Path], options: ClipOptions, tally: Tally) -> None:
        self.file, self._stages = file, read_detector(file)
        self._grams = read_grams(file, [len(each.head) for each in self._stages])
        self._empty: list[Scene] = []
        self._validation: list[Scene] = []
        for source in empty:
            scenes = _empty_scenes(source, options, tally)
            split = len(scenes) - round(VALIDATION_SHARE * len(scenes))
            self._empty += scenes[:split]
            self._validation += scenes[split:]

    def adapted(self, faces: Collection, card: Card, seed: int, report: DetectorReport) -> bytes:
        """Return the adapted model file, and write its scores on the validation set into `report`."""
        # With no empty scenes, what lies around the faces is all that shows what a face is not.
        scenes = [
            make_scene(face.example.patch, [np.array(box_around(face.example.points))], complete=not self._empty)
            for face in faces.training
        ]
        stages = adapt_detector(self.file, self._stages, self._grams, scenes + self._empty, seed)
        card = replace(card, method="Its parent's networks, with the last layers refitted.")
        content = write_detector(stages, card, self.file.section(Tag.NETWORK_PRIOR))
        both = Detector(self.file), Detector(ModelFile(content, self.file.library))
        report.recall_before, report.recall_after = (100 * np.mean(list(_found(both, faces.validation)), 0)).tolist()
        report.empty_scenes, false_gain = len(self._empty) + len(self._validation), 0.0
        if self._validation:
            counts = [[len(each.detect(scene.image)) for each in both] for scene in self._validation]
            before, after = np.mean(counts, 0).tolist()
            report.false_finds_before, report.false_finds_after, false_gain = before, after, before - after
        report.improved = (report.recall_after - report.recall_before) / 100 + false_gain > 0
        return content


def _found(detectors: Sequence[Detector], faces: list[LabelledFace]) -> Iterator[np.ndarray]:
    for picture, some in groupby(faces, lambda face: face.picture):
        image, truth = picture.read(), [np.array(box_around(face.label.points)) for face in some]
        yield from np.transpose([match_finds(each, image, truth)[0] for each in detectors])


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
        read = each_picture(data, lambda opened: make_scene(opened.image, [], True), tally, "Reading")
        scenes += [scene for _, scene in read]
    if not scenes:
        raise EdgeAlignError(f"{source} gave no empty scene.{tally.why_so_few()}")
    return scenes
