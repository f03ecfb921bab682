"""The table of targets. It drives the compiler, `export`, `bench` and their help."""

import os
import re
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from edge_align.errors import EdgeAlignError


class Emulator(NamedTuple):
    """What runs a target's programs on a Linux desktop."""

    program: str
    package: str  # Debian's, which has it.
    cpu: str = ""  # For QEMU, and the target's default processor: the plainest, so that any later instruction traps.
    getppid: int = 0  # The number of the system call with which the benchmark runner marks what is to be counted.
    stand_ins: tuple[tuple[str, str], ...] = ()  # For a processor that it lacks: a dot product, and a core with it.
    board: str = ""  # The machine that QEMU emulates whole, for a target with no operating system.


@dataclass(frozen=True)
class Target:
    name: str
    description: str
    triple: str  # Empty for this machine's, which `find_target` fills in with its processor and features.
    cpu: str  # As LLVM names it.
    features: str
    dot_products: tuple[str, ...]  # Keys of `BODIES`. The first that runs there is used, or else "portable".
    system: str = "linux"  # It chooses the package that `export` writes.
    cpus: str = ".+"  # A pattern for the processors that `--cpu` may name, where LLVM would accept unsuitable ones.
    dispatch: str = ""  # The key in `DISPATCHES` of how the dot product is chosen at run time, whatever `cpu` is.
    object_format: str = "elf"
    llvm_options: tuple[str, ...] = ()
    softfp_triple: str = ""  # For `--float-abi softfp`, where the target has that choice.
    compiler: str = ""  # The usual name of a C compiler for it, if any but ziglang. "{abi}" is the triple's last part.
    compiler_macro: str = ""  # One that its C compilers define, by which a wrong `--cc` is noticed.
    c_flags: tuple[str, ...] = ()  # What makes C++ peers fastest.
    zig_flags: tuple[str, ...] = ()  # "{abi}" is the triple's last part, for musl.
    machines: tuple[str, ...] = ()  # What `uname -m` prints on it.
    emulator: Emulator | None = None
    companions: tuple["Target", ...] = ()  # The other architectures and simulators that its package holds.
    in_process: bool = False  # Whether Python loads the object itself, with the desktop's entry points too.


_X86, _AARCH64 = ("avx512-vnni", "avx-vnni", "avx2", "ssse3"), ("smmla", "sdot", "armv8-neon")
# Or LLVM overlaps products until it runs out of registers, and indexes loads that could step their pointers.
_IN_SOURCE_ORDER = ("--pre-RA-sched=source", "--disable-lsr", "--replexitval=never")

_CORTEX_A9 = Target(
    "cortex-a9", "32-bit ARM Linux with NEON", "armv7-unknown-linux-gnueabihf", "cortex-a9", "+neon", ("armv7-neon",),
    cpus=r"(cortex-[ax]|neoverse-|exynos-).+|krait|kryo|swift|generic", llvm_options=_IN_SOURCE_ORDER,
    softfp_triple="armv7-unknown-linux-gnueabi", compiler="arm-linux-{abi}-gcc", compiler_macro="__arm__",
    c_flags=("-mcpu=cortex-a9", "-mfpu=neon"), zig_flags=("-target", "arm-linux-{abi}", "-mcpu=cortex_a9"),
    machines=("armv7l", "armv8l"), emulator=Emulator("qemu-arm", "qemu-user", "cortex-a9", 64),
)  # fmt: skip
_ARM64_LINUX = Target(
    "aarch64", "64-bit ARM Linux", "aarch64-unknown-linux-gnu", "generic", "+neon", _AARCH64, dispatch="aarch64",
    compiler="aarch64-linux-{abi}-gcc", compiler_macro="__aarch64__", zig_flags=("-target", "aarch64-linux-musl"),
    machines=("aarch64",),
    emulator=Emulator(
        "qemu-aarch64", "qemu-user", "cortex-a53", 173, (("sdot", "cortex-a76"), ("armv8-neon", "cortex-a53"))
    ),
)  # fmt: skip
# Android's programs are built as static ones for Linux, which a phone and QEMU both run.
_ANDROID_X86 = Target("android", "", "x86_64-unknown-linux-android", "x86-64-v2", "", _X86, "android")
_ANDROID = replace(
    _ARM64_LINUX, name="android", description="64-bit Android", triple="aarch64-unknown-linux-android",
    system="android", compiler="", machines=(), companions=(_ANDROID_X86,),
)  # fmt: skip
_MACOS = Target(
    "macos", "macOS 11 or later", "arm64-apple-macosx11.0", "apple-m1", "", _AARCH64[1:], "apple", "apple-m.+",
    object_format="macho",
)  # fmt: skip
_INTEL_MAC = replace(_MACOS, triple="x86_64-apple-macosx11.0", cpu="x86-64-v2", dot_products=_X86)
_CORTEX_M7 = Target(
    "cortex-m7", "a Cortex-M7 with an FPU", "thumbv7em-none-unknown-eabihf", "cortex-m7", "-fp64", ("arm-dsp",),
    "bare-metal", "cortex-m7", softfp_triple="thumbv7em-none-unknown-eabi",
    llvm_options=(*_IN_SOURCE_ORDER, "--enable-misched=false"),  # It would hoist loads, and then spill them.
    zig_flags=("-target", "thumb-freestanding-{abi}", "-mcpu=cortex_m7+fp_armv8d16sp"),
    emulator=Emulator("qemu-system-arm", "qemu-system-arm", "cortex-m7", board="mps2-an500"),
)  # fmt: skip

_ROWS = (
    Target(
        "host", "this machine", "", "", "", (*_X86, *_AARCH64, "armv7-neon"), compiler="cc", c_flags=("-march=native",),
        zig_flags=("-target", "{machine}-linux-{abi}"),
    ),
    _CORTEX_A9,
    _ARM64_LINUX,
    _ANDROID,
    replace(
        _CORTEX_A9, name="android-armv7", description="32-bit Android too", triple="armv7-unknown-linux-androideabi",
        system="android", softfp_triple="", compiler="", machines=(), companions=(_ANDROID, _ANDROID_X86),
    ),
    replace(
        _MACOS, name="ios", description="iOS 14 or later", triple="arm64-apple-ios14.0", cpu="apple-a9",
        cpus="apple-[am].+", companions=(
            replace(_MACOS, triple="arm64-apple-ios14.0-simulator"),
            replace(_INTEL_MAC, triple="x86_64-apple-ios14.0-simulator"),
        ),
    ),
    replace(_MACOS, companions=(_INTEL_MAC,)),
    Target(
        "windows", "x86-64 Windows", "x86_64-pc-windows-gnu", "x86-64-v2", "", _X86[2:], "windows", dispatch="windows",
        object_format="coff", zig_flags=("-target", "x86_64-windows-gnu"), emulator=Emulator("wine", "wine"),
    ),
    Target(
        "wasm", "browsers and Node", "wasm32-unknown-unknown", "generic", "+simd128,+bulk-memory,+nontrapping-fptoint",
        ("wasm-simd",), "web", "generic", object_format="wasm", emulator=Emulator("node", "nodejs"),
    ),
    replace(
        _CORTEX_M7, name="cortex-m55", description="a Cortex-M55 or M85 with Helium", cpu="cortex-m55",
        triple="thumbv8.1m.main-none-unknown-eabihf", softfp_triple="thumbv8.1m.main-none-unknown-eabi",
        features="-fp64,+mve.fp", dot_products=("helium",), cpus="cortex-m(52|55|85)",
        zig_flags=("-target", "thumb-freestanding-{abi}", "-mcpu=cortex_m55+mve_fp"),
        emulator=Emulator("qemu-system-arm", "qemu-system-arm", "cortex-m55", board="mps3-an547"),
    ),
    _CORTEX_M7,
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
    relocation = "static" if target.system in ("bare-metal", "web") else "pic"
    return llvm.Target.from_triple(triple).create_target_machine(
        cpu=target.cpu, features=target.features, opt=3, reloc=relocation, codemodel="default"
    )
