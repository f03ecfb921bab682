from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, BadParameter, Option

from edge_align.cli import options, output
from edge_align.cli.output import plural

Kind = Literal[
    "ert", "lbf", "dsn-trees", "dsn-nano", "dsn-slim", "dsn-medium", "dan", "dinov2", "dsn", "dsn-stn",
    "dsn-cascade", "detector", "eyes",
]  # fmt: skip


def train(
    kind: Annotated[Kind, Argument(help="The kind of model.")],
    data: Annotated[list[Path], Argument(help="Labelled folders or label files.")],
    out: Annotated[Path, Option(help="The .eam file to write.")],
    effort: Annotated[float, Option(min=1e-5, max=1000, help="Scales the samples, and so the time.")] = 1.0,
    name: Annotated[str | None, Option(help="The name on the model's card.")] = None,
    terms: Annotated[str | None, Option(help="The training data's terms, for the model's card.")] = None,
    credit: Annotated[list[str] | None, Option(help="What the training data is, for the model's card.")] = None,
    width: Annotated[float | None, Option(min=0.02, max=2, help="Networks: scales the channels.")] = None,
    optimiser: Annotated[Literal["muon", "ranger"] | None, Option(help="Networks. Default: muon.")] = None,
    rate: Annotated[float | None, Option(min=1e-9, max=1, help="Networks: the peak learning rate.")] = None,
    batch: Annotated[int | None, Option(min=2, max=4096, help="Networks: samples a step. A GPU wants more.")] = None,
    start: Annotated[
        list[str] | None, Option(help="A slim model, detector, checkpoint or safetensors. dsn-trees: its network.")
    ] = None,
    initialiser: Annotated[
        str | None, Option(help="dan, dinov2: a slim network as its initialiser, so that it runs only once.")
    ] = None,
    freeze: Annotated[list[str] | None, Option(help="Networks: a part that does not learn.")] = None,
    device: Annotated[str | None, Option(help="Networks: cpu, cuda, ... Default: a GPU if there is one.")] = None,
    resume: Annotated[bool, Option("--resume", help="Resume from --out's checkpoint. Trees always do.")] = False,
    published: Annotated[
        bool, Option("--published", help="dsn, dsn-stn, dsn-cascade: the published widths, augmentation and Ranger.")
    ] = False,
    seed: options.Seed = 0,
    json: options.Json = False,
) -> None:
    """Train a model from labelled data, with any number of landmarks."""
    from edge_align.training.allocator import keep_freed_memory
    from edge_align.training.networks.settings import NetworkOptions
    from edge_align.training.training import train_model

    network = NetworkOptions(
        width, optimiser, rate, tuple(start or ()), tuple(freeze or ()), device, resume, published, batch
    )
    if published and kind not in ("dsn", "dsn-stn", "dsn-cascade"):
        raise BadParameter("--published is for dsn, dsn-stn and dsn-cascade.")
    trees = kind in ("ert", "lbf", "dsn-trees")
    if trees and network != NetworkOptions(start=network.start if kind == "dsn-trees" else (), resume=resume):
        raise BadParameter("--width, --optimiser, --rate, --batch, --start, --freeze and --device are for networks.")
    if trees and not 0.01 <= effort <= 50:
        raise BadParameter("for trees, --effort is 0.01 to 50.")
    if initialiser and kind not in ("dan", "dinov2"):
        raise BadParameter("--initialiser is for dan and dinov2.")
    if width and kind == "dinov2":
        raise BadParameter("a dinov2 has its pretrained backbone's width.")
    if not trees:
        keep_freed_memory()
    report = train_model(kind, data, out, effort, name, terms, credit or (), seed, network, initialiser)
    output.warn_tally(report.tally)
    faces = plural(report.faces, "face") + (f" with {report.landmarks} landmarks" if report.landmarks else "")
    uses = "--start or " * (kind != "detector") + "a longer --resume"
    kept = [f"{report.checkpoint} is kept, for {uses}."] if report.checkpoint else []
    output.show(report, json, f"Trained {kind} on {faces}.", f"Wrote {report.out} in {report.seconds:.0f} s.", *kept)
