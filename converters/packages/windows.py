"""A DLL that needs only kernel32, and its import library."""

from collections.abc import Iterable
from pathlib import Path

from edge_align.compiler.dispatch import DISPATCHES
from edge_align.converters.packages.parts import C_FILES, TEMPLATES, Files, Package, Parts, templates
from edge_align.converters.toolchain import zig
from edge_align.kernels.signatures import BACK_ENDS, PUBLIC

DLL, IMPORT_LIBRARY, _MODEL_LIBRARY = "edge_align.dll", "edge_align.lib", "edge_align_model.lib"


def link(parts: Parts, out: Path, system_calls: Iterable[str], *arguments: str | Path) -> None:
    """With no C runtime, which ziglang would take minutes to build."""
    probe, kernel32 = parts.path("stack_probe.o"), parts.path("kernel32.lib")
    zig("clang", f"--target={parts.target.triple}", "-c", TEMPLATES / "windows/stack_probe.s", "-o", probe)
    names = parts.file("kernel32.def", "\n".join(("LIBRARY kernel32.dll", "EXPORTS", *system_calls)).encode())
    zig("dlltool", "-m", "i386:x86-64", "-d", names, "-l", kernel32)
    zig("lld-link", "-nodefaultlib", "-brepro", f"-out:{out}", *arguments, probe, kernel32)


def libraries(parts: Parts) -> Files:
    dll, exports = parts.path(DLL), (f"-export:{name}" for name in PUBLIC | BACK_ENDS)
    link(parts, dll, [DISPATCHES["windows"].query], "-dll", "-noentry", *exports, parts.kernels())
    return {name: dll.with_name(name).read_bytes() for name in (DLL, IMPORT_LIBRARY)}


def _build(parts: Parts) -> Files:
    embedded = {_MODEL_LIBRARY: parts.archive(*parts.model_objects())} if parts.embed else {}
    return libraries(parts) | embedded | parts.models | templates(C_FILES)


PACKAGE = Package(_build, ("example.c",))
