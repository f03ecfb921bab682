"""The first process behind `compile`: every kernel's unoptimised IR, for no target yet, on standard output."""

import gc
import os
import re
import sys
from typing import Any

import llvmlite.binding as llvm
from numba import cfunc, types
from numba.core.codegen import JITCodeLibrary

from edge_align.kernels import desktop_entry_points, entry_points, layout


def numba_type(name: str) -> Any:
    return types.CPointer(getattr(types, name[:-1])) if name.endswith("*") else getattr(types, name)


def lower(name: str, signature: layout.Signature) -> tuple[str, str]:
    """An entry point's unoptimised IR, and the name that Numba gave it there."""
    typed = numba_type(signature.result)(*map(numba_type, signature.arguments))
    source = entry_points if name in layout.PUBLIC_ENTRY_POINTS else desktop_entry_points
    function = cfunc(typed, error_model="numpy", _nrt=False)(getattr(source, name))
    return function.inspect_llvm(), function.native_name


def lower_all() -> bytes:
    whole = None
    for name, signature in layout.ENTRY_POINTS.items():
        text, native_name = lower(name, signature)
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
    # Numba would also make machine code of each kernel and all that it calls, which nothing here runs.
    JITCodeLibrary._finalize_specific = lambda library: None
    JITCodeLibrary.get_pointer_to_function = lambda library, name: library._ensure_finalized() or 0
    gc.disable()
    sys.stdout.buffer.write(lower_all())
    sys.stdout.buffer.flush()
    os._exit(0)  # Taking all that apart would cost another second.
