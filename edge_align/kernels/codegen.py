"""The process behind `compile`: takes a target as JSON, and writes its object file to standard output."""

import json
import re
import sys
from typing import Any

import llvmlite.binding as llvm
from numba import cfunc, types

from edge_align.kernels import dot_products, entry_points, layout, tiles
from edge_align.kernels.targets import Target, target_machine


def numba_type(name: str) -> Any:
    return types.CPointer(getattr(types, name[:-1])) if name.endswith("*") else getattr(types, name)


def lower(name: str, signature: layout.Signature) -> tuple[str, str]:
    """An entry point's unoptimised IR, and the name that Numba gave it there."""
    typed = numba_type(signature.result)(*map(numba_type, signature.arguments))
    function = cfunc(typed, error_model="numpy", _nrt=False)(getattr(entry_points, name))
    return function.inspect_llvm(), function.native_name


def build(target: Target) -> bytes:
    if target.triple.startswith("armv7"):
        # Or LLVM overlaps products until it runs out of registers, and indexes loads that could step their pointers.
        for option in ("--pre-RA-sched=source", "--disable-lsr", "--replexitval=never"):
            llvm.set_option("", option)
    machine = target_machine(target)
    body = dot_products.choose_body(machine)
    tiles.pixels = body.pixels
    whole = llvm.parse_assembly("")
    whole.triple, whole.data_layout = target.triple, str(machine.target_data)
    for name, signature in (layout.ENTRY_POINTS if target.desktop else layout.PUBLIC_ENTRY_POINTS).items():
        text, native_name = lower(name, signature)
        # Or LLVM would turn some loops into calls to memset, and the library would need a libc.
        module = llvm.parse_assembly(re.sub(r"(?m)^(define .*) \{$", r'\1 "no-builtins" {', text))
        module.triple, module.data_layout = whole.triple, whole.data_layout
        for function in module.functions:
            if function.name == native_name:
                function.name = name
            elif not function.is_declaration:
                function.linkage = "internal"
            function.add_function_attribute("nounwind")
        for variable in module.global_variables:
            if not variable.is_declaration:
                variable.linkage = "internal"
        whole.link_in(module)
    primitives = llvm.parse_assembly(dot_products.definition(body))
    primitives.triple, primitives.data_layout = whole.triple, whole.data_layout
    whole.link_in(primitives)
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    # The kernels choose their own vectors.
    options.loop_vectorization = options.slp_vectorization = False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(whole, passes)
    return bytes(machine.emit_object(whole))


if __name__ == "__main__":
    sys.stdout.buffer.write(build(Target(**json.loads(sys.argv[1]))))
