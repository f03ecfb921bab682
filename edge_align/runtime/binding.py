"""The C entry points as Python functions, which release the GIL while they run."""

import ctypes
import importlib.util
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from edge_align.errors import EdgeAlignError
from edge_align.kernels import layout

SHARED_LIBRARY = "libedge_align.so"
_NUMBERS = {"int32": ctypes.c_int32, "uint32": ctypes.c_uint32, "int64": ctypes.c_int64}
_FOR_PYTHON, _FAST_CALL = "ea_align_for_python", 0x80


class _MethodDefinition(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("code", ctypes.c_void_p), ("flags", ctypes.c_int), ("doc", ctypes.c_char_p))


class Library:
    """One attribute for each entry point. Pointers are passed as addresses or ctypes arrays."""

    ea_status_message: Callable[..., int]
    ea_open: Callable[..., int]
    ea_landmark_count: Callable[..., int]
    ea_workspace_size: Callable[..., int]
    ea_align: Callable[..., int]
    ea_default_settings: Callable[..., int]
    ea_measure: Callable[..., int]
    ea_detect: Callable[..., int]
    ea_crop_face: Callable[..., int]
    ea_tracker_size: Callable[..., int]
    ea_tracker_start: Callable[..., int]
    ea_track: Callable[..., int]
    ea_describe: Callable[..., int]
    ea_align_batch: Callable[..., int]
    ea_crop: Callable[..., int]
    ea_run_layers: Callable[..., int]
    ea_trace: Callable[..., int]

    def __init__(self, addresses: dict[str, int], owner: Any, path: Path | None = None) -> None:
        self._path, self._owner = path, owner  # The owner keeps the code in memory.
        for name, address in addresses.items():
            result, arguments = layout.ENTRY_POINTS[name]
            prototype = ctypes.CFUNCTYPE(*(_NUMBERS.get(each, ctypes.c_void_p) for each in (result, *arguments)))
            setattr(self, name, prototype(address))
        self.align_for_python = _built_in(addresses[_FOR_PYTHON]) if _FOR_PYTHON in addresses else None

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy loads the code anew, as another process has it at another address."""
        return (exported_library, (self._path,)) if self._path else (desktop_library, ())

    def message(self, status: int) -> str:
        return ctypes.string_at(self.ea_status_message(status)).decode()


def _built_in(address: int) -> Callable[..., bool]:
    """A Python function from native code that takes its arguments as METH_FASTCALL gives them."""
    definition = _MethodDefinition(b"align", address, _FAST_CALL, None)
    make = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
    # As the function's `self`, the definition lives as long as it does.
    function: Callable[..., bool] = make(("PyCFunction_NewEx", ctypes.pythonapi))(
        ctypes.addressof(definition), definition, None
    )
    return function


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
    from edge_align.compiler.targets import this_machine

    return library_from_object(compile(this_machine()), layout.ENTRY_POINTS)


def library_from_object(code: bytes, names: dict[str, layout.Signature]) -> Library:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    for name in layout.PYTHON_IMPORTS:
        llvm.add_symbol(name, ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value)
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine()
    # Code reaches its constants by 32-bit offsets. Only llvmlite's memory manager puts both in one allocation.
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine, use_lmm=True)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return Library({name: engine.get_function_address(name) for name in names}, engine)


def exported_library(path: Path) -> Library:
    """A shared library that `export` wrote."""
    try:
        shared = ctypes.CDLL(str(path.absolute()))
        addresses = {name: ctypes.cast(shared[name], ctypes.c_void_p).value or 0 for name in layout.PUBLIC_ENTRY_POINTS}
    except (OSError, AttributeError) as error:
        raise EdgeAlignError(
            f"{path} is not this release's edge-align library for this machine ({error}). Export it again."
        ) from None
    return Library(addresses, shared, path.absolute())
