"""Nothing here runs Apple's programs, so the libraries are only linked."""

import plistlib
import subprocess

import pytest

from edge_align.converters.toolchain import zig

pytestmark = pytest.mark.slow

PROGRAM = """#include <CEdgeAlign/CEdgeAlign.h>
int main(void) { ea_model model; return ea_open(&model, ea_embedded_model(), ea_model_size); }
"""


@pytest.mark.parametrize(
    ("target", "slices"),
    [
        ("macos", {"macos": ["arm64", "x86_64"]}),
        ("ios", {"ios": ["arm64"], "ios-simulator": ["arm64", "x86_64"]}),
    ],
)
def test_every_slice_links_for_its_platform_with_no_other_library(need, exported, slim, tmp_path, target, slices):
    need("ld64.lld-22", "llvm-lipo-22")
    framework, found = exported(target) / "CEdgeAlign.xcframework", {}
    (tmp_path / "app.c").write_text(PROGRAM)
    for library in plistlib.loads((framework / "Info.plist").read_bytes())["AvailableLibraries"]:
        folder = framework / library["LibraryIdentifier"]
        platform = "-".join(filter(None, (library["SupportedPlatform"], library.get("SupportedPlatformVariant"))))
        archive, found[platform] = folder / library["LibraryPath"], library["SupportedArchitectures"]
        assert subprocess.check_output(["llvm-lipo-22", "-archs", archive], text=True).split() == found[platform]
        for architecture in found[platform]:
            system = platform.replace("ios", "ios.14.0").replace("macos", "macos.11.0")
            flags = "-target", f"{architecture.replace('arm64', 'aarch64')}-{system}", "-O2", "-fno-stack-protector"
            zig(
                "cc",
                *flags,
                "-ffreestanding",
                f"-I{folder / library['HeadersPath']}",
                "-c",
                tmp_path / "app.c",
                "-o",
                tmp_path / "app.o",
            )
            link = [
                "ld64.lld-22",
                "-fatal_warnings",
                "-arch",
                architecture,
                "-platform_version",
                platform,
                "14.0",
                "14.0",
            ]
            subprocess.run([*link, "app.o", archive, "-o", "app"], cwd=tmp_path, check=True)
            assert (tmp_path / "app").stat().st_size > len(slim.file.deployed())
    assert found == slices and framework.name in (exported(target) / "Package.swift").read_text()
