"""`edge-align train`: a new model of any kind from labelled data."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from edge_align.converters.graph_export import to_graph
from edge_align.converters.network_file import read_network
from edge_align.data.faces import Tally
from edge_align.data.schemes import Scheme, recognise_scheme
from edge_align.data.terms import UNSTATED_TERMS
from edge_align.errors import EdgeAlignError, needing
from edge_align.files import check_output, unfinished_path, write_atomically
from edge_align.kernels.layout import EYE_POINTS, Engine, Tag
from edge_align.runtime.card import Card
from edge_align.runtime.face import EYE_SCHEME, EYES
from edge_align.runtime.loading import DEFAULT_MODEL, model_path, open_file
from edge_align.runtime.model_file import ModelFile
from edge_align.training.detector.annotated_data import AnnotatedData
from edge_align.training.examples import FOR_TREES, Shrinking
from edge_align.training.eye_samples import eye_examples, with_eye_points
from edge_align.training.labelled_data import LabelledData
from edge_align.training.networks.settings import NETWORK_SETTINGS, NetworkOptions, checkpoint_path
from edge_align.training.provenance import with_parent
from edge_align.training.trees.settings import REFINED, TREE_KINDS, cascade_settings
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
    initialiser: str | None = None,
) -> TrainReport:
    """`initialiser` names a slim network that frames each face for a `dan`. docs/models.md has the other options."""
    began, tally, options, saved = time.perf_counter(), Tally(), options or NetworkOptions(), checkpoint_path(out)
    inputs = [*sources, *map(model_path, [*options.start, *([initialiser] if initialiser else [])])]
    check_output(out, inputs, (".eam",))
    option, named = ("--initialiser", [initialiser]) if initialiser else ("--start", list(options.start))
    parent = _open_initialiser(named, option) if initialiser or kind == REFINED else None
    if kind not in TREE_KINDS:
        with needing(f"training a {kind}", "torch onnx", "train"):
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
        start = open_file(options.start[0]) if options.start else None
        if start and (start.engine != Engine.DETECTOR or len(options.start) > 1 or options.width):
            raise EdgeAlignError("a detector goes on from one detector, at its own width. Try --start detector.")
        annotated = AnnotatedData(sources, tally)
        card = _card(kind, "boxes", name, credit or annotated.descriptions, annotated.terms, terms)
        card = with_parent(card, start) if start else card
        write_atomically(out, train_detector(annotated.scenes, card, effort, seed, options, saved, start))
        return TrainReport(str(out), tally, annotated.faces, 0, time.perf_counter() - began, str(saved))
    network = NETWORK_SETTINGS.get(kind)
    how = Shrinking(network.box_side) if network else FOR_TREES
    if kind == EYES:
        data, scheme = LabelledData(sources, tally, how, points_of=with_eye_points), Scheme(EYE_SCHEME)
        faces, landmarks, data.examples = len(data.examples), EYE_POINTS, eye_examples(data.examples)
    else:
        data = LabelledData(sources, tally, how)
        faces, landmarks = len(data.examples), len(data.examples[0].points)
        scheme = recognise_scheme(np.array([example.points for example in data.examples]))
    card = _card(kind, scheme.name, name, credit or data.descriptions, data.terms, terms)
    if parent and parent.card.scheme != card.scheme:
        raise EdgeAlignError(
            f"{parent.card.name} marks {parent.card.scheme} points, but the data {card.scheme}. "
            f"Train a dsn-slim on this data, and name it with {option}."
        )
    card = with_parent(card, parent) if parent else card
    if network:
        content = train_network(data.examples, scheme, card, effort, seed, options, saved)
        if parent:
            graph = to_graph(parent, "onnx", int8=True)
            content = ModelFile(content, parent.library).deployed({Tag.INITIALISER: graph})
    else:
        card = replace(card, method=f"{TREE_KINDS[kind].method}; effort {effort:g}, seed {seed}.")
        settings = cascade_settings(kind, landmarks, effort)
        cascade, prior = train_cascade(data.examples, scheme, settings, seed, parent, unfinished_path(out, "trees"))
        content = cascade.to_model(card, prior)
    write_atomically(out, content)
    unfinished_path(out, "trees").unlink(missing_ok=True)
    seconds = time.perf_counter() - began
    return TrainReport(str(out), tally, faces, landmarks, seconds, str(saved) if network else None)


def _open_initialiser(named: Sequence[str], option: str) -> ModelFile:
    """Open the slim network whose points the new model starts from. It becomes part of that model."""
    file = open_file(named[0] if named else DEFAULT_MODEL)
    if len(named) > 1 or file.engine != Engine.NETWORK or file.is_refined or file.section(Tag.SUBSET):
        raise EdgeAlignError(f"{option} takes one whole slim network here. Name one, such as {option} dsn-slim.")
    read_network(file)  # It refuses an exported network, after which the new model could not be adapted.
    return file


def _card(
    kind: str, scheme: str, name: str | None, data: Iterable[str], known_terms: Iterable[str], terms: str | None
) -> Card:
    all_terms = (*known_terms, *([terms] if terms else [])) or (UNSTATED_TERMS,)
    return Card(name or f"trained {kind}", kind, scheme, tuple(dict.fromkeys(data)), all_terms)
