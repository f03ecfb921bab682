from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from edge_align.cli import options, output
from edge_align.cli.output import plural
from edge_align.runtime.loading import DEFAULT_DETECTOR, DEFAULT_TEACHER

Format = Literal["pts", "coco", "cvat", "labelme", "imglab"]


def label(
    folder: Annotated[Path, Argument(help="A folder of pictures and videos, or one video.")],
    out: Annotated[Path, Option(help="The folder for .pts files and contact sheets.")],
    format: Annotated[Format | None, Option(help="Also write this editor's files. Default: as last time.")] = None,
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
    from edge_align.adaptation.orientation import oriented
    from edge_align.adaptation.teacher import find_teacher
    from edge_align.data.detection import Finder
    from edge_align.data.video.frame import Raw

    finder = Finder(detector or DEFAULT_DETECTOR, smallest_face)
    reading = oriented(ClipOptions(None if raw is None else Raw.parse(raw), finder=finder), [folder], rotate)
    report = label_folder(folder, out, find_teacher(teacher or DEFAULT_TEACHER), reading, format)
    output.warn_tally(report.tally)
    output.warn_list("Uncertain, and left out of training until you correct them:", report.doubtful)
    sheets = " and ".join(each for each in report.contact_sheets if each.endswith("sheet.jpg"))
    files, worth = report.editor_files, []
    edited = "the .json files" if report.format == "labelme" else " and ".join(files) or "the .pts files"
    for each in report.worth_correcting:
        where = f"{each.picture} at {each.box[0]:.0f}, {each.box[1]:.0f}" if files else each.label
        worth.append(f"  {each.uncertainty:4.1f}  {where}")
    given = {"--teacher": teacher and output.quoted(teacher), "--rotate": rotate}
    repeated = "".join(f" {option} {value}" for option, value in given.items() if value is not None)
    output.show(
        report,
        json,
        output.tally_line(report.tally),
        *[f"The camera's frames need a rotation of {reading.rotation} degrees (--rotate)."] * bool(reading.rotation),
        f"{plural(report.labelled_now, 'face')} model-labelled now, {report.labelled_before} before, "
        f"{report.own} with your own points; {len(report.doubtful)} uncertain.",
        *(
            [f"The {plural(len(worth), 'face')} most worth correcting, with their uncertainty:", *worth]
            if worth
            else []
        ),
        f"Review {sheets}, correct or delete faces in {edited}, then run:",
        f"  edge-align distill {output.quoted(out)} --out my.eam{repeated}",
    )
