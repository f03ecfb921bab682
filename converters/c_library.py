"""A model and the kernels as a folder for one target: its libraries, a binding and an example."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from edge_align.converters.cutting import chosen_landmarks, cut_card
from edge_align.converters.export_folder import write_package
from edge_align.converters.notice import all_terms, notice
from edge_align.converters.packages import android, apple, bare_metal, linux, web, windows
from edge_align.converters.packages.parts import Parts
from edge_align.converters.toolchain import Toolchain
from edge_align.errors import EdgeAlignError
from edge_align.files import PathLike
from edge_align.kernels.layout import Engine, Tag
from edge_align.runtime import loading
from edge_align.runtime.aligner import KernelAligner
from edge_align.runtime.loading import model_path, open_file
from edge_align.runtime.model_file import ModelFile

_PACKAGES = {
    "linux": linux.PACKAGE,
    "android": android.PACKAGE,
    "apple": apple.PACKAGE,
    "windows": windows.PACKAGE,
    "web": web.PACKAGE,
    "bare-metal": bare_metal.PACKAGE,
}


@dataclass(frozen=True)
class ExportReport:
    out: str
    target: str
    cpu: str
    triple: str
    files: dict[str, int]  # Their sizes; the Python package is left out.
    workspace_bytes: int
    terms: tuple[str, ...]
    rotation: int
    kept: list[str]  # The examples that the user has edited.


def _deployable(model: PathLike) -> ModelFile:
    file = open_file(model)
    if file.engine == Engine.ONNX:
        raise EdgeAlignError(
            f"{model} runs on ONNX Runtime, not in the C library. Distil a student from it, and use that."
        )
    if file.engine == Engine.DETECTOR:
        raise EdgeAlignError(
            f"{model} is a detector, which ships beside a student. Name a student, and --detector {model}."
        )
    return file


def export_c(
    model: PathLike,
    toolchain: Toolchain,
    out: Path,
    embed: bool = False,
    detector: PathLike | None = None,
    landmarks: str | None = None,
    eyes: bool | PathLike = True,
) -> ExportReport:
    """Everything is built before anything in `out` is touched."""
    file, target = _deployable(model), toolchain.target
    aligner, changes = loading.load_aligner(KernelAligner(file)), dict[int, bytes]()
    finder = loading.load_detector(loading.detector_for(aligner, detector))
    if landmarks is not None:
        subset = np.array(chosen_landmarks(file, landmarks), "<u2")
        changes = {Tag.CARD: cut_card(file.card).to_bytes(), Tag.SUBSET: subset.tobytes()}
    eyes_file = loading.load_eyes(eyes, aligner, finder)
    models = {"model.eam": file.deployed(changes | file.carrying(eyes_file)), "detector.eam": finder.file.deployed()}
    package, used = _PACKAGES[target.system], [each for each in (file, eyes_file, finder.file) if each]
    cards = [each.card for each in used]
    credits = {"NOTICE": notice(cards)}
    with TemporaryDirectory() as scratch:
        files = package.build(Parts(toolchain, Path(scratch), models, embed, file.card.kind, out, credits)) | credits
    inputs = [model_path(each) for each in (model, detector) if each]
    kept = write_package(files, package.examples, target, out, inputs)
    sizes = {name: len(files[name]) for name in sorted(files.keys() - kept) if not name.startswith(linux.PYTHON)}
    workspace = max(each.workspace_size for each in used[:-1])
    return ExportReport(
        str(out), target.name, target.cpu, target.triple, sizes, workspace, all_terms(cards), file.card.rotation, kept
    )
