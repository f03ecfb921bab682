from pathlib import Path
from typing import Annotated, Literal

from typer import BadParameter, Option

from edge_align.cli import options, output
from edge_align.cli.options import TARGET_HELP, TargetName

Format = Literal["c", "tflite", "onnx"]
Precision = Literal["int8", "float"]


def export(
    model: options.Model,
    out: Annotated[Path, Option(help="The folder to write for a library, or the .tflite or .onnx file.")],
    format: Annotated[Format | None, Option(help="What to write. Default: by --out's ending, or else c.")] = None,
    target: Annotated[
        TargetName | None, Option(help=f"What to build a library for: {TARGET_HELP}. Default: host.")
    ] = None,
    cpu: options.Cpu = None,
    cc: options.Cc = None,
    float_abi: options.FloatAbi = None,
    embed: Annotated[bool, Option("--embed", help="Write the models as linkable bytes too.")] = False,
    detector: Annotated[str | None, Option(help="A detector to ship in place of the model's own, for C.")] = None,
    eyes: options.Eyes = None,
    landmarks: Annotated[str | None, Option(help="Give only these, such as eyes,30,48-54.")] = None,
    precision: Annotated[Precision | None, Option(help="For a slim network. Default: int8.")] = None,
    data: Annotated[list[Path] | None, Option(help="Pictures to check int8 on, in place of a portrait.")] = None,
    max_drift: Annotated[
        float | None, Option(min=0, help="Refuse int8 that moves points by more, in %. Default: 0.6.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Build a library with its binding for a board, a phone or a browser, or write a TFLite or ONNX file."""
    kind = format or {".tflite": "tflite", ".onnx": "onnx"}.get(out.suffix.lower(), "c")
    if kind == "c":
        if precision or data or max_drift is not None:
            raise BadParameter("--precision, --data and --max-drift are for TFLite and ONNX.")
        from edge_align.converters.c_library import export_c
        from edge_align.converters.toolchain import desktop_target, find_toolchain

        toolchain = find_toolchain(desktop_target() if target in (None, "host") else str(target), cpu, cc, float_abi)
        built = export_c(model, toolchain, out, embed, detector, landmarks, options.eyes(eyes))
        files = output.table(*([f"  {name}", f"{size:,} bytes"] for name, size in built.files.items()))
        lines = [f"Wrote {built.out} for {built.triple} ({built.cpu}):", *files]
        lines += ["  python/"] * (toolchain.target.system == "linux")
        lines += [f"Kept, as they may hold your edits: {', '.join(built.kept)}."] * bool(built.kept)
        lines.append(f"The model needs {built.workspace_bytes:,} bytes of workspace.")
        lines += [f"It is for a rotated camera: set the tracker's rotation to {built.rotation}."] * bool(built.rotation)
        output.show(built, json, *lines, *(f"The model's terms: {terms}" for terms in built.terms))
        return
    if cpu or cc or float_abi or embed or detector or eyes:
        raise BadParameter("--cpu, --cc, --float-abi, --embed, --detector and --eyes are for --format c.")
    if (kind, target, precision) == ("tflite", "cortex-a9", "float"):
        raise BadParameter("tflite-runtime crashes on float models on a Cortex-A9. Use int8.")
    from edge_align.converters.graph_export import MOST_DRIFT, export_graph

    int8 = None if precision is None else precision == "int8"
    report = export_graph(model, kind, out, int8, data or (), max_drift, landmarks)
    output.warn_tally(report.tally)
    lines = [f"Wrote {report.out}: {report.precision}, {report.file_bytes:,} bytes."]
    lines += [f"Beside it: {', '.join(report.beside)}."] * bool(report.beside)
    if report.rotation:
        lines.append(f"It is for a rotated camera: rotate its frames clockwise by {report.rotation} degrees first.")
    lines += [f"Left out: {name}, which is from an export. Export its original." for name in report.left_out]
    lines += [f"{path} is not from this model. Delete it, unless you want it." for path in report.stale]
    if report.drift is not None:
        lines.append(
            f"On {output.plural(report.faces, 'face')} its points lie {report.drift:.2f}% ({report.normalisation}) "
            f"from the float model's; the limit is {MOST_DRIFT if max_drift is None else max_drift:g}."
        )
    output.show(report, json, *lines, *(f"The model's terms: {terms}" for terms in report.terms))
