import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edge_align.cli import options, output
from edge_align.cli.output import plural
from edge_align.runtime.loading import DEFAULT_DETECTOR, DEFAULT_TEACHER


def label(
    folder: Annotated[Path, Argument(help="A folder of pictures and videos, or one video.")],
    out: Annotated[Path, Option(help="The folder for .pts files and contact sheets.")],
    teacher: options.Teacher = None,
    detector: options.Detector = None,
    smallest_face: options.SmallestFace = None,
    raw: options.Raw = None,
    rotate: options.Rotate = None,
    json: options.Json = False,
) -> None:
    """Write the teacher's labels to inspect or correct. Run it again to resume."""
    from edge_align.adaptation.frame_selection import ClipOptions
    from edge_align.adaptation.labelling import label_folder
    from edge_align.adaptation.teacher import find_teacher
    from edge_align.data.detection import Finder
    from edge_align.data.video.frame import Raw

    finder = Finder(detector or DEFAULT_DETECTOR, smallest_face)
    reading = ClipOptions(None if raw is None else Raw.parse(raw), rotate or 0, finder)
    report = label_folder(folder, out, find_teacher(teacher or DEFAULT_TEACHER), reading)
    output.warn_tally(report.tally)
    output.warn_list("Uncertain, and left out of training until you correct them:", report.doubtful)
    sheets = " and ".join(each for each in report.contact_sheets if each.endswith("sheet.jpg"))
    output.show(
        report,
        json,
        output.tally_line(report.tally),
        f"{plural(report.labelled_now, 'face')} model-labelled now, {report.labelled_before} before, "
        f"{report.own} with your own points; {len(report.doubtful)} uncertain.",
        f"Review {sheets}, correct or delete any .pts, then run:",
        f"  edge-align distill {shlex.quote(str(out))} --out my.eam",
    )
