"""What a user asks `bench` to measure, and how that is done with the tools that are installed."""

import importlib.util
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from edge_align.benchmarks import building
from edge_align.benchmarks.cycles import CycleModel, find_cycle_model
from edge_align.benchmarks.emulation import Launcher, emulated_python, find_launcher
from edge_align.benchmarks.faces import FaceChoice
from edge_align.benchmarks.ncnn_model import to_ncnn
from edge_align.benchmarks.subjects import DLIB_MODEL, KERNELS, deploy, mediapipe_mesh
from edge_align.compiler.targets import find_target
from edge_align.converters.network_file import read_network
from edge_align.converters.toolchain import Toolchain, find_toolchain
from edge_align.data.faces import Tally
from edge_align.errors import EdgeAlignError
from edge_align.kernels.layout import Engine
from edge_align.runtime.detector import Detector
from edge_align.runtime.loading import detector_for, load, load_detector, open_file


@dataclass(frozen=True)
class Peers:
    dlib: bool | None = None  # None: where it is installed, unless it would have to be sent to a board.
    dlib_model: Path | None = None
    mediapipe: bool | None = None  # None: where it is installed, on this machine.
    mediapipe_model: Path | None = None
    yunet_model: Path | None = None
    ncnn: bool = False


NO_PEERS = Peers(dlib=False, mediapipe=False)


@dataclass
class Request:
    models: Sequence[str]
    target: str = "host"
    cpu: str | None = None
    cc: str | None = None
    float_abi: str | None = None
    faces: FaceChoice = field(default_factory=FaceChoice)
    peers: Peers = field(default_factory=Peers)
    backends: Sequence[str] = (KERNELS,)
    detector: str | None = None
    eyes: bool | str = True  # For tracking.
    python: str = "python3"  # On a board.
    root: Path | None = None  # For QEMU: the target's Python, NumPy and runtimes.
    mhz: float | None = None  # For QEMU: the clock for estimates. None is that of the core's usual board.
    tally: Tally = field(default_factory=Tally)  # This and the notes on what was left out are filled in by the run.
    notes: list[str] = field(default_factory=list)


class Plan:
    """A request with its models deployed, and its tools and peers located. `here` is False for a board's job."""

    def __init__(self, request: Request, here: bool) -> None:
        self.request, self.target = request, find_target(request.target, request.cpu, request.float_abi)
        self.native = here and self.target.name == "host"  # Whether it runs on this machine with no emulator.
        if not here and self.target.system in ("apple", "bare-metal"):
            raise EdgeAlignError(f"a job needs a shell to run it, so there is none for {self.target.name}.")
        named, eyes = dict.fromkeys(request.models), bool(request.faces.clip) and request.eyes
        # Tracking takes the first model's rotation, and its detector unless another is named.
        first = load(request.models[0]) if request.faces.clip else None
        self.detector = load_detector(detector_for(first, request.detector)) if first else None
        self.models = [each for model in named for each in deploy(model, request.backends, eyes, self.detector)]
        for model in () if self.native else self.models:
            if model.suffix == ".eam" and not model.on_kernels:
                raise EdgeAlignError(
                    f"{model.name} runs on ONNX Runtime, not in the C library. Export it to .onnx, or distil a student."
                )
        self.faces = replace(request.faces, rotation=first.card.rotation) if first else request.faces
        on_kernels = all(model.on_kernels for model in self.models)
        if self.detector and not on_kernels:
            raise EdgeAlignError(
                "tracking runs on our kernels alone. Name students' .eam files and no other --backend."
            )
        # The landmark peers neither detect nor track.
        aligning = not self.detector and not any(isinstance(model.aligner, Detector) for model in self.models)
        if not (aligning or self.detector) and self.target.system == "web":
            raise EdgeAlignError("for wasm, a detector is measured as a part of tracking. Use --track and --detector.")
        if not (aligning or self.detector or self.faces.frame):
            self.faces = replace(self.faces, frame=(640, 480))
        peers = request.peers
        if peers.ncnn and self.native and importlib.util.find_spec("ncnn") is None:
            raise EdgeAlignError("measuring ncnn needs its package. Run `pip install --no-deps ncnn`.")
        asked = bool(peers.mediapipe or peers.mediapipe_model)
        wanted = peers.mediapipe is not False and (asked or (self.native and aligning))
        self.mediapipe_model = mediapipe_mesh(peers.mediapipe_model, asked) if wanted else None
        self.launcher = find_launcher(self.target, request.notes) if here and not self.native else Launcher()
        self.cycle_model: CycleModel | None = None
        try:
            self.cycle_model = find_cycle_model(self.target, request.mhz) if self.launcher.counts else None
        except EdgeAlignError as error:
            request.notes.append(f"Estimates of time are left out: {error}")
        self.python = [sys.executable, "-P"] if self.native else [request.python]  # The target's interpreter.
        if self.mediapipe_model or peers.yunet_model or peers.ncnn or not on_kernels:
            if self.target.system != "linux":
                raise EdgeAlignError(f"only our kernels are measured on {self.target.name}. Leave out other runtimes.")
            if self.launcher.emulates:
                self.python = emulated_python(self.launcher.prefix, request.root)
        self.toolchain: Toolchain | None = None  # None leaves out the C interface.
        try:
            self.toolchain = find_toolchain(request.target, request.cpu, request.cc, request.float_abi)
        except EdgeAlignError as error:
            if not self.native or request.cc or request.cpu:
                raise
            request.notes.append(f"The C interface is left out: {error}")
        self.dlib_model, asked = peers.dlib_model or DLIB_MODEL, bool(peers.dlib or peers.dlib_model)
        wanted = peers.dlib is not False and (asked or (here and aligning and self.target.system == "linux"))
        self.dlib_interfaces = self._dlib_interfaces(asked) if wanted else []

    def ncnn_graphs(self, model: str) -> dict[str, bytes]:
        """A slim network in both precisions, as either may be ncnn's faster."""
        if not self.request.peers.ncnn or (file := open_file(model)).engine != Engine.NETWORK:
            return {}
        return {name: to_ncnn(read_network(file), name == "int8") for name in ("int8", "float")}

    def _dlib_interfaces(self, asked: bool) -> list[str]:
        interfaces = ["Python"] if self.native and importlib.util.find_spec("dlib") else []
        interfaces += ["C"] if self.toolchain and building.can_build_dlib(self.toolchain) else []
        if not interfaces:
            lacking = "dlib-bin from PyPI, or libdlib-dev and a C++ compiler for the target"
        elif not self.dlib_model.is_file():
            lacking = f"its model {self.dlib_model} (libdlib-data, or --dlib-model)"
        else:
            return interfaces
        if asked:
            raise EdgeAlignError(f"measuring dlib needs {lacking}.")
        self.request.notes.append(f"dlib is left out: it needs {lacking}.")
        return []
