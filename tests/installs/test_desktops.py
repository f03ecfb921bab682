"""Windows' own Python under Wine, and a 64-bit ARM one under QEMU."""

import os
import shutil
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest

import edge_align
from edge_align.benchmarks.emulation import emulated_python
from edge_align.converters.toolchain import zig

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
PROGRAM = """
import copy, sys, numpy, edge_align
image = numpy.load("face.npy")
tracker = copy.deepcopy(edge_align.Tracker(interval=1))
found = [edge_align.find_faces(image, model)[0] for model in ("ert", "dsn-slim")] + tracker.update(image)
points = [*(face.points for face in found), edge_align.load().align(image, found[0].box)]
numpy.save("points", points)
"""
# With drives and backslashes, as a Windows user gives paths.
COMMANDS = r"""
from edge_align.adaptation.refitting import leaves
from edge_align.cli.main import app
leaves._IMAGES = 300
for command in (
    r"label D:\pics --out C:\labels",
    r"distill C:\labels --student lbf --out D:\my.eam",
    r"export D:\my.eam --out D:\library",
    r"export D:\my.eam --target cortex-a9 --out D:\board",
):
    assert not app(command.split(), standalone_mode=False)
exported = edge_align.load(library=r"D:\library\edge_align.dll")
assert (exported.align(image, found[0].box) == points[-1]).all()
"""


@pytest.fixture
def expected(face, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    np.save("face.npy", face.image)
    exec(PROGRAM, names := {})
    Path("points.npy").unlink()
    return names["points"]


def test_windows_gives_the_same_bits_and_distils_and_exports(need, other_pythons, expected, make_pictures, tmp_path):
    need("wine")
    variables = os.environ | {
        "WINEPREFIX": str(tmp_path / "wine"),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "mscoree=;mshtml=;ucrtbase,msvcp140,vcruntime140,vcruntime140_1=n,b",
        "PYTHONPATH": f"Z:{tmp_path / 'site'}",
    }
    variables.pop("EDGE_ALIGN_CACHE", None)

    def wine(*command):
        done = subprocess.run(["wine", *command], env=variables, input="", capture_output=True, text=True, timeout=900)
        assert done.returncode == 0, done.stderr

    # Laid out as installed, but with no bitcode, so that it is lowered there as `pip install .` would.
    package = shutil.copytree(ROOT / "edge_align", tmp_path / "site/edge_align")
    for name in ("converters", "benchmarks"):
        shutil.copytree(ROOT / name, package / name)
    wine("winecfg", "-v", "win10")
    # Rust's extension modules need this function, which Wine 8 has only under its older name.
    Path("empty.s").touch()
    zig("cc", "-target", "x86_64-windows-gnu", "-c", "empty.s", "-o", "empty.o")
    shim = "-export:ProcessPrng=advapi32.SystemFunction036", "-out:wine/drive_c/windows/system32/bcryptprimitives.dll"
    zig("lld-link", "-dll", "-noentry", *shim, "empty.o")
    (tmp_path / "d/pics").mkdir(parents=True)
    make_pictures(tmp_path / "d/pics", 14)
    (tmp_path / "wine/dosdevices/d:").symlink_to(tmp_path / "d")
    wine(other_pythons / "windows/python.exe", "-c", PROGRAM + COMMANDS)
    np.testing.assert_array_equal(np.load("points.npy"), expected)
    assert edge_align.load(tmp_path / "d/board/model.eam").card.name == "adapted lbf"


def test_a_64_bit_arm_python_gives_the_same_bits(need, wheel, expected, tmp_path):
    need("qemu-aarch64")
    if not (ROOT / "build/arm64/complete").exists():
        pytest.skip("needs a 64-bit ARM Python: run .ci/arm-root arm64 build/arm64")
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    python = emulated_python(["qemu-aarch64", "-cpu", "cortex-a72"], ROOT / "build/arm64")
    variables = {"PATH": os.environ["PATH"], "PYTHONPATH": "site", "EDGE_ALIGN_CACHE": str(tmp_path / "cache")}
    subprocess.run([*python, "-c", PROGRAM], env=variables, check=True)
    np.testing.assert_array_equal(np.load("points.npy"), expected)
