from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from edge_align.cli import output
from edge_align.cli.output import JsonOption, SeedOption, plural


class Kind(StrEnum):
    ERT = "ert"
    LBF = "lbf"
    DSN_TREES = "dsn-trees"
    DSN_SLIM = "dsn-slim"
    DSN_MEDIUM = "dsn-medium"
    DAN = "dan"
    DSN = "dsn"
    DSN_STN = "dsn-stn"
    DSN_CASCADE = "dsn-cascade"
    DETECTOR = "detector"


class OptimiserName(StrEnum):
    MUON = "muon"
    RANGER = "ranger"


def train(
    kind: Annotated[Kind, typer.Argument(help="The kind of model.")],
    data: Annotated[list[Path], typer.Argument(help="Labelled folders or imglab XML files.")],
    out: Annotated[Path, typer.Option(help="The .eam file to write.")],
    effort: Annotated[float, typer.Option(min=1e-5, max=1000, help="Scales the samples, and so the time.")] = 1.0,
    name: Annotated[str | None, typer.Option(help="The name on the model's card.")] = None,
    terms: Annotated[str | None, typer.Option(help="The training data's terms, for the model's card.")] = None,
    credit: Annotated[list[str] | None, typer.Option(help="What the training data is, for the model's card.")] = None,
    width: Annotated[float | None, typer.Option(min=0.02, max=2, help="Networks: scales the channels.")] = None,
    optimiser: Annotated[OptimiserName | None, typer.Option(help="Networks. Default: muon.")] = None,
    rate: Annotated[float | None, typer.Option(min=1e-9, max=1, help="Networks: the peak learning rate.")] = None,
    start: Annotated[
        list[str] | None,
        typer.Option(help="Networks: a slim model, a checkpoint or safetensors to go on from. dsn-trees: its network."),
    ] = None,
    scout: Annotated[
        str | None, typer.Option(help="dan: a slim network that frames each face, so that one run does for three.")
    ] = None,
    freeze: Annotated[list[str] | None, typer.Option(help="Networks: a part that does not learn.")] = None,
    device: Annotated[str | None, typer.Option(help="Networks: cpu, cuda, ... Default: a GPU if there is one.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from --out's checkpoint. Trees always do.")] = False,
    published: Annotated[
        bool,
        typer.Option("--published", help="dsn, dsn-stn, dsn-cascade: the published widths, augmentation and Ranger."),
    ] = False,
    seed: SeedOption = 0,
    json: JsonOption = False,
) -> None:
    """Train a model from labelled data, with any number of landmarks."""
    from edge_align.training.allocator import keep_freed_memory
    from edge_align.training.networks.settings import NetworkOptions
    from edge_align.training.training import train_model

    options = NetworkOptions(
        width, optimiser and optimiser.value, rate, tuple(start or ()), tuple(freeze or ()), device, resume, published
    )
    if published and kind not in (Kind.DSN, Kind.DSN_STN, Kind.DSN_CASCADE):
        raise typer.BadParameter("--published is for dsn, dsn-stn and dsn-cascade.")
    trees = kind in (Kind.ERT, Kind.LBF, Kind.DSN_TREES)
    if trees and options != NetworkOptions(start=options.start if kind == Kind.DSN_TREES else (), resume=resume):
        raise typer.BadParameter("--width, --optimiser, --rate, --start, --freeze and --device are for networks.")
    if trees and not 0.01 <= effort <= 50:
        raise typer.BadParameter("for trees, --effort is 0.01 to 50.")
    if scout and kind != Kind.DAN:
        raise typer.BadParameter("--scout is for dan.")
    if not trees:
        keep_freed_memory()
    report = train_model(kind.value, data, out, effort, name, terms, credit or (), seed, options, scout)
    output.warn_tally(report.tally)
    if json:
        output.print_json(output.report_document(report))
    else:
        output.say(
            f"Trained {kind} on {plural(report.faces, 'face')}"
            + (f" with {report.landmarks} landmarks." if report.landmarks else "."),
            f"Wrote {report.out} in {report.seconds:.0f} s.",
            *([f"{report.checkpoint} is kept, for --start or a longer --resume."] if report.checkpoint else []),
        )
