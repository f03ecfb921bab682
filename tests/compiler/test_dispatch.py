import subprocess

import numpy as np
import pytest

from edge_align.benchmarks.building import LINUX_SOURCES
from edge_align.benchmarks.emulation import counting
from edge_align.benchmarks.protocol import packed_face, parse_run
from edge_align.compiler.targets import find_target
from edge_align.converters.c_library import export_c
from edge_align.converters.toolchain import find_toolchain

GCC = "aarch64-linux-gnu-gcc"


@pytest.fixture
def instructions_on(need, slim, face, tmp_path):
    """Links a library that was exported for a Raspberry Pi 5, and checks its points on each core."""
    need("qemu-aarch64", GCC)

    def count(cores, cc, library, *flags):
        toolchain = find_toolchain("aarch64", "cortex-a76", cc)
        export_c("dsn-slim", toolchain, tmp_path, eyes=False)
        (tmp_path / "detector.eam").unlink()  # Or the runner would track.
        (tmp_path / "faces").write_bytes(packed_face(face.image, face.box))
        sources = *LINUX_SOURCES, tmp_path / library
        toolchain.compile(*flags, f"-I{tmp_path}", f"-Wl,-rpath,{tmp_path}", *sources, "-o", tmp_path / "runner")
        for core in cores:
            command = [*counting(find_target("aarch64", core)).prefix, "-L", "/usr/aarch64-linux-gnu", "./runner"]
            done = subprocess.run([*command, "model.eam", "faces", "1", "mark"], cwd=tmp_path, capture_output=True)
            run = parse_run((done.stdout + done.stderr).decode().splitlines(), core)
            np.testing.assert_array_equal(run.points[0], slim.align(face.image, face.box))
            assert sum(len(run.blocks[block]) * runs for block, runs in run.runs[0]) == run.calls[0]
            yield run.calls[0]

    return count


@pytest.mark.parametrize(
    "linking",
    [
        (GCC, "libedge_align.so"),
        (GCC, "libedge_align.a", "-static"),
        pytest.param(("zig", "libedge_align.a", "-O2", "-static", "-s"), marks=pytest.mark.slow),
    ],
    ids=["glibc", "static glibc", "static musl"],
)
def test_one_library_uses_what_each_core_has(instructions_on, linking):
    neon, sdot, smmla = instructions_on(("cortex-a72", "cortex-a55", "neoverse-n2"), *linking)
    assert sdot < 0.6 * neon and smmla < 0.97 * sdot


def test_a_program_with_no_getauxval_runs_the_baseline(instructions_on):
    without = "-ffreestanding", "-Wl,--wrap=getauxval"  # That renames the reference to one that nothing defines.
    plain, with_sdot = instructions_on(("cortex-a53", "cortex-a76"), GCC, "libedge_align.a", *without)
    assert with_sdot == pytest.approx(plain, rel=0.01)
