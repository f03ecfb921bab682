"""The second step of `compile`: from bitcode to a target's object file.

As a program, it takes the bitcode on standard input and the target in JSON.
"""

import json
import sys

import llvmlite.binding as llvm

from edge_align.compiler import dot_products
from edge_align.compiler.targets import Target, target_machine
from edge_align.kernels import layout


def build(lowered: bytes, target: Target) -> bytes:
    if target.triple.startswith("armv7"):
        # Or LLVM overlaps products until it runs out of registers, and indexes loads that could step their pointers.
        for option in ("--pre-RA-sched=source", "--disable-lsr", "--replexitval=never"):
            llvm.set_option("", option)
    machine = target_machine(target)
    whole, primitives = llvm.parse_bitcode(lowered), llvm.parse_assembly(dot_products.definitions(machine))
    for module in (whole, primitives):
        module.triple, module.data_layout = target.triple, str(machine.target_data)
    whole.link_in(primitives)
    whole.verify()
    exported = layout.ENTRY_POINTS if target.desktop else layout.PUBLIC_ENTRY_POINTS
    for function in whole.functions:
        if not function.is_declaration and function.name not in exported:
            function.linkage = "internal"
        elif function.name in layout.PYTHON_IMPORTS:
            # Called through the GOT, as the loader reserves no room for what a PLT stub needs.
            function.add_function_attribute("nonlazybind")
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    # The kernels choose their own vectors.
    options.loop_vectorization = options.slp_vectorization = False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(whole, passes)
    return bytes(machine.emit_object(whole))


if __name__ == "__main__":
    sys.stdout.buffer.write(build(sys.stdin.buffer.read(), Target(**json.loads(sys.argv[1]))))
