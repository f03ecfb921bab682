"""The kinds of model that can be adapted, behind one interface. Each constructor refuses what it cannot do."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from edge_align.adaptation.corrections import missing_offsets, read_offsets
from edge_align.adaptation.example_weights import disagreement, weighted
from edge_align.adaptation.refitting.denoising import averaged, is_noisy
from edge_align.adaptation.refitting.dense import with_new_camera
from edge_align.adaptation.refitting.fine_tuning import fine_tune
from edge_align.adaptation.refitting.last_layer import observe, refit_last_layer
from edge_align.adaptation.refitting.leaves import adapt_leaves
from edge_align.adaptation.refitting.shifting import shift_cascade, shift_network
from edge_align.converters.network_file import read_network, write_network
from edge_align.data.schemes import scheme_named
from edge_align.errors import EdgeAlignError
from edge_align.kernels.layout import Engine, Tag
from edge_align.runtime.aligner import KernelAligner
from edge_align.runtime.card import Card
from edge_align.runtime.frames import as_complex
from edge_align.runtime.loading import DEFAULT_MODEL
from edge_align.runtime.model_file import ModelFile
from edge_align.training.augmentation.faces import CropFormat
from edge_align.training.examples import FOR_TREES, Example, Shrinking
from edge_align.training.networks.gram_prior import NetworkPrior
from edge_align.training.trees.cascade import Cascade
from edge_align.training.trees.gram_prior import pack_priors, read_priors
from edge_align.training.trees.settings import TREE_KINDS, cascade_settings
from edge_align.training.trees.training import train_cascade


class Student(ABC):
    shrinking = FOR_TREES  # How its examples should be made.
    weighs_hard_examples = False  # A network gains nothing by them, and forgets more.
    mean: np.ndarray  # The complex shape that defines the frame of its offsets.

    def __init__(self, file: ModelFile) -> None:
        self.file, self.scheme = file, scheme_named(file.card.scheme)
        self.offsets = read_offsets(file)

    def taught(
        self, folders: Sequence[Sequence[Example]], base: Sequence[Example], card: Card, seed: int,
        offsets: np.ndarray | None = None,
    ) -> bytes:  # fmt: skip
        """Weigh the new faces and any base data, and return the model file of a student that has learnt them.

        Its points are the labels' plus `offsets`.
        """
        judge = KernelAligner(self.file) if self.weighs_hard_examples else None
        content = self.adapted(weighted(folders, base, judge), card, seed)
        if offsets is None or not (moved := (offsets != 0) | (self.offsets != 0)).any():
            return content
        # Giving up a component moves the points a little, so what they lack is measured after that.
        faces = [face for folder in folders for face in folder]
        file = ModelFile(self.shifted(ModelFile(content, self.file.library), 0 * offsets), self.file.library)
        return self.shifted(file, moved * missing_offsets(KernelAligner(file), faces, offsets, self.mean))

    def decide_denoising(self, folders: Sequence[Sequence[Example]]) -> bool:
        """Denoise from now on if that gains much and is allowed. Returns whether it would, but is forbidden."""
        return False

    @abstractmethod
    def adapted(self, examples: Sequence[Example], card: Card, seed: int) -> bytes:
        """Return a model file that fits the examples. Base data among them, or else the prior, stops it forgetting."""

    def shifted(self, file: ModelFile, offsets: np.ndarray) -> bytes:
        """Return an adapted file with the offsets added to its points. Where there are trees, they come last."""
        return shift_cascade(Cascade.from_model(file), offsets).to_model(file.card, file.section(Tag.TREE_PRIOR))


class TreeStudent(Student):
    weighs_hard_examples = True

    def __init__(self, file: ModelFile, with_base: bool, denoise: bool | None, saved: Path | None = None) -> None:
        """With base data, new trees are trained according to `settings`, with a checkpoint at `saved`."""
        super().__init__(file)
        self.settings = cascade_settings(file.card.kind if file.card.kind in TREE_KINDS else "ert", file.landmarks)
        self._cascade, self._saved = Cascade.from_model(file), saved
        self._priors = None if with_base else read_priors(file, self._cascade)
        self._denoises, self._may_denoise = bool(denoise) or self._cascade.denoises, denoise is None
        self.mean = self._cascade.mean

    def decide_denoising(self, folders: Sequence[Sequence[Example]]) -> bool:
        noisy = not self._denoises and any(is_noisy(KernelAligner(self.file), each) for each in folders if each)
        self._denoises |= noisy and self._may_denoise
        return noisy and not self._denoises

    def adapted(self, examples: Sequence[Example], card: Card, seed: int) -> bytes:
        examples = averaged(examples) if self._denoises else examples
        if self._priors is None:
            cascade, prior = train_cascade(examples, self.scheme, self.settings, seed, saved=self._saved)
            card = replace(card, training_data=card.training_data[len(self.file.card.training_data) :])
            method = "Trained anew with base data."
        else:
            cascade, priors = adapt_leaves(self._cascade, self._priors, examples, self.scheme, seed)
            prior, method = pack_priors(priors), "Its parent's trees, with the leaves refitted."
        card = replace(card, method=method + " It denoises." * self._denoises)
        return replace(cascade, denoises=self._denoises).to_model(card, prior)


class NetworkStudent(Student):
    def __init__(self, file: ModelFile, with_base: bool, whole: bool) -> None:
        super().__init__(file)
        self._model, self._with_base, self._whole = read_network(file), with_base, whole or with_base
        self._prior, self.mean = NetworkPrior.read(file, self._model), as_complex(self._model.decoder.mean)
        self.shrinking = Shrinking(round(CropFormat(self._model.side, self._model.decoder.context).box_side))

    def adapted(self, examples: Sequence[Example], card: Card, seed: int) -> bytes:
        model, prior = self._model, self._prior
        if self._whole:
            gap = float(np.median(disagreement(KernelAligner(self.file), examples[:: len(examples) // 500 + 1])))
            model = fine_tune(model, None if self._with_base else prior, examples, self.scheme, seed, gap)
        file = ModelFile(write_network(model, card, b""), self.file.library)
        features, truth = observe(file, model, examples, self.scheme, seed)
        with threadpool_limits(1, "blas"):
            model = refit_last_layer(model, prior, features, truth)
            prior = replace(prior, dense=with_new_camera(prior.dense, features))
        how = "with every layer fine-tuned" if self._whole else "with the last layer refitted"
        how = "fine-tuned with base data" if self._with_base else how
        return write_network(model, replace(card, method=f"Its parent's network, {how}."), prior.to_bytes())

    def shifted(self, file: ModelFile, offsets: np.ndarray) -> bytes:
        model = shift_network(read_network(file), offsets, mean_features=self._prior.dense[-1])
        return write_network(model, file.card, file.section(Tag.NETWORK_PRIOR))


class RefinedStudent(Student):
    """A network followed by trees. The network adapts first, and the leaves then adapt to its remaining error."""

    def __init__(self, file: ModelFile, with_base: bool, whole: bool) -> None:
        super().__init__(file)
        self._cascade = Cascade.from_model(file)
        assert self._cascade.initialiser
        self._network = NetworkStudent(self._cascade.initialiser, with_base, whole)
        self._priors, self.mean = read_priors(file, self._cascade), self._cascade.mean

    def adapted(self, examples: Sequence[Example], card: Card, seed: int) -> bytes:
        network = ModelFile(self._network.adapted(examples, card, seed), self.file.library)
        cascade = replace(self._cascade, initialiser=network)
        cascade, priors = adapt_leaves(cascade, self._priors, examples, self.scheme, seed)
        card = replace(network.card, method=f"{network.card.method} The trees after it have their leaves refitted.")
        return cascade.to_model(card, pack_priors(priors))


def open_student(
    file: ModelFile,
    with_base: bool,
    whole_network: bool | None = False,
    denoise: bool | None = False,
    saved: Path | None = None,
) -> Student:
    """`with_base` promises that the examples will include base data. An option that is None is the student's choice."""
    name = file.card.name
    if file.section(Tag.SUBSET):
        raise EdgeAlignError(f"{file.origin} is cut to some of its landmarks. Use the model that it was cut from.")
    if file.engine == Engine.NETWORK:
        if denoise:
            raise EdgeAlignError(f"{name} has a network, which averages its pixels already. Leave out --denoise.")
        return (RefinedStudent if file.is_refined else NetworkStudent)(file, with_base, whole_network is not False)
    if file.engine != Engine.TREES:
        raise EdgeAlignError(f"{name} is a {file.card.kind}, which cannot be a student. Try --student {DEFAULT_MODEL}.")
    if whole_network:
        raise EdgeAlignError(f"{name} is made of trees, so it has no network to fine-tune. Leave out --whole-network.")
    return TreeStudent(file, with_base, denoise, saved)
