from pathlib import Path
from typing import Annotated

import typer

from edge_align.cli import output
from edge_align.cli.output import DetectorOption, Framing, FramingOption, JsonOption, ModelArgument
from edge_align.runtime.detector import Detector
from edge_align.runtime.loading import DEFAULT_DETECTOR, load


def evaluate(
    model: ModelArgument,
    data: Annotated[list[Path], typer.Argument(help="Labelled folders or imglab XML files.")],
    plot: Annotated[Path | None, typer.Option(help="Draw the error curves to this .png, .svg or .pdf.")] = None,
    detector: DetectorOption = DEFAULT_DETECTOR,
    framing: FramingOption = Framing.OURS,
    json: JsonOption = False,
) -> None:
    """Measure a model's error, failure rate and AUC on labelled data, or a detector's recall."""
    from edge_align.data.detection import Finder
    from edge_align.evaluation.evaluating import evaluate_model

    loaded = load(model)
    if isinstance(loaded, Detector):
        if plot:
            raise typer.BadParameter("--plot is for landmark models.")
        _evaluate_detector(loaded, data, json)
        return
    result = evaluate_model(loaded, data, plot, Finder(detector, framing=framing.value))
    output.warn_tally(result.tally, no_face="had a face with no box that the detector missed, which is not scored")
    if json:
        output.print_json(output.report_document(result))
        return
    first = next(iter(result.sets.values()))
    heading = [
        "data",
        "faces",
        *(f"{name} error" for name in first.error),
        "failures",
        *(f"{name} AUC" for name in first.auc),
    ]
    rows = [
        [
            name,
            str(score.faces),
            *(f"{error:.2f}" for error in score.error.values()),
            f"{score.failure_rate:.1f}%",
            *(f"{area:.3f}" for area in score.auc.values()),
        ]
        for name, score in result.sets.items()
    ]
    output.say_table([heading, *rows])
    output.say(f"Errors are means, in %. A failure is {first.failure_rule}; AUC runs to the same limit.")


def _evaluate_detector(detector: Detector, data: list[Path], json: bool) -> None:
    from edge_align.evaluation.detecting import RULE, evaluate_detector

    result = evaluate_detector(detector, data)
    output.warn_tally(result.tally)
    if json:
        output.print_json(output.report_document(result))
        return
    rows = [
        [name, str(each.pictures), str(each.faces), f"{each.recall:.1f}%", f"{each.false_finds:.3f}"]
        for name, each in result.sets.items()
    ]
    output.say_table([["data", "pictures", "faces", "recall", "false finds a picture"], *rows])
    output.say(RULE)
