"""What a benchmark measures: each model on each back end, and the peers."""

import importlib.util
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from edge_align.converters.graph_export import to_graph
from edge_align.errors import EdgeAlignError
from edge_align.kernels.layout import Engine
from edge_align.runtime.aligner import Aligner, KernelAligner
from edge_align.runtime.detector import Detector
from edge_align.runtime.loading import GRAPH_SUFFIXES, load, load_eyes, model_path, open_file, open_graph
from edge_align.runtime.model_file import ModelFile, read_model

STUDENTS = ("lbf", "ert", "dsn-nano", "dsn-slim", "dsn-trees", "dsn-medium")
KERNELS = "kernels"
RUNTIME_NAMES = {".tflite": "TFLite", ".onnx": "ONNX"}
DLIB_MODEL = Path("/usr/share/dlib/shape_predictor_68_face_landmarks.dat")


class Deployed(NamedTuple):
    """A model as it would be shipped, and the desktop's aligner for it."""

    name: str
    suffix: str
    content: bytes
    aligner: Aligner | Detector
    on_kernels: bool


def deploy(
    model: str, backends: Sequence[str], eyes: bool | str = False, detector: Detector | None = None
) -> list[Deployed]:
    """Deploy a slim network on each of `backends`, and any other model on the only back end that runs it.

    With `eyes`, a student carries that eye network, as its export with `detector` would.
    """
    path = model_path(model)
    if (suffix := path.suffix.lower()) in GRAPH_SUFFIXES:
        return [Deployed(model, suffix, read_model(path), load(model), False)]
    file, found = open_file(model), []
    for backend in dict.fromkeys(backends if file.engine == Engine.NETWORK and not file.is_refined else [KERNELS]):
        if backend == KERNELS and eyes and file.engine in (Engine.TREES, Engine.NETWORK):
            content = file.deployed(file.carrying(load_eyes(eyes, KernelAligner(file), detector)))
            found.append(Deployed(model, ".eam", content, KernelAligner(ModelFile(content, file.library)), True))
        elif backend == KERNELS:
            found.append(Deployed(model, ".eam", file.deployed(), load(model), file.engine != Engine.ONNX))
        else:
            content = to_graph(file, backend, int8=True)
            found.append(Deployed(model, f".{backend}", content, open_graph(content, f".{backend}", model), False))
    return found


def mediapipe_mesh(named: Path | None, asked: bool) -> Path | None:
    """Return the file of MediaPipe's landmark network. If it is absent, raise if `asked`, or else return None."""
    package = importlib.util.find_spec("mediapipe")
    folder = Path(package.origin).parent if package and package.origin else Path("mediapipe")
    path = named or folder / "modules/face_landmark/face_landmark.tflite"
    if asked and not path.is_file():
        raise EdgeAlignError(
            f"measuring MediaPipe needs {path}. Run `pip install --no-deps mediapipe==0.10.21`, "
            "or name the file with --mediapipe-model."
        )
    return path if path.is_file() and (asked or importlib.util.find_spec("ai_edge_litert")) else None
