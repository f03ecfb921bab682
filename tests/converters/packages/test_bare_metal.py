import subprocess

import cv2
import numpy as np
import pytest
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

import edge_align
from edge_align.converters.toolchain import find_toolchain

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("target", "model"), [("cortex-m55", "dsn-nano"), ("cortex-m7", "dsn-slim")])
def test_the_example_tracks_from_flash_in_128_kb(need, exported, frames, tmp_path, target, model):
    need("qemu-system-arm")
    folder, toolchain = exported(target, model), find_toolchain(target)
    sources = [*folder.glob("example/*.c"), *folder.glob("*.a"), "-T", folder / "example/board.ld", f"-I{folder}"]
    toolchain.compile("-O2", "-Wall", "-Werror", "-ffreestanding", "-nostdlib", *sources, "-o", tmp_path / "app.elf")
    small = np.array([cv2.resize(frame, (320, 240), interpolation=cv2.INTER_AREA) for frame in frames])
    small.tofile(tmp_path / "frames.raw")
    qemu = [
        "qemu-system-arm",
        "-M",
        toolchain.target.emulator.board,
        "-nographic",
        "-semihosting",
        "-kernel",
        "app.elf",
    ]
    printed = subprocess.check_output(qemu, cwd=tmp_path, stdin=subprocess.DEVNULL, text=True, timeout=120)
    tracker = edge_align.Tracker(model, most_faces=1)
    expected = [
        [at, face.id, *map(int, (*face.box[:3], face.pose.yaw))]
        for at, frame in enumerate(small)
        for face in tracker.update(frame, at * 0.033333)
    ]
    assert [[*map(int, line.split()[1::2])] for line in printed.splitlines()] == expected != []

    with (tmp_path / "app.elf").open("rb") as stream:
        sections = [each.header for each in ELFFile(stream).iter_sections() if each["sh_flags"] & SH_FLAGS.SHF_ALLOC]
    flash = sum(each.sh_size for each in sections if each.sh_type != "SHT_NOBITS")
    ram = sum(each.sh_size for each in sections if each.sh_type == "SHT_NOBITS" or each.sh_flags & SH_FLAGS.SHF_WRITE)
    assert ram - small[0].nbytes <= 128 * 1024
    if model == "dsn-nano":
        assert flash <= 700_000
