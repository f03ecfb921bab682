"""Building the runners, cached beside the kernels."""

import hashlib
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from edge_align.compiler.build import compile
from edge_align.compiler.cache import writable_cache
from edge_align.converters.packages import bare_metal, web, windows
from edge_align.converters.packages.parts import C_FILES, HEADER, Files, Parts
from edge_align.converters.toolchain import Toolchain, zig
from edge_align.errors import EdgeAlignError
from edge_align.files import replacing, write_together
from edge_align.runtime.loading import DEFAULT_DETECTOR, open_file

SOURCES = Path(__file__).with_name("runners")
DLIB_HEADERS = Path("/usr/include/dlib")
_PORTABLE = (SOURCES / "runner.c", SOURCES / "subject.c")
LINUX_SOURCES = (*_PORTABLE, SOURCES / "system_linux.c")


def cached(name: str, key: object, build: Callable[[Path, Path], None]) -> Path:
    """Return the cached program for `key` and the sources, or make it by `build(scratch_folder, file_to_write)`."""
    sources = [path.read_bytes() for path in sorted([*SOURCES.glob("*.*"), C_FILES / HEADER])]
    if (folder := writable_cache()) is None:
        raise EdgeAlignError("there is no folder to build the runners in. Set EDGE_ALIGN_CACHE to a writable one.")
    path = folder / f"{name}-{hashlib.sha256(repr((key, sources)).encode()).hexdigest()[:24]}"
    if not path.exists():
        with TemporaryDirectory() as scratch, replacing(path) as partial:
            build(Path(scratch), partial)
    return path


def write_runner(toolchain: Toolchain, job: Path) -> list[str]:
    """Write our runner and what it needs into `job`, and return the words that start it there."""
    system = toolchain.target.system
    if system in ("linux", "android"):
        shutil.copy(linux_runner(toolchain), job / "runner")
        return ["./runner"]
    build, words = {
        "windows": (_windows_runner, ["./runner.exe"]),
        "web": (_web_runner, ["node", "runner.mjs"]),
        "bare-metal": (_firmware, ["runner"]),
    }[system]
    with TemporaryDirectory() as scratch:
        write_together({job / name: content for name, content in build(Parts(toolchain, Path(scratch), {})).items()})
    return words


def linux_runner(toolchain: Toolchain) -> Path:
    kernels = compile(toolchain.target)

    def build(scratch: Path, out: Path) -> None:
        (scratch / "kernels.o").write_bytes(kernels)
        toolchain.compile("-O2", "-static", "-s", f"-I{C_FILES}", *LINUX_SOURCES, scratch / "kernels.o", "-o", out)

    return cached("runner", (toolchain, kernels), build)


def _freestanding(parts: Parts, sources: list[Path], *flags: str) -> list[Path]:
    objects = [parts.path(f"{source.stem}.o") for source in sources]
    for source, out in zip(sources, objects, strict=True):
        parts.toolchain.compile("-O2", "-ffreestanding", f"-I{C_FILES}", *flags, "-c", source, "-o", out)
    return objects


def _windows_runner(parts: Parts) -> Files:
    """It calls the DLL, as an app would."""
    system, files, out = SOURCES / "system_windows.c", windows.libraries(parts), parts.path("runner.exe")
    objects = _freestanding(parts, [*_PORTABLE, system], "-fno-stack-protector")
    imports = parts.file(windows.IMPORT_LIBRARY, files.pop(windows.IMPORT_LIBRARY))
    system_calls = re.findall(r"(?m)^KERNEL32 .*?(\w+)\(", system.read_text())
    windows.link(parts, out, system_calls, "-entry:start", "-subsystem:console", *objects, imports)
    return files | {out.name: out.read_bytes()}


def _web_runner(parts: Parts) -> Files:
    # The binding opens a detector even to align.
    needs = {"idle-detector.eam": open_file(DEFAULT_DETECTOR).deployed()}
    return web.code(parts) | needs | {"runner.mjs": (SOURCES / "runner.mjs").read_bytes()}


def _firmware(parts: Parts) -> Files:
    write_together({parts.scratch / name: content for name, content in bare_metal.example(parts.target).items()})
    board, out = parts.scratch / "example", parts.path("runner")
    objects = _freestanding(parts, [*_PORTABLE, SOURCES / "system_bare_metal.c", board / "board.c"], f"-I{board}")
    zig("ld.lld", "-T", board / "board.ld", *objects, parts.kernels(), "-o", out)
    return {out.name: out.read_bytes()}


def can_build_dlib(toolchain: Toolchain) -> bool:
    if toolchain.target.system != "linux":
        return False
    try:
        toolchain.for_cpp().compile("--version")
    except EdgeAlignError:
        return False
    return DLIB_HEADERS.is_dir()


def dlib_runner(toolchain: Toolchain) -> Path:
    """Build dlib's runner with the flags under which dlib is fastest."""

    def build(scratch: Path, out: Path) -> None:
        # Alone in a folder, as a cross compiler must not see the desktop's other headers.
        shutil.copytree(DLIB_HEADERS, scratch / "dlib", ignore_dangling_symlinks=True)
        # The packaged settings ask for a BLAS, which the predictor's tiny matrices have no use for.
        (scratch / "dlib/config.h").write_text("#define DLIB_DISABLE_ASSERTS\n#define DLIB_NO_GUI_SUPPORT\n")
        objects = [scratch / "runner.o", scratch / "system_linux.o"]
        for each in objects:
            toolchain.compile("-O2", "-c", f"-I{C_FILES}", SOURCES / f"{each.stem}.c", "-o", each)
        flags = ("-O3", "-ffast-math", *toolchain.target.c_flags, "-DNDEBUG", "-static", "-s", f"-I{scratch}")
        toolchain.for_cpp().compile(*flags, SOURCES / "subject_dlib.cpp", *objects, "-o", out)

    return cached("dlib-runner", toolchain, build)
