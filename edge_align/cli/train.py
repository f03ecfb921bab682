from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from edge_align.cli import output
from edge_align.cli.output import JsonOption, SeedOption, plural


class Kind(StrEnum):
    ERT = "ert"


def train(
    kind: Annotated[Kind, typer.Argument(help="The kind of model.")],
    data: Annotated[list[Path], typer.Argument(help="Labelled folders or imglab XML files.")],
    out: Annotated[Path, typer.Option(help="The .eam file to write.")],
    effort: Annotated[float, typer.Option(min=0.01, max=50, help="Scales the samples, and so time and memory.")] = 1.0,
    name: Annotated[str | None, typer.Option(help="The name on the model's card.")] = None,
    terms: Annotated[str | None, typer.Option(help="The training data's terms, for the model's card.")] = None,
    credit: Annotated[list[str] | None, typer.Option(help="What the training data is, for the model's card.")] = None,
    seed: SeedOption = 0,
    json: JsonOption = False,
) -> None:
    """Train a model from labelled data, with any number of landmarks."""
    from edge_align.training.training import train_model

    report = train_model(data, out, effort=effort, name=name, terms=terms, credit=credit or (), seed=seed)
    output.warn_tally(report.tally)
    if json:
        output.print_json(output.report_document(report))
    else:
        output.say(
            f"Trained {kind} on {plural(report.faces, 'face')} with {report.landmarks} landmarks.",
            f"Wrote {report.out} in {report.seconds:.0f} s.",
        )
