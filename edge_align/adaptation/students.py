"""The kinds of model that can be adapted, behind one interface. Each constructor refuses what it cannot do."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from edge_align.adaptation.example_weights import weighted
from edge_align.adaptation.refitting.denoising import averaged, is_noisy
from edge_align.adaptation.refitting.last_layer import refit_last_layer
from edge_align.adaptation.refitting.leaves import adapt_leaves
from edge_align.converters.network import SlimModel
from edge_align.converters.network_file import read_network, write_network
from edge_align.data.schemes import scheme_named
from edge_align.errors import EdgeAlignError, needing
from edge_align.kernels.layout import Engine, Tag
from edge_align.runtime.aligner import KernelAligner
from edge_align.runtime.card import Card
from edge_align.runtime.loading import DEFAULT_MODEL
from edge_align.runtime.model_file import ModelFile
from edge_align.training.augmentation.faces import CropFormat
from edge_align.training.examples import FOR_TREES, Example, Shrinking
from edge_align.training.networks.gram_prior import NetworkPrior
from edge_align.training.trees.cascade import Cascade
from edge_align.training.trees.gram_prior import read_priors
from edge_align.training.trees.settings import TREE_KINDS, cascade_settings
from edge_align.training.trees.training import train_cascade


class Student(ABC):
    shrinking = FOR_TREES  # How its examples should be made.

    def __init__(self, file: ModelFile) -> None:
        self.file, self.scheme = file, scheme_named(file.card.scheme)

    def taught(self, folders: Sequence[Sequence[Example]], base: Sequence[Example], card: Card, seed: int) -> bytes:
        """Weigh the new faces and any base data, and return the model file of a student that has learnt them."""
        return (self.retrained if base else self.adapted)(self._weighted(folders, base), card, seed)

    def should_denoise(self, folders: Sequence[Sequence[Example]]) -> bool:
        return False

    def _weighted(self, folders: Sequence[Sequence[Example]], base: Sequence[Example]) -> list[Example]:
        # A network gains nothing from hard-example weights, and forgets more.
        return weighted(folders, base, None)

    @abstractmethod
    def adapted(self, examples: Sequence[Example], card: Card, seed: int) -> bytes:
        """Return a model file that fits the examples, and that its Gram prior has kept from forgetting."""

    @abstractmethod
    def retrained(self, examples: Sequence[Example], card: Card, seed: int) -> bytes:
        """Return a model file that fits the examples, which include base data and so need no prior."""


class TreeStudent(Student):
    def __init__(self, file: ModelFile, with_base: bool, denoise: bool, saved: Path | None = None) -> None:
        """Retraining follows `settings`, and keeps a checkpoint at `saved`."""
        super().__init__(file)
        self.settings = cascade_settings(file.card.kind if file.card.kind in TREE_KINDS else "ert", file.landmarks)
        self._cascade, self._saved = Cascade.from_model(file), saved
        self._prior = [] if with_base else read_priors(file, self._cascade)
        self._denoises = denoise or self._cascade.denoises

    def should_denoise(self, folders: Sequence[Sequence[Example]]) -> bool:
        return not self._denoises and any(is_noisy(KernelAligner(self.file), each) for each in folders if each)

    def _weighted(self, folders: Sequence[Sequence[Example]], base: Sequence[Example]) -> list[Example]:
        return weighted(folders, base, KernelAligner(self.file))

    def adapted(self, examples: Sequence[Example], card: Card, seed: int) -> bytes:
        cascade = adapt_leaves(self._cascade, self._prior, self._denoised(examples), self.scheme, seed)
        method = "Its parent's trees, with the leaves refitted."
        return self._model(cascade, card, method, self.file.section(Tag.TREE_PRIOR))

    def retrained(self, examples: Sequence[Example], card: Card, seed: int) -> bytes:
        cascade, prior = train_cascade(self._denoised(examples), self.scheme, self.settings, seed, saved=self._saved)
        card = replace(card, training_data=card.training_data[len(self.file.card.training_data) :])
        return self._model(cascade, card, "Trained anew with base data.", prior)

    def _denoised(self, examples: Sequence[Example]) -> Sequence[Example]:
        return averaged(examples) if self._denoises else examples

    def _model(self, cascade: Cascade, card: Card, method: str, prior: bytes) -> bytes:
        card = replace(card, method=method + " It denoises." * self._denoises)
        return replace(cascade, denoises=self._denoises).to_model(card, prior)


class NetworkStudent(Student):
    def __init__(self, file: ModelFile, whole: bool) -> None:
        super().__init__(file)
        self._model = read_network(file)
        self._prior, self._fine_tune = NetworkPrior.read(file, self._model), None
        self.shrinking = Shrinking(round(CropFormat(self._model.side, self._model.decoder.context).box_side))
        if whole:
            with needing("fine-tuning a whole network", "torch onnx", "train"):
                from edge_align.adaptation.refitting.fine_tuning import fine_tune
            self._fine_tune = fine_tune

    def adapted(self, examples: Sequence[Example], card: Card, seed: int) -> bytes:
        refit = self._fine_tune or partial(refit_last_layer, self.file)
        how = "every layer fine-tuned" if self._fine_tune else "the last layer refitted"
        return self._written(refit(self._model, self._prior, examples, self.scheme, seed), card, f"with {how}")

    def retrained(self, examples: Sequence[Example], card: Card, seed: int) -> bytes:
        assert self._fine_tune
        model = self._fine_tune(self._model, None, examples, self.scheme, seed)
        return self._written(model, card, "fine-tuned with base data")

    def _written(self, model: SlimModel, card: Card, how: str) -> bytes:
        card = replace(card, method=f"Its parent's network, {how}.")
        return write_network(model, card, self.file.section(Tag.NETWORK_PRIOR))


class RefinedStudent(Student):
    """The network adapts first. The trees' leaves then adapt to what it leaves them."""

    def __init__(self, file: ModelFile, whole: bool) -> None:
        super().__init__(file)
        self._cascade = Cascade.from_model(file)
        assert self._cascade.initialiser
        self._network, self._prior = NetworkStudent(self._cascade.initialiser, whole), read_priors(file, self._cascade)

    def adapted(self, examples: Sequence[Example], card: Card, seed: int) -> bytes:
        return self._after(self._network.adapted(examples, card, seed), examples, seed)

    def retrained(self, examples: Sequence[Example], card: Card, seed: int) -> bytes:
        return self._after(self._network.retrained(examples, card, seed), examples, seed)

    def _after(self, network: bytes, examples: Sequence[Example], seed: int) -> bytes:
        initialiser = ModelFile(network, self.file.library)
        cascade = adapt_leaves(
            replace(self._cascade, initialiser=initialiser), self._prior, examples, self.scheme, seed
        )
        card = replace(
            initialiser.card, method=f"{initialiser.card.method} The trees after it have their leaves refitted."
        )
        return cascade.to_model(card, self.file.section(Tag.TREE_PRIOR))


def open_student(
    file: ModelFile, with_base: bool, whole_network: bool = False, denoise: bool = False, saved: Path | None = None
) -> Student:
    name = file.card.name
    if file.section(Tag.SUBSET):
        raise EdgeAlignError(f"{file.origin} is cut to some of its landmarks. Use the model that it was cut from.")
    if file.engine == Engine.NETWORK:
        if denoise:
            raise EdgeAlignError(f"{name} has a network, which averages its pixels already. Leave out --denoise.")
        return (RefinedStudent if file.is_refined else NetworkStudent)(file, with_base or whole_network)
    if file.engine != Engine.TREES:
        raise EdgeAlignError(f"{name} is a {file.card.kind}, which cannot be a student. Try --student {DEFAULT_MODEL}.")
    if whole_network:
        raise EdgeAlignError(f"{name} is made of trees, so it has no network to fine-tune. Leave out --whole-network.")
    return TreeStudent(file, with_base, denoise, saved)
