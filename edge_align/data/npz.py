"""`labels.npz`: the labels of a folder's pictures as NumPy arrays, with a row for each face."""

import io
from dataclasses import dataclass
from pathlib import Path
from zipfile import ZipFile

import numpy as np

from edge_align.data.pts import checked_points
from edge_align.errors import EdgeAlignError
from edge_align.files import read_bytes
from edge_align.kernels.layout import MAX_LANDMARKS
from edge_align.runtime.face import Pose

NPZ_FILE = "labels.npz"
MAX_NPZ_MEGABYTES = 256


@dataclass(frozen=True, eq=False)
class NpzRow:
    """One face. Its values are checked on use, so that a bad one spoils only its own picture."""

    image: str
    origin: str
    arrays: dict[str, np.ndarray]  # The whole file's.
    index: int

    def points(self) -> np.ndarray:
        points = self.arrays["points"][self.index, :, :2].astype(float)
        return checked_points(points, f"{self.origin}: {self.image}", partial=True)

    def visibility(self) -> np.ndarray | None:
        if "hidden" not in self.arrays:
            return None
        in_view = 1 - self.arrays["hidden"][self.index].astype(np.float32)  # NaN where nothing is known.
        return in_view * ~np.isnan(self.arrays["points"][self.index, :, 0])

    def pose(self) -> Pose | None:
        if "pose" not in self.arrays or np.isnan(angles := self.arrays["pose"][self.index]).any():
            return None
        if not (abs(angles) <= 180).all():
            raise EdgeAlignError(f"{self.origin}: {self.image} has a pose outside -180 to 180 degrees. Fix the row.")
        return Pose(*map(float, angles))

    def optional(self, name: str) -> np.ndarray | None:
        """Return this face's `irises` or `gaze`, with NaN for what is not finite."""
        values = self.arrays[name][self.index].astype(float) if name in self.arrays else None
        return None if values is None else np.where(abs(values) < 1e6, values, np.nan)


def read_npz(path: Path) -> list[NpzRow]:
    arrays = _read_arrays(path)
    if missing := [name for name in ("image", "points") if name not in arrays]:
        raise EdgeAlignError(f"{path} has no array `{missing[0]}`. Add it, or move the file out of the folder.")
    faces, landmarks, columns = arrays["points"].shape if arrays["points"].ndim == 3 else (0, 0, 0)
    wanted = {
        "points": ((faces, landmarks, columns), "fiu", f"numbers of shape (faces, 2 to {MAX_LANDMARKS}, 2 or 3)"),
        "image": ((faces,), "US", f"strings of shape ({faces},)"),
        "hidden": ((faces, landmarks), "bfiu", f"0s, 1s or NaN, of shape ({faces}, {landmarks})"),
        "pose": ((faces, 3), "fiu", f"numbers of shape ({faces}, 3)"),
        "irises": ((faces, 2, 2), "fiu", f"numbers of shape ({faces}, 2, 2)"),
        "gaze": ((faces, 2), "fiu", f"numbers of shape ({faces}, 2)"),
    }
    usable = {"points": 2 <= landmarks <= MAX_LANDMARKS and columns in (2, 3)}
    for name, (shape, kinds, description) in wanted.items():
        if (array := arrays.get(name)) is None:
            continue
        fits = array.shape == shape and array.dtype.kind in kinds and usable.get(name, True)
        if not fits or (name == "hidden" and not ((array == 0) | (array == 1) | np.isnan(array)).all()):
            raise EdgeAlignError(f"{path}: `{name}` must hold {description}, but is {array.dtype} {array.shape}.")
    names = (each.decode(errors="replace") if isinstance(each, bytes) else each for each in arrays["image"].tolist())
    return [NpzRow(name.replace("\\", "/"), f"{path}, row {row}", arrays, row) for row, name in enumerate(names)]


def _read_arrays(path: Path) -> dict[str, np.ndarray]:
    content, arrays = read_bytes(path, MAX_NPZ_MEGABYTES, "Split it among subfolders"), {}
    try:
        archive = ZipFile(io.BytesIO(content))
        members = {name: f"{name}.npy" for name in ("image", "points", "hidden", "pose", "irises", "gaze")}
        members = {name: member for name, member in members.items() if member in archive.namelist()}
        if sum(archive.getinfo(member).file_size for member in members.values()) > MAX_NPZ_MEGABYTES << 20:
            raise ValueError(f"its arrays are over the limit of {MAX_NPZ_MEGABYTES} MB")
        for name, member in members.items():
            arrays[name] = np.lib.format.read_array(archive.open(member), allow_pickle=False)
    except Exception as error:  # The archive, its codecs and NumPy's header parser each raise types of their own.
        raise EdgeAlignError(
            f"{path} cannot be read ({error}). Write it with numpy.savez, from arrays of numbers and strings."
        ) from None
    return arrays
