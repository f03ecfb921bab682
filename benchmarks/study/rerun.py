"""The whole study, in one call."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from edge_align import __version__
from edge_align.benchmarks import harness
from edge_align.benchmarks.faces import FaceChoice
from edge_align.benchmarks.plan import NO_PEERS, Request
from edge_align.benchmarks.results import Run
from edge_align.benchmarks.study.faces import COMMON
from edge_align.benchmarks.study.plan import CHOOSING_KIND, Trial, trials
from edge_align.benchmarks.study.plots import plot_gains
from edge_align.benchmarks.study.running import Study
from edge_align.benchmarks.study.scores import Scores
from edge_align.benchmarks.study.tables import write_tables
from edge_align.errors import EdgeAlignError
from edge_align.files import check_output, write_atomically
from edge_align.progress import announced
from edge_align.runtime.loading import DEFAULT_MODEL, DEFAULT_TEACHER, open_file

TABLES, PLOT, _SETTINGS = "results.md", "gains.png", "study.json"
_TIMED_FACES = {"host": 100, "cortex-a9": 10}


def rerun(data: Path, out: Path, kinds: Sequence[str], seeds: int, effort: float) -> list[str]:
    """Run or resume the study, and return notes on what was left out. The LBF always runs, as it picks the subsets."""
    study, kinds, notes = Study(data, out, effort), list(dict.fromkeys([CHOOSING_KIND, *kinds])), list[str]()
    bundled = [open_file(name).checksum for name in (DEFAULT_TEACHER, DEFAULT_MODEL)]
    _claim(out, {"data": str(data.resolve()), "effort": effort, "release": __version__, "models": bundled})
    planned: list[Trial | None] = [None, *(trial for kind in kinds for trial in trials(kind, seeds))]
    steps = announced(planned, lambda trial: trial.name if trial else "the teacher")
    scores, timings = Scores({trial: study.errors(trial) for trial in steps}), []
    for target in _TIMED_FACES:
        try:
            timings.append(_timing(study, kinds, target))
        except EdgeAlignError as error:
            notes.append(f"The speed on {target} is left out: {error}")
    write_atomically(out / TABLES, write_tables(scores, timings).encode())
    plot_gains(scores, out / PLOT)
    return notes


def _claim(out: Path, settings: dict[str, object]) -> None:
    """Record the study's settings in `out`, or refuse a folder that holds the results of others."""
    path, content = out / _SETTINGS, json.dumps(settings).encode()
    check_output(path)
    if not path.exists() and not any(out.glob("*")):
        write_atomically(path, content)
    elif not path.exists() or path.read_bytes() != content:
        raise EdgeAlignError(
            f"{out} holds other files, or a study of another release, data or effort. Name a new folder."
        )


def _timing(study: Study, kinds: Sequence[str], target: str) -> Run:
    models = {str(study.base_path(kind)): kind for kind in kinds}
    models |= {DEFAULT_TEACHER: DEFAULT_TEACHER} if target == "host" else {}
    faces = FaceChoice([study.faces.data / COMMON], _TIMED_FACES[target])
    run = harness.bench(Request(list(models), target, faces=faces, peers=NO_PEERS))
    return replace(run, rows=[replace(row, model=models[row.model]) for row in run.rows])
