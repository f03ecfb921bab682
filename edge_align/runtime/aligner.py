"""What `load` returns: a model that finds the landmarks of a face in a box."""

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from edge_align.errors import EdgeAlignError
from edge_align.kernels.layout import MESSAGES, Status
from edge_align.runtime.card import Card
from edge_align.runtime.model_file import ModelFile
from edge_align.runtime.pixels import View, view_of

Box = Sequence[float] | np.ndarray
CBox = ctypes.c_float * 4


class Aligner(ABC):
    """One aligner serves any number of threads."""

    def __init__(self, card: Card, checksum: int, landmarks: int) -> None:
        self.card, self.landmarks = card, landmarks
        self.identity = card.identity(checksum)

    def align(self, image: np.ndarray, box: Box, pixel_format: str | None = None) -> np.ndarray:
        """The face's landmarks as float32 (x, y) rows; (0, 0) is the centre of the top-left pixel.

        `image` is uint8: grey, BGR or BGRA unless `pixel_format` names another.
        `box` is (left, top, width, height), framed as OpenCV's Viola-Jones frames a face.
        """
        try:
            left, top, width, height = box.tolist() if isinstance(box, np.ndarray) else box
            corners = CBox(left, top, width, height)
        except (TypeError, ValueError, OverflowError):
            raise EdgeAlignError(f"the box must be 4 numbers (left, top, width, height), not {box!r}.") from None
        return self._align(view_of(image, pixel_format), corners)

    @abstractmethod
    def _align(self, view: View, box: ctypes.Array[ctypes.c_float]) -> np.ndarray: ...

    def _refusal(self, status: int, view: View, box: ctypes.Array[ctypes.c_float]) -> EdgeAlignError:
        about_box = f"box ({', '.join(f'{each:g}' for each in box)}) in " if status != Status.BAD_IMAGE else ""
        return EdgeAlignError(f"{about_box}a {view[2]} x {view[3]} image: {MESSAGES[Status(status)]}.")

    def __repr__(self) -> str:
        return f"<Aligner {self.card.name!r}: {self.card.kind}, {self.landmarks} landmarks>"


class KernelAligner(Aligner):
    """A model that runs on our kernels."""

    def __init__(self, file: ModelFile) -> None:
        super().__init__(file.card, file.checksum, file.landmarks)
        self.file = file
        self.workspace_size = file.library.ea_workspace_size(file.handle)
        self._workspace_type = ctypes.c_uint32 * (self.workspace_size // 4)
        self._idle: list[ctypes.Array[ctypes.c_uint32]] = []  # Workspaces; a new one would have to be cleared.
        self._points_type = ctypes.c_float * (2 * self.landmarks)

    def _align(self, view: View, box: ctypes.Array[ctypes.c_float]) -> np.ndarray:
        file, points = self.file, self._points_type()
        try:
            workspace = self._idle.pop()
        except IndexError:
            workspace = self._workspace_type()
        status = file.library.ea_align(
            file.handle, *view[1:], box, workspace, self.workspace_size, points, self.landmarks
        )
        self._idle.append(workspace)
        if status:
            raise self._refusal(status, view, box)
        return np.ndarray((self.landmarks, 2), np.float32, points)  # type: ignore[arg-type]
