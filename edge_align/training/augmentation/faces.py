"""Augmented samples of labelled faces, for every landmark model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edge_align.data.schemes import Scheme
from edge_align.kernels.layout import BOX_WIDTH
from edge_align.parallel import over_slices
from edge_align.runtime.frames import as_complex, as_points, box_frame
from edge_align.training.augmentation.geometric import Geometric, Warps, mirror_where, random_frames, square_grid
from edge_align.training.augmentation.photometric import Photometric, random_effects, random_gains
from edge_align.training.augmentation.pixel_loops import augment
from edge_align.training.examples import Example, downscale

_BATCH = 256
_SOURCE_PIXELS_PER_PIXEL = 1.6  # One bilinear sample then blurs as much as the kernels' crop does.


@dataclass(frozen=True)
class Augmentation:
    geometric: Geometric
    photometric: Photometric
    nearest: bool = False  # Bilinear sampling is the more exact, but removes some of the camera's noise.


@dataclass(frozen=True)
class CropFormat:
    """A sample shows the square [-context, context] of its frame as side x side pixels."""

    side: int
    context: float
    dtype: type = np.float32
    nodes: int = 9  # Warps and lighting are smooth, so they are computed on a grid with this many nodes a side.
    frame_of: Callable[[Sequence[float]], tuple[complex, complex]] = box_frame  # It gives a box's upright frame.

    @property
    def box_side(self) -> float:
        """The most source pixels across a face's box that such a crop can use."""
        return _SOURCE_PIXELS_PER_PIXEL * self.side * BOX_WIDTH / (2 * self.context)


class FaceBatch(NamedTuple):
    pixels: np.ndarray  # (count, side, side), grey from 0 to 255.
    points: np.ndarray  # float32 (count, landmarks, 2), in each sample's frame.
    lost: np.ndarray  # bool (count,): whether the sample shows no upright face.


class FaceSampler:
    """Draws augmented samples of `examples`. `mean` is the complex mean shape, which frames the tracked ones."""

    def __init__(self, examples: Sequence[Example], scheme: Scheme, mean: np.ndarray, crop: CropFormat) -> None:
        self.scheme, self._mean, self._crop = scheme, mean, crop
        # An example that is repeated to raise its weight is prepared only once.
        distinct = {id(example): example for example in examples}
        rows = {key: row for row, key in enumerate(distinct)}
        self._rows = np.array([rows[id(example)] for example in examples])
        self._sources, frames, points = [], [], []
        for example in distinct.values():
            source, scale = downscale(example.patch, crop.box_side / example.box[2])
            centre, x_axis = crop.frame_of(example.box.tolist())
            self._sources.append(source)
            frames.append([centre.real + 0.5, centre.imag + 0.5, x_axis.real, *scale])
            points.append((as_complex(example.points) - centre) / x_axis)
        self._frames, self._points = np.array(frames, np.float32), np.array(points, np.complex64)

    def draw(self, how: Augmentation, count: int, seed: Sequence[int], chosen: np.ndarray | None = None) -> FaceBatch:
        """Sample the examples with the (count,) indices `chosen`, or random ones. The seed decides the result."""
        side, nodes, lost = self._crop.side, self._crop.nodes, np.empty(count, bool)
        pixels: np.ndarray = np.empty((count, side, side), self._crop.dtype)
        points = np.empty((count, len(self._mean), 2), np.float32)

        def draw_part(part: slice) -> None:
            random, size = np.random.default_rng([*seed, part.start]), part.stop - part.start
            rows = random.choice(self._rows, size) if chosen is None else self._rows[chosen[part]]
            maps, points[part], lost[part] = self._geometry(rows, how.geometric, random)
            gains = random_gains(size, nodes, how.photometric, random)
            effects = random_effects(size, side, how.photometric, random)
            augment([self._sources[row] for row in rows], maps, gains, effects, pixels[part], how.nearest)

        if count <= _BATCH:
            draw_part(slice(0, count))
        else:
            over_slices(draw_part, count, _BATCH)
        return FaceBatch(pixels, points, lost)

    def _geometry(
        self, rows: np.ndarray, settings: Geometric, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return where each sample's grid lies in its source image, its points, and whether it is lost."""
        count, points = len(rows), self._points[rows]
        mirrored = (random.random(count) < 0.5) & (self.scheme.mirror is not None)
        if self.scheme.mirror is not None:
            points = np.where(mirrored[:, None], self.scheme.mirrored(points), points)
        warped = slice(0, round(settings.warped * count))
        warps = Warps(points[warped], settings.warp_strength, random)
        points[warped] = warps.forward(points[warped])

        centre, x_axis, lost = random_frames(points, self._mean, settings, random)
        stretch = as_complex(random.normal(0, settings.stretch * 0.7, (count, 1, 2)))
        points = (points - centre) / x_axis
        points = (points - stretch * points.conj()) / (1 - abs(stretch) ** 2)

        # The grid goes through the inverse of each step, in reverse order.
        grid = square_grid(self._crop.context, self._crop.nodes)
        grid = (centre + x_axis * (grid + stretch * grid.conj())).astype(np.complex64)
        grid[warped] = warps.backward(grid[warped])
        origin, half_width, scale = np.split(self._frames[rows, None], [2, 3], 2)
        return (as_points(mirror_where(mirrored, grid)) * half_width + origin) * scale - 0.5, as_points(points), lost
