"""Compiling the trainer's inner loops with Numba, and caching them beside the kernels."""

import atexit
import hashlib
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba

from edge_align.compiler.build import fingerprint
from edge_align.compiler.cache import read_cached, writable_cache, write_cached

_LEAST_FREE_BYTES = 50 << 20  # Numba raises an error when it cannot save what it has compiled.


def loop(function: Callable[..., Any]) -> Any:
    """Compile `function` on its first call. It runs without the GIL, and divides by zero as NumPy does."""
    folder, users_folder = _cache_folder(Path(function.__code__.co_filename)), numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(folder or "")  # Numba reads this only while it decorates.
    try:
        return numba.njit(nogil=True, error_model="numpy", cache=folder is not None)(function)
    finally:
        numba.config.CACHE_DIR = users_folder


@cache
def _cache_folder(source: Path) -> Path | None:
    """Return a folder named after the source, the kernels that it may call, and Numba's version."""
    root = writable_cache()
    if root is None or not source.is_file() or shutil.disk_usage(root).free < _LEAST_FREE_BYTES:
        return None
    key = source.read_bytes(), Path(__file__).read_bytes(), numba.__version__
    folder = root / f"loops-{fingerprint(key)}"
    # Numba would run a damaged file, so only those whose digests an earlier process recorded as it exited are kept.
    entry = f"{folder.name}.digests"
    recorded = read_cached(entry) or b""
    for path, digest in _digests(folder).items():
        if digest not in recorded:
            path.unlink(missing_ok=True)

    @atexit.register
    def record() -> None:
        if (digests := b"".join(_digests(folder).values())) != recorded:
            write_cached(entry, digests)

    return folder


def _digests(folder: Path) -> dict[Path, bytes]:
    digests = {}
    for path in sorted(folder.glob("*/*.nb[ci]")):
        with suppress(OSError):  # Another process may have removed it.
            digests[path] = hashlib.sha256(path.read_bytes()).digest()
    return digests
