"""Loading an object file into this process, with no linker."""

import ctypes
from collections.abc import Iterable
from typing import Any

import llvmlite.binding as llvm

from edge_align.kernels.signatures import PYTHON_IMPORTS


def load_object(code: bytes, names: Iterable[str]) -> tuple[dict[str, int], Any]:
    """Return the addresses of those functions, and an object that keeps the code in memory while it lives."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    for name in PYTHON_IMPORTS:
        llvm.add_symbol(name, ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value)
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine()
    # Code reaches its constants by 32-bit offsets. Only llvmlite's memory manager puts both in one allocation.
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine, use_lmm=True)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return {name: engine.get_function_address(name) for name in names}, engine
