"""The part of this package that runs on a board with nothing but NumPy."""

from pathlib import Path

import edge_align

_MODULES = ("__init__.py", "errors.py", "files.py", "parallel.py", "kernels/*.py", "runtime/*.py")


def board_package() -> dict[str, bytes]:
    """Its files, by their paths within `edge_align`."""
    root = Path(edge_align.__file__).parent
    return {path.relative_to(root).as_posix(): path.read_bytes() for pattern in _MODULES for path in root.glob(pattern)}
