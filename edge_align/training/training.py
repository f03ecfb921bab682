"""A new model from labelled data."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from edge_align.converters.graph_export import to_graph
from edge_align.converters.network_file import read_network
from edge_align.data.faces import Tally
from edge_align.data.schemes import recognise_scheme
from edge_align.data.terms import UNSTATED_TERMS
from edge_align.errors import EdgeAlignError, needing
from edge_align.files import check_output, unfinished_path, write_atomically
from edge_align.kernels.layout import Engine, Tag
from edge_align.runtime.card import Card
from edge_align.runtime.loading import DEFAULT_MODEL, model_path, open_file
from edge_align.runtime.model_file import ModelFile
from edge_align.training.detector.annotated_data import MarkedData
from edge_align.training.examples import FOR_TREES, Shrinking
from edge_align.training.labelled_data import LabelledData
from edge_align.training.networks.settings import RECIPES, NetworkOptions, checkpoint_path
from edge_align.training.trees.settings import DESIGNS, REFINED, tree_recipe
from edge_align.training.trees.training import train_cascade


@dataclass(frozen=True)
class TrainReport:
    out: str
    tally: Tally
    faces: int
    landmarks: int
    seconds: float
    checkpoint: str | None


def train_model(
    kind: str,
    sources: Sequence[Path],
    out: Path,
    effort: float = 1.0,
    name: str | None = None,
    terms: str | None = None,
    credit: Sequence[str] = (),
    seed: int = 0,
    options: NetworkOptions | None = None,
    scout: str | None = None,
) -> TrainReport:
    began, tally, options, saved = time.perf_counter(), Tally(), options or NetworkOptions(), checkpoint_path(out)
    inputs = [*sources, *map(model_path, [*options.start, *([scout] if scout else [])])]
    check_output(out, inputs, (".eam",))
    option, named = ("--scout", [scout]) if scout else ("--start", list(options.start))
    guide = _guide(named, option) if scout or kind == REFINED else None
    if kind not in DESIGNS:
        with needing(f"training a {kind}", "torch safetensors onnx", "train"):
            from edge_align.training.detector.training import train_detector
            from edge_align.training.networks.training import train_network
        check_output(saved, inputs)
        if saved.exists() != options.resume:
            raise EdgeAlignError(
                f"{saved} holds an earlier run. Add --resume to go on from it, or delete it or choose another --out."
                if saved.exists()
                else f"there is no {saved} to resume from. Leave out --resume to start afresh."
            )
    if kind == "detector":
        if options.start:
            raise EdgeAlignError("a detector cannot --start from another. Adapt one with `distill --student detector`.")
        marked = MarkedData(sources, tally)
        card = _card(kind, "boxes", name, credit or marked.descriptions, marked.terms, terms)
        write_atomically(out, train_detector(marked.scenes, card, effort, seed, options, saved))
        return TrainReport(str(out), tally, marked.faces, 0, time.perf_counter() - began, str(saved))
    data = LabelledData(sources, tally, Shrinking(RECIPES[kind].box_side) if kind in RECIPES else FOR_TREES)
    scheme = recognise_scheme(np.array([example.points for example in data.examples]))
    card = _card(kind, scheme.name, name, credit or data.descriptions, data.terms, terms)
    card = _following(guide, card, option) if guide else card
    if kind in RECIPES:
        content = train_network(data.examples, scheme, card, effort, seed, options, saved)
        if guide:
            content = ModelFile(content, guide.library).deployed({Tag.INITIALISER: to_graph(guide, "onnx", int8=True)})
    else:
        card = replace(card, method=f"{DESIGNS[kind].method}; effort {effort:g}, seed {seed}.")
        recipe = tree_recipe(kind, len(data.examples[0].points), effort)
        cascade, memory = train_cascade(data.examples, scheme, recipe, seed, guide, unfinished_path(out, "trees"))
        content = cascade.to_model(card, memory)
    write_atomically(out, content)
    unfinished_path(out, "trees").unlink(missing_ok=True)
    landmarks, seconds = len(data.examples[0].points), time.perf_counter() - began
    return TrainReport(str(out), tally, len(data.examples), landmarks, seconds, str(saved) if kind in RECIPES else None)


def _guide(named: Sequence[str], option: str) -> ModelFile:
    """The network whose answer the new model starts from."""
    file = open_file(named[0] if named else DEFAULT_MODEL)
    if len(named) > 1 or file.engine != Engine.NETWORK or file.is_refined or file.section(Tag.SUBSET):
        raise EdgeAlignError(f"{option} takes one whole slim network here. Name one, such as {option} dsn-slim.")
    read_network(file)  # It refuses an exported network, after which the new model could not be adapted.
    return file


def _following(guide: ModelFile, card: Card, option: str) -> Card:
    """The network is part of the new model, and so are its data and terms."""
    if guide.card.scheme != card.scheme:
        raise EdgeAlignError(
            f"{guide.card.name} marks {guide.card.scheme} points, but the data {card.scheme}. "
            f"Train a dsn-slim on this data, and name it with {option}."
        )
    return replace(
        card,
        training_data=tuple(dict.fromkeys((*guide.card.training_data, *card.training_data))),
        terms=tuple(dict.fromkeys((*guide.card.terms, *card.terms))),
        parent=guide.card.identity(guide.checksum),
    )


def _card(
    kind: str, scheme: str, name: str | None, data: Iterable[str], known_terms: Iterable[str], terms: str | None
) -> Card:
    all_terms = (*known_terms, *([terms] if terms else [])) or (UNSTATED_TERMS,)
    return Card(name or f"trained {kind}", kind, scheme, tuple(dict.fromkeys(data)), all_terms)
