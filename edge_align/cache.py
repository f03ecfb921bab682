"""Where compiled code is kept."""

import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path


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
