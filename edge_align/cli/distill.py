from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edge_align.cli import output
from edge_align.cli.output import (
    JsonOption,
    RawOption,
    RotateOption,
    SeedOption,
    SmallestFaceOption,
    TeacherOption,
    plural,
)
from edge_align.runtime.loading import DEFAULT_MODEL

if TYPE_CHECKING:
    from edge_align.adaptation.reports import DetectorReport, DistillReport


def distill(
    folders: Annotated[
        list[Path], typer.Argument(help="Videos, folders of pictures and videos, or what `label` wrote.")
    ],
    out: Annotated[Path, typer.Option(help="The .eam file to write.")],
    student: Annotated[str, typer.Option(help="The model to adapt.")] = DEFAULT_MODEL,
    base: Annotated[list[Path] | None, typer.Option(help="Labelled data to learn from too.")] = None,
    teacher: TeacherOption = None,
    holdout: Annotated[
        Path | None, typer.Option(help="Your own labelled data to score student and teacher on.")
    ] = None,
    whole_network: Annotated[
        bool, typer.Option("--whole-network", help="Fine-tune every layer, not just the last. Needs the train extra.")
    ] = False,
    denoise: Annotated[
        bool, typer.Option("--denoise", help="For ert and lbf on a noisy camera: more accurate, but slower.")
    ] = False,
    empty: Annotated[list[Path] | None, typer.Option(help="For the detector: pictures or videos with no face.")] = None,
    detector: Annotated[
        str | None, typer.Option(help="What finds the faces: detector, an .eam file, or viola-jones.")
    ] = None,
    smallest_face: SmallestFaceOption = None,
    raw: RawOption = None,
    rotate: RotateOption = 0,
    limit: Annotated[int | None, typer.Option(min=1, help="Use at most this many pictures, evenly spread.")] = None,
    seed: SeedOption = 0,
    json: JsonOption = False,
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
    output.warn_list(f"The teacher doubted {plural(len(report.doubtful), 'face')}, left out:", report.doubtful)
    if json:
        output.print_json(output.report_document(report))
        return
    output.say(
        output.tally_line(report.tally),
        f"Learnt from {plural(report.learnt_from, 'face')}; {len(report.doubtful)} doubtful left out.",
    )
    if isinstance(report, distillation.DistillReport):
        _summarise(report)
    else:
        _summarise_detector(report)
    if not report.improved:
        output.say(f"The student got no better. Keep using {student}, or try more, and more varied, pictures.")


def _summarise_detector(report: "DetectorReport") -> None:
    rows = [
        ["", "before", "after"],
        [
            f"Found of {plural(report.scored, 'kept-back face')}",
            f"{report.recall_before:.1f}%",
            f"{report.recall_after:.1f}%",
        ],
    ]
    if report.false_finds_before is not None:
        rows.append(
            [
                "False finds in a kept-back empty scene",
                f"{report.false_finds_before:.2f}",
                f"{report.false_finds_after:.2f}",
            ]
        )
    output.say_table(rows)
    output.say(f"Wrote {report.out} in {report.seconds:.0f} s.")


def _summarise(report: "DistillReport") -> None:
    truth = "the holdout's labels" if report.against == "holdout" else "the teacher"
    faces = plural(report.scored, "holdout face" if report.against == "holdout" else "kept-back face")
    output.say(
        f"Error against {truth} ({report.normalisation}, %) on {faces}:",
        f"  before   {report.error_before:.2f}",
        f"  after    {report.error_after:.2f}  ({report.error_after / (report.error_before or 1) - 1:+.0%})",
    )
    if report.teacher_error is not None:
        output.say(f"  teacher  {report.teacher_error:.2f}")
    output.say(f"Wrote {report.out} and {report.picture} in {report.seconds:.0f} s.")
    if report.should_denoise:
        output.say("This camera is noisy. --denoise would lower the error further, but make the model slower.")
