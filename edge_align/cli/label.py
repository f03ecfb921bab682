import shlex
from pathlib import Path
from typing import Annotated

import typer

from edge_align.cli import output
from edge_align.cli.output import (
    DetectorOption,
    JsonOption,
    RawOption,
    RotateOption,
    SmallestFaceOption,
    TeacherOption,
    plural,
)
from edge_align.runtime.loading import DEFAULT_DETECTOR, DEFAULT_TEACHER


def label(
    folder: Annotated[Path, typer.Argument(help="A folder of pictures and videos, or one video.")],
    out: Annotated[Path, typer.Option(help="The folder for .pts files and contact sheets.")],
    teacher: TeacherOption = None,
    detector: DetectorOption = DEFAULT_DETECTOR,
    smallest_face: SmallestFaceOption = None,
    raw: RawOption = None,
    rotate: RotateOption = 0,
    json: JsonOption = False,
) -> None:
    """Write the teacher's labels to inspect or correct. Run it again to resume."""
    from edge_align.adaptation.frame_selection import ClipOptions
    from edge_align.adaptation.labelling import label_folder
    from edge_align.adaptation.teacher import find_teacher
    from edge_align.data.detection import Finder
    from edge_align.data.video.frame import Raw

    options = ClipOptions(None if raw is None else Raw.parse(raw), rotate, Finder(detector, smallest_face))
    report = label_folder(folder, out, find_teacher(teacher or DEFAULT_TEACHER), options)
    output.warn_tally(report.tally)
    output.warn_list("Doubtful, and left out of training until you correct them:", report.doubtful)
    if json:
        output.print_json(output.report_document(report))
        return
    sheets = " and ".join(each for each in report.contact_sheets if each.endswith("sheet.jpg"))
    output.say(
        output.tally_line(report.tally),
        f"{plural(report.labelled_now, 'face')} model-labelled now, {report.labelled_before} before, "
        f"{report.own} with your own points; {len(report.doubtful)} doubtful.",
        f"Look over {sheets}, correct or delete any .pts, then run:",
        f"  edge-align distill {shlex.quote(str(out))} --out my.eam",
    )
