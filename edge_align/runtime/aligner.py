"""What `load` returns: a model that finds the landmarks of a face in a box."""

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from edge_align.errors import EdgeAlignError
from edge_align.kernels.layout import FACE_WORDS, MESSAGES, Status, Tag
from edge_align.runtime.card import Card
from edge_align.runtime.face import Face, Groups, read_face
from edge_align.runtime.framing import reframed
from edge_align.runtime.model_file import ModelFile
from edge_align.runtime.pixels import View, view_of
from edge_align.runtime.settings import Camera, Settings

Box = Sequence[float] | np.ndarray
CBox = ctypes.c_float * 4


class Aligner(ABC):
    """One aligner serves any number of threads."""

    def __init__(self, card: Card, checksum: int, kept: Sequence[int]) -> None:
        """`kept` are the model's landmarks that callers get."""
        self.card, self.landmarks, self.identity = card, len(kept), card.identity(checksum)
        self.groups = Groups(card.scheme, kept)

    def align(
        self, image: np.ndarray, box: Box, pixel_format: str | None = None, framing: str | None = None
    ) -> np.ndarray:
        """The face's landmarks as float32 (x, y) rows; (0, 0) is the centre of the top-left pixel.

        `image` is uint8: grey, BGR or BGRA unless `pixel_format` names another. `box` is (left, top, width, height),
        framed as our detector or Viola-Jones frames a face, unless `framing` is "dlib", "yunet" or "tight".
        """
        return self._align(view_of(image, pixel_format), _as_c_box(box, framing))

    def measure(
        self,
        image: np.ndarray,
        box: Box,
        pixel_format: str | None = None,
        framing: str | None = None,
        *,
        rotation: int = 0,
        camera: Camera | None = None,
    ) -> Face:
        """The same landmarks, with their confidence, the head's pose and the rest of a `Face`."""
        settings = Settings(rotation=rotation, camera=camera)
        return self.measure_view(view_of(image, pixel_format), _as_c_box(box, framing, rotation), settings)

    @abstractmethod
    def _align(self, view: View, box: ctypes.Array[ctypes.c_float]) -> np.ndarray: ...

    @abstractmethod
    def measure_view(self, view: View, box: ctypes.Array[ctypes.c_float], settings: Settings, number: int = 0) -> Face:
        """`number` becomes its id."""

    def _refusal(self, status: int, view: View, box: ctypes.Array[ctypes.c_float]) -> EdgeAlignError:
        about_box = f"box ({', '.join(f'{each:g}' for each in box)}) in " if status != Status.BAD_IMAGE else ""
        return EdgeAlignError(f"{about_box}a {view[2]} x {view[3]} image: {MESSAGES[Status(status)]}.")

    def __repr__(self) -> str:
        return f"<Aligner {self.card.name!r}: {self.card.kind}, {self.landmarks} landmarks>"


def _as_c_box(box: Box, framing: str | None, rotation: int = 0) -> ctypes.Array[ctypes.c_float]:
    try:
        left, top, width, height = box.tolist() if isinstance(box, np.ndarray) else box
        corners = CBox(left, top, width, height)
    except (TypeError, ValueError, OverflowError):
        raise EdgeAlignError(f"the box must be 4 numbers (left, top, width, height), not {box!r}.") from None
    return corners if framing is None else CBox(*reframed(list(corners), framing, rotation))


class KernelAligner(Aligner):
    """A model that runs on our kernels."""

    def __init__(self, file: ModelFile) -> None:
        kept = np.frombuffer(file.section(Tag.KEPT), "<u2", len(file.section(Tag.KEPT)) // 2).tolist()
        super().__init__(file.card, file.checksum, kept or range(file.landmarks))
        self.file, self.workspace_size = file, file.workspace_size
        self._points_type = ctypes.c_float * (2 * self.landmarks)

    def _align(self, view: View, box: ctypes.Array[ctypes.c_float]) -> np.ndarray:
        file, points = self.file, self._points_type()
        workspace = file.borrow_workspace()
        status = file.library.ea_align(
            file.handle, *view[1:], box, workspace, self.workspace_size, points, self.landmarks
        )
        file.idle_workspaces.append(workspace)
        if status:
            raise self._refusal(status, view, box)
        return np.ndarray((self.landmarks, 2), np.float32, points)  # type: ignore[arg-type]

    def measure_view(self, view: View, box: ctypes.Array[ctypes.c_float], settings: Settings, number: int = 0) -> Face:
        file, points, facts = self.file, np.empty((self.landmarks, 2), np.float32), (ctypes.c_float * FACE_WORDS)()
        workspace = file.borrow_workspace()
        room = workspace, self.workspace_size, points.ctypes.data, self.landmarks
        status = file.library.ea_measure(file.handle, *view[1:], box, settings.words, *room, facts)
        file.idle_workspaces.append(workspace)
        if status:
            raise self._refusal(status, view, box)
        return read_face(number, facts[:], points, self.groups, file.library, tuple(box))
