"""A new model from labelled data."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edge_align.data.faces import Tally
from edge_align.data.schemes import recognise_scheme
from edge_align.data.terms import UNSTATED_TERMS
from edge_align.files import check_output, write_atomically
from edge_align.runtime.card import Card
from edge_align.training.labelled_data import LabelledData
from edge_align.training.trees.ert import train_ert
from edge_align.training.trees.recipe import ert_recipe


@dataclass(frozen=True)
class TrainReport:
    out: str
    tally: Tally
    faces: int
    landmarks: int
    seconds: float


def train_model(
    sources: Sequence[Path],
    out: Path,
    effort: float = 1.0,
    name: str | None = None,
    terms: str | None = None,
    credit: Sequence[str] = (),
    seed: int = 0,
) -> TrainReport:
    began, tally = time.perf_counter(), Tally()
    check_output(out, sources, (".eam",))
    data = LabelledData(sources, tally)
    scheme = recognise_scheme(np.array([example.points for example in data.examples]))
    cascade, memory = train_ert(data.examples, scheme, ert_recipe(effort), seed)
    card = Card(
        name=name or "trained ert",
        kind="ert",
        scheme=scheme.name,
        training_data=tuple(credit or dict.fromkeys(data.descriptions)),
        terms=(*data.terms, *([terms] if terms else [])) or (UNSTATED_TERMS,),
        method=f"Boosted regression trees with jointly refitted leaves; effort {effort:g}, seed {seed}.",
    )
    write_atomically(out, cascade.to_model(card, memory), durable=True)
    return TrainReport(str(out), tally, len(data.examples), len(cascade.mean), time.perf_counter() - began)
