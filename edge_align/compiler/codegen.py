"""The second step of `compile`: from the lowered kernels to a target's object file.

As a program, it reads the pickled arguments of `generate` from standard input, and writes the object.
"""

import pickle
import sys

import llvmlite.binding as llvm

from edge_align.compiler import dot_products
from edge_align.compiler.targets import Target, target_machine
from edge_align.kernels import signatures


def generate(bitcode: bytes, target: Target) -> bytes:
    for option in target.llvm_options:
        llvm.set_option("", option)
    machine = target_machine(target)
    kernels = llvm.parse_bitcode(bitcode)
    primitives = llvm.parse_assembly(dot_products.definitions(machine, target.dot_products))
    for module in (kernels, primitives):
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
    kernels.link_in(primitives)
    kernels.verify()
    exported = signatures.ENTRY_POINTS if target.in_process else signatures.PUBLIC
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


if __name__ == "__main__":
    sys.stdout.buffer.write(generate(*pickle.load(sys.stdin.buffer)))
