from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from edge_align.cli import options, output
from edge_align.cli.output import plural
from edge_align.runtime.loading import DEFAULT_MODEL

if TYPE_CHECKING:
    from edge_align.adaptation.reports import DistillReport, Report


def distill(
    folders: Annotated[list[Path], Argument(help="Videos, folders of pictures and videos, or what `label` wrote.")],
    out: Annotated[Path, Option(help="The .eam file to write.")],
    student: Annotated[str, Option(help="The model to adapt, or `fastest` to have one chosen.")] = DEFAULT_MODEL,
    base: Annotated[list[Path] | None, Option(help="Labelled data to learn from too.")] = None,
    teacher: options.Teacher = None,
    holdout: Annotated[Path | None, Option(help="Your own labelled data to score student and teacher on.")] = None,
    whole_network: Annotated[
        bool | None, Option(help="Fine-tune every layer of a network, as by default, or refit only the last.")
    ] = None,
    denoise: Annotated[
        bool | None, Option(help="For ert and lbf: more accurate, but slower. Default: if the camera is noisy.")
    ] = None,
    empty: Annotated[list[Path] | None, Option(help="For the detector: pictures or videos with no face.")] = None,
    detector: Annotated[
        str | None, Option(help="What finds the faces: detector, an .eam file, or viola-jones.")
    ] = None,
    keep_detector: Annotated[bool, Option("--keep-detector", help="Adapt the student alone.")] = False,
    carry_over: Annotated[bool, Option(help="Apply what most of your corrections share to all faces.")] = True,
    smallest_face: options.SmallestFace = None,
    raw: options.Raw = None,
    rotate: options.Rotate = None,
    limit: Annotated[int | None, Option(min=1, help="Use at most this many pictures, evenly spread.")] = None,
    seed: options.Seed = 0,
    json: options.Json = False,
) -> None:
    """Adapt a student and its detector to unlabelled pictures from your camera."""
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
        keep_detector=keep_detector,
        carry_over=carry_over,
        smallest_face=smallest_face,
        raw=raw,
        rotate=rotate,
        limit=limit,
        seed=seed,
    )
    output.warn_tally(report.tally)
    output.warn_list(f"The teacher was uncertain of {plural(len(report.doubtful), 'face')}, left out:", report.doubtful)
    lines = [f"Learnt from {plural(report.learnt_from, 'face')}; {len(report.doubtful)} uncertain left out."]
    if report.rotation and rotate is None:
        lines.append(f"The pictures need a rotation of {report.rotation} degrees, which costs no time (--rotate).")
    lines += _detector_summary(report)
    written = report.out
    if isinstance(report, distillation.DistillReport):
        lines, written = [*lines, *_student_summary(report)], f"{report.out} and {report.picture}"
    output.show(report, json, output.tally_line(report.tally), *lines, f"Wrote {written} in {report.seconds:.0f} s.")


def _detector_summary(report: "Report") -> Iterator[str]:
    from edge_align.adaptation.comparison import FEWEST_SCORED

    if report.recall_before is None:
        return
    if not report.detector_adapted:
        found = f" It finds {report.recall_before:.0f}% of the validation faces." * (report.scored >= FEWEST_SCORED)
        yield f"The detector keeps its weights.{found}"
        return
    yield f"The detector was adapted, in {plural(report.rounds, 'round')}, and is as fast as before (--keep-detector)."
    if report.scored < FEWEST_SCORED:
        yield "  There are too few validation faces to say whether it is better."
        return
    scene = "empty validation scene" if report.empty_scenes else "validation picture"
    yield from output.table(
        ["", "before", "after"],
        ["  Validation faces found", f"{report.recall_before:.1f}%", f"{report.recall_after:.1f}%"],
        [f"  False positives per {scene}", f"{report.false_finds_before:.2f}", f"{report.false_finds_after:.2f}"],
    )


def _student_summary(report: "DistillReport") -> Iterator[str]:
    if len(report.candidates) > 1:
        rows = (
            [
                f"  {each.student}{' (kept)' * (each.student == report.student)}",
                f"{each.error:.2f}",
                f"{each.instructions / 1e6:.2f} M",
            ]
            for each in report.candidates
        )
        yield from output.table(["Student", "error", "Cortex-A9 instructions, estimated"], *rows)
    if report.other_framing:
        yield "Your boxes frame a face otherwise than our detector's. The student learnt from both, at no cost in time."
    if report.own_labels:
        yield f"Of the faces that it learnt from, {report.own_labels:,} had your own labels."
    if report.corrected_points:
        points = ", ".join(map(str, report.corrected_points))
        yield f"Your correction of points {points} applies to all faces (--no-carry-over)."
        if report.own_scored < report.scored and report.against != "holdout":
            yield "  The teacher's labels get it too before they are scored against."
    by_teacher = report.scored - report.own_scored
    counts = {"the teacher's": by_teacher, "your own": report.own_scored}
    truth = " and ".join(f"{count:,} of {whose}" for whose, count in counts.items() if count)
    kind = "holdout" if report.against == "holdout" else "validation"
    yield f"Error ({report.normalisation}, %) on {plural(report.scored, f'{kind} face')}, against {truth} labels:"
    yield f"  before   {report.error_before:.2f}"
    if not report.student_adapted:
        yield "  The student got no better, and keeps its weights."
    elif report.change_interval:
        change, (low, high) = report.error_after / report.error_before - 1, report.change_interval
        chance = ", so this may be chance" * (high >= 0)
        yield f"  after    {report.error_after:.2f}  ({change:+.0%}; 95% interval {low:+.0f}% to {high:+.0f}%{chance})"
    else:
        yield f"  after    {report.error_after:.2f}  (too few faces to say whether it is better)"
    if report.teacher_error is not None:
        yield f"  teacher  {report.teacher_error:.2f}"
    if report.denoises:
        yield "The student denoises, which about doubles its time (--no-denoise)."
    if report.should_denoise:
        yield "This camera is noisy. --denoise would lower the error further, but make the model slower."
