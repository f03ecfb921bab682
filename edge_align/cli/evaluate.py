from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

from edge_align.cli import options, output
from edge_align.runtime.detector import Detector
from edge_align.runtime.loading import detector_for, load, load_aligner

if TYPE_CHECKING:
    from edge_align.evaluation.metrics import Score, VisibilityScore
    from edge_align.evaluation.yaw_bands import BandScore


def evaluate(
    model: options.Model,
    data: Annotated[list[Path], Argument(help="Labelled folders or label files.")],
    plot: Annotated[Path | None, Option(help="Draw the error curves to this .png, .svg or .pdf.")] = None,
    detector: options.Detector = None,
    eyes: options.Eyes = "none",
    framing: options.Framing = "ours",
    json: options.Json = False,
) -> None:
    """Measure a model's error, failure rate and AUC on labelled data, or a detector's recall."""
    from edge_align.data.detection import Finder
    from edge_align.evaluation.evaluating import evaluate_model

    loaded = load(model)
    if isinstance(loaded, Detector):
        if plot or eyes != "none":
            raise BadParameter("--plot and --eyes are for landmark models.")
        if detector:
            raise BadParameter("--detector is for landmark models. To score another detector, give it as MODEL.")
        _evaluate_detector(loaded, data, framing, json)
        return
    finder = Finder(detector_for(loaded, detector), framing=framing)
    result = evaluate_model(load_aligner(loaded), data, plot, finder, options.eyes(eyes))
    output.warn_tally(result.tally, no_face="had a face with no box that the detector missed, which is not scored")
    lines = *_score_lines(result.sets), *_band_lines(result.by_yaw), *_visibility_lines(result.visibility)
    output.show(result, json, *lines)


def _cell(value: float | None, form: str, measured: int = 0, faces: int = 0) -> str:
    """Format a figure, with the number of faces that it is over if that is fewer than its row's."""
    return "-" if value is None else form.format(value) + (f" ({measured})" if measured < faces else "")


def _score_lines(sets: dict[str, "Score"]) -> list[str]:
    from edge_align.evaluation.metrics import failure_normalisation

    first = next(iter(sets.values()))
    rows = [["data", "faces", *(f"{by} error" for by in first.error), "failures", *(f"{by} AUC" for by in first.auc)]]
    for name, score in sets.items():
        counts = {by: (measured, score.faces) for by, measured in score.measured.items()}
        errors = [_cell(each, "{:.2f}", *counts[by]) for by, each in score.error.items()]
        failures = _cell(score.failure_rate, "{:.1f}%", *counts[failure_normalisation(counts)])
        areas = [_cell(each, "{:.3f}", *counts[by]) for by, each in score.auc.items()]
        rows.append([name, str(score.faces), *errors, failures, *areas])
    key = [f"Errors are means, in %. A failure is {first.failure_rule}; AUC runs to the same limit."]
    if any(min(score.measured.values()) < score.faces for score in sets.values()):
        key += ["Some labels lack eye points. A figure that leaves them out has its number of faces in brackets."]
    return [*output.table(*rows), *key]


def _band_lines(sets: dict[str, dict[str, "BandScore"]]) -> list[str]:
    from edge_align.evaluation.yaw_bands import FOUND_LIMIT

    rows = [["data", "yaw", "faces", "found", "box error", "yaw error", "rotation error"]]
    for name, bands in sets.items():
        for band, score in bands.items():
            forms = (score.box_error, "{:.2f}"), (score.yaw_error, "{:.1f}"), (score.rotation_error, "{:.1f}")
            errors = [_cell(*each, score.measured, score.faces) for each in forms]
            rows.append([name, band, str(score.faces), _cell(score.found, "{:.1f}%"), *errors])
    key = f"Angles are in degrees. A face is found if a search of its picture gives a box error under {FOUND_LIMIT:g}."
    boxless = any(score.measured < score.faces for bands in sets.values() for score in bands.values())
    note = ["Errors are over the faces that have a box, counted in brackets."] * boxless
    return ["", *output.table(*rows), key, *note] if sets else []


def _visibility_lines(sets: dict[str, "VisibilityScore"]) -> list[str]:
    rows = [[name, _cell(each.auc, "{:.3f}"), _cell(each.occlusion_auc, "{:.3f}")] for name, each in sets.items()]
    key = "These are ROC areas. The second leaves out missing points, such as those that have turned out of view."
    return ["", *output.table(["data", "visibility AUC", "occlusion AUC"], *rows), key] if sets else []


def _evaluate_detector(detector: Detector, data: list[Path], framing: str, json: bool) -> None:
    from edge_align.evaluation.detecting import RULE, evaluate_detector

    result = evaluate_detector(detector, data, framing)
    output.warn_tally(result.tally)
    rows = [
        [name, str(each.pictures), str(each.faces), f"{each.recall:.1f}%", f"{each.false_finds:.3f}"]
        for name, each in result.sets.items()
    ]
    heading = ["data", "pictures", "faces", "recall", "false positives per picture"]
    output.show(result, json, *output.table(heading, *rows), RULE)
