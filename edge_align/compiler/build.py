"""`compile(target)`: the kernels as one object file, cached by sources, versions and processor."""

import hashlib
import json
import os
import sys
from collections.abc import Callable
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from edge_align.compiler.cache import read_cached, write_cached
from edge_align.compiler.targets import Target, find_target
from edge_align.errors import EdgeAlignError

if TYPE_CHECKING:
    from subprocess import CompletedProcess

_PACKAGE = Path(__file__).parents[1]


def compile(target: Target | str) -> bytes:
    """The object file for a target. Numba's part, which is most of the work, is done once for all targets."""
    chosen = find_target(target) if isinstance(target, str) else target
    return _cached(f"kernels-{chosen.name}-{fingerprint(chosen)}", lambda: _build(chosen))


def lowered() -> tuple[str, bytes]:
    """The cache entry, by name and content, with the LLVM bitcode that every target is built from."""
    name = f"lowered-{fingerprint(None)}"
    return name, _cached(name, _lower)


def _cached(name: str, make: Callable[[], bytes]) -> bytes:
    if (content := read_cached(name)) is None:
        write_cached(name, content := make())
    return content


def fingerprint(key: object) -> str:
    digest = hashlib.sha256(repr((key, version("numba"), version("llvmlite"))).encode())
    for source in sorted([*_PACKAGE.glob("kernels/**/*.py"), *_PACKAGE.glob("compiler/*.py")]):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:24]


def _build(target: Target) -> bytes:
    if target.desktop:
        from edge_align.compiler.codegen import build

        return build(lowered()[1], target)
    # Other targets set LLVM's global options, and LLVM aborts on a processor that it does not know.
    done = _run("codegen", json.dumps(asdict(target)), given=lowered()[1])
    if b"not a recognized processor" in done.stderr:
        raise EdgeAlignError(f"{target.cpu!r} is not a processor that LLVM knows for {target.name}. Check --cpu.")
    return _output(done)


def _lower() -> bytes:
    """In a process of its own: with Numba's optimiser on, the host's vector widths would be baked in."""
    if sys.stderr:
        print("Compiling edge-align's kernels. This happens once, and takes 10 to 20 seconds.", file=sys.stderr)
    return _output(_run("lowering"))


def _run(module: str, *arguments: str, given: bytes = b"") -> "CompletedProcess[bytes]":
    import subprocess

    if getattr(sys, "frozen", False):  # Then sys.executable is the app, which would start itself without end.
        raise EdgeAlignError(
            "a frozen app cannot compile edge-align's kernels. Build it with PyInstaller, which includes them, or "
            "ship a library from `edge-align export` and name it in load(library=...)."
        )
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    environment |= {
        "NUMBA_OPT": "0",
        "PYTHONPATH": os.pathsep.join(filter(None, [str(_PACKAGE.parent), *sys.path])),
    }
    command = [sys.executable, "-P", "-m", f"edge_align.compiler.{module}", *arguments]
    return subprocess.run(command, env=environment, capture_output=True, input=given)


def _output(done: "CompletedProcess[bytes]") -> bytes:
    if done.returncode:
        raise RuntimeError(f"the kernels did not compile:\n{done.stderr.decode(errors='replace').strip()}")
    return done.stdout
