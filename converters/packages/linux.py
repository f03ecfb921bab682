"""Static and shared libraries for C and C++, and a Python package that needs only NumPy."""

import re

from edge_align.converters.board_package import board_package
from edge_align.converters.packages.parts import (
    C_FILES,
    MODEL_LIBRARY,
    STATIC_LIBRARY,
    TEMPLATES,
    Files,
    Package,
    Parts,
    templates,
)
from edge_align.runtime.binding import SHARED_LIBRARY
from edge_align.runtime.loading import DEFAULT_DETECTOR, DEFAULT_MODEL, bundled_names

SONAME = f"{SHARED_LIBRARY}.1"  # Raise it when a built program would no longer work, as when a struct grows.
PYTHON = "python/edge_align"


def shared_library(parts: Parts) -> bytes:
    """The kernels need no library, so it suits glibc and musl alike."""
    out = parts.path(SONAME)
    parts.toolchain.link_shared(out, parts.kernels())
    return out.read_bytes()


def _build(parts: Parts) -> Files:
    shared = shared_library(parts)
    # Two files, as a link would not survive a copy through Windows or a FAT card.
    files = {STATIC_LIBRARY: parts.archive(parts.kernels()), SHARED_LIBRARY: shared, SONAME: shared}
    files |= {MODEL_LIBRARY: parts.archive(*parts.model_objects())} if parts.embed else {}
    # On the board the model takes the place of the bundled one of its kind.
    kind = parts.kind if parts.kind in bundled_names() else DEFAULT_MODEL
    models = {f"models/{kind}.eam": "model.eam", f"models/{DEFAULT_DETECTOR}.eam": "detector.eam"}
    python = board_package() | {SHARED_LIBRARY: shared} | {path: parts.models[name] for path, name in models.items()}
    files |= {f"{PYTHON}/{name}": content for name, content in python.items()}
    # Escaped for pkg-config. It would expand a dollar sign, and end the flags at a line break.
    folder = re.sub(r"[^\w/.+-]", r"\\\g<0>", re.sub(r"[$\r\n]", "_", parts.out.absolute().as_posix()))
    return files | parts.models | templates(C_FILES) | templates(TEMPLATES / "linux", FOLDER=folder)


PACKAGE = Package(_build, ("example.c", "camera.c"))
