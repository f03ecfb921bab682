"""The tools that link the kernels for a target: ziglang, or for Linux the user's or the system's C compiler."""

import importlib.util
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from edge_align.compiler.targets import Target, find_target
from edge_align.errors import EdgeAlignError

_ZIG = (sys.executable, "-m", "ziglang")


@dataclass(frozen=True)
class Toolchain:
    target: Target
    compiler: tuple[str, ...]
    archiver: tuple[str, ...]

    @property
    def is_zig(self) -> bool:
        return self.compiler[: len(_ZIG)] == _ZIG

    def compile(self, *arguments: str | Path) -> None:
        # From any other folder, ziglang would spend a minute building its libc again.
        words = (each.absolute() if isinstance(each, Path) else each for each in arguments)
        run_tool([*self.compiler, *words], folder=sys.prefix if self.is_zig else None)

    def link_shared(self, library: Path, member: Path) -> None:
        """With no other library. The file's name is its SONAME."""
        pages = "max-page-size=65536"  # A Raspberry Pi 5's kernel has 16 KB pages, under a 32-bit system too.
        if self.is_zig:  # Its linker alone, which needs no writable cache.
            zig("ld.lld", "-shared", f"-soname={library.name}", "-z", pages, member, "-o", library)
        else:
            self.compile("-shared", "-nostdlib", f"-Wl,-soname,{library.name},-z,{pages}", member, "-o", library)

    def archive(self, library: Path, *members: Path) -> None:
        run_tool([*self.archiver, "rcsD", library, *members])

    def for_cpp(self) -> "Toolchain":
        """The C++ compiler that goes with this one."""
        for index, word in enumerate(self.compiler):
            for c, cpp in (("gcc", "g++"), ("clang", "clang++"), ("cc", "c++")):
                if word.endswith(c):
                    words = *self.compiler[:index], word.removesuffix(c) + cpp, *self.compiler[index + 1 :]
                    return replace(self, compiler=words)
        raise EdgeAlignError(f"no C++ compiler is known to go with {self.compiler[0]}. Name a gcc or clang with --cc.")


def run_tool(command: list[str | Path], stdin: str = "", folder: str | None = None) -> str:
    try:
        done = subprocess.run(command, input=stdin, cwd=folder, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise EdgeAlignError(f"{command[0]} cannot be run: {error.strerror}. Install it, or check --cc.") from None
    if done.returncode:
        lines = done.stderr.strip().splitlines() or ["no message"]
        reason = next((line for line in lines if "error" in line or "cannot" in line), lines[-1])
        raise EdgeAlignError(f"{shlex.join(map(str, command[:4]))} ... failed: {reason.strip()}")
    return done.stdout


def zig(*arguments: str | Path) -> None:
    run_tool([*_ZIG, *arguments])


def split_command(command: str, windows: bool = sys.platform == "win32") -> list[str]:
    """On Windows a backslash separates folders, and escapes nothing."""
    return shlex.split(command.replace("\\", "\\\\") if windows else command)


def desktop_target() -> str:
    """The target whose library runs on this machine."""
    return {"win32": "windows", "darwin": "macos"}.get(sys.platform, "host")


def find_toolchain(
    target_name: str, cpu: str | None = None, cc: str | None = None, float_abi: str | None = None
) -> Toolchain:
    """`cc` is a command with its flags, such as a Yocto SDK's $CC, or "zig". Its float ABI is the one built for."""
    target = find_target(target_name, cpu, float_abi)
    if target.name == "host" and not re.search(r"linux-(gnu|musl|\w*eabi|\w*eabihf)$", target.triple):
        raise EdgeAlignError(f"the target host is for Linux, which {target.triple} is not. Name another --target.")
    machine, *_, abi = target.triple.split("-")
    system = target.compiler.format(abi=abi)
    if cc not in (None, "zig") and not system:
        raise EdgeAlignError(f"--cc is for Linux targets. For {target.name}, ziglang links the library.")
    if cc is None and system and shutil.which(system):
        cc = system
    if cc in (None, "zig"):
        if importlib.util.find_spec("ziglang") is None:
            others = f", install {system}, or name your board's compiler with --cc" * bool(system)
            raise EdgeAlignError(
                f"there is no linker for {target.name}. Run `pip install ziglang` (the cross extra){others}."
            )
        names = {"machine": machine.removesuffix("v7"), "abi": re.sub("gnu|android", "musl", abi)}
        return Toolchain(target, (*_ZIG, "cc", *(flag.format(**names) for flag in target.zig_flags)), (*_ZIG, "ar"))
    try:
        compiler = tuple(split_command(cc or "")) or (system,)
    except ValueError as error:
        raise EdgeAlignError(f"--cc {cc} is not a command ({error}).") from None
    macros = run_tool([*compiler, "-dM", "-E", "-x", "c", "-"]).split()
    if target.compiler_macro and target.compiler_macro not in macros:
        raise EdgeAlignError(f"{compiler[0]} does not compile for {target.name}. Check --cc and --target.")
    if target.softfp_triple:
        its_abi = "hard" if "__ARM_PCS_VFP" in macros else "softfp"
        if float_abi not in (None, its_abi):
            raise EdgeAlignError(f"{compiler[0]} uses the {its_abi} float ABI, not {float_abi}. Leave out --float-abi.")
        target = find_target(target_name, cpu, its_abi)
    return Toolchain(target, compiler, (run_tool([*compiler, "-print-prog-name=ar"]).strip() or "ar",))
