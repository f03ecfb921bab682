"""Writing a package into a folder that may hold an earlier export, and the user's own files.

A hidden manifest lists what was written, with digests. It tells our files from the user's, and edited examples from
those that may be brought up to date.
"""

import hashlib
import json
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from edge_align.compiler.targets import TARGETS, Target
from edge_align.converters.packages.parts import Files
from edge_align.errors import EdgeAlignError
from edge_align.files import check_output, write_together

_MANIFEST = ".edge-align-export.json"


def write_package(files: Files, examples: Collection[str], target: Target, out: Path, inputs: list[Path]) -> list[str]:
    """Return the `examples` that were kept because the user has edited them."""
    earlier = _earlier_files(out, target)
    for name in files:
        check_output(out / name, inputs)
        if (out / name).exists() and name not in earlier:
            raise EdgeAlignError(f"{out / name} exists, and is not from an earlier export. Choose another --out.")
    present = {name: _digest((out / name).read_bytes()) for name in earlier if (out / name).is_file()}
    digests = {name: _digest(content) for name, content in files.items()}
    kept = [name for name in files if present.get(name) not in (None, earlier.get(name), digests[name])]
    if changed := ", ".join(name for name in kept if name not in examples):
        raise EdgeAlignError(f"{out} has changed since it was exported. Delete {changed}, or choose another --out.")
    manifest = json.dumps({"target": target.name, "files": digests}, indent=1).encode()
    write_together({out / _MANIFEST: manifest} | {out / name: files[name] for name in files if name not in kept})
    for name in present.keys() - files.keys():  # Such as a library that holds the last export's model.
        if present[name] == earlier[name] and not any((out / name).samefile(each) for each in inputs):
            (out / name).unlink()
    return kept


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _read_manifest(out: Path) -> tuple[Target, dict[str, str]] | None:
    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        stored = json.loads((out / _MANIFEST).read_bytes())
        inside = (name for name in stored["files"] if (out / name).resolve().is_relative_to(out.resolve()))
        return TARGETS[stored["target"]], {name: stored["files"][name] for name in inside}
    return None


def _earlier_files(out: Path, target: Target) -> dict[str, str]:
    """The digest of each file that an earlier export wrote, as it was written."""
    before, digests = _read_manifest(out) or (target, {})
    if before.name != target.name and not before.system == target.system == "linux":
        raise EdgeAlignError(f"{out} holds an export for {before.name}. Choose another --out, or delete it.")
    return digests
