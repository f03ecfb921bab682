"""One harness for every target: plan a job, run it here, under QEMU or on a board, and score it."""

import importlib.util
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from edge_align.benchmarks import building
from edge_align.benchmarks.board import Board
from edge_align.benchmarks.faces import FaceChoice
from edge_align.benchmarks.job import RESULTS, SCRIPT, Plan, write_job
from edge_align.benchmarks.results import Run, score_job
from edge_align.benchmarks.subjects import DLIB_MODEL, KERNELS, deploy, mediapipe_mesh
from edge_align.compiler.targets import find_target
from edge_align.converters.toolchain import find_toolchain
from edge_align.data.faces import Tally
from edge_align.errors import EdgeAlignError
from edge_align.files import check_output
from edge_align.progress import working
from edge_align.runtime.detector import Detector
from edge_align.runtime.loading import DEFAULT_DETECTOR, load_detector

ROUNDS = 6


@dataclass
class Request:
    models: Sequence[str]
    target: str = "host"
    cpu: str | None = None
    cc: str | None = None
    float_abi: str | None = None
    faces: FaceChoice = field(default_factory=FaceChoice)
    dlib: bool | None = None  # None: where it is installed, unless it would have to be sent to a board.
    dlib_model: Path | None = None
    backends: Sequence[str] = (KERNELS,)
    mediapipe: bool | None = None  # None: where it is installed, on this machine.
    mediapipe_model: Path | None = None
    yunet_model: Path | None = None
    detector: str = DEFAULT_DETECTOR
    python: str = "python3"  # On a board.
    root: Path | None = None  # For QEMU: the target's Python, NumPy and runtimes.
    tally: Tally = field(default_factory=Tally)
    notes: list[str] = field(default_factory=list)


def bench(request: Request, board: Board | None = None) -> Run:
    plan = _plan(request, here=board is None)
    with TemporaryDirectory() as scratch:
        job = Path(scratch)
        write_job(job, plan, request.faces, request.tally)
        with working("Measuring"):
            if board is None:
                subprocess.run(["sh", job / SCRIPT], check=False)
            transcript = board.run(job) if board else (job / RESULTS).read_text(errors="replace")
        return score_job(job, transcript, bool(plan.emulator))


def write_bundle(request: Request, folder: Path) -> None:
    """A job for a board without ssh."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise EdgeAlignError(f"{folder} is not empty. Name a new folder for the bundle.")
    check_output(folder / SCRIPT)
    plan = _plan(request, here=False)
    with TemporaryDirectory() as scratch:
        write_job(Path(scratch), plan, request.faces, request.tally)
        shutil.copytree(scratch, folder, dirs_exist_ok=True)


def read_bundle(folder: Path) -> Run:
    if not (folder / RESULTS).is_file():
        raise EdgeAlignError(f"{folder} has no {RESULTS}. Run `sh {SCRIPT}` on the board, and copy that file back.")
    return score_job(folder, (folder / RESULTS).read_text("utf-8-sig", errors="replace"), emulated=False)


def _plan(request: Request, here: bool) -> Plan:
    target = find_target(request.target, request.cpu, request.float_abi)
    native = here and target.name == "host"
    models = [each for model in dict.fromkeys(request.models) for each in deploy(model, request.backends)]
    for model in () if native else models:
        if model.suffix == ".eam" and not model.on_kernels:
            raise EdgeAlignError(
                f"{model.name} runs on ONNX Runtime, not in the C library. Export it to .onnx, or distil a student."
            )
    detector = load_detector(request.detector) if request.faces.clip else None
    if detector and not all(model.on_kernels for model in models):
        raise EdgeAlignError("tracking runs on our kernels alone. Name students' .eam files, and no other --backend.")
    # The landmark peers neither detect nor track.
    aligning = not detector and not any(isinstance(model.aligner, Detector) for model in models)
    asked = bool(request.mediapipe or request.mediapipe_model)
    wanted = request.mediapipe is not False and (asked or (native and aligning))
    mesh = mediapipe_mesh(request.mediapipe_model, asked) if wanted else None
    emulator = building.counting_emulator(target) if here and not native else []
    python = [sys.executable, "-P"] if native else [request.python]
    if emulator and (mesh or request.yunet_model or not all(model.on_kernels for model in models)):
        python = building.emulated_python(emulator, request.root)
    try:
        toolchain = find_toolchain(request.target, request.cpu, request.cc, request.float_abi)
    except EdgeAlignError as error:
        if not native or request.cc or request.cpu:
            raise
        toolchain = None
        request.notes.append(f"The C interface is left out: {error}")

    dlib_model, interfaces = request.dlib_model or DLIB_MODEL, []
    asked = request.dlib or request.dlib_model is not None
    if request.dlib is not False and (asked or (here and aligning)):
        interfaces += ["Python"] if native and importlib.util.find_spec("dlib") else []
        interfaces += ["C"] if toolchain and building.can_build_dlib(toolchain) else []
        if not (interfaces and dlib_model.is_file()):
            lacking = (
                f"its model {dlib_model} (libdlib-data, or --dlib-model)"
                if interfaces
                else "dlib-bin from PyPI, or libdlib-dev and a C++ compiler for the target"
            )
            if asked:
                raise EdgeAlignError(f"measuring dlib needs {lacking}.")
            request.notes.append(f"dlib is left out: it needs {lacking}.")
            interfaces = []
    rounds = 1 if emulator else ROUNDS
    return Plan(
        models,
        target.name,
        target.cpu,
        toolchain,
        native,
        python,
        native and request.cpu is not None,
        mesh,
        request.yunet_model,
        detector,
        dlib_model if interfaces else None,
        interfaces,
        emulator,
        rounds,
    )
