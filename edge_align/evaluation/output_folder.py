"""The folder that `align` writes into. It replaces and deletes only files that are still as it wrote them."""

import json
import threading
from collections.abc import Iterable, Mapping
from pathlib import Path

from edge_align.data.journal import Journal, content_digest, json_lines
from edge_align.data.pictures import DataSet, Picture
from edge_align.data.pts import pts_by_stem
from edge_align.errors import EdgeAlignError
from edge_align.files import check_output, make_folder, sync, write_atomically

_MANIFEST = ".aligned"  # JSON Lines: a file's name and digest, added before the file is written.


class OutputFolder:
    """Outputs mirror the inputs' subfolders, under each input's name where there are several input folders."""

    def __init__(self, root: Path, data_sets: list[DataSet]) -> None:
        check_output(root / "any.pts")
        self._root, self._lock = root, threading.Lock()
        lines = (root / _MANIFEST).read_bytes().splitlines() if (root / _MANIFEST).exists() else []
        self._ours = {(str(each[0]), str(each[1])) for each in json_lines(lines, list) if len(each) == 2}
        self._folders = _output_folders(data_sets, root)
        self._existing: dict[Path, dict[str, tuple[Path, ...]]] = {}
        self._written: list[str] = []
        homes = {folder.resolve() for folder in {picture.parent for picture in self._folders}}
        known = {(root / name).parent for name, _ in self._ours}
        for folder in set(self._folders.values()):
            self._existing[folder] = pts_by_stem(folder, (path.name for path in folder.glob("*")))
            real, others_files = folder.resolve(), self._existing[folder] and folder not in known
            # There our answers would later pass for labels.
            if real in homes or others_files or any(map(Journal.is_in, (real, *real.parents))):
                raise EdgeAlignError(
                    f"{real} holds the input pictures, or .pts files that `align` has not listed. Choose another --out."
                )

    def pts_path(self, picture: Picture, face: int) -> Path:
        return self._folders[picture.path] / picture.pts_name(face)

    def write(self, picture: Picture, faces: Iterable[str], drawing: bytes | None) -> None:
        """Replace the picture's files by these `.pts` texts and JPEG. If the user's file is in the way, refuse."""
        folder = self._folders[picture.path]
        new = {self.pts_path(picture, face): text.encode() for face, text in enumerate(faces)}
        drawn = folder / f"{picture.stem}.drawn.jpg"
        earlier = (*self._existing[folder].get(picture.stem, ()), drawn)
        old = {path: path.read_bytes() for path in earlier if path.exists()}
        if drawing:
            new[drawn] = drawing
        elif drawn in old and new == {path: content for path, content in old.items() if path != drawn}:
            return  # The drawing still shows these points.
        self._replace(old, new)

    def finish(self) -> None:
        """Sync all at once, which is quicker than file by file, and forget the files that are gone."""
        names = set(self._written)
        for path in (*(self._root / name for name in names), *{(self._root / name).parent for name in names}):
            sync(path)
        if self._ours:
            lines = (json.dumps(entry) for entry in sorted(self._ours) if (self._root / entry[0]).exists())
            write_atomically(self._root / _MANIFEST, "\n".join(lines).encode())

    def _replace(self, old: Mapping[Path, bytes], new: Mapping[Path, bytes]) -> None:
        ours = {path for path, content in old.items() if self._entry(path, content) in self._ours}
        if kept := [path for path in new.keys() & old.keys() - ours if old[path] != new[path]]:
            raise EdgeAlignError(
                f"{min(kept)} is not as `align` wrote it, so it is kept. Move it, or choose another --out."
            )
        for path, content in new.items():
            if path not in old or (path in ours and old[path] != content):
                self._record(self._entry(path, content))
                write_atomically(path, content, durable=False)
        for path in ours - new.keys():
            path.unlink()
        with self._lock:
            self._ours -= {self._entry(path, old[path]) for path in ours if old[path] != new.get(path)}

    def _entry(self, path: Path, content: bytes) -> tuple[str, str]:
        return path.relative_to(self._root).as_posix(), content_digest(content)

    def _record(self, entry: tuple[str, str]) -> None:
        make_folder(self._root)
        with self._lock, (self._root / _MANIFEST).open("a", encoding="ascii") as stream:
            stream.write("\n" + json.dumps(entry))
            self._ours.add(entry)
            self._written.append(entry[0])


def _output_folders(data_sets: list[DataSet], out: Path) -> dict[Path, Path]:
    several = sum(data.source.is_dir() for data in data_sets) > 1
    folders: dict[Path, Path] = {}
    distinct: dict[Path, Path] = {}
    claimed: dict[tuple[Path, str], Path] = {}
    for data in data_sets:
        base = out / data.name if several and data.source.is_dir() else out
        for picture in data.pictures:
            folder = (base / picture.name).parent
            folders[picture.path] = folder = distinct.setdefault(folder, folder)
            if (other := claimed.setdefault((folder, picture.stem), picture.path)) != picture.path:
                raise EdgeAlignError(f"{picture.path} and {other} would share one output. Give each its own --out.")
    return folders
