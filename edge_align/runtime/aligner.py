"""What `load` returns: a model that finds the landmarks of a face in a box."""

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np

from edge_align.errors import EdgeAlignError
from edge_align.files import PathLike
from edge_align.kernels import records
from edge_align.kernels.layout import MESSAGES, Status, Tag
from edge_align.parallel import share_out
from edge_align.runtime.binding import Library
from edge_align.runtime.card import Card
from edge_align.runtime.face import IBUG, IBUG_CUT, Face, read_face, whole_groups
from edge_align.runtime.framing import reframed
from edge_align.runtime.model_file import ModelFile
from edge_align.runtime.pixels import BYTES, FORMAT_TABLES, ImageDescriptor, describe_image, in_place
from edge_align.runtime.settings import Camera, Settings

Box = Sequence[float] | np.ndarray
CBox: TypeAlias = "ctypes.Array[ctypes.c_float]"
c_float4 = ctypes.c_float * 4

_FLOATS, _FORMAT_NAMES = np.dtype(np.float32), tuple(FORMAT_TABLES)
_FEWEST_PER_THREAD = 16


class Aligner(ABC):
    """One aligner serves any number of threads."""

    def __init__(self, card: Card, checksum: int, subset: Sequence[int]) -> None:
        """`subset` lists the model's landmarks that callers get."""
        self.card, self.landmarks, self.identity = card, len(subset), card.identity(checksum)
        self._ibug = card.scheme in (IBUG, IBUG_CUT)
        self.groups = whole_groups(subset) if self._ibug else {}

    def align(
        self, image: np.ndarray, box: Box, pixel_format: str | None = None, framing: str | None = None
    ) -> np.ndarray:
        """The face's landmarks as float32 (x, y) rows; (0, 0) is the centre of the top-left pixel.

        `image` is uint16 grey, or uint8: grey, BGR or BGRA unless `pixel_format` names another. `box` is (left, top,
        width, height), framed as our detector or Viola-Jones frames a face, unless `framing` names another way.
        """
        return self._align(describe_image(image, pixel_format), _as_c_box(box, framing))

    def align_batch(
        self,
        images: np.ndarray | Sequence[np.ndarray],
        boxes: Sequence[Box] | np.ndarray,
        pixel_format: str | None = None,
        framing: str | None = None,
    ) -> np.ndarray:
        """`align` for each box, on every core, as (boxes, landmarks, 2). Give one image, or a list with one a box."""
        listed, boxes = isinstance(images, list | tuple), boxes if isinstance(boxes, np.ndarray) else list(boxes)
        if listed and len(images) != len(boxes):
            raise EdgeAlignError(f"there are {len(images)} images for {len(boxes)} boxes. Give one, or one a box.")
        given: Any = images if listed else [images]
        descriptors = [describe_image(image, pixel_format) for image in given] * (1 if listed else len(boxes))
        corners, points = _as_box_array(boxes, framing), np.empty((len(boxes), self.landmarks, 2), np.float32)
        share_out(lambda at: self._align_some(descriptors[at], corners[at], points[at]), len(boxes), _FEWEST_PER_THREAD)
        return points

    def _align_some(self, descriptors: list[ImageDescriptor], boxes: np.ndarray, points: np.ndarray) -> None:
        for index, (pixels, box) in enumerate(zip(descriptors, boxes.tolist(), strict=True)):
            points[index] = self._align(pixels, c_float4(*box))

    def measure(
        self,
        image: np.ndarray,
        box: Box,
        pixel_format: str | None = None,
        framing: str | None = None,
        *,
        rotation: int = 0,
        camera: Camera | None = None,
        eyes: bool | PathLike = False,
    ) -> Face:
        """The same landmarks, with their confidence, the head's pose and the rest of a `Face`.

        With `eyes`, as in `find_faces`, the eye network refines the lids and gives the irises, closure and gaze.
        """
        from edge_align.runtime.loading import load_eyes

        pixels, settings = describe_image(image, pixel_format), Settings(rotation=rotation, camera=camera)
        return self.measure_in(pixels, _as_c_box(box, framing, rotation), settings, 0, load_eyes(eyes, self))

    @property
    @abstractmethod
    def library(self) -> Library: ...

    @abstractmethod
    def _align(self, pixels: ImageDescriptor, box: CBox) -> np.ndarray: ...

    @abstractmethod
    def measure_in(
        self, pixels: ImageDescriptor, box: CBox, settings: Settings, number: int, eyes: ModelFile | None
    ) -> Face:
        """`measure` for arguments that are already converted. `number` becomes the face's id."""

    def _error(self, status: int, pixels: ImageDescriptor, box: CBox) -> EdgeAlignError:
        about_box = f"box ({', '.join(f'{each:g}' for each in box)}) in " if status != Status.BAD_IMAGE else ""
        return EdgeAlignError(f"{about_box}a {pixels.width} x {pixels.height} image: {MESSAGES[Status(status)]}.")

    def __repr__(self) -> str:
        return f"<Aligner {self.card.name!r}: {self.card.kind}, {self.landmarks} landmarks>"


def _as_c_box(box: Box, framing: str | None, rotation: int = 0) -> CBox:
    try:
        left, top, width, height = box.tolist() if isinstance(box, np.ndarray) else box
        corners = c_float4(left, top, width, height)
    except (TypeError, ValueError, OverflowError):
        raise EdgeAlignError(f"the box must be 4 numbers (left, top, width, height), not {box!r}.") from None
    return corners if framing is None else c_float4(*reframed(list(corners), framing, rotation))


def _as_box_array(boxes: Sequence[Box] | np.ndarray, framing: str | None) -> np.ndarray:
    with suppress(TypeError, ValueError):
        if framing is None and (table := np.array(boxes, np.float32, order="C")).shape[1:] == (4,):
            return table
    return np.array([list(_as_c_box(box, framing)) for box in boxes], np.float32).reshape(-1, 4)


class KernelAligner(Aligner):
    """A model that runs on our kernels."""

    def __init__(self, file: ModelFile) -> None:
        subset = np.frombuffer(file.section(Tag.SUBSET), "<u2", len(file.section(Tag.SUBSET)) // 2).tolist()
        super().__init__(file.card, file.checksum, subset or range(file.landmarks))
        self.file, self.workspace_size = file, file.workspace_size
        self._built_in, self._shape = file.library.align_for_python, (self.landmarks, 2)

    def __reduce__(self) -> tuple[Any, ...]:
        return KernelAligner, (self.file,)

    @property
    def library(self) -> Library:
        return self.file.library

    def align(
        self, image: np.ndarray, box: Box, pixel_format: str | None = None, framing: str | None = None
    ) -> np.ndarray:
        # What the built-in declines takes the general path, which copies the image or raises the error.
        plain = type(image) is np.ndarray and image.dtype is BYTES and pixel_format in _FORMAT_NAMES
        if plain and self._built_in:
            file, points = self.file, np.empty(self._shape, _FLOATS)
            corners = box if framing is None else _as_c_box(box, framing)
            workspace = file.borrow_workspace()
            done = self._built_in(image, corners, FORMAT_TABLES[pixel_format], file.handle, workspace, points)
            file.idle_workspaces.append(workspace)
            if done:
                return points
        return super().align(image, box, pixel_format, framing)

    def _align(self, pixels: ImageDescriptor, box: CBox) -> np.ndarray:
        file, points = self.file, np.empty(self._shape, _FLOATS)
        workspace = file.borrow_workspace()
        status = file.library.ea_align(
            file.handle, *pixels[1:], box, workspace, self.workspace_size, in_place(points), self.landmarks
        )
        file.idle_workspaces.append(workspace)
        if status:
            raise self._error(status, pixels, box)
        return points

    def _align_some(self, descriptors: list[ImageDescriptor], boxes: np.ndarray, points: np.ndarray) -> None:
        """In one call, as threads that took the GIL for each face would spend their time waiting for it."""
        file, done = self.file, 0
        if descriptors and hasattr(file.library, "ea_align_batch"):
            images, first = np.empty((len(descriptors), 5), np.int64), descriptors[0]
            images[:] = first[1:] if first is descriptors[-1] else [pixels[1:] for pixels in descriptors]
            workspace = file.borrow_workspace()
            tables = in_place(images), in_place(boxes), len(descriptors)
            done = file.library.ea_align_batch(file.handle, *tables, workspace, in_place(points))
            file.idle_workspaces.append(workspace)
        super()._align_some(descriptors[done:], boxes[done:], points[done:])

    def measure_in(
        self, pixels: ImageDescriptor, box: CBox, settings: Settings, number: int, eyes: ModelFile | None
    ) -> Face:
        file, points, face = self.file, np.empty((self.landmarks, 2), np.float32), records.Face()
        lender = eyes if eyes and eyes.workspace_size > file.workspace_size else file
        workspace = lender.borrow_workspace()
        outputs = workspace, lender.workspace_size, points.ctypes.data, self.landmarks, face
        status = file.library.ea_measure(file.with_eyes(eyes), *pixels[1:], box, settings.record, *outputs)
        lender.idle_workspaces.append(workspace)
        if status:
            raise self._error(status, pixels, box)
        return read_face(face, number, points, self.groups, file.library, tuple(box))
