"""The study's faces: the base data, the teacher's labels of each domain, and the test sets."""

from functools import cache, cached_property
from pathlib import Path

from edge_align.adaptation.labelling import label_folder
from edge_align.adaptation.teacher import find_teacher
from edge_align.benchmarks.faces import FaceChoice, chosen_faces
from edge_align.benchmarks.study.plan import DOMAINS, LARGE_DOMAINS, POOL
from edge_align.data.faces import OpenPicture, Tally, each_picture
from edge_align.data.pictures import find_pictures
from edge_align.errors import EdgeAlignError
from edge_align.runtime.loading import DEFAULT_TEACHER, model_path
from edge_align.training.examples import FOR_TREES, Example, Shrinking, make_example
from edge_align.training.labelled_data import LabelledData

BASE = "300w/train"
COMMON, CHALLENGING, MILD_PITCH = "300w/common", "300w/challenging", "domains/pitch/test"
TESTS = {"pitch": "domains/pitch/test-steep", "lowlight": "domains/lowlight/test", "shadow": "domains/shadow/test"}
UNLABELLED = {domain: f"domains/{domain}/unlabelled" for domain in DOMAINS}
VALIDATION = {domain: f"{domain}, validation" for domain in LARGE_DOMAINS}  # Their keys in the stored errors.
_TEST_SETS = (COMMON, CHALLENGING, MILD_PITCH, *TESTS.values())


class StudyFaces:
    def __init__(self, data: Path, labels: Path) -> None:
        for folder in (BASE, *_TEST_SETS, *UNLABELLED.values()):
            if not (data / folder).is_dir():
                raise EdgeAlignError(f"{data} has no folder {folder}. docs/study.md lists what the study needs.")
        self.data, self._labels = data, labels
        self.base, self.taught = cache(self._base), cache(self._taught)

    def _base(self, how: Shrinking) -> list[Example]:
        return LabelledData([self.data / BASE], Tally(), how).examples

    def _taught(self, domain: str, how: Shrinking) -> list[list[Example]]:
        """Return each picture's teacher-labelled faces, less the uncertain ones."""

        def work(opened: OpenPicture) -> list[Example]:
            labels = [label for label in opened.labels if not label.uncertain]
            return [make_example(opened.image, label.some_box, label.points, how) for label in labels]

        # Named by its path, `dan` labels profiles too, with no help from a student.
        label_folder(self.data / UNLABELLED[domain], self._labels / domain, find_teacher(model_path(DEFAULT_TEACHER)))
        pictures = each_picture([find_pictures(self._labels / domain)], work, Tally(), f"Reading {domain}")
        return [faces for _, faces in pictures]

    @cached_property
    def scored(self) -> dict[str, list[Example]]:
        """The test and validation sets by name. Test faces are not shrunk."""
        chosen = {name: chosen_faces(FaceChoice([self.data / name]), Tally()) for name in _TEST_SETS}
        sets = {name: [Example(*face) for face in faces if face.points is not None] for name, faces in chosen.items()}
        for domain, name in VALIDATION.items():
            sets[name] = [face for faces in self.taught(domain, FOR_TREES)[POOL:] for face in faces]
        for name in (name for name, faces in sets.items() if not faces):
            raise EdgeAlignError(f"{self.data} gives no faces for {name}. docs/study.md lists what the study needs.")
        return sets
