"""What `load("detector")` returns: a model that finds the boxes of faces."""

import ctypes
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edge_align.errors import EdgeAlignError
from edge_align.kernels.records import ScoredBox
from edge_align.kernels.types import floats
from edge_align.runtime.model_file import ModelFile
from edge_align.runtime.pixels import ImageDescriptor, describe_image
from edge_align.runtime.settings import Settings

MOST_DETECTIONS = 1024


class Detection(NamedTuple):
    box: tuple[float, float, float, float]  # Left, top, width, height.
    score: float  # Over a half, unless the strictness is lowered.


class Detector:
    """One detector serves any number of threads."""

    def __init__(self, file: ModelFile) -> None:
        self.file, self.card, self.identity = file, file.card, file.card.identity(file.checksum)

    def detect(
        self,
        image: np.ndarray,
        pixel_format: str | None = None,
        *,
        smallest_face: float | None = None,
        region: Sequence[float] | None = None,
        rotation: int = 0,
        strictness: float = 0.0,
    ) -> list[Detection]:
        """Largest first."""
        settings = Settings(smallest_face=smallest_face, region=region, rotation=rotation, strictness=strictness)
        return self.detect_in(describe_image(image, pixel_format), settings)

    def detect_in(self, pixels: ImageDescriptor, settings: Settings) -> list[Detection]:
        file, found, count = self.file, (ScoredBox * MOST_DETECTIONS)(), (ctypes.c_uint32 * 1)()
        workspace = file.borrow_workspace()
        outputs = workspace, file.workspace_size, found, MOST_DETECTIONS, count
        status = file.library.ea_detect(file.handle, *pixels[1:], settings.record, *outputs)
        file.idle_workspaces.append(workspace)
        if status:
            raise EdgeAlignError(f"a {pixels.width} x {pixels.height} image: {file.library.message(status)}.")
        detections = [Detection(floats(each.box), each.score) for each in found[: count[0]]]
        return sorted(detections, key=lambda each: -each.box[2])

    def __repr__(self) -> str:
        return f"<Detector {self.card.name!r}>"
