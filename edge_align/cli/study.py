from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edge_align.cli import options, output


class Kind(StrEnum):
    LBF = "lbf"
    ERT = "ert"
    DSN_SLIM = "dsn-slim"


def study(
    data: Annotated[Path, Argument(help="The face data, laid out as docs/study.md says.")],
    out: Annotated[Path, Option(help="The folder for models, errors, tables and the plot.")],
    kind: Annotated[list[Kind] | None, Option(help="Study only these students. Default: all.")] = None,
    seeds: Annotated[int, Option(min=1, max=20, help="For the controls and the 600-picture rows.")] = 3,
    effort: Annotated[float, Option(min=0.01, max=10, help="Scales the trees' training samples.")] = 1.0,
    json: options.Json = False,
) -> None:
    """Rerun the teacher-student study. Run it again to resume."""
    from edge_align.benchmarks.study.rerun import PLOT, TABLES, rerun

    output.warn(*rerun(data, out, [each.value for each in kind or Kind], seeds, effort))
    output.show({"tables": str(out / TABLES), "plot": str(out / PLOT)}, json, f"Wrote {out / TABLES} and {out / PLOT}.")
