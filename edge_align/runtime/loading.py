"""Finding a model by name or path, and choosing what runs it."""

import os
from functools import lru_cache
from pathlib import Path
from typing import Literal, overload

from edge_align.errors import EdgeAlignError
from edge_align.files import PathLike
from edge_align.kernels.layout import Engine, Tag
from edge_align.runtime.aligner import Aligner, KernelAligner
from edge_align.runtime.binding import Library, board_library_path, desktop_library, exported_library
from edge_align.runtime.detector import Detector
from edge_align.runtime.face import EYES, IBUG, IBUG_CUT
from edge_align.runtime.graph_aligner import GraphAligner
from edge_align.runtime.model_file import ModelFile, read_model

BUNDLED = Path(__file__).parents[1] / "models"
DEFAULT_MODEL = "dsn-slim"
DEFAULT_TEACHER = "dan"
DEFAULT_DETECTOR = "detector"
GRAPH_SUFFIXES = (".onnx", ".tflite")
_BUNDLED_EYES = BUNDLED / f"{EYES}.eam"


def bundled_names() -> list[str]:
    return sorted(path.stem for path in BUNDLED.glob("*.eam"))


def model_path(model: PathLike) -> Path:
    """A bundled name wins over a file of that name, which `./name` reaches."""
    names = bundled_names()
    if model in names:
        return BUNDLED / f"{model}.eam"
    if not Path(model).exists():
        raise EdgeAlignError(f"{model} is neither a file nor a bundled model ({', '.join(names)}).")
    return Path(model)


def file_version(path: Path) -> tuple[int, ...]:
    """A cache key that changes when the file does."""
    stat = path.stat()
    return stat.st_dev, stat.st_ino, stat.st_mtime_ns, stat.st_size


@overload
def load(model: Literal["detector"], library: PathLike | None = None) -> Detector: ...  # type: ignore[overload-overlap]
@overload
def load(model: PathLike | None = None, library: PathLike | None = None) -> Aligner: ...
def load(model: PathLike | None = None, library: PathLike | None = None) -> Aligner | Detector:
    """Open a bundled model by name, or an `.eam`, `.onnx` or `.tflite` file. The default is `dsn-slim`.

    `library` names a shared library from `export`, to use in place of the kernels compiled for this machine.
    """
    if model is None:  # The package that `export` writes holds one student.
        students = [name for name in bundled_names() if name != DEFAULT_DETECTOR]
        model = students[0] if len(students) == 1 else DEFAULT_MODEL
    path = model_path(model)
    library = board_library_path() if library is None else library
    exported = None if library is None else exported_library(Path(library))
    if path.suffix.lower() in GRAPH_SUFFIXES:
        return open_graph(read_model(path), path.suffix, str(path), exported)
    file = ModelFile.read(path, exported or desktop_library())
    if file.engine != Engine.ONNX:
        return Detector(file) if file.engine == Engine.DETECTOR else KernelAligner(file)
    if library is not None:
        raise EdgeAlignError(f"{model} runs on ONNX Runtime, not on an exported library. Load a student there.")
    from edge_align.runtime.onnx_backend import OnnxAligner

    graph, initialiser = file.section(Tag.GRAPH), file.section(Tag.INITIALISER)
    return OnnxAligner(graph, file.origin, card=file.card, adler=file.checksum, initialiser=initialiser)


def load_aligner(model: PathLike | Aligner | None, library: PathLike | None = None) -> Aligner:
    found = model if isinstance(model, Aligner | Detector) else load(model, library)
    if found.card.kind == EYES:
        raise EdgeAlignError(f"{found.card.name} is an eye network. Name a landmark model, such as {DEFAULT_MODEL}.")
    if not isinstance(found, Aligner):
        raise EdgeAlignError(
            f"{found.card.name} finds faces, not landmarks. Name a landmark model, such as {DEFAULT_MODEL}."
        )
    return found


def load_detector(model: PathLike | Detector, library: PathLike | None = None) -> Detector:
    """Open a detector, or the one that an adapted student carries."""
    found = model if isinstance(model, Aligner | Detector) else load(model, library)
    if isinstance(found, KernelAligner) and found.file.own_detector:
        return Detector(found.file.own_detector)
    if not isinstance(found, Detector):
        raise EdgeAlignError(
            f"{found.card.name} is a landmark model, not a detector. The bundled one is {DEFAULT_DETECTOR!r}."
        )
    return found


def detector_for(aligner: Aligner, named: PathLike | Detector | None) -> PathLike | Detector:
    """Return the detector that the caller names, or else the one that the model carries, or else the bundled one."""
    if named is None and isinstance(aligner, KernelAligner) and aligner.file.own_detector:
        return Detector(aligner.file.own_detector)
    return DEFAULT_DETECTOR if named is None else named


def load_eyes(eyes: bool | PathLike, aligner: Aligner, detector: Detector | None = None) -> ModelFile | None:
    """Open the eye network to run beside `aligner`. True is the one that its file carries, or else the bundled one.

    The bundled one's terms are non-commercial, so it is not added to a model and a `detector` that are free of those.
    """
    if not eyes or aligner.card.scheme not in (IBUG, IBUG_CUT):
        return None
    file = aligner.file if isinstance(aligner, KernelAligner) else None
    if not isinstance(eyes, str | os.PathLike):
        if file and file.own_eyes:
            return file.own_eyes
        restricted = not detector or any("non-commercial" in term for term in aligner.card.terms + detector.card.terms)
        if not (restricted and _BUNDLED_EYES.exists()):  # The package that `export` writes has no such file.
            return None
    path = model_path(eyes) if isinstance(eyes, str | os.PathLike) else _BUNDLED_EYES
    return _open_eyes(path, file_version(path), aligner.library)


@lru_cache(8)
def _open_eyes(path: Path, version: tuple[int, ...], library: Library) -> ModelFile:
    file = ModelFile.read(path, library)
    if file.card.kind != EYES:
        raise EdgeAlignError(f"{path} is a {file.card.kind}, not an eye network. The bundled one is {EYES!r}.")
    return file


def open_graph(content: bytes, suffix: str, origin: str, library: Library | None = None) -> GraphAligner:
    """A file that `export` wrote for another runtime."""
    from edge_align.runtime.onnx_backend import OnnxAligner
    from edge_align.runtime.tflite_backend import TfliteAligner

    return (OnnxAligner if suffix.lower() == ".onnx" else TfliteAligner)(content, origin, library)


def open_file(model: PathLike) -> ModelFile:
    """An `.eam`, for work on the desktop that needs more than its answers."""
    path = model_path(model)
    if path.suffix.lower() in GRAPH_SUFFIXES:
        raise EdgeAlignError(f"{path} is an export, which can only be run. Use the .eam that it was made from.")
    return ModelFile.read(path, desktop_library())
