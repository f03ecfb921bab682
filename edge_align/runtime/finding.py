"""`find_faces`: the detector and a landmark model, for one picture."""

import os
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from edge_align.errors import EdgeAlignError
from edge_align.files import PathLike
from edge_align.runtime.aligner import Aligner, c_float4
from edge_align.runtime.detector import Detector
from edge_align.runtime.face import Face
from edge_align.runtime.loading import DEFAULT_DETECTOR, load, load_aligner, load_detector, model_path
from edge_align.runtime.pixels import describe_image
from edge_align.runtime.settings import Settings


def find_faces(
    image: np.ndarray,
    model: PathLike | Aligner | None = None,
    *,
    detector: PathLike | Detector = DEFAULT_DETECTOR,
    pixel_format: str | None = None,
    smallest_face: float | None = None,
    region: Sequence[float] | None = None,
    most_faces: int | None = None,
    rotation: int = 0,
    camera: Sequence[float] | None = None,
    strictness: float = 0.0,
) -> list[Face]:
    """Every face in the picture, largest first, with ids from 1."""
    if most_faces is not None and not (isinstance(most_faces, int) and most_faces > 0):
        raise EdgeAlignError(f"most_faces must be a whole number of 1 or more, not {most_faces!r}.")
    settings = Settings(
        rotation=rotation, smallest_face=smallest_face, strictness=strictness, region=region, camera=camera
    )
    aligner, pixels = load_aligner(cached_model(model)), describe_image(image, pixel_format)  # type: ignore[arg-type]
    found = load_detector(cached_model(detector)).detect_in(pixels, settings)[:most_faces]  # type: ignore[arg-type]
    return [aligner.measure_in(pixels, c_float4(*each.box), settings, number) for number, each in enumerate(found, 1)]


def cached_model(model: PathLike | Aligner | Detector | None) -> Aligner | Detector:
    """So that a call for each picture does not read the model each time. A file that has changed is read anew."""
    if isinstance(model, Aligner | Detector):
        return model
    if model is None or model == DEFAULT_DETECTOR:
        return _opened(None if model is None else DEFAULT_DETECTOR, ())
    about = model_path(model).stat()
    return _opened(os.fspath(model), (about.st_dev, about.st_ino, about.st_mtime_ns, about.st_size))


@lru_cache(8)
def _opened(model: str | None, version: tuple[int, ...]) -> Aligner | Detector:
    return load(model)
