"""Augmented samples of labelled faces, for every landmark model."""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from edge_align.data.schemes import IBUG_68, Scheme
from edge_align.kernels.layout import BOX_WIDTH
from edge_align.parallel import over_slices
from edge_align.runtime.frames import as_complex, as_points, box_frame
from edge_align.training.augmentation.accessories import Accessories, draw_glasses, draw_mask
from edge_align.training.augmentation.geometric import (
    Geometric,
    Warps,
    crop_tightly,
    mirror_where,
    random_frames,
    square_grid,
)
from edge_align.training.augmentation.photometric import Photometric, random_effects, random_gains, under_occluders
from edge_align.training.augmentation.pixel_loops import augment
from edge_align.training.augmentation.sensors import Sensors, as_infrared, as_thermal, in_low_light, random_tones
from edge_align.training.examples import Example, downscale
from edge_align.training.shape_model import with_imputed_points

_BATCH = 256
_SOURCE_PIXELS_PER_PIXEL = 1.6  # One bilinear sample then blurs as much as the kernels' crop does.


@dataclass(frozen=True)
class Augmentation:
    geometric: Geometric
    photometric: Photometric
    nearest: bool = False  # Bilinear sampling is the more exact, but removes some of the camera's noise.
    accessories: Accessories = field(default_factory=Accessories)
    sensors: Sensors = field(default_factory=Sensors)

    def scaled(self, factor: float) -> "Augmentation":
        """Return settings in which each effect is `factor` times as common. The frames' usual jitter stays."""

        def scale(settings: Any, names: str = "") -> Any:
            return replace(
                settings, **{each: factor * getattr(settings, each) for each in names.split() or vars(settings)}
            )

        geometric = scale(self.geometric, "wide warped cropped stretch")
        photometric = scale(self.photometric, "occluded unevenly_lit shadowed blurred noisy")
        return Augmentation(geometric, photometric, self.nearest, scale(self.accessories), scale(self.sensors))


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
    points: np.ndarray  # float32 (count, landmarks, 2), in each sample's frame. A missing point is NaN.
    lost: np.ndarray  # bool (count,): whether the sample shows no upright face.
    visibility: np.ndarray  # float32 (count, landmarks): 1 in view, 0 occluded or turned away, NaN unknown.
    imputed_points: np.ndarray  # `points`, with the shape model's estimate for each missing one.


class FaceSampler:
    """Draws augmented samples of `examples`. `mean` is the complex mean shape, which frames the tracked ones."""

    def __init__(self, examples: Sequence[Example], scheme: Scheme, mean: np.ndarray, crop: CropFormat) -> None:
        self.scheme, self._mean, self._crop = scheme, mean, crop
        # An example that is repeated to raise its weight is prepared only once.
        distinct = {id(example): example for example in examples}
        rows = {key: row for row, key in enumerate(distinct)}
        self._rows = np.array([rows[id(example)] for example in examples])
        self._sources, frames, points = [], [], []
        for example in with_imputed_points([*distinct.values()], scheme):
            source, scale = downscale(example.patch, crop.box_side / example.box[2])
            centre, x_axis = crop.frame_of(example.box.tolist())
            self._sources.append(source)
            frames.append([centre.real + 0.5, centre.imag + 0.5, x_axis.real, *scale])
            points.append((as_complex(example.points) - centre) / x_axis)
        self._frames, self._points = np.array(frames, np.float32), np.array(points, np.complex64)
        self._missing = np.array([np.isnan(each.points).any(1) for each in distinct.values()])
        unknown = np.full(len(mean), np.nan)
        known = [unknown if each.visibility is None else each.visibility for each in distinct.values()]
        self._visibility = np.array(known, np.float32)

    def draw(self, how: Augmentation, count: int, seed: Sequence[int], chosen: np.ndarray | None = None) -> FaceBatch:
        """Sample the examples with the (count,) indices `chosen`, or random ones. The seed decides the result."""
        pixels: np.ndarray = np.empty((count, self._crop.side, self._crop.side), self._crop.dtype)
        points = np.empty((count, len(self._mean), 2), np.float32)
        batch = FaceBatch(pixels, points, np.empty(count, bool), np.empty(points.shape[:2], np.float32), points.copy())

        def draw_part(part: slice) -> None:
            random = np.random.default_rng([*seed, part.start])
            rows = random.choice(self._rows, part.stop - part.start) if chosen is None else self._rows[chosen[part]]
            self._fill(FaceBatch(*(each[part] for each in batch)), rows, how, random)

        if count <= _BATCH:
            draw_part(slice(0, count))
        else:
            over_slices(draw_part, count, _BATCH)
        return batch

    def _fill(self, batch: FaceBatch, rows: np.ndarray, how: Augmentation, random: np.random.Generator) -> None:
        count, side = len(rows), self._crop.side
        mirrored = (random.random(count) < 0.5) & (self.scheme.mirror is not None)
        maps, batch.imputed_points[:], batch.lost[:] = self._geometry(rows, mirrored, how.geometric, random)
        own = np.arange(len(self._mean))
        labels = rows[:, None], np.where(mirrored[:, None], self.scheme.mirror or own, own)
        batch.points[:] = np.where(self._missing[labels][..., None], np.nan, batch.imputed_points)
        batch.visibility[:] = self._visibility[labels]
        gains = random_gains(count, self._crop.nodes, how.photometric, random)
        effects = random_effects(count, side, how.photometric, random)

        sources, cropped = [self._sources[row] for row in rows], random.random(count) < how.geometric.cropped
        effects["reflected"] = random.random(count) < how.geometric.reflected / (1 + cropped)
        for index, points in zip(
            np.flatnonzero(cropped), self._in_source(rows[cropped], self._points[rows[cropped]]), strict=True
        ):
            sources[index], corner = crop_tightly(sources[index], points, random)
            maps[index] -= corner

        shapes = as_complex(batch.imputed_points) / self._crop.context
        in_pixels, has_parts = (shapes + 1 + 1j) * side / 2 - (0.5 + 0.5j), self.scheme.name == IBUG_68.name
        tones, inverted, infrared, thermal, dark = _exclusive(astuple(how.sensors), count, random)
        effects["noise"][dark | thermal & has_parts] *= 0.25  # Full noise would leave nothing of such faint faces.
        masked = random.random(count) < how.accessories.masks
        sunglasses, glasses = _exclusive((how.accessories.sunglasses, how.accessories.glasses), count, random)
        # Glass is opaque to a thermal camera.
        sunglasses |= thermal & (random.random(count) < 0.25)

        def paint(index: int, image: np.ndarray) -> None:
            shape, visibility = in_pixels[index], batch.visibility[index]
            if infrared[index]:
                as_infrared(image, shape, visibility, random)
            if thermal[index]:
                as_thermal(image, shape, random)
            if masked[index]:
                visibility[draw_mask(image, shape, random)] = 0
            if sunglasses[index] or glasses[index]:
                visibility[draw_glasses(image, shape, sunglasses[index] or thermal[index], random)] = 0

        augment(sources, maps, gains, effects, batch.pixels, how.nearest, paint if has_parts else None)
        batch.visibility[under_occluders(effects, shapes)] = 0
        batch.pixels[inverted] = 255 - batch.pixels[inverted]
        for change, chosen in ((random_tones, tones), (in_low_light, dark)):
            for index in np.flatnonzero(chosen):
                batch.pixels[index] = change(batch.pixels[index].astype(np.float32, copy=False), random)

    def _in_source(self, rows: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Map complex (count, n) points in their boxes' frames to (count, n, 2) pixels of the source images."""
        origin, half_width, scale = np.split(self._frames[rows, None], [2, 3], 2)
        return (as_points(points) * half_width + origin) * scale - 0.5

    def _geometry(
        self, rows: np.ndarray, mirrored: np.ndarray, settings: Geometric, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return where each sample's grid lies in its source image, its points, and whether it is lost."""
        count, points = len(rows), self._points[rows]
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
        return self._in_source(rows, mirror_where(mirrored, grid)), as_points(points), lost


def _exclusive(shares: Sequence[float], count: int, random: np.random.Generator) -> np.ndarray:
    """Return a (count,) mask for each share. No sample is in two of them."""
    return np.searchsorted(np.cumsum(shares), random.random(count), "right") == np.arange(len(shares))[:, None]
