from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Exit, Option

from edge_align.cli import options, output
from edge_align.cli.output import plural
from edge_align.kernels.layout import DEFAULT_INTERVAL, DEFAULT_MOST_FACES
from edge_align.runtime.loading import DEFAULT_MODEL

_SOURCES = "A video, a URL, a camera's number or device, pictures such as f/%04d.png, or with --raw a dump or -."


def track(
    source: Annotated[str, Argument(help=_SOURCES)],
    model: Annotated[str, Option(help="A bundled student or an .eam file.")] = DEFAULT_MODEL,
    out: Annotated[Path | None, Option(help="A .jsonl or .csv file. Default: JSON Lines, printed.")] = None,
    draw: Annotated[Path | None, Option(help="A drawn video to write: .mp4, .avi or .mkv.")] = None,
    detector: Annotated[str | None, Option(help="detector or an .eam file. Default: the model's own, if any.")] = None,
    eyes: options.Eyes = None,
    raw: options.Raw = None,
    fps: Annotated[float | None, Option(min=0.001, max=1000, help="Of numbered pictures. Default: 30.")] = None,
    reconnect: Annotated[float, Option(min=0, help="Seconds for which a lost camera or stream is tried.")] = 30,
    rotate: options.Rotate = None,
    smallest_face: options.SmallestFace = None,
    region: Annotated[str | None, Option(metavar="LEFT,TOP,W,H", help="Where to detect new faces.")] = None,
    most_faces: Annotated[int, Option(help="The most faces to follow at once.")] = DEFAULT_MOST_FACES,
    interval: Annotated[int, Option(help="Frames that one search is spread over.")] = DEFAULT_INTERVAL,
    idle_interval: Annotated[int | None, Option(help="The same, where nothing changes. Default: 32 intervals.")] = None,
    smoothing: Annotated[float, Option(help="0 is none, and 2 twice the usual.")] = 1.0,
    strictness: Annotated[float, Option(help="Above 0, fewer false positives; below, fewer misses.")] = 0.0,
    intrinsics: Annotated[str | None, Option(metavar="FX,FY,CX,CY", help="The camera's, for pose.")] = None,
    json: Annotated[bool, Option("--json", help="Print JSON Lines, also with --out or --draw.")] = False,
) -> None:
    """Follow the faces in a video or from a camera."""
    from edge_align.data.video.frame import Raw
    from edge_align.data.video.source import Video
    from edge_align.evaluation.tracking import track_video
    from edge_align.runtime.tracker import Tracker

    tracker = Tracker(
        model,
        detector,
        smallest_face=smallest_face,
        region=_four_numbers(region, "--region"),
        most_faces=most_faces,
        interval=interval,
        idle_interval=idle_interval,
        rotation=rotate,
        camera=_four_numbers(intrinsics, "--intrinsics"),
        smoothing=smoothing,
        strictness=strictness,
        eyes=options.eyes(eyes),
    )
    video, printing = Video(source, None if raw is None else Raw.parse(raw), fps, reconnect), json or not (out or draw)
    report = track_video(tracker, video, out, draw, printing)
    written = " and ".join(map(str, report.written))
    output.warn(*(f"warning: {problem}" for problem in video.problems))
    (output.warn if printing else output.say)(
        f"{plural(report.frames, 'frame')}, {report.frames_with_a_face:,} with a face; {plural(report.ids, 'id')}; "
        f"{1e6 * report.tracking_seconds / max(report.frames, 1):,.0f} us of tracking a frame."
        + (f" Wrote {written}." if written else "")
    )
    if cause := f"stopped before the end of {video.name}." if report.stopped_early else video.cut_short:
        output.warn(f"error: {cause}" + (f" The output so far is in {written}." if written else ""))
        raise Exit(130 if report.stopped_early else 1)


def _four_numbers(text: str | None, option: str) -> list[float] | None:
    try:
        return None if text is None else [float(each) for each in text.split(",")]
    except ValueError:
        raise BadParameter(f"{option} is four numbers with commas between them.") from None
