from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edge_align.cli import output
from edge_align.cli.output import JsonOption, SeedOption, TeacherOption, plural
from edge_align.runtime.loading import DEFAULT_MODEL

if TYPE_CHECKING:
    from edge_align.training.distillation import DistillReport


def distill(
    folders: Annotated[list[Path], typer.Argument(help="Folders of pictures, or folders that `label` wrote.")],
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
    limit: Annotated[int | None, typer.Option(min=1, help="Use at most this many pictures, evenly spread.")] = None,
    seed: SeedOption = 0,
    json: JsonOption = False,
) -> None:
    """Adapt a student to unlabelled pictures from your camera."""
    from edge_align.training import distillation

    report = distillation.distill(
        folders,
        student,
        out=out,
        base=base or (),
        teacher=teacher,
        holdout=holdout,
        whole_network=whole_network,
        limit=limit,
        seed=seed,
    )
    output.warn_tally(report.tally)
    output.warn_list(f"The teacher doubted {plural(len(report.doubtful), 'face')}, left out:", report.doubtful)
    if json:
        output.print_json(output.report_document(report))
    else:
        _summarise(report, student)


def _summarise(report: "DistillReport", student: str) -> None:
    truth = "the holdout's labels" if report.against == "holdout" else "the teacher"
    faces = plural(report.scored, "holdout face" if report.against == "holdout" else "kept-back face")
    output.say(
        output.tally_line(report.tally),
        f"Learnt from {plural(report.learnt_from, 'face')}; {len(report.doubtful)} doubtful left out.",
        f"Error against {truth} ({report.normalisation}, %) on {faces}:",
        f"  before   {report.error_before:.2f}",
        f"  after    {report.error_after:.2f}  ({report.error_after / (report.error_before or 1) - 1:+.0%})",
    )
    if report.teacher_error is not None:
        output.say(f"  teacher  {report.teacher_error:.2f}")
    output.say(f"Wrote {report.out} and {report.picture} in {report.seconds:.0f} s.")
    if not report.improved:
        output.say(f"The student got no better. Keep using {student}, or try more, and more varied, pictures.")
