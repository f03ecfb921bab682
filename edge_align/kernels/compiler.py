"""`compile(target)`: the kernels as one object file, cached by sources, versions and processor."""

import hashlib
import json
import os
import sys
from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

from platformdirs import user_cache_path

from edge_align.errors import EdgeAlignError
from edge_align.files import write_atomically
from edge_align.kernels.targets import Target, find_target

_SOURCES = Path(__file__).parent
_DIGEST_BYTES = hashlib.sha256().digest_size


def cache_folder() -> Path:
    return Path(os.environ.get("EDGE_ALIGN_CACHE") or user_cache_path("edge-align"))


def compile(target: Target | str) -> bytes:
    """The object file for a target. The first call takes some seconds; later ones do not import Numba."""
    if isinstance(target, str):
        target = find_target(target)
    path = cache_folder() / f"kernels-{target.name}-{_fingerprint(target)}"
    with suppress(OSError):
        stored = path.read_bytes()
        # A damaged object would crash the process that loads it.
        if hashlib.sha256(stored[_DIGEST_BYTES:]).digest() == stored[:_DIGEST_BYTES]:
            return stored[_DIGEST_BYTES:]
    built = _build(target)
    with suppress(OSError):  # A read-only home costs time, not function.
        write_atomically(path, hashlib.sha256(built).digest() + built)
    return built


def _fingerprint(target: Target) -> str:
    digest = hashlib.sha256(repr((target, version("numba"), version("llvmlite"))).encode())
    for source in sorted(_SOURCES.glob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:24]


def _build(target: Target) -> bytes:
    """In a process of its own: with Numba's optimiser on, the host's vector widths would be baked in."""
    import subprocess

    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    environment |= {
        "NUMBA_OPT": "0",
        "PYTHONPATH": os.pathsep.join(filter(None, [str(_SOURCES.parents[1]), *sys.path])),
    }
    command = [sys.executable, "-P", "-m", "edge_align.kernels.codegen", json.dumps(asdict(target))]
    done = subprocess.run(command, env=environment, capture_output=True, stdin=subprocess.DEVNULL)
    complaints = done.stderr.decode(errors="replace").strip()
    if "not a recognized processor" in complaints:
        raise EdgeAlignError(f"{target.cpu!r} is not a processor that LLVM knows for {target.name}. Check --cpu.")
    if done.returncode:
        raise RuntimeError(f"the kernels did not compile for {target.name}:\n{complaints}")
    return done.stdout
