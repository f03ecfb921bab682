"""Points and boxes of a picture that is on its side or upside down, as they lie once it is set upright."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from edge_align.data.faces import Label
from edge_align.data.video.frame import upright
from edge_align.evaluation.scoring import Predictor
from edge_align.runtime.frames import as_complex, as_points


@dataclass(frozen=True)
class Upright:
    """Maps between a picture's own pixels and those of the picture rotated clockwise by `rotation` degrees."""

    rotation: int
    shape: tuple[int, ...]

    @property
    def x_axis(self) -> complex:
        return 1j ** (self.rotation // 90)

    @property
    def _origin(self) -> complex:
        corner = complex(self.shape[1] - 1, self.shape[0] - 1) * self.x_axis
        return complex(max(-corner.real, 0), max(-corner.imag, 0))

    def points(self, points: np.ndarray) -> np.ndarray:
        return as_points(as_complex(points) * self.x_axis + self._origin) if self.rotation else points

    def box(self, box: np.ndarray) -> np.ndarray:
        return _mapped_box(self.points, box) if self.rotation else box

    def points_box(self, label: Label) -> np.ndarray:
        """Return the upright box around a label's points."""
        return Label(self.points(label.points)).points_box

    def boxed(self, label: Label) -> Label:
        """Give a label that has no box the one that frames its face when upright."""
        if label.box is not None or not self.rotation:
            return label
        return replace(label, box=_mapped_box(self.back, self.points_box(label)))

    def back(self, points: np.ndarray) -> np.ndarray:
        return as_points((as_complex(points) - self._origin) / self.x_axis) if self.rotation else points


def _mapped_box(mapping: Callable[[np.ndarray], np.ndarray], box: np.ndarray) -> np.ndarray:
    corners = mapping(np.array([box[:2], box[:2] + box[2:]]))
    return np.r_[corners.min(0), np.ptp(corners, axis=0)]


def on_upright(predict: Predictor, rotation: int) -> Predictor:
    """Wrap a model, which needs upright faces, so that it takes and gives a picture's own coordinates."""

    def rotated(image: np.ndarray, box: np.ndarray) -> np.ndarray:
        view = Upright(rotation, image.shape)
        return view.back(predict(upright(image, rotation), view.box(box)))

    return rotated
