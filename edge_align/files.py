"""Writing files so that an interruption or a slip loses nothing."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from edge_align.errors import EdgeAlignError

PathLike = str | os.PathLike[str]
PLOT_SUFFIXES = (".png", ".svg", ".pdf")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path that takes the place of `path` if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{os.urandom(6).hex()}{path.suffix}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes, durable: bool = False) -> None:
    """Write all of `content` or nothing. A durable write also outlasts a power cut."""
    with replacing(path) as scratch, scratch.open("wb") as stream:
        stream.write(content)
        if durable:
            stream.flush()
            os.fsync(stream.fileno())


def check_output(path: Path, inputs: Iterable[Path] = (), suffixes: tuple[str, ...] = ()) -> None:
    """Refuse, before long work begins, an output file that is an input or cannot be written."""
    if path.is_dir():
        raise EdgeAlignError(f"{path} is a folder. Name a file to write.")
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise EdgeAlignError(f"{path} is an input, and would be overwritten. Choose another name for the output.")
    if suffixes and path.suffix.lower() not in suffixes:
        raise EdgeAlignError(f"{path} must end in {' or '.join(suffixes)}.")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise EdgeAlignError(f"{path} cannot be written: {folder} is not a writable folder.")
