"""What the packages are made from: templates, object files and archives."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

import edge_align
from edge_align.compiler.build import compile
from edge_align.compiler.targets import Target, target_machine
from edge_align.converters.toolchain import Toolchain
from edge_align.kernels.layout import SECTION_ALIGNMENT

C_FILES, TEMPLATES = (Path(__file__).parents[1] / name for name in ("c", "templates"))
HEADER, STATIC_LIBRARY, MODEL_LIBRARY = "edge_align.h", "libedge_align.a", "libedge_align_model.a"

Files = dict[str, bytes]  # By their paths within the package.


@dataclass(frozen=True)
class Parts:
    toolchain: Toolchain
    scratch: Path
    models: Files  # "model.eam" and "detector.eam".
    embed: bool = False  # Whether to add them as linkable bytes, where the package has that choice.
    kind: str = ""  # The model's.
    out: Path = Path()  # Where the package will lie.
    notice: Files = field(default_factory=dict)  # The models' terms, for an archive that is copied alone.

    @property
    def target(self) -> Target:
        return self.toolchain.target

    def path(self, name: str) -> Path:
        """A new file's, in a folder of its own."""
        return Path(mkdtemp(dir=self.scratch), name)

    def file(self, name: str, content: bytes) -> Path:
        (path := self.path(name)).write_bytes(content)
        return path

    def kernels(self, target: Target | None = None) -> Path:
        return self.file("edge_align.o", compile(target or self.target))

    def model_objects(self, target: Target | None = None) -> list[Path]:
        """An object each, so that a program which does not detect leaves the detector out."""
        return [
            self.file(f"edge_align_{Path(name).stem}.o", _data_object(Path(name).stem, content, target or self.target))
            for name, content in self.models.items()
        ]

    def archive(self, *members: Path) -> bytes:
        self.toolchain.archive(library := self.path("library.a"), *members)
        return library.read_bytes()


class Package(NamedTuple):
    build: Callable[[Parts], Files]
    examples: tuple[str, ...]  # They are there to be edited, and a later export keeps the edits.


def templates(folder: Path, *patterns: str, **values: str) -> Files:
    """The folder's files that match, or all, with each @NAME@ filled in."""
    paths = (path for pattern in patterns or ("**/*",) for path in sorted(folder.glob(pattern)) if path.is_file())
    files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
    for name, value in ({"VERSION": edge_align.__version__} | values).items():
        files = {path: content.replace(f"@{name}@".encode(), os.fsencode(value)) for path, content in files.items()}
    return files


def _data_object(name: str, content: bytes, target: Target) -> bytes:
    import llvmlite.binding as llvm

    escaped = "\\" + content.hex("\\")
    machine = target_machine(target)
    module = llvm.parse_assembly(
        f'target triple = "{target.triple}"\ntarget datalayout = "{machine.target_data}"\n'
        f'@ea_{name}_bytes = constant [{len(content)} x i8] c"{escaped}", align {SECTION_ALIGNMENT}\n'
        f"@ea_{name}_size = constant i32 {len(content)}, align 4\n"
    )
    return bytes(machine.emit_object(module))
