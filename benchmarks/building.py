"""Building the static runners and the instruction counter, cached beside the kernels."""

import hashlib
import re
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from edge_align.compiler.build import best_dot_product, compile
from edge_align.compiler.cache import writable_cache
from edge_align.compiler.targets import TARGETS, Target
from edge_align.converters.c_library import C_FILES
from edge_align.converters.toolchain import Toolchain, find_toolchain, run_tool
from edge_align.errors import EdgeAlignError
from edge_align.files import replacing

SOURCES = Path(__file__).with_name("runners")
DLIB_HEADERS = Path("/usr/include/dlib")


def _cached(name: str, key: object, build: Callable[[Path, Path], None]) -> Path:
    """Return the cached program for `key` and the sources, or make it by `build(scratch_folder, file_to_write)`."""
    sources = [path.read_bytes() for path in sorted([*SOURCES.glob("*.*"), C_FILES / "edge_align.h"])]
    if (folder := writable_cache()) is None:
        raise EdgeAlignError("there is no folder to build the runners in. Set EDGE_ALIGN_CACHE to a writable one.")
    path = folder / f"{name}-{hashlib.sha256(repr((key, sources)).encode()).hexdigest()[:24]}"
    if not path.exists():
        with TemporaryDirectory() as scratch, replacing(path) as partial:
            build(Path(scratch), partial)
    return path


def our_runner(toolchain: Toolchain) -> Path:
    kernels = compile(toolchain.target)

    def build(scratch: Path, out: Path) -> None:
        (scratch / "kernels.o").write_bytes(kernels)
        sources = (SOURCES / "runner.c", SOURCES / "subject.c", scratch / "kernels.o")
        toolchain.compile("-O2", "-static", "-s", f"-I{C_FILES}", *sources, "-o", out)

    return _cached("runner", (toolchain, kernels), build)


def can_build_dlib(toolchain: Toolchain) -> bool:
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
        toolchain.compile("-O2", "-c", f"-I{C_FILES}", SOURCES / "runner.c", "-o", scratch / "runner.o")
        flags = ("-O3", "-ffast-math", *toolchain.target.c_flags, "-DNDEBUG", "-static", "-s", f"-I{scratch}")
        toolchain.for_cpp().compile(*flags, SOURCES / "subject_dlib.cpp", scratch / "runner.o", "-o", out)

    return _cached("dlib-runner", toolchain, build)


def counting_emulator(target: Target) -> list[str]:
    """The command that runs a program for `target` and counts its instructions."""
    if target.emulator is None:
        raise EdgeAlignError(f"{target.name} has no emulator. Measure a board with --ssh or --bundle.")
    emulator, default_cpu, mark, stand_ins = target.emulator
    if shutil.which(emulator) is None:
        raise EdgeAlignError(
            f"{emulator} is not installed. Install qemu-user, or measure a board with --ssh or --bundle."
        )
    release = re.search(r"version (\d+)", run_tool([emulator, "--version"]))
    flags = (f"-DMARK={mark}", f"-DPLUGIN_VERSION={2 if release and int(release[1]) >= 9 else 1}")

    def build(_: Path, out: Path) -> None:
        find_toolchain("host").compile("-O2", "-shared", "-fPIC", *flags, SOURCES / "counter.c", "-o", out)

    plugin = str(_cached("counter", flags, build)).replace(",", ",,")
    cpu = default_cpu if target.cpu == TARGETS[target.name].cpu else target.cpu
    known = subprocess.run([emulator, "-cpu", "help"], capture_output=True, text=True).stdout.split()
    if cpu not in known:  # The library must find the features that the real core has.
        cpu = dict(stand_ins).get(best_dot_product(target), "max")
    return [emulator, "-cpu", cpu, "-plugin", f"file={plugin}"]


def emulated_python(emulator: list[str], root: Path | None) -> list[str]:
    """The command for the Python in a folder of the target's unpacked Debian packages."""
    if root is None or not (root / "usr/bin/python3").exists():
        raise EdgeAlignError(
            "under QEMU, TFLite and ONNX need --root: a folder with the target's Python, NumPy and runtime."
        )
    root = root.resolve()
    libraries = ":".join(str(each) for name in ("blas", "lapack") for each in root.glob(f"usr/lib/*/{name}"))
    settings = (f"PYTHONHOME={root / 'usr'}", f"QEMU_SET_ENV=LD_LIBRARY_PATH={libraries}")
    return ["env", *settings, *emulator, "-L", str(root), str(root / "usr/bin/python3")]
