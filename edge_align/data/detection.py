"""Where a picture's boxes come from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from edge_align.data.viola_jones import SEARCH_SIDE, detect_faces
from edge_align.files import PathLike
from edge_align.runtime.detector import Detector
from edge_align.runtime.finding import cached_model
from edge_align.runtime.loading import DEFAULT_DETECTOR, load_detector

VIOLA_JONES = "viola-jones"
HOPEFUL = -2.5  # The strictness for a picture in which no face was found, where a teacher will check the find.
_SMALL_FACE, _SMALLEST_SHARE = 24, 1 / 60


@dataclass(frozen=True)
class Finder:
    detector: PathLike = DEFAULT_DETECTOR
    smallest_face: float | None = None
    framing: str = "ours"  # Of the boxes that are given.

    @cached_property
    def model(self) -> Detector | None:
        """None for Viola-Jones."""
        return None if self.detector == VIOLA_JONES else load_detector(cached_model(self.detector))  # type: ignore[arg-type]

    @property
    def terms(self) -> tuple[str, ...]:
        """Those that pass to a model which learns from its boxes."""
        return self.model.card.terms if self.model else ()

    @property
    def choices(self) -> list[str]:
        """What sets its finds apart from the default's."""
        own = [] if self.detector == DEFAULT_DETECTOR else [self.model.identity if self.model else VIOLA_JONES]
        return own + ([f"from {self.smallest_face:g} pixels"] if self.smallest_face else [])

    def find(self, image: np.ndarray, sure: bool = False, search_side: int = SEARCH_SIDE) -> list[np.ndarray]:
        """Boxes, largest first. Failing any, it tries smaller faces and, unless it must be `sure`, weaker finds."""
        if self.model is None:
            return [box for box in detect_faces(image, sure, search_side) if box[2] >= (self.smallest_face or 0)]
        found = self.model.detect(image, smallest_face=self.smallest_face)
        if not found and self.smallest_face is None:
            # Small windows are where false finds come from.
            small = max(_SMALL_FACE, _SMALLEST_SHARE * min(image.shape[:2]))
            found = self.model.detect(image, smallest_face=small, strictness=1)
        if not found and not sure:
            weak = self.model.detect(image, smallest_face=self.smallest_face, strictness=HOPEFUL)
            found = sorted(weak, key=lambda each: -each.score)[:1]
        return [np.array(each.box) for each in found]


DEFAULT_FINDER = Finder()
