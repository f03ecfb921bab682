import io
import re
import subprocess
import sys
from dataclasses import replace

import llvmlite.binding as llvm
import numpy as np
import pytest
from elftools.elf.elffile import ELFFile

from edge_align import EdgeAlignError
from edge_align.compiler import build as compiler
from edge_align.compiler import dot_products, lowering
from edge_align.compiler.loader import load_object
from edge_align.compiler.targets import TARGETS, Target, find_target, target_machine
from edge_align.kernels import signatures
from edge_align.runtime.aligner import KernelAligner
from edge_align.runtime.binding import Library
from edge_align.runtime.model_file import ModelFile


@pytest.mark.parametrize("target", [name for name, row in TARGETS.items() if row.object_format == "elf"])
def test_objects_need_nothing_keep_no_state_and_export_only_the_interface(target):
    elf = ELFFile(io.BytesIO(compiler.compile(target)))
    symbols = [symbol for symbol in elf.get_section_by_name(".symtab").iter_symbols() if symbol.name]
    undefined = {symbol.name: symbol["st_info"]["bind"] for symbol in symbols if symbol["st_shndx"] == "SHN_UNDEF"}
    assert undefined == ({"getauxval": "STB_WEAK"} if target in ("aarch64", "android") else {})
    visible = {symbol.name for symbol in symbols if symbol["st_info"]["bind"] != "STB_LOCAL"}
    for_python = signatures.BACK_ENDS if TARGETS[target].system == "linux" else ()
    assert visible == {*signatures.PUBLIC, *for_python, *undefined}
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
        "accumulate": "vpadal.s16",
    }.items():
        assert any(name in each.partition("\n")[0] and instruction in each for each in functions), name
    assert not re.search(r"\t(vfn?m[as]|[su]div|vsdot|vudot|vcvt[anpm]|vrint|vm(ax|in)nm|vsel)", listing)


@pytest.mark.slow
@pytest.mark.parametrize(("cpu", "feature"), [("x86-64", "sse2"), ("x86-64-v2", "ssse3"), ("x86-64-v3", "avx2")])
def test_plainer_processors_give_the_same_bits(ert, slim, face, cpu, feature):
    if f"+{feature}" not in find_target("host").features.split(","):
        pytest.skip(f"needs a processor with {feature}")
    plain = Library(*load_object(compiler.compile(find_target("host", cpu)), signatures.PUBLIC))
    for aligner in (ert, slim):
        other = KernelAligner(ModelFile(aligner.file.deployed(), plain))
        for box in face.box + np.random.default_rng(0).normal(0, 12, (50, 4)):
            np.testing.assert_array_equal(other.align(face.colour, box), aligner.align(face.colour, box))


@pytest.mark.parametrize(
    ("triple", "cpu", "instruction"),
    [
        ("x86_64", "x86-64", "pmullw"),
        ("x86_64", "goldmont", r"\tpmaddubsw"),
        ("x86_64", "skylake", "vpmaddubsw"),
        ("x86_64", "skylake-avx512", "vpmaddubsw"),
        ("x86_64", "alderlake", "vpdpbusd.*ymm"),
        ("x86_64", "znver4", "vpdpbusd.*zmm"),
        ("aarch64", "cortex-a53", "sadalp"),
        ("aarch64", "cortex-a76", "sdot"),
        ("aarch64", "neoverse-n2", "smmla"),
    ],
)
def test_each_processor_gets_its_best_dot_product(triple, cpu, instruction):
    target = replace(TARGETS["host"], triple=f"{triple}-unknown-linux-gnu", cpu=cpu)
    machine = target_machine(target)
    module = llvm.parse_assembly(dot_products.definitions(dot_products.best_body(machine, target.dot_products)))
    assert re.search(instruction, machine.emit_assembly(module))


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


@pytest.mark.parametrize(
    ("target", "cpu"),
    [
        ("aarch64", "cortex-a9"),
        ("cortex-a9", "cortex-m0"),
        ("cortex-a9", "cortex-m4"),
        ("host", "i386"),
    ],
)
def test_a_processor_that_does_not_suit_the_target_gets_one_line(target, cpu):
    with pytest.raises(EdgeAlignError, match=f"^'{cpu}' is not a processor for {target}[^\n]*$"):
        compiler.compile(find_target(target, cpu))


def test_a_new_target_is_one_row(monkeypatch):
    row = Target("riscv", "64-bit RISC-V Linux", "riscv64-unknown-linux-gnu", "generic-rv64", "+m,+f,+d", ())
    monkeypatch.setitem(TARGETS, row.name, row)
    assert ELFFile(io.BytesIO(compiler.compile("riscv"))).get_machine_arch() == "RISC-V"


def test_a_hook_that_numba_no_longer_has_fails_loudly(monkeypatch):
    monkeypatch.setattr(lowering, "HOOKS", [(lowering.JITCodeLibrary, "_renamed_since", None)])
    with pytest.raises(RuntimeError, match=r"no JITCodeLibrary\._renamed_since"):
        lowering.install_hooks()


def test_aligning_imports_neither_numba_nor_the_trainer(ert):
    program = "import sys, numpy, edge_align; edge_align.load().align(numpy.zeros((9, 9), 'u1'), (0, 0, 9, 9))"
    program += "; print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert not modules & {"numba", "cv2", "onnxruntime", "matplotlib", "edge_align.training"}
