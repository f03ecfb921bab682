from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from edge_align.cli import output
from edge_align.cli.output import JsonOption, ModelArgument
from edge_align.compiler.targets import TARGETS
from edge_align.runtime.loading import DEFAULT_DETECTOR


class Format(StrEnum):
    C = "c"
    TFLITE = "tflite"
    ONNX = "onnx"


class Precision(StrEnum):
    INT8 = "int8"
    FLOAT = "float"


TargetName: Any = StrEnum("TargetName", {name: name for name in TARGETS})  # type: ignore[misc]
TARGET_HELP = "; ".join(f"{target.name} is {target.description}" for target in TARGETS.values())


class FloatAbi(StrEnum):
    HARD = "hard"
    SOFTFP = "softfp"


CpuOption = Annotated[
    str | None, typer.Option(help="A particular processor, as LLVM names it (cortex-a53, x86-64-v3).")
]
CcOption = Annotated[str | None, typer.Option(help="The board's C compiler with its flags, or `zig`.")]
FloatAbiOption = Annotated[FloatAbi | None, typer.Option(help="For cortex-a9. The default is --cc's, or else hard.")]


def export(
    model: ModelArgument,
    out: Annotated[Path, typer.Option(help="The folder to write for C, or the .tflite or .onnx file.")],
    format: Annotated[Format | None, typer.Option(help="What to write. Default: by --out's ending, or else c.")] = None,
    target: Annotated[
        TargetName | None, typer.Option(help=f"What to build C for: {TARGET_HELP}. Default: host.")
    ] = None,
    cpu: CpuOption = None,
    cc: CcOption = None,
    float_abi: FloatAbiOption = None,
    embed: Annotated[bool, typer.Option("--embed", help="Write the models as linkable bytes too.")] = False,
    detector: Annotated[
        str | None, typer.Option(help="The detector to ship in a C export. Default: the bundled.")
    ] = None,
    landmarks: Annotated[str | None, typer.Option(help="Give only these, such as eyes,30,48-54.")] = None,
    precision: Annotated[Precision | None, typer.Option(help="For TFLite and ONNX. Default: int8.")] = None,
    data: Annotated[list[Path] | None, typer.Option(help="Pictures to check int8 on, in place of a portrait.")] = None,
    max_drift: Annotated[
        float | None, typer.Option(min=0, help="Refuse int8 that moves points by more, in %. Default: 0.6.")
    ] = None,
    json: JsonOption = False,
) -> None:
    """Build a C library and a NumPy-only Python package for a board, or write a TFLite or ONNX file."""
    format = format or {".tflite": Format.TFLITE, ".onnx": Format.ONNX}.get(out.suffix.lower(), Format.C)
    if format == Format.C:
        if precision or data or max_drift is not None:
            raise typer.BadParameter("--precision, --data and --max-drift are for TFLite and ONNX.")
        _export_c(
            model,
            out,
            str(target or "host"),
            cpu,
            cc,
            float_abi and float_abi.value,
            embed,
            detector,
            landmarks,
            json,
        )
        return
    if cpu or cc or float_abi or embed or detector:
        raise typer.BadParameter("--cpu, --cc, --float-abi, --embed and --detector are for --format c.")
    if (format, target, precision) == (Format.TFLITE, "cortex-a9", Precision.FLOAT):
        raise typer.BadParameter("tflite-runtime crashes on float models on a Cortex-A9. Use int8.")
    from edge_align.converters.graph_export import MOST_DRIFT, export_graph

    limit = MOST_DRIFT if max_drift is None else max_drift
    report = export_graph(model, format.value, out, precision != Precision.FLOAT, data or (), limit, landmarks)
    output.warn_tally(report.tally)
    if json:
        output.print_json(output.report_document(report))
        return
    output.say(f"Wrote {report.out}: {report.precision}, {report.file_bytes:,} bytes.")
    if report.drift is not None:
        output.say(
            f"On {output.plural(report.faces, 'face')} its points lie {report.drift:.2f}% ({report.normalisation}) "
            f"from the float model's; the limit is {limit:g}."
        )
    output.say(*(f"The model's terms: {terms}" for terms in report.terms))


def _export_c(
    model: str,
    out: Path,
    target: str,
    cpu: str | None,
    cc: str | None,
    float_abi: str | None,
    embed: bool,
    detector: str | None,
    landmarks: str | None,
    json: bool,
) -> None:
    from edge_align.converters.c_library import export_c
    from edge_align.converters.toolchain import find_toolchain

    report = export_c(
        model, find_toolchain(target, cpu, cc, float_abi), out, embed, detector or DEFAULT_DETECTOR, landmarks
    )
    if json:
        output.print_json(asdict(report))
        return
    output.say(f"Wrote {report.out} for {report.triple} ({report.cpu}):")
    output.say_table([*([f"  {name}", f"{size:,} bytes"] for name, size in report.files.items()), ["  python/", ""]])
    output.say(f"ea_align needs {report.workspace_bytes:,} bytes of workspace.")
    output.say(*(f"The model's terms: {terms}" for terms in report.terms))
