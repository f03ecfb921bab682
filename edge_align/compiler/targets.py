"""The processors that the kernels are built for."""

import os
from dataclasses import dataclass, replace
from typing import Any

from edge_align.errors import EdgeAlignError

TARGET_NAMES = ("host", "cortex-a9", "aarch64")


@dataclass(frozen=True)
class Target:
    name: str
    triple: str
    cpu: str
    features: str = ""
    desktop: bool = False  # Whether the teacher's and the trainer's entry points are built too.


def this_machine() -> Target:
    """What Python itself runs on: every instruction that this processor has."""
    import llvmlite.binding as llvm

    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot tell on every system. The processor's name then implies them.
        features = ""
    # On Windows, LLVM's loader takes ELF objects only.
    triple = llvm.get_process_triple() + ("-elf" if os.name == "nt" else "")
    return Target("host", triple, llvm.get_host_cpu_name(), features, desktop=True)


def find_target(name: str, cpu: str | None = None, float_abi: str | None = None) -> Target:
    """`float_abi` is 32-bit ARM's: "hard" (the default) or "softfp"."""
    if float_abi is not None and (name != "cortex-a9" or float_abi not in ("hard", "softfp")):
        raise EdgeAlignError(
            f"the float ABI {float_abi!r} does not go with {name}. It is hard or softfp, for cortex-a9."
        )
    if name == "host":
        own = this_machine()
        target = replace(own, triple=own.triple.removesuffix("-elf"), desktop=False)
    elif name == "cortex-a9":
        target = Target(
            name, f"armv7-unknown-linux-gnueabi{'' if float_abi == 'softfp' else 'hf'}", "cortex-a9", "+neon"
        )
    elif name == "aarch64":
        target = Target(name, "aarch64-unknown-linux-gnu", "generic", "+neon")
    else:
        raise EdgeAlignError(f"{name!r} is not a target. Choose one of {', '.join(TARGET_NAMES)}.")
    return target if cpu is None else replace(target, cpu=cpu, features="" if name == "host" else target.features)


def target_machine(target: Target) -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu, features=target.features, opt=3, reloc="pic", codemodel="default"
    )
