"""The first step of `compile`: Numba lowers every kernel to LLVM bitcode, for no target yet.

It runs as a program that writes the bitcode to standard output, when a wheel is built or a checkout's kernels change.
Only this module patches Numba.
"""

import gc
import os
import re
import sys
from typing import Any

import llvmlite.binding as llvm
from numba import cfunc
from numba.core import event
from numba.core.codegen import JITCodeLibrary, JITCPUCodegen

from edge_align.compiler.targets import target_machine, this_process
from edge_align.kernels import signatures
from edge_align.kernels.entry_points import desktop, public, python
from edge_align.kernels.primitives.decorators import NEVER_INLINED
from edge_align.kernels.primitives.records import numba_signature

# Numba would also verify, link, optimise and make machine code of each kernel together with all that it calls.
HOOKS: list[tuple[Any, str, Any]] = [
    (JITCodeLibrary, "finalize", lambda library: setattr(library, "_finalized", True)),
    (JITCodeLibrary, "get_pointer_to_function", lambda *_: 0),
    (JITCodeLibrary, "_optimize_functions", lambda *_: None),
    (JITCPUCodegen, "set_env", lambda *_: None),
    (llvm.ModuleRef, "verify", lambda *_: None),
    (event, "broadcast", lambda *_: None),
]


def install_hooks() -> None:
    for owner, name, replacement in HOOKS:
        if not hasattr(owner, name):
            raise RuntimeError(f"this Numba has no {owner.__name__}.{name}, so {__file__} must be updated for it")
        setattr(owner, name, replacement)


def lower() -> bytes:
    whole, libraries, entry_names = llvm.parse_assembly(""), {}, {}

    def gather(library: Any) -> None:
        if id(library) not in libraries:
            libraries[id(library)] = library
            for each in library._linking_libraries:
                gather(each)

    for name, signature in signatures.ENTRY_POINTS.items():
        source = (vars(public) | vars(desktop) | vars(python))[name]
        compiled = cfunc(numba_signature(signature), error_model="numpy", _nrt=False)(source)
        entry_names[compiled.native_name] = name
        gather(compiled._library)
    for library in libraries.values():
        whole.link_in(library._final_module)
    separate = {result.fndesc.llvm_func_name for kernel in NEVER_INLINED for result in kernel.overloads.values()}
    for function in whole.functions:
        function.add_function_attribute("nounwind")
        if function.name in separate:
            function.add_function_attribute("noinline")
        elif function.name in entry_names:
            function.name = entry_names[function.name]
    for variable in whole.global_variables:
        if not variable.is_declaration:
            variable.linkage = "internal"
    # Or LLVM would turn some loops into calls to memset, and the library would need a libc.
    return _simplified(llvm.parse_assembly(re.sub(r"(?m)^(define .*) \{$", r'\1 "no-builtins" {', str(whole))))


def _simplified(module: Any) -> bytes:
    """Inline and prune now, with passes that know nothing of the target, to leave less for a user's first call."""
    for function in module.functions:
        if not function.is_declaration and function.name not in signatures.ENTRY_POINTS:
            function.linkage = "internal"
    passes, prune = llvm.create_new_module_pass_manager(), "global_dead_code_eliminate"
    after_inlining = "sroa", "sccp", "simplify_cfg", "aggressive_dce", prune
    for name in (prune, "sroa", "simplify_cfg", "always_inliner", *after_inlining):
        getattr(passes, f"add_{name}_pass")()
    passes.run(module, llvm.create_pass_builder(target_machine(this_process()), llvm.create_pipeline_tuning_options(0)))
    return bytes(module.as_bitcode())


if __name__ == "__main__":
    install_hooks()
    gc.disable()
    sys.stdout.buffer.write(lower())
    sys.stdout.buffer.flush()
    os._exit(0)  # Freeing all that would cost another second.
