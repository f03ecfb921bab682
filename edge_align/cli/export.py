from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from edge_align.cli import output
from edge_align.cli.output import JsonOption, ModelArgument


class Format(StrEnum):
    C = "c"


class TargetName(StrEnum):
    HOST = "host"
    CORTEX_A9 = "cortex-a9"
    AARCH64 = "aarch64"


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
    out: Annotated[Path, typer.Option(help="The folder to write.")],
    format: Annotated[Format, typer.Option(help="What to write.")] = Format.C,
    target: Annotated[TargetName, typer.Option(help="What to build for.")] = TargetName.HOST,
    cpu: CpuOption = None,
    cc: CcOption = None,
    float_abi: FloatAbiOption = None,
    embed: Annotated[bool, typer.Option("--embed", help="Write the model as linkable bytes too.")] = False,
    json: JsonOption = False,
) -> None:
    """Build a C library, and a Python package that needs only NumPy, for a board."""
    from edge_align.converters.c_library import export_c
    from edge_align.converters.toolchain import find_toolchain

    report = export_c(model, find_toolchain(target.value, cpu, cc, float_abi and float_abi.value), out, embed)
    if json:
        output.print_json(asdict(report))
        return
    output.say(f"Wrote {report.out} for {report.triple} ({report.cpu}):")
    output.say_table([*([f"  {name}", f"{size:,} bytes"] for name, size in report.files.items()), ["  python/", ""]])
    output.say(f"ea_align needs {report.workspace_bytes:,} bytes of workspace.")
    output.say(*(f"The model's terms: {terms}" for terms in report.terms))
