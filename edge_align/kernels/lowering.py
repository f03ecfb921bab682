"""The first process behind `compile`: every kernel's unoptimised IR, for no target yet, on standard output."""

import gc
import multiprocessing
import os
import re
import sys
import threading
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from typing import Any

import llvmlite.binding as llvm
from numba import cfunc, types
from numba.core.codegen import JITCodeLibrary, JITCPUCodegen

from edge_align.kernels import desktop_entry_points, entry_points, layout

_APART = "ea_open"  # Its checks are a sixth of the work and share little with the rest, so another core takes them.


def _stop_at_ir() -> None:
    """Numba would also verify, and make machine code of, each kernel with all that it calls. Nothing here runs them."""
    JITCodeLibrary._finalize_specific = JITCPUCodegen.set_env = llvm.ModuleRef.verify = lambda *_: None
    JITCodeLibrary.get_pointer_to_function = lambda library, name: library._ensure_finalized() or 0
    gc.disable()


def _start_helper() -> None:
    def leave_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os._exit(1)

    _stop_at_ir()
    threading.Thread(target=leave_with_parent, daemon=True).start()


def numba_type(name: str) -> Any:
    return types.CPointer(getattr(types, name[:-1])) if name.endswith("*") else getattr(types, name)


def lower(name: str) -> tuple[str, str]:
    """An entry point's unoptimised IR, and the name that Numba gave it there."""
    signature = layout.ENTRY_POINTS[name]
    typed = numba_type(signature.result)(*map(numba_type, signature.arguments))
    source = entry_points if name in layout.PUBLIC_ENTRY_POINTS else desktop_entry_points
    function = cfunc(typed, error_model="numpy", _nrt=False)(getattr(source, name))
    return function.inspect_llvm(), function.native_name


def lower_all() -> bytes:
    _stop_at_ir()
    apart = None
    with suppress(OSError, NotImplementedError):  # Some sandboxes have no semaphores.
        pool = ProcessPoolExecutor(1, initializer=_start_helper)
        apart = pool.submit(lower, _APART)
    lowered = {name: lower(name) for name in layout.ENTRY_POINTS if name != _APART}
    lowered[_APART] = apart.result() if apart else lower(_APART)
    if apart:
        pool.shutdown()
    whole = None
    for name, (text, native_name) in lowered.items():
        # Or LLVM would turn some loops into calls to memset, and the library would need a libc.
        module = llvm.parse_assembly(re.sub(r"(?m)^(define .*) \{$", r'\1 "no-builtins" {', text))
        for function in module.functions:
            if function.name == native_name:
                function.name = name
            elif not function.is_declaration:
                function.linkage = "linkonce_odr"  # So that entry points share one copy.
            function.add_function_attribute("nounwind")
        for variable in module.global_variables:
            if not variable.is_declaration:
                variable.linkage = "internal"
        if whole is None:
            whole = module
        else:
            whole.link_in(module)
    assert whole is not None
    return bytes(whole.as_bitcode())


if __name__ == "__main__":
    sys.stdout.buffer.write(lower_all())
    sys.stdout.buffer.flush()
    os._exit(0)  # Taking all that apart would cost another second.
