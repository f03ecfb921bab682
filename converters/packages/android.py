"""An Android archive with a Java class, the models and a JNI library for each ABI, and a static library for the NDK."""

import io
import shutil
import subprocess
import zipfile
from pathlib import Path

from edge_align.compiler.dispatch import DISPATCHES
from edge_align.compiler.targets import Target
from edge_align.converters.packages.parts import (
    C_FILES,
    HEADER,
    STATIC_LIBRARY,
    TEMPLATES,
    Files,
    Package,
    Parts,
    templates,
)
from edge_align.converters.toolchain import run_tool, zig
from edge_align.errors import EdgeAlignError

_SOURCES, _ARCHIVE, _LIBRARY = TEMPLATES / "android", "edge_align.aar", "libedge_align.so"
# For each architecture: Android's name for its ABI, and how to compile the JNI layer for it.
_ABIS = {
    "aarch64": ("arm64-v8a", "-target", "aarch64-linux-none", "-mcpu=generic+reserve_x18"),
    "armv7": ("armeabi-v7a", "-target", "arm-linux-eabi", "-mcpu=cortex_a9"),
    "x86_64": ("x86_64", "-target", "x86_64-linux-none"),
}
_C_FLAGS = ("-O2", "-fPIC", "-ffreestanding", "-fno-unwind-tables", f"-I{C_FILES}")
_LINKER_FLAGS = ("-s", "-Bsymbolic", "-zmax-page-size=16384", "-znow", "--hash-style=both", "--build-id")


def _build(parts: Parts) -> Files:
    contents = templates(_SOURCES, "AndroidManifest.xml", "proguard.txt") | {
        "classes.jar": _classes(parts),
        "R.txt": b"",
    }
    for target in (parts.target, *parts.target.companions):
        abi, *flags = _ABIS[target.triple.partition("-")[0]]
        contents[f"jni/{abi}/{_LIBRARY}"] = _jni_library(parts, target, flags)
    for_the_ndk = {STATIC_LIBRARY: parts.archive(parts.kernels())} | templates(C_FILES, HEADER) | parts.models
    return {_ARCHIVE: _zipped(contents | parts.notice)} | templates(_SOURCES, "FaceAnalyzer.java") | for_the_ndk


def _classes(parts: Parts) -> bytes:
    # macOS has a javac that only says where to get one.
    if shutil.which("javac") is None or subprocess.run(["javac", "-version"], capture_output=True).returncode:
        raise EdgeAlignError("javac is not on the PATH. Install a JDK (Debian's default-jdk), or add Android Studio's.")
    folder = parts.path("classes")
    run_tool(["javac", "--release", "8", "-d", folder, _SOURCES / "FaceTracker.java"])
    classes = {path.relative_to(folder).as_posix(): path.read_bytes() for path in sorted(folder.rglob("*.class"))}
    return _zipped(classes | {f"edgealign/{name}": content for name, content in parts.models.items()})


def _jni_library(parts: Parts, target: Target, flags: list[str]) -> bytes:
    def compiled(source: Path) -> Path:
        zig("cc", *flags, *_C_FLAGS, "-c", source, "-o", out := parts.path(f"{source.stem}.o"))
        return out

    inputs, library = [compiled(_SOURCES / "jni.c"), parts.kernels(target)], parts.path(_LIBRARY)
    if target.dispatch:
        # Android looks for a symbol only in the libraries that are named as needed, so a stand-in names its libc.
        source = parts.file("libc.c", f"void {DISPATCHES[target.dispatch].query}(void) {{}}".encode())
        inputs.append(parts.path("libc.so"))
        zig("ld.lld", "-shared", "-soname=libc.so", compiled(source), "-o", inputs[-1])
    zig("ld.lld", "-shared", f"-soname={_LIBRARY}", *_LINKER_FLAGS, *inputs, "-o", library)
    return library.read_bytes()


def _zipped(files: Files) -> bytes:
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)  # With no date, so that it repeats.
    return buffer.getvalue()


PACKAGE = Package(_build, ("FaceAnalyzer.java",))
