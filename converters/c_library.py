"""A model and the kernels as a folder for C, C++ and a board's Python."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import edge_align
from edge_align.compiler.build import compile
from edge_align.compiler.targets import Target, target_machine
from edge_align.converters.board_package import board_package
from edge_align.converters.cutting import chosen_landmarks, cut_card
from edge_align.converters.toolchain import Toolchain
from edge_align.errors import EdgeAlignError
from edge_align.files import PathLike, check_output, write_together
from edge_align.kernels.layout import SECTION_ALIGNMENT, Engine, Tag
from edge_align.runtime import loading
from edge_align.runtime.aligner import KernelAligner
from edge_align.runtime.binding import SHARED_LIBRARY
from edge_align.runtime.loading import DEFAULT_DETECTOR, DEFAULT_MODEL, model_path, open_file
from edge_align.runtime.model_file import ModelFile

C_FILES = Path(__file__).with_name("c")
_MODEL_LIBRARY = "libedge_align_model.a"
_MARK = "edge_align-config.cmake"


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
        kept = np.array(chosen_landmarks(file, landmarks), "<u2")
        changes = {Tag.CARD: cut_card(file.card).to_bytes(), Tag.SUBSET: kept.tobytes()}
    eyes_file = loading.load_eyes(eyes, aligner, finder)
    models = {"model": file.deployed(changes | file.carrying(eyes_file)), "detector": finder.file.deployed()}
    files = {path.name: path.read_bytes() for path in C_FILES.iterdir() if path.is_file()}
    files["edge_align.pc"] = files["edge_align.pc"].replace(b"@VERSION@", edge_align.__version__.encode())
    files |= {f"{name}.eam": content for name, content in models.items()}
    with TemporaryDirectory() as scratch:
        files |= build_libraries(toolchain, Path(scratch), models if embed else None)
    # On the board it takes the place of the bundled model of its kind.
    bundled = set(loading.bundled_names()) - {DEFAULT_DETECTOR}
    kind = file.card.kind if file.card.kind in bundled else DEFAULT_MODEL
    package = board_package() | {SHARED_LIBRARY: files[SHARED_LIBRARY], f"models/{kind}.eam": models["model"]}
    package[f"models/{DEFAULT_DETECTOR}.eam"] = models["detector"]
    everything = files | {f"python/edge_align/{name}": content for name, content in package.items()}

    exported_before = (out / _MARK).exists()
    for name in everything:
        check_output(out / name, [model_path(model), model_path(detector or DEFAULT_DETECTOR)])
        if (out / name).exists() and not exported_before:
            raise EdgeAlignError(f"{out / name} exists, and is not from an earlier export. Choose another --out.")
    for example in ("example.c", "camera.c"):
        if (out / example).exists():
            del everything[example]  # It is there to be edited.
    write_together({out / name: everything[name] for name in sorted(everything, key=lambda name: name != _MARK)})
    if not embed and exported_before:
        (out / _MODEL_LIBRARY).unlink(missing_ok=True)  # It would hold the last export's model.
    for other in bundled - {kind} if exported_before else ():
        (out / f"python/edge_align/models/{other}.eam").unlink(missing_ok=True)
    sizes = {name: len(content) for name, content in sorted(files.items())}
    parts = [each for each in (file, eyes_file, finder.file) if each]
    terms = tuple(dict.fromkeys(term for each in parts for term in each.card.terms))
    workspace = max(each.workspace_size for each in parts[:-1])
    return ExportReport(str(out), target.name, target.cpu, target.triple, sizes, workspace, terms, file.card.rotation)


def build_libraries(toolchain: Toolchain, scratch: Path, embedded: dict[str, bytes] | None) -> dict[str, bytes]:
    kernels = scratch / "edge_align.o"
    kernels.write_bytes(compile(toolchain.target))
    toolchain.archive(scratch / "libedge_align.a", kernels)
    arguments = (each.format(library=SHARED_LIBRARY) for each in toolchain.target.linker_arguments)
    toolchain.compile(*arguments, kernels, "-o", scratch / SHARED_LIBRARY)
    if embedded is not None:
        # An object each, so that a program which does not detect leaves the detector out.
        for name, content in embedded.items():
            (scratch / f"edge_align_{name}.o").write_bytes(_data_object(name, content, toolchain.target))
            toolchain.archive(scratch / _MODEL_LIBRARY, scratch / f"edge_align_{name}.o")
    return {path.name: path.read_bytes() for path in scratch.glob("lib*")}


def _data_object(name: str, content: bytes, target: Target) -> bytes:
    import llvmlite.binding as llvm

    escaped = "\\" + content.hex("\\")
    module = llvm.parse_assembly(
        f'target triple = "{target.triple}"\n'
        f'@ea_{name}_bytes = constant [{len(content)} x i8] c"{escaped}", align {SECTION_ALIGNMENT}\n'
        f"@ea_{name}_size = constant i32 {len(content)}, align 4\n"
    )
    return bytes(target_machine(target).emit_object(module))
