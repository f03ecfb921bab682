"""Finding a model by name or path, and choosing what runs it."""

import os
from pathlib import Path

from edge_align.errors import EdgeAlignError
from edge_align.files import PathLike
from edge_align.kernels.layout import Engine
from edge_align.runtime.aligner import Aligner, KernelAligner
from edge_align.runtime.binding import SHARED_LIBRARY, desktop_library, exported_library
from edge_align.runtime.model_file import ModelFile

BUNDLED = Path(__file__).parents[1] / "models"
DEFAULT_MODEL = "ert"
DEFAULT_TEACHER = "dan"


def model_path(model: PathLike) -> Path:
    """A bundled name wins over a file of that name, which `./name` reaches."""
    names = sorted(path.stem for path in BUNDLED.glob("*.eam"))
    if model in names:
        return BUNDLED / f"{model}.eam"
    if not Path(model).exists():
        raise EdgeAlignError(f"{model} is neither a file nor a bundled model ({', '.join(names)}).")
    return Path(model)


def load(model: PathLike = DEFAULT_MODEL, library: PathLike | None = None) -> Aligner:
    """Open a bundled model by name, or an `.eam` file.

    `library` names a shared library from `export`, to run in place of the kernels compiled for this machine.
    """
    path = model_path(model)
    if library is None:
        beside = BUNDLED.with_name(SHARED_LIBRARY)  # In the package that `export` writes.
        library = os.environ.get("EDGE_ALIGN_LIBRARY") or (beside if beside.exists() else None)
    file = ModelFile.read(path, desktop_library() if library is None else exported_library(Path(library)))
    if file.engine == Engine.TREES:
        return KernelAligner(file)
    if library is not None:
        raise EdgeAlignError(f"{model} runs on ONNX Runtime, not on an exported library. Load a student there.")
    from edge_align.runtime.onnx_backend import OnnxAligner

    return OnnxAligner(file)
