"""One harness for every target: plan a job, run it here, under QEMU or on a board, and score it."""

import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from edge_align.benchmarks.board import Board
from edge_align.benchmarks.emulation import Launcher
from edge_align.benchmarks.job import RESULTS, SCRIPT, write_job
from edge_align.benchmarks.plan import Plan, Request
from edge_align.benchmarks.results import INSTRUCTIONS, MICROSECONDS, NOTHING, Run, score_job
from edge_align.errors import EdgeAlignError
from edge_align.files import check_output
from edge_align.progress import working


def bench(request: Request, board: Board | None = None) -> Run:
    plan = Plan(request, here=board is None)
    if board is None and shutil.which("sh") is None:
        raise EdgeAlignError("bench needs sh. On Windows, run it in WSL, or use --ssh or --bundle.")
    with TemporaryDirectory() as scratch:
        job = Path(scratch)
        write_job(job, plan)
        with working("Measuring"):
            if board is None:
                subprocess.run(["sh", job / SCRIPT], check=False)
            transcript = board.run(job) if board else (job / RESULTS).read_text(errors="replace")
        return score_job(job, transcript, _unit(plan.launcher), plan.cycle_model)


def _unit(launcher: Launcher) -> str:
    return INSTRUCTIONS if launcher.counts else NOTHING if launcher.emulates else MICROSECONDS


def write_bundle(request: Request, folder: Path) -> None:
    """Write the job into a new or empty folder, to be carried to a board that has no ssh."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise EdgeAlignError(f"{folder} is not empty. Name a new folder for the bundle.")
    check_output(folder / SCRIPT)
    with TemporaryDirectory() as scratch:
        write_job(Path(scratch), Plan(request, here=False))
        shutil.copytree(scratch, folder, dirs_exist_ok=True)


def read_bundle(folder: Path) -> Run:
    if not (folder / RESULTS).is_file():
        raise EdgeAlignError(f"{folder} has no {RESULTS}. Run `sh {SCRIPT}` on the board, and copy that file back.")
    return score_job(folder, (folder / RESULTS).read_text("utf-8-sig", errors="replace"))
