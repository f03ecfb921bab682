"""The C entry points as Python functions, which release the GIL while they run."""

import ctypes
import importlib.util
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_origin

from edge_align.errors import EdgeAlignError
from edge_align.kernels import signatures
from edge_align.kernels.types import Record, ctypes_type

SHARED_LIBRARY = "libedge_align.so"
_FOR_PYTHON, _METH_FASTCALL = "ea_align_for_python", 0x80


class _MethodDefinition(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("code", ctypes.c_void_p), ("flags", ctypes.c_int), ("doc", ctypes.c_char_p))


class Library:
    """One attribute for each entry point. Pass a record as itself, and any other pointer as an address or array."""

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Callable[..., int]: ...

    def __init__(self, addresses: dict[str, int], owner: Any, path: Path | None = None) -> None:
        self._path, self._owner = path, owner  # The owner keeps the code in memory.
        for name, address in addresses.items():
            setattr(self, name, ctypes.CFUNCTYPE(*map(_argument_type, signatures.ENTRY_POINTS[name]))(address))
        self.align_for_python = _built_in(addresses[_FOR_PYTHON]) if _FOR_PYTHON in addresses else None

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy loads the code anew, as another process has it at another address."""
        return (exported_library, (self._path,)) if self._path else (desktop_library, ())

    def message(self, status: int) -> str:
        return ctypes.string_at(self.ea_status_message(status)).decode()


def _argument_type(kind: Any) -> Any:
    if get_origin(kind):
        return ctypes.c_void_p
    return ctypes.POINTER(kind) if issubclass(kind, Record) else ctypes_type(kind)


def _built_in(address: int) -> Callable[..., bool]:
    """A Python function from native code that takes its arguments as METH_FASTCALL gives them."""
    definition = _MethodDefinition(b"align", address, _METH_FASTCALL, None)
    make = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
    # As the function's `self`, the definition lives as long as it does.
    return make(("PyCFunction_NewEx", ctypes.pythonapi))(ctypes.addressof(definition), definition, None)


def has_compiler() -> bool:
    return importlib.util.find_spec("llvmlite") is not None


@cache
def desktop_library() -> Library:
    """The kernels compiled for this processor, loaded with no linker."""
    if not has_compiler():
        raise EdgeAlignError(
            "this needs Numba, which is not installed. On a board, run `edge-align export` on a desktop, and load "
            f"the model with library={SHARED_LIBRARY!r} or with EDGE_ALIGN_LIBRARY set to that file."
        )
    from edge_align.compiler.build import compile
    from edge_align.compiler.loader import load_object
    from edge_align.compiler.targets import this_process

    return Library(*load_object(compile(this_process()), signatures.ENTRY_POINTS))


def board_library_path() -> Path | None:
    """The exported library that takes the place of the desktop's: one that is named, or else this package's own."""
    named, beside = os.environ.get("EDGE_ALIGN_LIBRARY"), Path(__file__).parents[1] / SHARED_LIBRARY
    return Path(named) if named else beside if beside.exists() else None


def exported_library(path: Path) -> Library:
    """A shared library that `export` wrote."""
    try:
        shared = ctypes.CDLL(str(path.absolute()))
        names = signatures.PUBLIC | signatures.BACK_ENDS
        addresses = {name: ctypes.cast(shared[name], ctypes.c_void_p).value or 0 for name in names}
    except (OSError, AttributeError) as error:
        raise EdgeAlignError(
            f"{path} is not this release's edge-align library for this machine ({error}). Export it again."
        ) from None
    return Library(addresses, shared, path.absolute())
