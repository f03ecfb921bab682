"""`edge-align`. Each command imports its work when it runs, so that help and small jobs start quickly."""

import sys
from typing import Annotated

import typer

from edge_align import __version__
from edge_align.cli import align, bench, distill, evaluate, export, info, label, process, study, track, train
from edge_align.cli.output import printable
from edge_align.errors import EdgeAlignError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for module in (align, track, label, distill, train, evaluate, export, bench, study, info):
    app.command()(getattr(module, module.__name__.rpartition(".")[2]))  # Each command is named as its module is.


def _show_version(asked: bool) -> None:
    if asked:
        print(f"edge-align {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    """Face landmarks for small computers, adapted to your own camera."""


def main() -> None:
    process.set_up()
    try:
        with process.urls_masked():
            app(prog_name="edge-align")
    except EdgeAlignError as error:
        sys.exit(f"error: {printable(str(error))}")
    except MemoryError:
        sys.exit("error: out of memory. Use fewer or smaller pictures, a lower --effort, or NUMBA_NUM_THREADS=1.")
    except OSError as error:
        sys.exit(f"error: {printable(f'{error.filename}: {error.strerror}.' if error.filename else str(error))}")
