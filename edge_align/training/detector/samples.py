"""Augmented samples for the detector: tiles for the proposal network, and close crops for the refinement network."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from edge_align.kernels.layout import (
    CELL_STRIDE,
    LOG_OFFSET,
    REFINEMENT_FACE_SIZE,
    REFINEMENT_SIDE,
    TILE_ANCHOR_SIZE,
    TILE_SIDE,
)
from edge_align.runtime.frames import as_complex, as_points
from edge_align.training.augmentation.photometric import EFFECTS, Photometric, random_effects, random_gains
from edge_align.training.detector import targets
from edge_align.training.detector.scenes import PIVOT, Crops, Scene, ScenePyramids
from edge_align.training.detector.targets import CELL_CENTRES, IGNORED, MOST_ROLL, NEGATIVE, POSITIVE

_GRID_NODES = 9


class DetectorBatch(NamedTuple):
    pixels: np.ndarray  # float32 (count, side, side), after the detector's tone curve.
    boxes: np.ndarray  # (count, cells, 3): the face's x and y from the cell's centre, and its log size, in anchors.
    labels: np.ndarray  # (count, cells): POSITIVE, NEGATIVE or IGNORED.


class Regions(NamedTuple):
    """Rotated squares in the scenes, such as faces or hard negatives. Each field is (regions,)."""

    scenes: np.ndarray
    centres: np.ndarray
    x_axes: np.ndarray  # Complex, and as long as the square's side.

    @classmethod
    def join(cls, parts: Iterable["Regions"]) -> "Regions":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, which: np.ndarray) -> "Regions":
        return Regions(*(each[which] for each in self))

    def where(self, mask: np.ndarray, others: "Regions") -> "Regions":
        return Regions(*(np.where(mask, *pair) for pair in zip(self, others, strict=True)))


class SceneSampler:
    """Draws batches from `scenes`, of which at least one must be complete. The seed decides each batch."""

    def __init__(self, scenes: Sequence[Scene], photometric: Photometric) -> None:
        self._pyramids, self._photometric = ScenePyramids(scenes), photometric
        self._extents = np.array([scene.image.shape[::-1] for scene in scenes])
        self._complete = np.flatnonzero([scene.complete for scene in scenes])
        self.faces = Regions.join(
            Regions(np.full(len(scene.sizes), index), scene.centres, scene.sizes.astype(complex))
            for index, scene in enumerate(scenes)
        )
        self.faces = self.faces.take(abs(self.faces.x_axes) >= targets.LEAST_FACE)
        self._faces_of_complete = np.flatnonzero(np.isin(self.faces.scenes, self._complete))
        # Whole photos have the hardest faces, in their true surroundings, so theirs make about a quarter of the draws.
        repeats = np.clip(len(self.faces.scenes) // (3 * len(self._faces_of_complete) + 1), 1, 8)
        self._drawn = np.r_[: len(self.faces.scenes), self._faces_of_complete.repeat(repeats)]
        self._tracked = np.array([scene.tracked or (0, 0) for scene in scenes], complex)

    def tiles(self, count: int, seed: Sequence[int]) -> DetectorBatch:
        """Half the tiles have a piece of another picture pasted in. Some pieces hold no face, so edges are no clue."""
        random, half = np.random.default_rng(seed), count // 2
        batch, regions = self._plain_tiles(count, random)[0], self._anywhere(half, random)
        if len(self.faces.scenes):
            faces = self._rolled(random.choice(self._drawn, half), random)
            regions = faces.where(np.arange(half) % 5 > 0, regions)
        pieces, crops, spots = self._tiles_around(regions, random)
        reach = abs(regions.x_axes / crops.steps)[:, None] * random.uniform(0.6, 1.5, (half, 2))
        ticks, middles = np.arange(TILE_SIDE) - (TILE_SIDE - 1) / 2, as_points(spots)
        across, down = (abs(ticks - middles[:, axis, None]) < reach[:, axis, None] for axis in range(2))
        alpha = self._windows(regions, crops, TILE_SIDE, random) * (down[:, :, None] & across[:, None])
        batch.pixels[:half] += alpha * (pieces.pixels - batch.pixels[:half])
        beyond = (abs(as_points(CELL_CENTRES) - middles[:, None]) - reach[:, None]).max(2)
        cells = slice(CELL_STRIDE // 2, None, CELL_STRIDE)
        beyond = np.where(alpha[:, cells, cells].reshape(half, -1) > 0.5, beyond, beyond.clip(0))
        # An incomplete scene may show faces that have no box. A face behind the piece's edge is partly occluded.
        known = np.isin(crops.scenes, self._complete)[:, None] | (abs(CELL_CENTRES - spots[:, None]) < 16)
        inside = np.where(known | (pieces.labels == POSITIVE), pieces.labels, IGNORED)
        outside = np.where((beyond < 12) & (batch.labels[:half] == POSITIVE), IGNORED, batch.labels[:half])
        batch.labels[:half] = np.where(beyond < 0, inside, outside)
        np.copyto(batch.boxes[:half], pieces.boxes, where=(beyond < 0)[..., None])
        return batch

    def close_crops(self, hard_negatives: Regions, count: int, seed: Sequence[int]) -> DetectorBatch:
        """Under half are faces, framed about as proposals are. The rest are hard negatives and random regions."""
        random = np.random.default_rng(seed)
        faces = round(0.45 * count) * bool(len(self.faces.scenes))
        hard = round(0.85 * (count - faces)) * bool(len(hard_negatives.scenes))
        rolled = self._rolled(random.choice(self._drawn, faces), random)
        # The tracker's box is smaller on a profile than a proposal's, and nearer to the nose.
        tracked = Regions(rolled.scenes, *self._tracked[rolled.scenes].T)
        parts = [tracked.where((tracked.x_axes != 0) & (random.random(faces) < 0.15), rolled)]
        parts += [hard_negatives.take(random.integers(len(hard_negatives.scenes) or 1, size=hard))]
        regions = Regions.join(parts + ([self._anywhere(count - faces - hard, random)] if count > faces + hard else []))
        jitter = np.where(random.random(count) < 0.2, 2, 1)
        x_axes = regions.x_axes * np.exp(random.normal(0, 0.1, count) * jitter)
        centres = regions.centres + x_axes * as_complex(random.normal(0, 0.06, (count, 2))) * jitter
        crops = Crops(regions.scenes, centres, x_axes / REFINEMENT_FACE_SIZE, random.random(count) < 0.5)
        pixels = self._augmented(crops, REFINEMENT_SIDE, np.zeros(count, complex), random)
        others = pixels[::-1, ::-1]
        gaps = (pixels - others).mean((1, 2), keepdims=True) * random.random((count, 1, 1), np.float32) ** 0.3
        pixels += (1 - self._windows(regions, crops, REFINEMENT_SIDE, random)) * ((others + gaps).clip(0, 255) - pixels)
        return DetectorBatch(pixels, *targets.refinement_targets(*self._pyramids.faces_in(crops), crops))

    def hard_negatives(
        self,
        propose: Callable[[np.ndarray], np.ndarray],
        least_logit: float,
        count: int,
        seed: Sequence[int],
        rotated: float = 0.4,
    ) -> Regions:
        """Find the false proposals in `count` tiles. `propose` maps pixels to (count, cells, 4) logits and boxes."""
        batch, crops = self._plain_tiles(count, np.random.default_rng(seed), rotated)
        logits, x, y, log_sizes = np.moveaxis(propose(batch.pixels), -1, 0)
        centres = crops.to_scene(CELL_CENTRES + TILE_ANCHOR_SIZE * (x + 1j * y))
        x_axes = crops.steps[:, None] * TILE_ANCHOR_SIZE * np.exp(log_sizes.clip(-1, 1))
        false = (logits > least_logit) & (batch.labels == NEGATIVE)
        return Regions(crops.scenes[false.nonzero()[0]], centres[false], x_axes[false])

    def plain_crops(self, regions: Regions) -> DetectorBatch:
        """Return a close crop of each region, with no augmentation."""
        count, steps = len(regions.scenes), regions.x_axes / REFINEMENT_FACE_SIZE
        crops, effects = Crops(regions.scenes, regions.centres, steps, np.zeros(count, bool)), np.zeros(count, EFFECTS)
        effects["gamma"] = 1
        pixels = self._pyramids.crop(crops, REFINEMENT_SIDE, np.ones((count, 2, 2)), effects, np.zeros(1))
        return DetectorBatch(tone_curve(pixels), *targets.refinement_targets(*self._pyramids.faces_in(crops), crops))

    def _anywhere(self, count: int, random: np.random.Generator, rotated: float = 0.4) -> Regions:
        """Draw regions of any size in the complete scenes. The share `rotated` of them are at any angle."""
        scenes = random.choice(self._complete, count)
        extents = self._extents[scenes]
        sizes = extents.min(1) * np.exp(random.uniform(np.log(0.09), np.log(0.45), count))
        # A whole picture within its borders looks much like a tight crop of a face, and the search goes that large.
        sizes = np.where(random.random(count) < 0.07, extents.min(1) * random.uniform(0.45, 1.3, count), sizes)
        upright = random.random(count) < 1 - rotated
        x_axes = sizes * np.exp(1j * np.where(upright, random.normal(0, 0.1, count), random.uniform(0, 6.3, count)))
        return Regions(scenes, as_complex(extents * random.uniform(0.15, 0.85, (count, 2))), x_axes)

    def _rolled(self, faces: np.ndarray, random: np.random.Generator) -> Regions:
        (scenes, centres, sizes), count = self.faces.take(faces), len(faces)
        angles = random.normal(0, 0.12, count), random.uniform(-MOST_ROLL, MOST_ROLL, count)
        x_axes = sizes * np.exp(1j * np.where(random.random(count) < 0.65, *angles))
        return Regions(scenes, centres + PIVOT * (sizes - x_axes), x_axes)

    def _windows(self, regions: Regions, crops: Crops, side: int, random: np.random.Generator) -> np.ndarray:
        """Return each crop's (side, side) opacity, for blending it into another picture.

        Most fade out where their picture ends. Some end close to their region, as a face on a screen does, so that
        the borders of a tightly cropped data set are no clue to a face.
        """
        count, ticks = len(regions.scenes), np.arange(side, dtype=np.float32) - (side - 1) / 2
        reach = abs(regions.x_axes)[:, None] * random.uniform(0.5, 0.9, (2, count, 2))
        reach[:, random.random(count) > 0.3] = np.inf
        low = np.maximum(as_points(regions.centres) - reach[0], 0)
        high = np.minimum(as_points(regions.centres) + reach[1], self._extents[regions.scenes] - 1)
        # Distances are in the scene's axes, and in units of the edge's width.
        unit = abs(crops.steps)[:, None] * np.exp(random.uniform(-0.5, 2.2, (count, 1)))
        across = as_points((crops.to_scene(ticks[None] + 0j) - as_complex(low + high)[:, None] / 2) / unit)
        down, halves = as_points(1j * ticks * crops.steps[:, None] / unit), ((high - low) / 2 / unit).astype("f4")
        x, y = (halves[:, at, None, None] - abs(across[:, None, :, at] + down[:, :, None, at]) for at in range(2))
        return (np.minimum(x, y) + 1).clip(np.float32(random.random((count, 1, 1)) < 0.15), 1)

    def _plain_tiles(self, count: int, rng: np.random.Generator, rotated: float = 0.4) -> tuple[DetectorBatch, Crops]:
        """Draw tiles of the complete scenes, a third of which are made to hold a face."""
        regions = self._anywhere(count, rng, rotated)
        if len(self._faces_of_complete):
            faces = self._rolled(rng.choice(self._faces_of_complete, count), rng)
            regions = faces.where(rng.random(count) < 0.35, regions)
        return self._tiles_around(regions, rng)[:2]

    def _tiles_around(self, regions: Regions, random: np.random.Generator) -> tuple[DetectorBatch, Crops, np.ndarray]:
        """Put each region at a random spot of a tile, at a size that a face may have there. Also returns the spots."""
        count, (low, high) = len(regions.scenes), np.log(targets.TILE_FACE_SIZES)
        steps = regions.x_axes / np.exp(random.uniform(low, high, count))
        spots = as_complex(random.uniform(-1, 1, (count, 2)) * (TILE_SIDE / 2 - 5))
        crops = Crops(regions.scenes, regions.centres, steps, random.random(count) < 0.5)
        crops = crops._replace(centres=crops.to_scene(-spots[:, None])[:, 0])
        pixels = self._augmented(crops, TILE_SIDE, spots, random)
        return DetectorBatch(pixels, *targets.proposal_targets(*self._pyramids.faces_in(crops), crops)), crops, spots

    def _augmented(self, crops: Crops, side: int, spots: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Shadows fall across the spots. Some samples are from a dark camera, whose noise and quantisation show."""
        count, settings = len(spots), self._photometric
        gains, effects = random_gains(count, _GRID_NODES, settings, random), random_effects(count, 40, settings, random)
        along = np.cos(effects["angle"]) * spots.imag - np.sin(effects["angle"]) * spots.real
        effects["shadow_edge"] = (along + random.normal(0, 5, count)) * 2 / side
        for name in ("occluder_width", "occluder_height"):
            effects[name] *= 36 / side
        dark = random.random(count) < settings.noisy
        gains *= np.where(dark, np.exp(random.uniform(-2.8, 0, count)), 1)[:, None, None].astype(np.float32)
        effects["noise"] *= gains.mean((1, 2))
        stretch = as_complex(random.normal(0, 0.03 if side == REFINEMENT_SIDE else 0.015, (count, 1, 2)))
        pixels = self._pyramids.crop(crops, side, gains, effects, stretch)
        pixels += (random.uniform(0, 10, count) * (random.random(count) < 0.3)).astype(np.float32)[:, None, None]
        return tone_curve(np.round(3 * pixels) / np.float32(3))


def tone_curve(pixels: np.ndarray) -> np.ndarray:
    """The kernels' logarithmic curve, from and to 0 to 255. It keeps a dark face's contrast in a bright scene."""
    return np.log1p(pixels / LOG_OFFSET) * np.float32(255 / np.log1p(255 / LOG_OFFSET))
