"""An ES package: one WebAssembly module, its binding and types, the models, and a webcam page."""

from edge_align.converters.packages.parts import TEMPLATES, Files, Package, Parts, templates
from edge_align.converters.toolchain import zig
from edge_align.kernels.signatures import PUBLIC

_MODULE = "edge_align.wasm"


def code(parts: Parts) -> Files:
    out, exports = parts.path(_MODULE), (f"--export={name}" for name in (*PUBLIC, "__heap_base"))
    zig("wasm-ld", "--no-entry", "--strip-all", *exports, parts.kernels(), "-o", out)
    return {_MODULE: out.read_bytes()} | templates(TEMPLATES / "web")


PACKAGE = Package(lambda parts: code(parts) | parts.models, ("index.html", "package.json"))
