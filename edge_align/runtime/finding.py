"""The face-finding policy that the API and every command share, and `find_faces`, which adds the landmarks."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Protocol

import numpy as np

from edge_align.errors import EdgeAlignError
from edge_align.files import PathLike
from edge_align.runtime.aligner import Aligner, c_float4
from edge_align.runtime.detector import Detection, Detector
from edge_align.runtime.face import Face
from edge_align.runtime.loading import (
    DEFAULT_DETECTOR,
    detector_for,
    file_version,
    load,
    load_aligner,
    load_detector,
    load_eyes,
    model_path,
)
from edge_align.runtime.pixels import ImageDescriptor, describe_image
from edge_align.runtime.settings import Settings

_SMALL_FACE_PIXELS, _SMALL_FACE_SHARE = 24, 1 / 60  # The share is of the image's shorter side.
_MAX_STRICTNESS, WEAK_STRICTNESS = 10, -2.5


class FaceDetector(Protocol):
    def detect_in(self, image: ImageDescriptor, settings: Settings, /) -> list[Detection]: ...


def search(
    detector: FaceDetector, image: ImageDescriptor, settings: Settings, accept_weak: bool = False
) -> list[Detection]:
    """Return the detections, largest first, of the first of these searches that yields any.

    1. A search with `settings`.
    2. Unless `settings` names a smallest face, a search for smaller faces. Its threshold is one logit higher, because
       small windows cause most false positives.
    3. With `accept_weak`, the best detection below the threshold. Most images without a face have one, so this is only
       for callers that verify the box, against a label or by a teacher's uncertainty.
    """
    found = detector.detect_in(image, settings)
    if not found and settings.smallest_face is None:
        smallest = max(_SMALL_FACE_PIXELS, _SMALL_FACE_SHARE * min(image.width, image.height))
        stricter = min(settings.strictness + 1, _MAX_STRICTNESS)
        found = detector.detect_in(image, replace(settings, smallest_face=smallest, strictness=stricter))
    if not found and accept_weak:
        weak = detector.detect_in(image, replace(settings, strictness=WEAK_STRICTNESS))
        found = sorted(weak, key=lambda each: -each.score)[:1]
    return found


def find_faces(
    image: np.ndarray,
    model: PathLike | Aligner | None = None,
    *,
    detector: PathLike | Detector | None = None,
    pixel_format: str | None = None,
    smallest_face: float | None = None,
    region: Sequence[float] | None = None,
    most_faces: int | None = None,
    rotation: int | None = None,
    camera: Sequence[float] | None = None,
    strictness: float = 0.0,
    eyes: bool | PathLike = True,
) -> list[Face]:
    """Return every face in an image, largest first, with ids from 1.

    If the image yields no face, it is searched again for smaller ones. Give `smallest_face` to search only once.
    `eyes=False` skips the eye network, and a file's name replaces it. An adapted model brings its own `detector` and
    `rotation`.
    """
    if most_faces is not None and not (isinstance(most_faces, int) and most_faces > 0):
        raise EdgeAlignError(f"most_faces must be a whole number of 1 or more, not {most_faces!r}.")
    aligner, pixels = load_aligner(cached_model(model)), describe_image(image, pixel_format)  # type: ignore[arg-type]
    rotation = aligner.card.rotation if rotation is None else rotation
    settings = Settings(
        rotation=rotation, smallest_face=smallest_face, strictness=strictness, region=region, camera=camera
    )
    finder = load_detector(cached_model(detector_for(aligner, detector)))  # type: ignore[arg-type]
    boxes = (c_float4(*each.box) for each in search(finder, pixels, settings)[:most_faces])
    network = load_eyes(eyes, aligner, finder)
    return [aligner.measure_in(pixels, box, settings, number, network) for number, box in enumerate(boxes, 1)]


def cached_model(model: PathLike | Aligner | Detector | None) -> Aligner | Detector:
    """Load a model, or reuse the one that an earlier call loaded. A file that has changed is read again."""
    if isinstance(model, Aligner | Detector):
        return model
    if model is None or model == DEFAULT_DETECTOR:
        return _load_once(None if model is None else DEFAULT_DETECTOR, ())
    return _load_once(os.fspath(model), file_version(model_path(model)))


@lru_cache(8)
def _load_once(model: str | None, version: tuple[int, ...]) -> Aligner | Detector:
    return load(model)
