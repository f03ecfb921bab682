import io
import re
import subprocess
import sys

import numpy as np
import pytest
from elftools.elf.elffile import ELFFile

from edge_align import EdgeAlignError
from edge_align.kernels import compiler, layout
from edge_align.kernels.targets import find_target
from edge_align.runtime.aligner import KernelAligner
from edge_align.runtime.binding import library_from_object
from edge_align.runtime.model_file import ModelFile


@pytest.mark.parametrize("target", ["host", "cortex-a9", "aarch64"])
def test_objects_call_nothing_keep_no_state_and_export_only_the_interface(target):
    elf = ELFFile(io.BytesIO(compiler.compile(target)))
    symbols = [symbol for symbol in elf.get_section_by_name(".symtab").iter_symbols() if symbol.name]
    assert [symbol.name for symbol in symbols if symbol["st_shndx"] == "SHN_UNDEF"] == []
    assert {symbol.name for symbol in symbols if symbol["st_info"]["bind"] != "STB_LOCAL"} == set(
        layout.PUBLIC_ENTRY_POINTS
    )
    assert [section.name for section in elf.iter_sections() if section["sh_flags"] & 1 and section["sh_size"]] == []


def test_the_a9_hot_loops_use_neon_and_nothing_that_it_lacks(need, tmp_path):
    need("arm-linux-gnueabihf-objdump")
    (tmp_path / "a9.o").write_bytes(compiler.compile("cortex-a9"))
    listing = subprocess.check_output(["arm-linux-gnueabihf-objdump", "-d", tmp_path / "a9.o"], text=True)
    functions = listing.split("\n\n")
    for name, instruction in {
        "sum_leaves": "vaddw.s8",
        "move_shape": "vmlal.s16",
        "place_pixels": "vmin.s32",
        "standardise": "vmull.u8",
    }.items():
        assert any(name in each.partition("\n")[0] and instruction in each for each in functions), name
    assert not re.search(r"\t(vfn?m[as]|[su]div|vsdot|vudot|vcvt[anpm]|vrint|vm(ax|in)nm|vsel)", listing)


def test_the_plainest_processor_gives_the_same_bits(ert, face):
    plain = library_from_object(
        compiler.compile(find_target("host", "generic" if "aarch64" in find_target("host").triple else "x86-64")),
        layout.PUBLIC_ENTRY_POINTS,
    )
    other = KernelAligner(ModelFile(ert.file.deployed(), plain))
    for box in face.box + np.random.default_rng(0).normal(0, 12, (50, 4)):
        np.testing.assert_array_equal(other.align(face.colour, box), ert.align(face.colour, box))


def test_a_damaged_cache_is_built_again(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGE_ALIGN_CACHE", str(tmp_path))
    builds = []
    monkeypatch.setattr(compiler, "_build", lambda target: builds.append(target) or b"object code")
    assert compiler.compile("aarch64") == compiler.compile("aarch64") == b"object code"
    assert len(builds) == 1
    (cached,) = tmp_path.iterdir()
    cached.write_bytes(cached.read_bytes()[:-1])
    assert compiler.compile("aarch64") == b"object code"
    assert len(builds) == 2


def test_an_unknown_processor_is_named():
    with pytest.raises(EdgeAlignError, match="cortex-z1"):
        compiler.compile(find_target("aarch64", "cortex-z1"))


def test_aligning_imports_neither_numba_nor_the_trainer(ert):
    program = "import sys, numpy, edge_align; edge_align.load('ert').align(numpy.zeros((9, 9), 'u1'), (0, 0, 9, 9))"
    program += "; print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert not modules & {"numba", "cv2", "onnxruntime", "matplotlib", "edge_align.training"}
