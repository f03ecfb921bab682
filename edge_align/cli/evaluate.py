from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from edge_align.cli import options, output
from edge_align.runtime.detector import Detector
from edge_align.runtime.loading import DEFAULT_DETECTOR, load


def evaluate(
    model: options.Model,
    data: Annotated[list[Path], Argument(help="Labelled folders or imglab XML files.")],
    plot: Annotated[Path | None, Option(help="Draw the error curves to this .png, .svg or .pdf.")] = None,
    detector: options.Detector = DEFAULT_DETECTOR,
    framing: options.Framing = "ours",
    json: options.Json = False,
) -> None:
    """Measure a model's error, failure rate and AUC on labelled data, or a detector's recall."""
    from edge_align.data.detection import Finder
    from edge_align.evaluation.evaluating import evaluate_model

    loaded = load(model)
    if isinstance(loaded, Detector):
        if plot:
            raise BadParameter("--plot is for landmark models.")
        _evaluate_detector(loaded, data, json)
        return
    result = evaluate_model(loaded, data, plot, Finder(detector, framing=framing))
    output.warn_tally(result.tally, no_face="had a face with no box that the detector missed, which is not scored")
    first = next(iter(result.sets.values()))
    rows = [["data", "faces", *(f"{by} error" for by in first.error), "failures", *(f"{by} AUC" for by in first.auc)]]
    for name, score in result.sets.items():
        errors, areas = (f"{each:.2f}" for each in score.error.values()), (f"{each:.3f}" for each in score.auc.values())
        rows.append([name, str(score.faces), *errors, f"{score.failure_rate:.1f}%", *areas])
    key = f"Errors are means, in %. A failure is {first.failure_rule}; AUC runs to the same limit."
    output.show(result, json, *output.table(*rows), key)


def _evaluate_detector(detector: Detector, data: list[Path], json: bool) -> None:
    from edge_align.evaluation.detecting import RULE, evaluate_detector

    result = evaluate_detector(detector, data)
    output.warn_tally(result.tally)
    rows = [
        [name, str(each.pictures), str(each.faces), f"{each.recall:.1f}%", f"{each.false_finds:.3f}"]
        for name, each in result.sets.items()
    ]
    heading = ["data", "pictures", "faces", "recall", "false positives per picture"]
    output.show(result, json, *output.table(heading, *rows), RULE)
