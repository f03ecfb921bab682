"""`compile(target)`: the kernels as one object file, cached by sources, versions and processor."""

import hashlib
import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

from edge_align.cache import cache_folders, writable_cache
from edge_align.errors import EdgeAlignError
from edge_align.files import write_atomically
from edge_align.kernels.targets import Target, find_target

_SOURCES = Path(__file__).parent
_DIGEST_BYTES = hashlib.sha256().digest_size


def compile(target: Target | str) -> bytes:
    """The object file for a target. Numba's part, which is most of the work, is done once for all targets."""
    chosen = find_target(target) if isinstance(target, str) else target
    return _cached(f"kernels-{chosen.name}", chosen, lambda: _build(chosen))


def _cached(name: str, key: object, make: Callable[[], bytes]) -> bytes:
    file = f"{name}-{fingerprint(key)}"
    for folder in cache_folders():
        with suppress(OSError):
            stored = (folder / file).read_bytes()
            # A damaged object would crash the process that loads it.
            if hashlib.sha256(stored[_DIGEST_BYTES:]).digest() == stored[:_DIGEST_BYTES]:
                return stored[_DIGEST_BYTES:]
    made = make()
    if writable := writable_cache():
        with suppress(OSError):  # A full disk costs time, not function.
            write_atomically(writable / file, hashlib.sha256(made).digest() + made)
    return made


def fingerprint(key: object) -> str:
    digest = hashlib.sha256(repr((key, version("numba"), version("llvmlite"))).encode())
    for source in sorted(_SOURCES.glob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:24]


def _build(target: Target) -> bytes:
    return _run("codegen", target, _cached("lowered", None, lambda: _lower(target)))


def _lower(target: Target) -> bytes:
    if sys.stderr:
        print("Compiling edge-align's kernels. This happens once, and takes 10 to 20 seconds.", file=sys.stderr)
    return _run("lowering", target, b"")


def _run(module: str, target: Target, given: bytes) -> bytes:
    """In a process of its own: with Numba's optimiser on, the host's vector widths would be baked in."""
    import subprocess

    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    environment |= {
        "NUMBA_OPT": "0",
        "PYTHONPATH": os.pathsep.join(filter(None, [str(_SOURCES.parents[1]), *sys.path])),
    }
    command = [sys.executable, "-P", "-m", f"edge_align.kernels.{module}", json.dumps(asdict(target))]
    done = subprocess.run(command, env=environment, capture_output=True, input=given)
    complaints = done.stderr.decode(errors="replace").strip()
    if "not a recognized processor" in complaints:
        raise EdgeAlignError(f"{target.cpu!r} is not a processor that LLVM knows for {target.name}. Check --cpu.")
    if done.returncode:
        raise RuntimeError(f"the kernels did not compile for {target.name}:\n{complaints}")
    return done.stdout
