"""A benchmark job: a folder of faces, models and runners, with a script that any POSIX shell runs."""

import json
import os
import shlex
import shutil
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from edge_align.benchmarks import building
from edge_align.benchmarks.faces import chosen_faces
from edge_align.benchmarks.plan import Plan
from edge_align.benchmarks.protocol import TRACKING_DETECTOR, packed_face, read_faces
from edge_align.benchmarks.python_runner import our_subject
from edge_align.benchmarks.subjects import RUNTIME_NAMES
from edge_align.converters.board_package import board_package
from edge_align.converters.packages.linux import shared_library
from edge_align.converters.packages.parts import Parts
from edge_align.converters.toolchain import Toolchain
from edge_align.data.schemes import IBUG_68
from edge_align.errors import EdgeAlignError
from edge_align.files import write_atomically
from edge_align.runtime.binding import SHARED_LIBRARY
from edge_align.runtime.detector import Detector

SCRIPT, MANIFEST, REFERENCE, RESULTS = "run.sh", "job.json", "reference.npz", "results.txt"
DLIB_NAME, MEDIAPIPE_NAME, YUNET_NAME = "dlib", "MediaPipe", "YuNet"
NETWORK_ALONE = "TFLite, one pass alone"
_FACES, _ROUNDS = "faces.bin", 6
_INTERFACES = {"web": "JavaScript", "windows": "C, Windows DLL"}

Runner = Callable[..., list[str]]  # From a runner's arguments to its whole command.


@dataclass(frozen=True)
class Entry:
    """One model through one interface."""

    model: str
    interface: str
    scheme: str
    file_bytes: int
    peer: bool = False
    answers: bool = True  # Whether it gives points, which a detector or a network alone does not.


@dataclass
class Manifest:
    identity: str
    target: str
    cpu: str
    faces: str
    count: int
    entries: list[Entry] = field(default_factory=list)
    tracking: bool = False

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        try:
            stored = json.loads((folder / MANIFEST).read_bytes())
            return cls(**stored | {"entries": [Entry(**entry) for entry in stored["entries"]]})
        except (OSError, ValueError, KeyError, TypeError):
            raise EdgeAlignError(f"{folder} is not a folder that `bench --bundle` wrote.") from None


def write_job(folder: Path, plan: Plan) -> None:
    """Write the faces, models and runners, the script that runs them, and what scoring needs afterwards."""
    count, reference = _write_faces(folder / _FACES, plan)
    identity, source = os.urandom(8).hex(), plan.faces.describe()
    manifest = Manifest(identity, plan.target.name, plan.target.cpu, source, count, tracking=bool(plan.detector))
    commands = []

    def add(entry: Entry, runner: Runner, model_file: str, faces_file: str = _FACES) -> None:
        manifest.entries.append(entry)
        rounds = ["1", "mark"] if plan.launcher.emulates else [str(_ROUNDS)]
        commands.append(runner(model_file, faces_file, *rounds))

    def python_runner(subject: str, environment: Sequence[str] = ()) -> Runner:
        if not plan.native and not (folder / "edge_align").exists():
            _write_python_package(folder, plan.toolchain)
        return lambda *words: [*environment, *plan.python, "-m", "edge_align.benchmarks.python_runner", subject, *words]

    @cache
    def our_runner() -> Runner:
        assert plan.toolchain
        return partial(plan.launcher.command, *building.write_runner(plan.toolchain, folder))

    def dlib_runner() -> Runner:
        assert plan.toolchain
        shutil.copy(building.dlib_runner(plan.toolchain), folder / "dlib-runner")
        return partial(plan.launcher.command, "./dlib-runner")

    if plan.detector:
        (folder / TRACKING_DETECTOR).write_bytes(plan.detector.file.deployed())
    environment = []
    if plan.native and plan.request.cpu and plan.toolchain:  # Python must run the kernels built for that CPU too.
        (folder / SHARED_LIBRARY).write_bytes(_shared_library(plan.toolchain))
        environment = ["env", f"EDGE_ALIGN_LIBRARY={SHARED_LIBRARY}"]

    for index, (name, suffix, content, aligner, on_kernels) in enumerate(plan.models):
        file, first, aligns = f"model{index}{suffix}", len(commands), not isinstance(aligner, Detector)
        (folder / file).write_bytes(content)
        entry = Entry(name, RUNTIME_NAMES.get(suffix, "Python"), aligner.card.scheme, len(content), answers=aligns)
        if plan.native or not on_kernels:
            add(entry, python_runner("edge-align", environment if on_kernels else ()), file)
        if plan.toolchain and on_kernels:
            add(replace(entry, interface=_INTERFACES.get(plan.target.system, "C")), our_runner(), file)
        call, arguments, points = our_subject(aligner, plan.detector)
        if points:
            desktop = np.array([points(call(*arguments(*face))) for face in read_faces(folder / _FACES)])
            reference |= {f"desktop{run}": desktop for run in range(first, len(commands))}
        if suffix == ".tflite":
            add(replace(entry, interface=NETWORK_ALONE, answers=False), python_runner("network"), file)
        for precision, graph in plan.ncnn_graphs(name).items() if on_kernels else ():
            (folder / (file := f"model{index}-{precision}.ncnn")).write_bytes(graph)
            alone = Entry(name, f"ncnn {precision}, one pass alone", "", len(graph), answers=False)
            add(alone, python_runner("ncnn"), file)

    for name, interface, subject, model, file in (
        (MEDIAPIPE_NAME, NETWORK_ALONE, "network", plan.mediapipe_model, "mesh.tflite"),
        (YUNET_NAME, "Python", "yunet", plan.request.peers.yunet_model, "yunet.onnx"),
    ):
        if model:
            shutil.copyfile(model, folder / file)
            add(Entry(name, interface, "", model.stat().st_size, True, False), python_runner(subject), file)
    if plan.dlib_interfaces:
        shutil.copyfile(plan.dlib_model, folder / "dlib.dat")
        with (folder / "dlib-faces.bin").open("wb") as stream:
            stream.writelines(packed_face(image, dlib_box(*box)) for image, box in read_faces(folder / _FACES))
    for interface in plan.dlib_interfaces:
        runner = dlib_runner() if interface == "C" else python_runner("dlib")
        entry = Entry(DLIB_NAME, interface, IBUG_68.name, plan.dlib_model.stat().st_size, peer=True)
        add(entry, runner, "dlib.dat", "dlib-faces.bin")

    np.savez(folder / REFERENCE, allow_pickle=False, **reference)
    (folder / MANIFEST).write_text(json.dumps(asdict(manifest), indent=1))
    (folder / SCRIPT).write_text(_script(identity, commands))


def _write_faces(path: Path, plan: Plan) -> tuple[int, dict[str, np.ndarray]]:
    """Return the number of faces, and their true points under "truth" if all have the same number."""
    truths, tally = [], plan.request.tally
    with path.open("wb") as stream:
        for image, box, truth in chosen_faces(plan.faces, tally):
            stream.write(packed_face(image, box))
            truths.append(truth)
    if not truths:
        raise EdgeAlignError(f"{', '.join(map(str, plan.faces.data))} gave no face to run on.{tally.why_so_few()}")
    labelled = truths[0] is not None and len({np.shape(truth) for truth in truths}) == 1
    return len(truths), {"truth": np.array(truths)} if labelled else {}


def _shared_library(toolchain: Toolchain) -> bytes:
    with TemporaryDirectory() as scratch:
        return shared_library(Parts(toolchain, Path(scratch), {}))


def _write_python_package(folder: Path, toolchain: Toolchain | None) -> None:
    """Write the package as `export` does, and the runner, beside the script, where `python -m` finds them."""
    runner = (Path(__file__).with_name(name) for name in ("__init__.py", "protocol.py", "python_runner.py"))
    files = board_package() | {f"benchmarks/{path.name}": path.read_bytes() for path in runner}
    files |= {SHARED_LIBRARY: _shared_library(toolchain)} if toolchain else {}
    for name, content in files.items():
        write_atomically(folder / "edge_align" / name, content)


def dlib_box(left: float, top: float, width: float, height: float) -> tuple[float, ...]:
    """Convert our box to the tighter, lower one of dlib's detector, on which its predictor was trained."""
    return left + 0.09 * width, top + 0.13 * height, 0.9 * width, 0.9 * height


def _script(identity: str, commands: list[list[str]]) -> str:
    script = (
        f"#!/bin/sh\n# Measures this machine, and leaves {RESULTS} for `edge-align bench --results`.\n"
        'cd "$(dirname "$0")" || exit 1\n'
        "chmod +x ./*runner 2>/dev/null\n"
        f'{{\necho "== job {identity}"\n'
    )
    for index, command in enumerate(commands):
        # A runner's two streams are kept apart, so that their lines do not interleave.
        run = f'{shlex.join(command)} >out.txt 2>err.txt </dev/null || echo "exit status $?" >>out.txt'
        script += f'echo "== run {index}"\n{run}\ncat out.txt err.txt\n'
    return script + (building.SOURCES / "machine.sh").read_text() + f"}} >{RESULTS}\nrm -f out.txt err.txt\n"
