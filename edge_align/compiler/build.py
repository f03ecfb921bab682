"""`compile(target)`: the kernels as one object file, cached by their sources and the target."""

import hashlib
import os
import pickle
import re
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import llvmlite

from edge_align.compiler.cache import SHIPPED, read_cached, sealed, write_cached
from edge_align.compiler.targets import Target, find_target, unsuitable
from edge_align.errors import EdgeAlignError
from edge_align.files import write_atomically

_PACKAGE = Path(__file__).parents[1]


def compile(target: Target | str) -> bytes:
    chosen = find_target(target) if isinstance(target, str) else target
    if chosen.dispatch and chosen.cpu != (baseline := find_target(chosen.name).cpu):
        best_dot_product(chosen)  # One library suits every processor, but the name is checked.
        chosen = replace(chosen, cpu=baseline)
    chosen = replace(chosen, companions=())  # So that packages which hold the same object share it.
    return _cached(f"kernels-{chosen.name}-{fingerprint(chosen)}", lambda: _build(chosen))


def best_dot_product(target: Target) -> str:
    """The key in `BODIES` of the one that the target's processor would run."""
    return _generate_apart(b"", target).decode()


def lowered() -> bytes:
    """The LLVM bitcode that every target is built from. A wheel carries it, so only a checkout runs Numba."""
    return _cached(f"lowered-{fingerprint(None)}", _lower)


def ship_lowered(package: Path) -> Path:
    """Write that bitcode where a copy of this package at `package` will find it, and return the file."""
    path = package / SHIPPED.name / f"lowered-{fingerprint(None)}"
    write_atomically(path, sealed(lowered()))
    return path


def _cached(name: str, make: Callable[[], bytes]) -> bytes:
    if (content := read_cached(name)) is None:
        write_cached(name, content := make())
    return content


def fingerprint(key: object) -> str:
    """A digest of `key`, the kernels' and the compiler's sources, and the release of llvmlite, and so of Numba."""
    digest = hashlib.sha256(repr((key, llvmlite.__version__.split(".")[:2])).encode())
    for source in sorted([*_PACKAGE.glob("kernels/**/*.py"), *_PACKAGE.glob("compiler/*.py")], key=Path.as_posix):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:24]


def _build(target: Target) -> bytes:
    if target.in_process:
        from edge_align.compiler.codegen import generate

        return generate(lowered(), target)
    return _generate_apart(lowered(), target)


def _generate_apart(bitcode: bytes, target: Target) -> bytes:
    """In a process of its own, since LLVM's options are global, and it aborts on a processor that it cannot use."""
    done = _run("codegen", pickle.dumps((bitcode, target)))
    if re.search(b"not a recognized|LLVM ERROR|Assertion", done.stderr) and target.cpu != find_target(target.name).cpu:
        raise unsuitable(target.cpu, target)
    return _output(done)


def _lower() -> bytes:
    """In a process of its own, with Numba's optimiser off, or the host's vector widths would be baked in."""
    if sys.stderr:
        print("Compiling edge-align's kernels. A source checkout does this once, in under a minute.", file=sys.stderr)
    return _output(_run("lowering"))


def _run(module: str, given: bytes = b"") -> Any:
    import subprocess

    if getattr(sys, "frozen", False):  # Then sys.executable is the app, which would start itself without end.
        raise EdgeAlignError(
            "a frozen app cannot compile edge-align's kernels. Build it with PyInstaller, which includes them, or "
            "ship a library from `edge-align export` and name it in load(library=...)."
        )
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    environment |= {"NUMBA_OPT": "0", "PYTHONPATH": os.pathsep.join(filter(None, [str(_PACKAGE.parent), *sys.path]))}
    command = [sys.executable, "-P", "-m", f"edge_align.compiler.{module}"]
    return subprocess.run(command, env=environment, capture_output=True, input=given)


def _output(done: Any) -> bytes:
    if done.returncode:
        raise RuntimeError(f"the kernels did not compile:\n{done.stderr.decode(errors='replace').strip()}")
    return done.stdout
