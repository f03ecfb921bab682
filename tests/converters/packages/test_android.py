import io
import re
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
from elftools.elf.elffile import ELFFile

pytestmark = pytest.mark.slow

# The parts of Android and CameraX that the example uses.
MOCKS = {
    "android/util/Log": "class Log { public static void i(String tag, String text) { System.err.println(text); } }",
    "androidx/camera/core/ImageAnalysis": (
        "class ImageAnalysis { public interface Analyzer { void analyze(ImageProxy frame); } }"
    ),
    "androidx/camera/core/ImageInfo": "interface ImageInfo { int getRotationDegrees(); long getTimestamp(); }",
    "androidx/camera/core/ImageProxy": (
        "interface ImageProxy { interface PlaneProxy { java.nio.ByteBuffer getBuffer(); int getRowStride(); }"
        "PlaneProxy[] getPlanes(); int getWidth(); int getHeight(); ImageInfo getImageInfo(); void close(); }"
    ),
}  # fmt: skip


@pytest.fixture(scope="module")
def unpacked(need, exported):
    need("javac", "java")
    folder = exported("android-armv7")
    zipfile.ZipFile(folder / "edge_align.aar").extractall(folder / "aar")
    return folder / "aar"


def test_the_archives_own_class_and_library_track_as_python_does(unpacked, frames, tracked, tmp_path):
    for name, text in MOCKS.items():
        package, _, simple = name.rpartition("/")
        (tmp_path / f"{simple}.java").write_text(f"package {package.replace('/', '.')}; public {text}")
    sources = [*tmp_path.glob("*.java"), unpacked.parent / "FaceAnalyzer.java", Path(__file__).with_name("App.java")]
    subprocess.run(["javac", "-cp", unpacked / "classes.jar", "-d", tmp_path, *sources], check=True)
    turned = np.rot90(frames, axes=(1, 2))
    np.pad(turned, ((0, 0), (0, 0), (0, 32))).tofile(tmp_path / "frames")
    java = ["java", "-Xcheck:jni", f"-Djava.library.path={unpacked}/jni/x86_64", "-cp", f"{unpacked}/classes.jar:."]
    done = subprocess.run([*java, "App"], cwd=tmp_path, capture_output=True, text=True, check=True)
    settings = {"most_faces": 3, "interval": 5, "idle_interval": 9, "smallest_face": 70, "strictness": 0.5}
    expected = tracked(
        turned, **settings, smoothing=2, region=(1, 2, 470, 600), camera=(500, 510, 240, 320), rotation=90
    )
    np.testing.assert_array_equal(np.loadtxt(io.StringIO(done.stdout), np.float32), expected)
    refusals = re.findall("refused: .*(direct buffer|out of range)", done.stderr)
    assert refusals == ["direct buffer", "direct buffer", "out of range", "out of range"]
    assert re.search(r"^face 1 yaw", done.stderr, re.MULTILINE)


@pytest.mark.parametrize(("abi", "machine"), [("arm64-v8a", "AArch64"), ("armeabi-v7a", "ARM"), ("x86_64", "x64")])
def test_each_library_keeps_androids_rules(need, unpacked, abi, machine):
    need("llvm-objdump-22")
    path = unpacked / "jni" / abi / "libedge_align.so"
    elf = ELFFile(io.BytesIO(path.read_bytes()))
    assert elf.get_machine_arch() == machine
    assert {segment["p_align"] for segment in elf.iter_segments("PT_LOAD")} == {16384}
    tags = list(elf.get_section_by_name(".dynamic").iter_tags())
    undefined = [
        each.name for each in elf.get_section_by_name(".dynsym").iter_symbols() if each["st_shndx"] == "SHN_UNDEF"
    ]
    needed = [tag.needed for tag in tags if tag.entry.d_tag == "DT_NEEDED"]
    assert (undefined[1:], needed) == ((["getauxval"], ["libc.so"]) if abi == "arm64-v8a" else ([], []))
    assert "DT_TEXTREL" not in {tag.entry.d_tag for tag in tags}
    if abi == "arm64-v8a":
        listing = subprocess.check_output(["llvm-objdump-22", "-d", "--mattr=+all", path], text=True)
        assert "sdot" in listing and re.search(r"\b[xw]17\b", listing) and not re.search(r"\b[xw]18\b", listing)


def test_a_missing_tool_or_a_wrong_option_gets_one_line(refused, monkeypatch, tmp_path):
    command = ["export", "ert", "--target", "android", "--out", "app"]
    assert "--cc is for Linux" in refused(*command, "--cc", "gcc")
    monkeypatch.setenv("PATH", "")
    assert "Install a JDK" in refused(*command) and not (tmp_path / "app").exists()
