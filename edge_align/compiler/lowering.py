"""The first process behind `compile`: every kernel's unoptimised IR, for no target yet, on standard output."""

import gc
import multiprocessing
import os
import re
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from typing import Any

import llvmlite.binding as llvm
from numba import cfunc
from numba.core import event
from numba.core.codegen import JITCodeLibrary, JITCPUCodegen

from edge_align.kernels import layout
from edge_align.kernels.entry_points import desktop, public, python
from edge_align.kernels.primitives.pointers import numba_signature

# The opener's checks are a fifth of the work and share little with the rest, so another core takes them.
_APART = ("ea_open", "ea_status_message", "ea_align_for_python")


def _stop_at_ir() -> None:
    """Numba would also link, optimise and make machine code of each kernel with all that it calls."""
    JITCodeLibrary.finalize = lambda library: setattr(library, "_finalized", True)
    JITCodeLibrary.get_pointer_to_function = lambda *_: 0
    JITCodeLibrary._optimize_functions = JITCPUCodegen.set_env = llvm.ModuleRef.verify = lambda *_: None
    event.broadcast = lambda *_: None
    gc.disable()


def _start_helper() -> None:
    def leave_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os._exit(1)

    _stop_at_ir()
    threading.Thread(target=leave_with_parent, daemon=True).start()


def lower(names: Sequence[str]) -> str:
    """The unoptimised IR of those entry points and of all that they call."""
    whole, libraries, renamed = llvm.parse_assembly(""), {}, {}

    def gather(library: Any) -> None:
        if id(library) not in libraries:
            libraries[id(library)] = library
            for each in library._linking_libraries:
                gather(each)

    for name in names:
        (source,) = (each for each in (public, desktop, python) if hasattr(each, name))
        typed = numba_signature(layout.ENTRY_POINTS[name])
        compiled = cfunc(typed, error_model="numpy", _nrt=False)(getattr(source, name))
        renamed[compiled.native_name] = name
        gather(compiled._library)
    for library in libraries.values():
        whole.link_in(library._final_module)
    for function in whole.functions:
        if function.name in renamed:
            function.name = renamed[function.name]
        elif not function.is_declaration:
            function.linkage = "linkonce_odr"  # So that both processes' kernels share one copy.
        function.add_function_attribute("nounwind")
    for variable in whole.global_variables:
        if not variable.is_declaration:
            variable.linkage = "internal"
    # Or LLVM would turn some loops into calls to memset, and the library would need a libc.
    return re.sub(r"(?m)^(define .*) \{$", r'\1 "no-builtins" {', str(whole))


def lower_all() -> bytes:
    _stop_at_ir()
    apart = None
    with suppress(OSError, NotImplementedError):  # Some sandboxes have no semaphores.
        pool = ProcessPoolExecutor(1, initializer=_start_helper)
        apart = pool.submit(lower, _APART)
    whole = llvm.parse_assembly(lower([name for name in layout.ENTRY_POINTS if name not in _APART]))
    whole.link_in(llvm.parse_assembly(apart.result() if apart else lower(_APART)))
    if apart:
        pool.shutdown()
    return bytes(whole.as_bitcode())


if __name__ == "__main__":
    sys.stdout.buffer.write(lower_all())
    sys.stdout.buffer.flush()
    os._exit(0)  # Taking all that apart would cost another second.
