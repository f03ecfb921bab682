"""Face landmarks for small computers, adapted to your own camera."""

from typing import TYPE_CHECKING

from edge_align.errors import EdgeAlignError
from edge_align.runtime.aligner import Aligner
from edge_align.runtime.detector import Detector
from edge_align.runtime.face import Face
from edge_align.runtime.finding import find_faces
from edge_align.runtime.loading import load
from edge_align.runtime.settings import Camera
from edge_align.runtime.tracker import Tracker

__version__ = "0.3.0"
__all__ = ["Aligner", "Camera", "Detector", "EdgeAlignError", "Face", "Tracker", "distill", "find_faces", "load"]

if TYPE_CHECKING:
    from edge_align.adaptation.distillation import distill
else:  # A type checker that saw this would accept any misspelt name.

    def __getattr__(name: str) -> object:
        """The trainer loads on use, so that a camera app never pays for it."""
        if name == "distill":
            from edge_align.adaptation.distillation import distill

            return distill
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
