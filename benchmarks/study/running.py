"""Training and scoring the study's models. Each result is a file, so a stopped run can resume."""

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from edge_align.adaptation.example_weights import LEAST_BESIDE_BASE, disagreement
from edge_align.adaptation.students import Student, TreeStudent, open_student
from edge_align.benchmarks.faces import errors
from edge_align.benchmarks.study.faces import StudyFaces
from edge_align.benchmarks.study.plan import FIRST, HARDEST, POOL, TREE_KINDS, Trial
from edge_align.data.schemes import IBUG_68
from edge_align.data.terms import TERMS_300W
from edge_align.files import write_atomically
from edge_align.runtime.aligner import Aligner, KernelAligner
from edge_align.runtime.card import Card
from edge_align.runtime.loading import DEFAULT_TEACHER, load_aligner, model_path, open_file
from edge_align.runtime.model_file import ModelFile
from edge_align.training.augmentation.faces import Augmentation
from edge_align.training.augmentation.geometric import Geometric
from edge_align.training.augmentation.photometric import Photometric
from edge_align.training.examples import FOR_TREES, Example
from edge_align.training.trees.samples import Sampling
from edge_align.training.trees.settings import CascadeSettings, cascade_settings
from edge_align.training.trees.training import train_cascade

Errors = dict[str, np.ndarray]  # Each face's inter-pupil error, by set.

_STARTS = 20  # Initial shapes for each augmented sample, in each stage.


def published_recipe(kind: str, faces: int, effort: float) -> CascadeSettings:
    """Augment only by mirroring and rotations within 20 degrees. Initial shapes are still shifted and scaled."""
    plain = Augmentation(Geometric(), Photometric(base_noise=0), nearest=True)
    draw = Sampling(max(round(2 * faces * effort), 1), _STARTS, plain, math.radians(20), 0.09, 0.13, uniform_roll=True)
    stages = (
        replace(plan, sampling=replace(draw, favour_unusual=plan.sampling.favour_unusual), ridge=2 * plan.ridge)
        for plan in cascade_settings(kind, len(IBUG_68.mirror or ()), effort).stages
    )
    return CascadeSettings(tuple(stages), stages_per_draw=1)


def pupil_errors(aligner: Aligner, faces: Sequence[Example]) -> np.ndarray:
    return errors([aligner.align(face.patch, face.box) for face in faces], faces, "inter-pupil")


class Study:
    def __init__(self, data: Path, out: Path, effort: float) -> None:
        self.out, self._effort, self.faces = out, effort, StudyFaces(data, out / "labels")

    def errors(self, trial: Trial | None) -> Errors:
        """Return a trial's errors, or for None the teacher's, training and scoring the model unless they are stored."""
        path = self.out / "errors" / f"{trial.name if trial else DEFAULT_TEACHER}.json"
        if not path.exists():
            aligner = KernelAligner(self._model(trial)) if trial else load_aligner(DEFAULT_TEACHER)
            found = {name: pupil_errors(aligner, faces).tolist() for name, faces in self.faces.scored.items()}
            write_atomically(path, json.dumps(found).encode())
        return {name: np.array(each) for name, each in json.loads(path.read_bytes()).items()}

    def base_path(self, kind: str, seed: int = 0) -> Path:
        if kind not in TREE_KINDS:
            return model_path(kind)
        path = self.out / "models" / f"{Trial(kind, seed=seed).name}.eam"
        if not path.exists():
            faces = self.faces.base(FOR_TREES)
            cascade, prior = train_cascade(faces, IBUG_68, published_recipe(kind, len(faces), self._effort), seed)
            card = Card(f"base {kind}", kind, IBUG_68.name, (f"{len(faces):,} faces of 300W",), (TERMS_300W,))
            write_atomically(path, cascade.to_model(card, prior))
        return path

    def _model(self, trial: Trial) -> ModelFile:
        if not trial.domains:
            return open_file(self.base_path(trial.kind, trial.seed))
        file = open_file(self.base_path(trial.kind))
        for domains in [(each,) for each in trial.domains] if trial.in_turn else [trial.domains]:
            student = open_student(file, trial.with_base, denoise=trial.denoise)
            groups = [self._chosen(trial, domain, student) for domain in domains]
            base = self.faces.base(student.shrinking) if trial.with_base else []
            if base and isinstance(student, TreeStudent):
                faces = len(base) + max(sum(map(len, groups)), round(LEAST_BESIDE_BASE * len(base)))
                student.settings = published_recipe(trial.kind, faces, self._effort)
            if trial.choice == FIRST:
                content = student.taught(groups, base, file.card, trial.seed)
            else:
                content = student.adapted(groups[0], file.card, trial.seed)
            file = ModelFile(content, file.library)
        return file

    def _chosen(self, trial: Trial, domain: str, student: Student) -> list[Example]:
        pictures = self.faces.taught(domain, student.shrinking)
        pool = [face for faces in pictures[: trial.pictures if trial.choice == FIRST else POOL] for face in faces]
        if trial.choice == FIRST:
            return pool
        if trial.choice == HARDEST:
            order = np.argsort(-disagreement(KernelAligner(student.file), pool))
        else:
            order = np.random.default_rng(trial.seed).permutation(len(pool))
        return [pool[index] for index in order[: trial.pictures]]
