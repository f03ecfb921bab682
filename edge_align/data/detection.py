"""The detector options of a command. The search itself is `runtime.finding.search`, as for `find_faces`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from edge_align.data.viola_jones import SEARCH_SIDE, ViolaJones
from edge_align.errors import EdgeAlignError
from edge_align.files import PathLike
from edge_align.runtime.detector import Detector
from edge_align.runtime.finding import cached_model, search
from edge_align.runtime.loading import DEFAULT_DETECTOR, load_detector
from edge_align.runtime.pixels import describe_image
from edge_align.runtime.settings import Settings

VIOLA_JONES = "viola-jones"


@dataclass(frozen=True)
class Finder:
    detector: PathLike | Detector = DEFAULT_DETECTOR
    smallest_face: float | None = None
    framing: str = "ours"  # The convention of the boxes that the user gives.
    rotation: int = 0  # What sets the pictures upright. Boxes stay in the pictures' own pixels.

    def __post_init__(self) -> None:
        Settings(rotation=self.rotation)  # It refuses any but a multiple of 90 degrees.
        if self.rotation and self.detector == VIOLA_JONES:
            raise EdgeAlignError("Viola-Jones finds only upright faces. Use another --detector, or --rotate 0.")

    @cached_property
    def model(self) -> Detector | None:
        """The loaded detector, or None for Viola-Jones."""
        return None if self.detector == VIOLA_JONES else load_detector(cached_model(self.detector))  # type: ignore[arg-type]

    @property
    def terms(self) -> tuple[str, ...]:
        """The licence terms that a model inherits if it is trained on this detector's boxes."""
        return self.model.card.terms if self.model else ()

    @property
    def choices(self) -> list[str]:
        """The options that differ from the defaults, as the label journal records them."""
        own = [] if self.detector == DEFAULT_DETECTOR else [self.model.identity if self.model else VIOLA_JONES]
        own += [f"rotated by {self.rotation}"] if self.rotation else []
        return own + ([f"from {self.smallest_face:g} pixels"] if self.smallest_face else [])

    def find(self, image: np.ndarray, accept_weak: bool = True, search_side: int = SEARCH_SIDE) -> list[np.ndarray]:
        """Return the boxes in a grey or BGR image, largest first. Only Viola-Jones uses `search_side`."""
        detector = self.model or ViolaJones(search_side)
        settings = Settings(smallest_face=self.smallest_face, rotation=self.rotation)
        return [np.array(each.box) for each in search(detector, describe_image(image, None), settings, accept_weak)]


DEFAULT_FINDER = Finder()
