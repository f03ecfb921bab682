"""Where compiled code is kept."""

import hashlib
import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

from platformdirs import user_cache_path

from edge_align.files import write_atomically

SHIPPED = Path(__file__).parents[1] / "compiled"  # Entries that come with the program, in a wheel or a frozen app.
_DIGEST_BYTES = hashlib.sha256().digest_size


def read_cached(name: str) -> bytes | None:
    """None if there is no such entry, or if it is damaged: broken machine code would crash the process."""
    for folder in chain([SHIPPED], cache_folders()):
        with suppress(OSError):
            stored = (folder / name).read_bytes()
            if sealed(stored[_DIGEST_BYTES:]) == stored:
                return stored[_DIGEST_BYTES:]
    return None


def write_cached(name: str, content: bytes) -> None:
    if folder := writable_cache():
        with suppress(OSError):  # A full disk costs time, not function.
            write_atomically(folder / name, sealed(content), durable=False)


def sealed(content: bytes) -> bytes:
    """An entry as it is stored: its digest, and then itself."""
    return hashlib.sha256(content).digest() + content


def cache_folders() -> Iterator[Path]:
    """The user's own, which may be read-only, and then a private one among the temporary files."""
    with suppress(RuntimeError):  # No home at all.
        yield Path(os.environ.get("EDGE_ALIGN_CACHE") or user_cache_path("edge-align"))
    with suppress(OSError, AttributeError):
        spare = Path(tempfile.gettempdir(), f"edge-align-cache-{os.getuid()}")
        spare.mkdir(0o700, exist_ok=True)
        about = spare.lstat()
        # What it holds is run, so nobody else may have been able to write there.
        if stat.S_ISDIR(about.st_mode) and about.st_uid == os.getuid() and not about.st_mode & 0o022:
            yield spare


def writable_cache() -> Path | None:
    for folder in cache_folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryFile(dir=folder):
                return folder
    return None
