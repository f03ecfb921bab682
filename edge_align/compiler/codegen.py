"""The second step of `compile`: from the lowered kernels to a target's object file.

As a program, it reads the pickled arguments of `generate` from standard input, and writes the object.
"""

import pickle
import sys
from typing import Any

import llvmlite.binding as llvm

from edge_align.compiler import dispatch, dot_products
from edge_align.compiler.targets import Target, target_machine
from edge_align.kernels import signatures


def generate(bitcode: bytes, target: Target) -> bytes:
    """The object file or, with no bitcode, only the name of the best dot product for the target's processor."""
    for option in target.llvm_options:
        llvm.set_option("", option)
    machine = target_machine(target)
    body = dot_products.best_body(machine, target.dot_products)
    if not bitcode:
        return body.encode()
    if target.dispatch:
        how = dispatch.DISPATCHES[target.dispatch]
        versions = {name: _linked(bitcode, machine, name) for name in how.extensions}
        kernels = dispatch.with_dispatch(how, _linked(bitcode, machine, body), versions)
    else:
        kernels = _linked(bitcode, machine, body)
    kernels.verify()
    exported = signatures.PUBLIC | (signatures.BACK_ENDS if target.system in ("linux", "windows") else {})
    exported |= signatures.DESKTOP if target.in_process else {}
    for function in kernels.functions:
        if not function.is_declaration and function.name not in exported:
            function.linkage = "internal"
        elif function.name in signatures.PYTHON_IMPORTS:
            # Called through the GOT, as the loader reserves no space for what a PLT stub needs.
            function.add_function_attribute("nonlazybind")
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization = options.slp_vectorization = False  # The kernels choose their own vectors.
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(kernels, passes)
    return bytes(machine.emit_object(kernels))


def _linked(bitcode: bytes, machine: Any, body: str) -> Any:
    kernels, primitives = llvm.parse_bitcode(bitcode), llvm.parse_assembly(dot_products.definitions(body))
    for module in (kernels, primitives):
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
    kernels.link_in(primitives)
    return kernels


if __name__ == "__main__":
    sys.stdout.buffer.write(generate(*pickle.load(sys.stdin.buffer)))
