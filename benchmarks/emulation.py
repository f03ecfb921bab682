"""Running another target's programs on this desktop: under QEMU, which counts their instructions, or Wine or Node."""

import re
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from edge_align.benchmarks.building import SOURCES, cached
from edge_align.compiler.build import best_dot_product
from edge_align.compiler.cache import writable_cache
from edge_align.compiler.targets import TARGETS, Target
from edge_align.converters.toolchain import find_toolchain, run_tool
from edge_align.errors import EdgeAlignError

_NO_DEVICES = ("-nographic", "-monitor", "none", "-serial", "none")


@dataclass(frozen=True)
class Launcher:
    """What goes before a runner. The default runs it as it is."""

    prefix: tuple[str, ...] = ()
    emulates: bool = False  # Then times mean nothing.
    counts: bool = False
    boots: bool = False  # Whether the runner is a whole machine's firmware.

    def command(self, program: str, *arguments: str) -> list[str]:
        if self.boots:
            return [*self.prefix, "-kernel", program, "-append", " ".join(arguments)]
        return [*self.prefix, program, *arguments]


def find_launcher(target: Target, notes: list[str]) -> Launcher:
    """`notes` is told if instructions cannot be counted."""
    if target.emulator is None:
        raise EdgeAlignError(f"nothing here runs {target.name}'s programs, so they cannot be measured.")
    program, package, cpu, _, stand_ins, board = target.emulator
    if shutil.which(program) is None:
        elsewhere = ", or measure a board with --ssh or --bundle" * (target.system == "linux")
        raise EdgeAlignError(f"{program} is not installed. Install {package}{elsewhere}.")
    if target.system == "windows":
        # A prefix of our own leaves the user's alone, and without these two Wine would offer to download them.
        settings = f"WINEPREFIX={writable_cache()}/wine", "WINEDEBUG=-all", "WINEDLLOVERRIDES=mscoree=;mshtml="
        return Launcher(("env", *settings, program))
    if target.system == "web":
        return Launcher()
    if board:
        notes += [f"QEMU has no {target.cpu}, so its code runs on a {cpu}."] * (target.cpu != cpu)
        prefix = [program, "-M", board, *_NO_DEVICES, "-semihosting"]
    else:
        cpu = cpu if target.cpu == TARGETS[target.name].cpu else target.cpu
        known = subprocess.run([program, "-cpu", "help"], capture_output=True, text=True).stdout.split()
        if cpu not in known:  # The library must find the features that the real core has.
            cpu = dict(stand_ins).get(best_dot_product(target), "max")
        prefix = [program, "-cpu", cpu]
    try:
        return Launcher((*prefix, "-plugin", _counter(program, target.emulator.getppid)), True, True, bool(board))
    except EdgeAlignError as error:
        notes.append(f"Instructions are not counted, and only the results are checked: {error}")
        return Launcher(tuple(prefix), True, False, bool(board))


def counting(target: Target) -> Launcher:
    """For a caller that has no use for a run that is not counted."""
    notes: list[str] = []
    if not (launcher := find_launcher(target, notes)).counts:
        raise EdgeAlignError(notes[0])
    return launcher


def _counter(qemu: str, mark: int) -> str:
    """Build the plugin, and return QEMU's argument for it."""
    if "-plugin" not in subprocess.run([qemu, "-h"], capture_output=True, text=True).stdout:
        raise EdgeAlignError(f"this {qemu} was built without plugins. Install one that has them, such as Debian 12's.")
    release = re.search(r"version (\d+)", run_tool([qemu, "--version"]))
    flags = (f"-DMARK={mark}", f"-DPLUGIN_VERSION={2 if release and int(release[1]) >= 9 else 1}")

    def build(_: Path, out: Path) -> None:
        find_toolchain("host").compile("-O2", "-shared", "-fPIC", *flags, SOURCES / "counter.c", "-o", out)

    return f"file={str(cached('counter', flags, build)).replace(',', ',,')}"


def emulated_python(emulator: Sequence[str], root: Path | None) -> list[str]:
    """The command for the Python in a folder of the target's unpacked Debian packages."""
    if root is None or not (root / "usr/bin/python3").exists():
        raise EdgeAlignError(
            "under QEMU, TFLite and ONNX need --root: a folder with the target's Python, NumPy and runtime."
        )
    root = root.resolve()
    libraries = ":".join(str(each) for name in ("blas", "lapack") for each in root.glob(f"usr/lib/*/{name}"))
    settings = (f"PYTHONHOME={root / 'usr'}", f"QEMU_SET_ENV=LD_LIBRARY_PATH={libraries}")
    return ["env", *settings, *emulator, "-L", str(root), str(root / "usr/bin/python3")]
