"""Reading files within a size limit, and writing them atomically so that an interruption loses nothing."""

import errno
import io
import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import takewhile
from pathlib import Path, PurePath

from edge_align.errors import EdgeAlignError

PathLike = str | os.PathLike[str]
PLOT_SUFFIXES = (".png", ".svg", ".pdf")


def read_bytes(path: Path, most_megabytes: int, way_out: str) -> bytes:
    """Read a file, or raise EdgeAlignError. `way_out` is the advice for a file that is too large."""
    try:
        info = path.stat()
        if stat.S_ISCHR(info.st_mode):
            raise EdgeAlignError(f"{path} is a device, not a file. For a camera, use `edge-align track`.")
        if info.st_size > most_megabytes << 20:
            raise EdgeAlignError(f"{path} is over the limit of {most_megabytes:,} MB for such a file. {way_out}.")
        return path.read_bytes()
    except OSError as error:
        raise EdgeAlignError(f"{path} cannot be read: {error.strerror}.") from None


def read_text(path: Path, most_megabytes: int) -> str:
    """Read a UTF-8 file, with or without a byte order mark, and with any line endings."""
    return decode_text(read_bytes(path, most_megabytes, "Split it or move it"), path)


def decode_text(content: bytes, path: Path) -> str:
    try:
        text = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise EdgeAlignError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    return text


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` if the block succeeds. A durable file also survives a power cut."""
    make_folder(path.parent)
    scratch = path.with_name(f".{os.urandom(6).hex()}{path.suffix}")
    try:
        yield scratch
        if durable:
            rename_durably(scratch, path)
        else:
            scratch.replace(path)
    except OSError as error:
        if error.filename is None or error.filename == str(scratch):  # A full disk names no file.
            error.filename = str(path)
        raise
    finally:
        scratch.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes, durable: bool = True) -> None:
    """Write all of `content` or nothing."""
    with replacing(path, durable) as scratch:
        scratch.write_bytes(content)


def rename_durably(file: Path, path: Path) -> None:
    """Rename `file` within its folder. After a power cut, `path` holds its old content or all of the new."""
    sync(file)
    file.replace(path)
    sync(path.parent)


def make_folder(folder: Path) -> None:
    """Make a folder and its parents so that they survive a power cut."""
    if not folder.is_dir():
        new = list(takewhile(lambda each: not each.exists(), (folder, *folder.parents)))
        folder.mkdir(parents=True, exist_ok=True)
        for each in new:
            sync(each.parent)


def sync(path: Path) -> None:
    """Wait until a file's content, or a folder's list of names, is on the disk."""
    try:
        # Windows syncs only what is open for writing, and opens no folder.
        descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    except (PermissionError, IsADirectoryError):
        return
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some network file systems cannot sync a folder.
            raise
    finally:
        os.close(descriptor)


def write_together(files: Mapping[Path, bytes]) -> None:
    """Write every file before renaming any, so that a full disk leaves no mixture of old and new."""
    with ExitStack() as stack:
        for path, content in reversed(list(files.items())):
            stack.enter_context(replacing(path)).write_bytes(content)


def unfinished_path(out: Path, what: str) -> Path:
    """Return the hidden file beside `out` in which a long job keeps the state that it resumes from."""
    return out.with_name(f".{out.name}.unfinished-{what}")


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


def path_from(folder: PurePath, target: PurePath) -> str:
    """Return a path to `target` to store in `folder`. It is relative, unless the two are on different drives."""
    if folder.anchor != target.anchor:
        return target.as_posix()
    shared = next(each for each in (folder, *folder.parents) if target.is_relative_to(each))
    return type(target)(*[".."] * (len(folder.parts) - len(shared.parts)), target.relative_to(shared)).as_posix()
