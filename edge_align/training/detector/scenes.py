"""Pictures with all their faces marked, as the detector's trainer holds them, and views of any part of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from edge_align.data.images import to_grey
from edge_align.runtime.frames import as_complex, as_points
from edge_align.training.networks import painting
from edge_align.training.networks.views import GRID

_LONGEST_SIDE, _USEFUL_FACE, _HALVINGS = 640, 56, 4


@dataclass(frozen=True)
class Scene:
    image: np.ndarray
    centres: np.ndarray  # Of the faces' boxes, complex.
    sizes: np.ndarray
    complete: bool  # Whether all else in it is known not to be a face.


def make_scene(image: np.ndarray, boxes: Sequence[np.ndarray], complete: bool) -> Scene:
    table, size = np.reshape(boxes, (-1, 4)), np.array(image.shape[1::-1])
    wanted = _LONGEST_SIDE / size.max() if complete else _USEFUL_FACE / table[:, 2].min()
    shrunk = np.maximum(np.round(size * min(wanted, 1)), 1).astype(int)
    grey, scale = cv2.resize(to_grey(image), tuple(shrunk.tolist()), interpolation=cv2.INTER_AREA), shrunk / size
    centres = as_complex((table[:, :2] + table[:, 2:] / 2 + 0.5) * scale - 0.5)
    return Scene(grey, centres, table[:, 2:].mean(1) * scale[0], complete)


class Shots(NamedTuple):
    """A view's pixel z, counted from its centre, shows its scene at `centre + step * z`, or with z's x negated."""

    scenes: np.ndarray
    centres: np.ndarray
    steps: np.ndarray
    mirrored: np.ndarray

    def in_scene(self, places: np.ndarray) -> np.ndarray:
        return self.centres[:, None] + self.steps[:, None] * np.where(self.mirrored[:, None], -places.conj(), places)

    def in_view(self, places: np.ndarray) -> np.ndarray:
        turned = (places - self.centres[:, None]) / self.steps[:, None]
        return np.where(self.mirrored[:, None], -turned.conj(), turned)


class SceneBank:
    """Each scene at several sizes, so that one bilinear sample a pixel averages about as the kernels' crop does."""

    def __init__(self, scenes: Sequence[Scene]) -> None:
        self.scenes, images = scenes, []
        for scene in scenes:
            images.append(scene.image)
            for _ in range(_HALVINGS):
                height, width = images[-1].shape
                even = cv2.copyMakeBorder(images[-1], 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
                images.append(cv2.resize(even, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
        self._pixels = np.concatenate([image.ravel() for image in images])
        starts = np.cumsum([0, *(image.size for image in images[:-1])])
        self._patches = np.column_stack([starts, [image.shape for image in images]]).reshape(len(scenes), -1, 3)
        self.extents = self._patches[:, 0, :0:-1]  # Widths and heights.
        self.complete = np.flatnonzero([scene.complete for scene in scenes])
        self.face_scenes = np.repeat(np.arange(len(scenes)), [len(scene.sizes) for scene in scenes])
        self.face_centres = np.concatenate([scene.centres for scene in scenes])
        self.face_sizes = np.concatenate([scene.sizes for scene in scenes])

    def faces_in(self, shots: Shots) -> tuple[np.ndarray, np.ndarray]:
        """Centres and sizes in each view, with sizes of 0 to fill the rows."""
        scenes = [self.scenes[index] for index in shots.scenes]
        shape = (len(scenes), max([1, *(len(scene.sizes) for scene in scenes)]))
        centres, sizes = np.zeros(shape, complex), np.zeros(shape)
        for row, scene in enumerate(scenes):
            centres[row, : len(scene.sizes)], sizes[row, : len(scene.sizes)] = scene.centres, scene.sizes
        return shots.in_view(centres), sizes / abs(shots.steps)[:, None]

    def paint(self, shots: Shots, side: int, light: np.ndarray, faults: np.ndarray, stretch: np.ndarray) -> np.ndarray:
        """`stretch` is complex and small. It barely moves a face's centre, so the marks leave it out."""
        ticks = np.linspace(-side / 2, side / 2, GRID)
        grid = (ticks + 1j * ticks[:, None]).reshape(1, -1)
        halvings = np.log2(abs(shots.steps) / 0.95).astype(int).clip(0, _HALVINGS)
        maps = (as_points(shots.in_scene(grid + stretch * grid.conj())) + 0.5) / 2.0 ** halvings[:, None, None] - 0.5
        levels = np.empty((len(maps), side, side), np.float32)
        patches = self._patches[shots.scenes, halvings]
        painting.paint(self._pixels, patches, maps.reshape(-1, GRID, GRID, 2), light, faults, levels)
        return levels
