import copy
import os
import shlex
import shutil
import subprocess
import sys
from importlib.metadata import requires
from pathlib import Path

import numpy as np
import pytest
from elftools.elf.elffile import ELFFile
from packaging.requirements import Requirement

import edge_align
from edge_align.converters.c_library import export_c
from edge_align.converters.graph_export import export_graph
from edge_align.converters.toolchain import find_toolchain

ROOT = Path(__file__).parents[2]
A9 = ["qemu-arm", "-cpu", "cortex-a9"]


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """Linked by ziglang, as on a laptop with no cross compiler."""
    folders = {}

    def export(target):
        if target not in folders:
            folders[target] = tmp_path_factory.mktemp(target)
            export_c("ert", find_toolchain(target, cc="zig"), folders[target], embed=True)
        return folders[target]

    return export


@pytest.fixture
def check_example(ert, face, tmp_path):
    """Runs a built example on a YUYV frame, and compares its points with the desktop's."""

    def check(command, folder):
        np.dstack([face.image, 255 - face.image]).tofile(tmp_path / "frame.raw")
        box = [f"{each:.2f}" for each in face.box]
        output = subprocess.check_output(
            [*command, folder / "model.eam", tmp_path / "frame.raw", "yuyv", "320", "270", *box]
        )
        np.testing.assert_allclose(
            np.array(output.split(), float).reshape(-1, 2), ert.align(face.image, [*map(float, box)]), atol=1e-3
        )

    return check


@pytest.mark.parametrize(
    ("target", "compiler", "emulator"),
    [
        ("cortex-a9", ["arm-linux-gnueabihf-gcc", "-std=gnu99"], [*A9, "-L", "/usr/arm-linux-gnueabihf"]),
        ("cortex-a9", ["arm-linux-gnueabihf-g++"], [*A9, "-L", "/usr/arm-linux-gnueabihf"]),
        ("aarch64", ["aarch64-linux-gnu-gcc"], ["qemu-aarch64", "-cpu", "cortex-a53", "-L", "/usr/aarch64-linux-gnu"]),
        ("host", ["cc"], []),
    ],
)
@pytest.mark.parametrize("library", ["libedge_align.a", "libedge_align.so"])
def test_the_example_runs_with_glibc(need, exported, check_example, tmp_path, target, compiler, emulator, library):
    need(compiler[0], *emulator[:1])
    folder = exported(target)
    assert (folder / library).stat().st_size < (200_000 if target == "host" else 150_000)
    flags = ["-Wall", "-Wextra", "-Werror", "-Wl,--fatal-warnings", f"-Wl,-rpath,{folder}"]
    subprocess.run([*compiler, *flags, folder / "example.c", folder / library, "-o", tmp_path / "example"], check=True)
    check_example([*emulator, tmp_path / "example"], folder)


@pytest.mark.slow
def test_the_example_runs_with_musl_and_the_soft_float_abi(need, check_example, tmp_path):
    need("qemu-arm")
    toolchain, folder = find_toolchain("cortex-a9", cc="zig", float_abi="softfp"), tmp_path / "soft"
    export_c("ert", toolchain, folder)
    flags = "-O2", "-static", "-s"  # The benchmark runner's, so that ziglang builds one libc for both.
    toolchain.compile(*flags, folder / "example.c", folder / "libedge_align.a", "-o", tmp_path / "example")
    check_example([*A9, tmp_path / "example"], folder)


def test_a_boards_compiler_decides_the_float_abi(need, cli, refused):
    need("arm-linux-gnueabihf-gcc")
    command = ["export", "ert", "--target", "cortex-a9", "--out", "out", "--cc"]
    assert cli(*command, "arm-linux-gnueabihf-gcc", "--json").json["triple"].endswith("eabihf")
    assert (
        cli(*command, "arm-linux-gnueabihf-gcc -mfloat-abi=softfp -mfpu=neon", "--json").json["triple"].endswith("eabi")
    )
    assert "hard float ABI" in refused(*command, "arm-linux-gnueabihf-gcc", "--float-abi", "softfp")
    assert "does not compile for aarch64" in refused(
        "export", "ert", "--target", "aarch64", "--out", "out", "--cc", "arm-linux-gnueabihf-gcc"
    )


def test_cmake_finds_the_package_and_the_embedded_model(need, exported, tmp_path):
    need("cmake", "c++")
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nproject(app CXX)\n"
        "find_package(edge_align 99 CONFIG QUIET PATHS ${folder})\n"
        "if(edge_align_FOUND)\nmessage(FATAL_ERROR)\nendif()\n"
        "find_package(edge_align 0.3 CONFIG REQUIRED PATHS ${folder})\n"
        "add_executable(app app.cpp)\ntarget_link_libraries(app edge_align::edge_align edge_align::model)\n"
    )
    (tmp_path / "app.cpp").write_text(
        "#include <edge_align.h>\nint main() { ea_model m;"
        "ea_open(&m, ea_model_bytes, ea_model_size); return ea_landmark_count(&m); }"
    )
    subprocess.run(["cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-Dfolder={exported('host')}"], check=True)
    subprocess.run(["cmake", "--build", tmp_path / "build"], check=True)
    assert subprocess.run([tmp_path / "build/app"]).returncode == 68


@pytest.mark.parametrize("place", ["moved", "outside a sysroot", "inside a sysroot"])
def test_pkg_config_finds_the_folder(need, check_example, tmp_path, place):
    need("pkg-config", "cc")
    folder = tmp_path / "my board #1"
    export_c("ert", find_toolchain("host"), folder)
    if place != "outside a sysroot":
        folder = folder.rename(tmp_path / "moved")
    sysroot = {"moved": "", "outside a sysroot": "/sdk", "inside a sysroot": str(tmp_path)}[place]
    variables = os.environ | {"PKG_CONFIG_PATH": str(folder), "PKG_CONFIG_SYSROOT_DIR": sysroot}
    flags = subprocess.check_output(["pkg-config", "--cflags", "--libs", "edge_align"], env=variables, text=True)
    source = shutil.copy(folder / "example.c", tmp_path)  # Away from its header.
    subprocess.run(["cc", source, *shlex.split(flags), f"-Wl,-rpath,{folder}", "-o", tmp_path / "example"], check=True)
    check_example([tmp_path / "example"], folder)
    assert b"libedge_align.so.1\0" in (tmp_path / "example").read_bytes()


def test_python_runs_an_exported_library(exported, ert, face):
    aligner = edge_align.load("ert", library=exported("host") / "libedge_align.so")
    np.testing.assert_array_equal(aligner.align(face.colour, face.box), ert.align(face.colour, face.box))
    with pytest.raises(edge_align.EdgeAlignError, match="for this machine"):
        edge_align.load("ert", library=exported("cortex-a9") / "libedge_align.so")


def test_a_copy_of_an_exported_graph_keeps_its_library(exported, tmp_path):
    export_graph("dsn-slim", "tflite", tmp_path / "my.tflite", int8=False)
    copied = copy.deepcopy(edge_align.load(tmp_path / "my.tflite", library=exported("host") / "libedge_align.so"))
    assert copied.library is not edge_align.load().library


@pytest.mark.parametrize("route", ["exported folder", "pip"])
@pytest.mark.slow
def test_a_32_bit_boards_python_needs_only_numpy(board_python, exported, ert, face, tmp_path, request, route):
    folder = exported("cortex-a9")
    environment = {"PATH": os.environ["PATH"], "PYTHONPATH": str(folder / "python")}
    if route == "pip":
        install = "install", "-q", "--no-deps", "--target", tmp_path / "site", request.getfixturevalue("wheel")
        subprocess.run([sys.executable, "-m", "pip", *install], check=True)
        environment |= {"PYTHONPATH": str(tmp_path / "site"), "EDGE_ALIGN_LIBRARY": str(folder / "libedge_align.so")}
    np.save(tmp_path / "face.npy", face.colour)
    call = f"edge_align.load('ert').align(numpy.load('face.npy'), {[*map(float, face.box)]})"
    program = f"import numpy, edge_align; numpy.save('points', {call})"
    subprocess.run(
        [*board_python, "-c", program],
        env=environment,
        cwd=tmp_path,
        check=True,
    )
    np.testing.assert_array_equal(np.load(tmp_path / "points.npy"), ert.align(face.colour, face.box))


def test_pip_asks_a_32_bit_board_for_numpy_alone():
    def wanted(machine):
        needs = map(Requirement, requires("edge-align"))
        return {
            each.name
            for each in needs
            if not each.marker or each.marker.evaluate({"platform_machine": machine, "extra": ""})
        }

    assert wanted("armv7l") == {"numpy"}
    assert {"numba", "onnxruntime"} <= wanted("aarch64") == wanted("x86_64") == wanted("arm64")


@pytest.mark.slow
def test_pip_asks_for_numpy_alone_where_a_32_bit_system_reports_aarch64(board_python, tmp_path):
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "build", "tests", "*.eam"))
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--target", tmp_path / "site", "setuptools"], check=True
    )
    program = "import platform; platform.machine = lambda: 'aarch64'; from setuptools import build_meta as backend;"
    program += "print('to build:', backend.get_requires_for_build_wheel())"
    variables = {"PATH": os.environ["PATH"], "PYTHONPATH": str(tmp_path / "site")}
    printed = subprocess.check_output([*board_python, "-c", program], cwd=source, env=variables, text=True)
    assert printed.endswith("to build: []\n")
    needs = (source / "edge_align.egg-info/requires.txt").read_text().split()
    assert needs == ["numpy>=1.24", "[tflite]", "tflite-runtime>=2.14"]


def test_export_loses_nothing_and_says_what_is_missing(cli, refused, tmp_path, monkeypatch):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/example.c").write_text("mine")
    assert "not from an earlier export" in refused("export", "ert", "--out", "mine")
    cli("export", "ert", "--out", "out", "--embed")
    (tmp_path / "out/example.c").write_text("edited")
    assert cli("export", "ert", "--out", "out").status == 0
    assert (tmp_path / "out/example.c").read_text() == "edited" and not (
        tmp_path / "out/libedge_align_model.a"
    ).exists()
    assert "is an input" in refused("export", "out/model.eam", "--out", "out")
    assert "ONNX Runtime" in refused("export", "dan", "--out", "new")
    assert "no-such-gcc cannot be run" in refused("export", "ert", "--out", "new", "--cc", "no-such-gcc")
    monkeypatch.setenv("PATH", "")
    monkeypatch.setitem(sys.modules, "ziglang", None)
    assert "pip install ziglang" in refused("export", "ert", "--target", "aarch64", "--out", "new")
    assert not (tmp_path / "new").exists()


def test_exporting_again_updates_only_its_own_unedited_files(cli, refused, tmp_path):
    web = ["export", "ert", "--target", "wasm", "--out"]
    cli(*web, "web")
    (tmp_path / "web/package.json").write_text("mine")
    assert cli(*web, "web", "--json").json["kept"] == cli(*web, "web", "--json").json["kept"] == ["package.json"]
    assert (tmp_path / "web/package.json").read_text() == "mine"
    assert "holds an export for wasm" in refused("export", "ert", "--out", "web")
    shutil.copytree(tmp_path / "web", tmp_path / "site", ignore=shutil.ignore_patterns(".*"))
    assert "not from an earlier export" in refused(*web, "site")
    (tmp_path / "web/NOTICE").write_text("mine")
    assert "Delete NOTICE," in refused(*web, "web") and (tmp_path / "web/NOTICE").read_text() == "mine"


@pytest.mark.parametrize("cc", ["arm-linux-gnueabihf-gcc", "zig"])
def test_a_32_bit_library_suits_16_kb_pages(need, tmp_path, cc):
    need("arm-linux-gnueabihf-gcc")
    export_c("ert", find_toolchain("cortex-a9", cc=cc), tmp_path)
    with (tmp_path / "libedge_align.so").open("rb") as stream:
        assert min(each["p_align"] for each in ELFFile(stream).iter_segments("PT_LOAD")) >= 16384


def test_the_boards_package_loads_whichever_model_was_exported_last(cli, slim, face, tmp_path):
    for model in ("ert", "dsn-slim"):
        assert cli("export", model, "--out", "out").status == 0
        program = "import edge_align as e; print(e.__file__, e.load().card.kind)"
        printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path / "out/python", text=True)
        assert printed.split() == [str(tmp_path / "out/python/edge_align/__init__.py"), model]
    subprocess.run(["cc", "out/example.c", "out/libedge_align.a", "-o", "example"], check=True)
    face.image.tofile("frame.raw")
    box = (90, 60, 140, 140)
    printed = subprocess.check_output(["./example", "out/model.eam", "frame.raw", "grey", *map(str, (320, 270, *box))])
    expected = slim.align(face.image, box)
    np.testing.assert_allclose(np.array(printed.split(), float).reshape(-1, 2), expected, atol=1e-3)
