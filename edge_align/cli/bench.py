import re
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from edge_align.cli import options, output
from edge_align.cli.options import TARGET_HELP, TargetName
from edge_align.files import PLOT_SUFFIXES, check_output, write_atomically
from edge_align.runtime.loading import DEFAULT_MODEL


class Backend(StrEnum):
    KERNELS = "kernels"
    TFLITE = "tflite"
    ONNX = "onnx"


def bench(
    models: Annotated[list[str] | None, Argument(help="Bundled names, or .eam, .tflite or .onnx files.")] = None,
    target: Annotated[
        TargetName | None, Option(help=f"{TARGET_HELP}. Others than host are emulated, unless a board is named.")
    ] = None,
    cpu: options.Cpu = None,
    cc: options.Cc = None,
    float_abi: options.FloatAbi = None,
    mhz: Annotated[int | None, Option(min=1, max=100_000, help="Under QEMU, the clock for estimates of time.")] = None,
    data: Annotated[list[Path] | None, Option(help="Faces to run on; with labels, error is reported.")] = None,
    limit: Annotated[int | None, Option(min=1, max=100_000, help="Use at most this many pictures.")] = None,
    frame: Annotated[str | None, Option(metavar="WxH", help="Put each face in a frame of this size.")] = None,
    colour: Annotated[bool, Option("--colour", help="Use BGR images, not grey.")] = False,
    dlib: Annotated[bool | None, Option(help="Measure dlib too. Default: if installed, and not on a board.")] = None,
    dlib_model: Annotated[Path | None, Option(help="dlib's shape predictor file.")] = None,
    backend: Annotated[
        list[Backend] | None, Option(help="What runs slim networks; repeat it for several. Default: kernels.")
    ] = None,
    mediapipe: Annotated[
        bool | None, Option(help="Measure MediaPipe's mesh too. Default: if installed, on this machine.")
    ] = None,
    mediapipe_model: Annotated[Path | None, Option(help="MediaPipe's face_landmark.tflite.")] = None,
    ncnn: Annotated[bool, Option("--ncnn", help="Measure slim networks on ncnn too.")] = False,
    track: Annotated[Path | None, Option(help="Measure the whole tracking loop on this clip.")] = None,
    detector: Annotated[str | None, Option(help="The detector for --track.")] = None,
    eyes: options.Eyes = None,
    yunet_model: Annotated[Path | None, Option(exists=True, help="YuNet's .onnx, as a detector's peer.")] = None,
    python: Annotated[str, Option(help="The board's Python, for TFLite and ONNX.")] = "python3",
    root: Annotated[Path | None, Option(help="For those under QEMU: the target's Python and runtimes.")] = None,
    ssh: Annotated[str | None, Option(metavar="USER@BOARD", help="Send the job, faces included, to a board.")] = None,
    ssh_config: Annotated[Path | None, Option(help="An ssh configuration file, for a key or a port.")] = None,
    remote_dir: Annotated[str, Option(help="Where on the board to unpack, and then remove, the job.")] = "/tmp",
    bundle: Annotated[Path | None, Option(help="Write the job to this folder, for a board without ssh.")] = None,
    results: Annotated[Path | None, Option(help="Score a bundle that has been run, and measure nothing.")] = None,
    compare: Annotated[list[Path] | None, Option(help="Show a saved run. Alone, it measures nothing.")] = None,
    save: Annotated[Path | None, Option(help="Save the run as .json.")] = None,
    plot: Annotated[Path | None, Option(help="Draw the runs to this .png, .svg or .pdf.")] = None,
    json: options.Json = False,
) -> None:
    """Measure speed, memory and accuracy: here, under QEMU, or on a board."""
    from edge_align.benchmarks import harness, report
    from edge_align.benchmarks.board import Board
    from edge_align.benchmarks.faces import FaceChoice
    from edge_align.benchmarks.plan import Peers, Request
    from edge_align.benchmarks.results import NOTHING, Run

    measuring = not results and (not compare or any((models, target, ssh, bundle, data, track)))
    if sum(each is not None for each in (ssh, bundle, results)) > 1:
        raise BadParameter("give only one of --ssh, --bundle and --results.")
    if (bundle and (save or plot or compare)) or (save and not measuring and not results):
        raise BadParameter("there is no new run to save, plot or compare.")
    if track and data:
        raise BadParameter("give --track or --data, not both.")
    if bundle and target is None:
        raise BadParameter("--bundle needs the board's --target.")
    for path, suffixes in ((save, (".json",)), (plot, PLOT_SUFFIXES)):
        if path:
            inputs = (file for each in (results, *(data or ())) if each for file in each.rglob(f"*{path.suffix}"))
            check_output(path, [*(compare or ()), *inputs], suffixes)
    saved = [Run.read(path) for path in compare or ()]
    new = [harness.read_bundle(results)] if results else []

    if measuring:
        faces = FaceChoice(data or (), limit, _frame_size(frame), colour, track)
        board = None if ssh is None else Board(ssh, remote_dir, ssh_config)
        target_name = target.value if target else board.target() if board else "host"
        if mhz and (board or bundle or target_name in ("host", "windows", "wasm")):
            raise BadParameter("--mhz is for an emulated --target. A real machine is timed at its own clock.")
        peers = Peers(dlib, dlib_model, mediapipe, mediapipe_model, yunet_model, ncnn)
        models, backends = models or [DEFAULT_MODEL], [each.value for each in backend or [Backend.KERNELS]]
        build = target_name, cpu, cc, float_abi
        request = Request(models, *build, faces, peers, backends, detector, options.eyes(eyes), python, root, mhz)
        if bundle:
            harness.write_bundle(request, bundle)
        else:
            new = [harness.bench(request, board)]
        output.warn_tally(request.tally)
        output.warn(*request.notes)
    if bundle:
        steps = f"Wrote {bundle}. Copy it to the board, run `sh run.sh` in it, copy results.txt back into it, then run:"
        output.show({"bundle": str(bundle)}, json, steps, f"  edge-align bench --results {output.quoted(bundle)}")
        return
    if (save or plot) and new and new[0].unit == NOTHING:
        output.warn("Nothing was counted, so the run is not saved or drawn.")
        save = plot = None
    if save:
        write_atomically(save, new[0].to_json().encode())
    if plot:
        report.plot_runs(new + saved, plot)
    lines = [line for run in new + saved for line in ("", *report.heading(run), *output.table(*report.table(run)))]
    output.show({"runs": [asdict(run) for run in new + saved]}, json, *lines[1:])


def _frame_size(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"(\d{2,4})x(\d{2,4})", text.lower())
    if not match or min(int(match[1]), int(match[2])) < 32:
        raise BadParameter("--frame is a width and height of 32 to 9999, such as 1920x1080.")
    return int(match[1]), int(match[2])
