"""Pictures with their faces' boxes, as the detector's trainer holds them, and crops of any part of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from edge_align.data.images import to_grey
from edge_align.kernels.layout import CENTRE_DOWN
from edge_align.runtime.frames import as_complex, as_points
from edge_align.training.augmentation.geometric import mirror_where, square_grid
from edge_align.training.augmentation.pixel_loops import augment
from edge_align.training.examples import downscale

_LONGEST_SIDE, _USEFUL_FACE, _COARSEST_LEVEL = 640, 56, 4
PIVOT = 1j * (CENTRE_DOWN - 0.5)  # From a box's centre to that of its face's frame, about which the face rolls.


@dataclass(frozen=True)
class Scene:
    image: np.ndarray  # uint8, grey.
    centres: np.ndarray  # Of the faces' boxes, complex.
    sizes: np.ndarray
    complete: bool  # Whether all else in it is known not to be a face.
    shape: np.ndarray | None = None  # The complex points of a close-up's only face. A missing one is NaN.
    tracked: tuple[complex, complex] | None = None  # The centre and x axis of the box in which the tracker checks it.


def make_scene(
    image: np.ndarray, boxes: Sequence[np.ndarray], complete: bool, points: np.ndarray | None = None
) -> Scene:
    table = np.reshape(boxes, (-1, 4))
    factor = _LONGEST_SIDE / max(image.shape[:2]) if complete else _USEFUL_FACE / table[:, 2].min()
    grey, scale = downscale(to_grey(image), factor)
    centres = as_complex((table[:, :2] + table[:, 2:] / 2 + 0.5) * scale - 0.5)
    shape = None if points is None else as_complex((points + 0.5) * scale - 0.5)
    return Scene(grey, centres, table[:, 2:].mean(1) * scale[0], complete, shape)


class Crops(NamedTuple):
    """A crop's pixel z, counted from its centre, shows its scene at `centre + step * z`, with x negated if mirrored.

    Each field is (crops,), and the methods map complex (crops, n) points.
    """

    scenes: np.ndarray
    centres: np.ndarray
    steps: np.ndarray
    mirrored: np.ndarray

    def to_scene(self, points: np.ndarray) -> np.ndarray:
        return self.centres[:, None] + self.steps[:, None] * mirror_where(self.mirrored, points)

    def from_scene(self, points: np.ndarray) -> np.ndarray:
        return mirror_where(self.mirrored, (points - self.centres[:, None]) / self.steps[:, None])


class ScenePyramids:
    """An image pyramid of each scene, so that one bilinear sample a pixel averages about as the kernels' crop does."""

    def __init__(self, scenes: Sequence[Scene]) -> None:
        self.scenes, self._pyramids = scenes, [[scene.image] for scene in scenes]
        for pyramid in self._pyramids:
            for _ in range(_COARSEST_LEVEL):
                height, width = pyramid[-1].shape
                even = cv2.copyMakeBorder(pyramid[-1], 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
                pyramid.append(cv2.resize(even, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))

    def faces_in(self, crops: Crops) -> tuple[np.ndarray, np.ndarray]:
        """Return the faces' (crops, most faces) centres and sizes in each crop's pixels. Sizes of 0 pad the rows."""
        scenes = [self.scenes[index] for index in crops.scenes]
        shape = (len(scenes), max([1, *(len(scene.sizes) for scene in scenes)]))
        centres, sizes = np.zeros(shape, complex), np.zeros(shape)
        for row, scene in enumerate(scenes):
            centres[row, : len(scene.sizes)], sizes[row, : len(scene.sizes)] = scene.centres, scene.sizes
        in_crop = sizes / abs(crops.steps)[:, None]
        return crops.from_scene(centres + PIVOT * sizes) - PIVOT * in_crop, in_crop

    def crop(self, crops: Crops, side: int, gains: np.ndarray, effects: np.ndarray, stretch: np.ndarray) -> np.ndarray:
        """Return float32 (crops, side, side) pixels. `stretch` is small, so the targets can leave it out."""
        grid = square_grid(side / 2, gains.shape[1])
        levels = np.log2(abs(crops.steps) / 0.95).astype(int).clip(0, _COARSEST_LEVEL)
        maps = (as_points(crops.to_scene(grid + stretch * grid.conj())) + 0.5) / 2.0 ** levels[:, None, None] - 0.5
        sources = [self._pyramids[scene][level] for scene, level in zip(crops.scenes, levels, strict=True)]
        augment(sources, maps, gains, effects, pixels := np.empty((len(maps), side, side), np.float32))
        return pixels
