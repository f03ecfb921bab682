import shlex
from pathlib import Path
from typing import Annotated

import typer

from edge_align.cli import output
from edge_align.cli.output import JsonOption, TeacherOption, plural
from edge_align.runtime.loading import DEFAULT_TEACHER


def label(
    folder: Annotated[Path, typer.Argument(help="A folder of pictures.")],
    out: Annotated[Path, typer.Option(help="The folder for .pts files and contact sheets.")],
    teacher: TeacherOption = None,
    json: JsonOption = False,
) -> None:
    """Write the teacher's labels to inspect or correct. Run it again to resume."""
    from edge_align.training.labelling import label_folder
    from edge_align.training.teacher import find_teacher

    report = label_folder(folder, out, find_teacher(teacher or DEFAULT_TEACHER))
    output.warn_tally(report.tally)
    output.warn_list("Doubtful, and left out of training until you correct them:", report.doubtful)
    if json:
        output.print_json(output.report_document(report))
        return
    output.say(
        output.tally_line(report.tally),
        f"{plural(report.labelled_now, 'face')} model-labelled now, {report.labelled_before} before, "
        f"{report.own} with your own points; {len(report.doubtful)} doubtful.",
        f"Look over {report.contact_sheets[0]}, correct or delete any .pts, then run:",
        f"  edge-align distill {shlex.quote(str(out))} --out my.eam",
    )
