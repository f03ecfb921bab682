"""A Swift package around an XCFramework of static libraries, which hold the models."""

import plistlib
import struct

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

_FRAMEWORK = "CEdgeAlign.xcframework"
_CPU_TYPES = {"arm64": (0x0100000C, 0), "x86_64": (0x01000007, 3)}  # Mach-O's type and subtype.
_FAT_MAGIC, _FAT_ALIGNMENT_BITS = 0xCAFEBABE, 3
_PLATFORMS = {"ios": ".iOS(.v14)", "macos": ".macOS(.v11)"}


def _build(parts: Parts) -> Files:
    platform, files, libraries = parts.target.name, Files(), []
    headers = templates(C_FILES, HEADER) | templates(TEMPLATES / "apple/headers")
    for variant, targets in _by_variant(parts.target).items():
        archives = {
            name: parts.archive(parts.kernels(each), *parts.model_objects(each)) for name, each in targets.items()
        }
        identifier = "-".join(filter(None, (platform, "_".join(archives), variant)))
        files[f"{_FRAMEWORK}/{identifier}/{STATIC_LIBRARY}"] = _universal(archives)
        # In a folder of their own, as Xcode merges every framework's headers, and two module maps would collide.
        files |= {f"{_FRAMEWORK}/{identifier}/Headers/CEdgeAlign/{name}": text for name, text in headers.items()}
        about = {"LibraryIdentifier": identifier, "LibraryPath": STATIC_LIBRARY, "HeadersPath": "Headers"}
        supported = {"SupportedPlatform": platform, "SupportedArchitectures": list(archives)}
        libraries.append(about | supported | ({"SupportedPlatformVariant": variant} if variant else {}))
    info = {"AvailableLibraries": libraries, "CFBundlePackageType": "XFWK", "XCFrameworkFormatVersion": "1.0"}
    files[f"{_FRAMEWORK}/Info.plist"] = plistlib.dumps(info)
    return files | templates(TEMPLATES / "apple/package", PLATFORM=_PLATFORMS[platform])


def _by_variant(target: Target) -> dict[str, dict[str, Target]]:
    """The targets for the device ("") and for the simulator, each by its architecture."""
    variants: dict[str, dict[str, Target]] = {}
    for each in (target, *target.companions):
        architecture, _, _, *variant = each.triple.split("-")
        variants.setdefault("".join(variant), {})[architecture] = each
    return variants


def _universal(archives: Files) -> bytes:
    """What `lipo` would make of one archive for each architecture. Archives for Apple are multiples of 8 bytes."""
    if len(archives) == 1:
        return next(iter(archives.values()))
    header, offset = struct.pack(">2I", _FAT_MAGIC, len(archives)), 8 + 20 * len(archives)
    for name, archive in archives.items():
        header += struct.pack(">5I", *_CPU_TYPES[name], offset, len(archive), _FAT_ALIGNMENT_BITS)
        offset += len(archive)
    return header + b"".join(archives.values())


PACKAGE = Package(_build, ("Camera.swift", "Package.swift"))
