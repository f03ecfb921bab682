"""Compiling the trainer's loops, and keeping them where the kernels are kept."""

import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import njit
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult

from edge_align.compiler.build import fingerprint
from edge_align.compiler.cache import read_cached, write_cached


class _CheckedCache(NullCache):
    """Numba's own cache runs damaged files, misses changes to the kernels, and needs a writable package or home."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def _entry(self, arguments: Any, context: Any) -> str:
        source = Path(sys.modules[self._function.__module__].__file__ or "").read_bytes()
        key = source, str(tuple(arguments)), context.codegen().magic_tuple(), sys.version
        return f"loop-{self._function.__name__}-{fingerprint(key)}"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        target_context.refresh()
        content = read_cached(self._entry(sig, target_context))
        return content and CompileResult._rebuild(target_context, *pickle.loads(content))

    def save_overload(self, sig: Any, cres: Any) -> None:
        if not cres.library.has_dynamic_globals:
            write_cached(self._entry(sig, cres.target_context), serialize.dumps(cres._reduce()))


def loop(function: Callable[..., Any]) -> Any:
    dispatcher = njit(nogil=True, error_model="numpy")(function)
    dispatcher._cache = _CheckedCache(function)
    return dispatcher
