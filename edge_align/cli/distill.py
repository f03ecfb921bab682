from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from edge_align.cli import options, output
from edge_align.cli.output import plural
from edge_align.runtime.loading import DEFAULT_MODEL

if TYPE_CHECKING:
    from edge_align.adaptation.reports import DetectorReport, DistillReport


def distill(
    folders: Annotated[list[Path], Argument(help="Videos, folders of pictures and videos, or what `label` wrote.")],
    out: Annotated[Path, Option(help="The .eam file to write.")],
    student: Annotated[str, Option(help="The model to adapt.")] = DEFAULT_MODEL,
    base: Annotated[list[Path] | None, Option(help="Labelled data to learn from too.")] = None,
    teacher: options.Teacher = None,
    holdout: Annotated[Path | None, Option(help="Your own labelled data to score student and teacher on.")] = None,
    whole_network: Annotated[
        bool, Option("--whole-network", help="Fine-tune every layer, not just the last. Needs the train extra.")
    ] = False,
    denoise: Annotated[
        bool, Option("--denoise", help="For ert and lbf on a noisy camera: more accurate, but slower.")
    ] = False,
    empty: Annotated[list[Path] | None, Option(help="For the detector: pictures or videos with no face.")] = None,
    detector: Annotated[
        str | None, Option(help="What finds the faces: detector, an .eam file, or viola-jones.")
    ] = None,
    smallest_face: options.SmallestFace = None,
    raw: options.Raw = None,
    rotate: options.Rotate = 0,
    limit: Annotated[int | None, Option(min=1, help="Use at most this many pictures, evenly spread.")] = None,
    seed: options.Seed = 0,
    json: options.Json = False,
) -> None:
    """Adapt a student to unlabelled pictures from your camera."""
    from edge_align.adaptation import distillation

    report = distillation.distill(
        folders,
        student,
        out=out,
        base=base or (),
        teacher=teacher,
        holdout=holdout,
        whole_network=whole_network,
        denoise=denoise,
        empty=empty or (),
        detector=detector,
        smallest_face=smallest_face,
        raw=raw,
        rotate=rotate,
        limit=limit,
        seed=seed,
    )
    output.warn_tally(report.tally)
    output.warn_list(f"The teacher was uncertain of {plural(len(report.doubtful), 'face')}, left out:", report.doubtful)
    lines = [f"Learnt from {plural(report.learnt_from, 'face')}; {len(report.doubtful)} uncertain left out."]
    lines += _summary(report) if isinstance(report, distillation.DistillReport) else _detector_summary(report)
    if not report.improved:
        lines.append(f"The student got no better. Keep using {student}, or try more, and more varied, pictures.")
    output.show(report, json, output.tally_line(report.tally), *lines)


def _detector_summary(report: "DetectorReport") -> list[str]:
    recalls = f"{report.recall_before:.1f}%", f"{report.recall_after:.1f}%"
    rows = [["", "before", "after"], [f"Found of {plural(report.scored, 'validation face')}", *recalls]]
    if (before := report.false_finds_before) is not None:
        rows.append(["False positives per empty validation scene", f"{before:.2f}", f"{report.false_finds_after:.2f}"])
    return [*output.table(*rows), f"Wrote {report.out} in {report.seconds:.0f} s."]


def _summary(report: "DistillReport") -> Iterator[str]:
    truth, kind = ("the holdout's labels", "holdout") if report.against == "holdout" else ("the teacher", "validation")
    yield f"Error against {truth} ({report.normalisation}, %) on {plural(report.scored, f'{kind} face')}:"
    yield f"  before   {report.error_before:.2f}"
    yield f"  after    {report.error_after:.2f}  ({report.error_after / (report.error_before or 1) - 1:+.0%})"
    if report.teacher_error is not None:
        yield f"  teacher  {report.teacher_error:.2f}"
    yield f"Wrote {report.out} and {report.picture} in {report.seconds:.0f} s."
    if report.should_denoise:
        yield "This camera is noisy. --denoise would lower the error further, but make the model slower."
