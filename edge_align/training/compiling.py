"""Compiling the trainer's loops, and keeping them where the kernels are kept."""

from collections.abc import Callable
from functools import cache
from typing import Any

from numba import config, njit

from edge_align.cache import writable_cache
from edge_align.kernels.compiler import fingerprint


@cache
def _folder() -> str:
    # Numba notices changes to a loop's own file only, and the loops use the kernels' vectors.
    root = writable_cache()
    return "" if root is None else str(root / f"loops-{fingerprint(None)}")


def loop(function: Callable[..., Any]) -> Any:
    """Numba's own choices of a cache fail where the package and the home are read-only."""
    users_folder, config.CACHE_DIR = config.CACHE_DIR, _folder()
    try:
        return njit(cache=bool(_folder()), nogil=True, error_model="numpy")(function)
    finally:
        config.CACHE_DIR = users_folder
