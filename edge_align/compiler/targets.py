"""The table of targets. It drives the compiler, `export`, `bench` and their help."""

import os
import re
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from edge_align.errors import EdgeAlignError


class Emulator(NamedTuple):
    program: str
    cpu: str  # What it emulates for the target's default processor: the plainest, so that any later instruction traps.
    getppid: int  # The number of the system call with which the benchmark runner marks what is to be counted.
    stand_ins: tuple[tuple[str, str], ...] = ()  # For a processor that it lacks: a dot product, and a core with it.


@dataclass(frozen=True)
class Target:
    name: str
    description: str
    triple: str  # Empty for this machine's, which `find_target` fills in with its processor and features.
    cpu: str  # As LLVM names it.
    features: str
    dot_products: tuple[str, ...]  # Keys of `BODIES`. The first that runs there is used, or else "portable".
    cpus: str = ".+"  # A pattern for the processors that `--cpu` may name, where LLVM would accept unsuitable ones.
    dispatches: bool = False  # Whether `dispatch.py` chooses among them at run time, whatever `cpu` is.
    object_format: str = "elf"
    llvm_options: tuple[str, ...] = ()
    softfp_triple: str = ""  # For `--float-abi softfp`, where the target has that choice.
    compiler: str = "cc"  # The usual name of its C compiler. "{abi}" is the triple's last part.
    compiler_macro: str = ""  # One that its C compilers define, by which a wrong `--cc` is noticed.
    c_flags: tuple[str, ...] = ()  # What makes C++ peers fastest.
    zig_flags: tuple[str, ...] = ()
    # The kernels need no library, so one shared library suits glibc and musl alike.
    linker_arguments: tuple[str, ...] = ("-shared", "-nostdlib", "-Wl,-soname,{library}")
    machines: tuple[str, ...] = ()  # What `uname -m` prints on it.
    emulator: Emulator | None = None
    in_process: bool = False  # Whether Python loads the object itself, with the desktop's entry points too.


_ROWS = (
    Target(
        "host", "this machine", "", "", "",
        dot_products=("avx512-vnni", "avx-vnni", "avx2", "smmla", "sdot", "armv8-neon", "armv7-neon"),
        c_flags=("-march=native",),
    ),
    Target(
        "cortex-a9", "32-bit ARM Linux with NEON", "armv7-unknown-linux-gnueabihf", "cortex-a9", "+neon",
        dot_products=("armv7-neon",), softfp_triple="armv7-unknown-linux-gnueabi",
        cpus=r"(cortex-[ax]|neoverse-|exynos-).+|krait|kryo|swift|generic",
        # Or LLVM overlaps products until it runs out of registers, and indexes loads that could step their pointers.
        llvm_options=("--pre-RA-sched=source", "--disable-lsr", "--replexitval=never"),
        compiler="arm-linux-{abi}-gcc", compiler_macro="__arm__", c_flags=("-mcpu=cortex-a9", "-mfpu=neon"),
        zig_flags=("-mcpu=cortex_a9",), machines=("armv7l", "armv8l"), emulator=Emulator("qemu-arm", "cortex-a9", 64),
    ),
    Target(
        "aarch64", "64-bit ARM Linux", "aarch64-unknown-linux-gnu", "generic", "+neon",
        dot_products=("smmla", "sdot", "armv8-neon"), dispatches=True,
        compiler="aarch64-linux-{abi}-gcc", compiler_macro="__aarch64__", machines=("aarch64",),
        emulator=Emulator("qemu-aarch64", "cortex-a53", 173, (("sdot", "cortex-a76"), ("armv8-neon", "cortex-a53"))),
    ),
)  # fmt: skip
TARGETS = {row.name: row for row in _ROWS}


def find_target(name: str, cpu: str | None = None, float_abi: str | None = None) -> Target:
    """A row of the table, with the user's choices filled in. `float_abi` is "hard" (the default) or "softfp"."""
    if name not in TARGETS:
        raise EdgeAlignError(f"{name!r} is not a target. Choose one of {', '.join(TARGETS)}.")
    target = TARGETS[name]
    if float_abi is not None and not (target.softfp_triple and float_abi in ("hard", "softfp")):
        names = ", ".join(row.name for row in _ROWS if row.softfp_triple)
        raise EdgeAlignError(f"the float ABI {float_abi!r} does not go with {name}. It is hard or softfp, for {names}.")
    if cpu is not None and not re.fullmatch(target.cpus, cpu):
        raise unsuitable(cpu, target)
    if not target.triple:
        return _on_this_machine(target, cpu)
    triple = target.softfp_triple if float_abi == "softfp" else target.triple
    return replace(target, cpu=cpu or target.cpu, triple=triple)


def unsuitable(cpu: str, target: Target) -> EdgeAlignError:
    return EdgeAlignError(f"{cpu!r} is not a processor for {target.name} ({target.description}). Check --cpu.")


def _on_this_machine(target: Target, cpu: str | None) -> Target:
    import llvmlite.binding as llvm

    try:
        features = "" if cpu else llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot tell on every system. The processor's name then implies them.
        features = ""
    triple = llvm.get_process_triple()
    object_format, cpu = llvm.get_object_format(triple).lower(), cpu or llvm.get_host_cpu_name()
    macro = next((f"__{name}__" for name in ("x86_64", "aarch64", "arm") if triple.startswith(name)), "")
    return replace(target, triple=triple, cpu=cpu, features=features, object_format=object_format, compiler_macro=macro)


def this_process() -> Target:
    """What Python itself loads. On Windows, LLVM's loader takes ELF objects only."""
    host = find_target("host")
    return replace(host, in_process=True, object_format="elf" if os.name == "nt" else host.object_format)


def target_machine(target: Target) -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    usual_format = llvm.get_object_format(target.triple).lower() == target.object_format
    triple = target.triple if usual_format else f"{target.triple}-{target.object_format}"
    return llvm.Target.from_triple(triple).create_target_machine(
        cpu=target.cpu, features=target.features, opt=3, reloc="pic", codemodel="default"
    )
