"""A benchmark job: a folder of faces, models and runners, with a script that any POSIX shell runs."""

import json
import os
import shlex
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from edge_align.benchmarks import building
from edge_align.benchmarks.faces import FaceChoice, chosen_faces
from edge_align.benchmarks.protocol import TRACKING_DETECTOR, Face, read_faces, write_faces
from edge_align.benchmarks.python_runner import Subject, tracking
from edge_align.benchmarks.subjects import RUNTIME_NAMES, Deployed
from edge_align.converters.board_package import board_package
from edge_align.converters.c_library import build_libraries
from edge_align.converters.toolchain import Toolchain
from edge_align.data.faces import Tally
from edge_align.data.schemes import IBUG_68
from edge_align.errors import EdgeAlignError
from edge_align.files import write_atomically
from edge_align.runtime.binding import SHARED_LIBRARY
from edge_align.runtime.detector import Detector

SCRIPT, MANIFEST, REFERENCE, RESULTS = "run.sh", "job.json", "reference.npz", "results.txt"
DLIB_NAME, MEDIAPIPE_NAME, YUNET_NAME = "dlib", "MediaPipe", "YuNet"
NETWORK_ALONE = "TFLite, one pass alone"


@dataclass(frozen=True)
class Entry:
    """One model through one interface."""

    model: str
    interface: str
    scheme: str
    file_bytes: int
    peer: bool = False
    answers: bool = True  # A network alone gives no points.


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


@dataclass(frozen=True)
class Plan:
    models: Sequence[Deployed]
    target: str
    cpu: str
    toolchain: Toolchain | None  # None leaves out the C interface.
    native: bool  # Whether it runs on this machine, without an emulator.
    python: Sequence[str]  # The command for the target's interpreter.
    own_library: bool  # Whether Python runs the toolchain's build of the kernels, and not this machine's.
    mediapipe_model: Path | None
    yunet_model: Path | None
    detector: Detector | None  # To track with.
    dlib_model: Path | None
    dlib_interfaces: Sequence[str]
    emulator: Sequence[str]
    rounds: int


def write_job(folder: Path, plan: Plan, choice: FaceChoice, tally: Tally) -> None:
    truths: list[np.ndarray | None] = []

    def faces() -> Iterator[Face]:
        for face, truth in chosen_faces(choice, tally):
            truths.append(truth)
            yield face

    write_faces(folder / "faces.bin", faces())
    if not truths:
        raise EdgeAlignError(f"{', '.join(map(str, choice.data))} gave no face to run on.{tally.why_so_few()}")
    manifest = Manifest(
        os.urandom(8).hex(), plan.target, plan.cpu, choice.describe(), len(truths), tracking=bool(plan.detector)
    )
    reference = (
        {"truth": np.array(truths)}
        if len({None if truth is None else truth.shape for truth in truths}) == 1 and truths[0] is not None
        else {}
    )
    commands = []

    def add(entry: Entry, runner: Sequence[str], model_file: str, faces_file: str = "faces.bin") -> None:
        manifest.entries.append(entry)
        commands.append([*runner, model_file, faces_file, str(plan.rounds), *(["mark"] if plan.emulator else [])])

    def python_runner(subject: str) -> list[str]:
        if not plan.native:
            _write_python_package(folder)
        return [*plan.python, "-m", "edge_align.benchmarks.python_runner", subject]

    def native_runner(built: Path, name: str) -> list[str]:
        shutil.copy(built, folder / name)
        return [*plan.emulator, f"./{name}"]

    if plan.detector:
        (folder / TRACKING_DETECTOR).write_bytes(plan.detector.file.deployed())
    choosing_library = []
    if plan.own_library and plan.toolchain:
        with TemporaryDirectory() as scratch:
            write_atomically(
                folder / SHARED_LIBRARY, build_libraries(plan.toolchain, Path(scratch), None)[SHARED_LIBRARY]
            )
        choosing_library = ["env", f"EDGE_ALIGN_LIBRARY={SHARED_LIBRARY}"]

    for index, model in enumerate(plan.models):
        file, first = f"model{index}{model.suffix}", len(commands)
        (folder / file).write_bytes(model.content)
        entry = Entry(
            model.name, RUNTIME_NAMES.get(model.suffix, "Python"), model.aligner.card.scheme, len(model.content)
        )
        entry = replace(entry, answers=not isinstance(model.aligner, Detector))
        if plan.native or not model.on_kernels:
            add(entry, [*(choosing_library if model.on_kernels else ()), *python_runner("edge-align")], file)
        if plan.toolchain and model.on_kernels:
            add(replace(entry, interface="C"), native_runner(building.our_runner(plan.toolchain), "runner"), file)
        if not isinstance(model.aligner, Detector):
            call, arguments, points = (
                tracking(model.aligner, plan.detector) if plan.detector else Subject(model.aligner.align)
            )
            assert points is not None
            desktop = np.array([points(call(*arguments(*face))) for face in read_faces(folder / "faces.bin")])
            reference |= {f"desktop{run}": desktop for run in range(first, len(commands))}
        if model.suffix == ".tflite":
            add(replace(entry, interface=NETWORK_ALONE, answers=False), python_runner("network"), file)

    if plan.mediapipe_model:
        size = Path(shutil.copyfile(plan.mediapipe_model, folder / "mesh.tflite")).stat().st_size
        add(
            Entry(MEDIAPIPE_NAME, NETWORK_ALONE, "", size, peer=True, answers=False),
            python_runner("network"),
            "mesh.tflite",
        )

    if plan.yunet_model:
        size = Path(shutil.copyfile(plan.yunet_model, folder / "yunet.onnx")).stat().st_size
        add(Entry(YUNET_NAME, "Python", "", size, peer=True, answers=False), python_runner("yunet"), "yunet.onnx")

    if plan.dlib_model:
        shutil.copyfile(plan.dlib_model, folder / "dlib.dat")
        write_faces(
            folder / "dlib-faces.bin", ((image, dlib_box(*box)) for image, box in read_faces(folder / "faces.bin"))
        )
        for interface in plan.dlib_interfaces:
            runner = (
                native_runner(building.dlib_runner(plan.toolchain), "dlib-runner")
                if interface == "C" and plan.toolchain
                else python_runner("dlib")
            )
            add(
                Entry(DLIB_NAME, interface, IBUG_68.name, plan.dlib_model.stat().st_size, peer=True),
                runner,
                "dlib.dat",
                "dlib-faces.bin",
            )

    np.savez(folder / REFERENCE, allow_pickle=False, **reference)
    (folder / MANIFEST).write_text(json.dumps(asdict(manifest), indent=1))
    (folder / SCRIPT).write_text(_script(manifest.identity, commands))


def _write_python_package(folder: Path) -> None:
    """Beside the script, where `python -m` finds it."""
    runner = (Path(__file__).with_name(name) for name in ("__init__.py", "protocol.py", "python_runner.py"))
    for name, content in (board_package() | {f"benchmarks/{path.name}": path.read_bytes() for path in runner}).items():
        write_atomically(folder / "edge_align" / name, content)


def dlib_box(left: float, top: float, width: float, height: float) -> tuple[float, ...]:
    """dlib's model learnt from its own detector, whose boxes are tighter and lower."""
    return left + 0.09 * width, top + 0.13 * height, 0.9 * width, 0.9 * height


def _script(identity: str, commands: list[list[str]]) -> str:
    runs = [
        # A runner's two streams are kept apart, so that their lines do not interleave.
        f'echo "== run {index}"\n'
        f'{shlex.join(command)} >out.txt 2>err.txt </dev/null || echo "exit status $?" >>out.txt\n'
        "cat out.txt err.txt"
        for index, command in enumerate(commands)
    ]
    return "\n".join(
        [
            f"#!/bin/sh\n# Measures this machine, and leaves {RESULTS} for `edge-align bench --results`.",
            'cd "$(dirname "$0")" || exit 1',
            "chmod +x ./*runner 2>/dev/null",
            f'{{\necho "== job {identity}"',
            *runs,
            (building.SOURCES / "machine.sh").read_text() + f"}} >{RESULTS}",
            "rm -f out.txt err.txt\n",
        ]
    )
