"""Random views for the detector's two networks, and what each cell of their answers should be."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edge_align.kernels import layout
from edge_align.kernels.layout import CELL_STRIDE, REFINEMENT_FACE_SIZE, REFINEMENT_SIDE, TILE_SIDE
from edge_align.runtime.frames import as_complex, as_points
from edge_align.training.detector.scenes import SceneBank, Shots
from edge_align.training.networks.views import Variety, random_faults, random_light

FACE, NOT_A_FACE, UNSURE = 1, 0, -1
HARSH = Variety(hidden=0.15, shaded=0.4, deepest_shadow=0.99, blurred=0.25, noisy=0.25, gamma=0.35)
PLAIN = Variety(hidden=0, shaded=0.1, blurred=0.05, noisy=0.05, gamma=0.15)
_SCAN_SIZES = np.array([0.85, 1.08 * layout.PYRAMID_STEP]) * layout.TILE_MIN_FACE


@dataclass(frozen=True)
class Marked:
    """`boxes` is (views, cells, 3): the face's centre from the cell's and the log of its size, in usual sizes."""

    levels: np.ndarray  # Through the brightness curve.
    boxes: np.ndarray
    kinds: np.ndarray

    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.levels[:, None], self.boxes, self.kinds


class Places(NamedTuple):
    """Where faces are, or seem to be, and which way up."""

    scenes: np.ndarray
    centres: np.ndarray
    turns: np.ndarray  # As long as the face's size.

    def take(self, which: np.ndarray) -> "Places":
        return Places(*(each[which] for each in self))


def brightness_curve(levels: np.ndarray) -> np.ndarray:
    """Logarithmic, so that a dark face in a bright scene keeps its contrast."""
    return np.log1p(levels / 6) * np.float32(255 / np.log1p(255 / 6))


def cell_centres() -> np.ndarray:
    ticks = (np.arange(TILE_SIDE // CELL_STRIDE) + 0.5) * CELL_STRIDE - TILE_SIDE / 2
    return (ticks + 1j * ticks[:, None]).ravel()


class DetectorViewer:
    def __init__(self, bank: SceneBank, variety: Variety = HARSH) -> None:
        self.bank, self.variety = bank, variety
        self.faces = Places(bank.face_scenes, bank.face_centres, bank.face_sizes.astype(complex))
        self._in_scenes = np.flatnonzero(np.isin(bank.face_scenes, bank.complete))

    def anywhere(self, count: int, random: np.random.Generator, anywhere_up: float = 0.4) -> Places:
        """Places in the complete scenes, at any size. That share of them are any way up."""
        scenes = random.choice(self.bank.complete, count)
        extents = self.bank.extents[scenes]
        sizes = extents.min(1) * np.exp(random.uniform(np.log(0.09), np.log(0.45), count))
        angles = np.where(
            random.random(count) < 1 - anywhere_up, random.normal(0, 0.1, count), random.uniform(0, 6.3, count)
        )
        return Places(scenes, as_complex(extents * random.uniform(0.15, 0.85, (count, 2))), sizes * np.exp(1j * angles))

    def scenery(self, count: int, random: np.random.Generator, anywhere_up: float = 0.4) -> tuple[Shots, Marked]:
        """Tiles of the complete scenes; a third of them are made to hold a face."""
        places = self.anywhere(count, random, anywhere_up)
        if len(self._in_scenes):
            faces, chosen = self._rolled(random.choice(self._in_scenes, count), random), random.random(count) < 0.35
            places = Places(*(np.where(chosen, *pair) for pair in zip(faces, places, strict=True)))
        shots, spots = self._in_tiles(places, random)
        return shots, Marked(
            self._paint(shots, TILE_SIDE, spots, random), *_mark_cells(*self.bank.faces_in(shots), shots)
        )

    def tiles(self, count: int, seed: Sequence[int]) -> Marked:
        """Scenery, half with a piece of another picture pasted in. Some pieces hold no face, so edges are no sign."""
        random, half = np.random.default_rng(seed), count // 2
        drawn, places = self.scenery(count, random)[1], self.anywhere(half, random)
        if len(self.faces.scenes):
            faces = self._rolled(random.integers(len(self.faces.scenes), size=half), random)
            places = Places(*(np.where(np.arange(half) % 5 > 0, *pair) for pair in zip(faces, places, strict=True)))
        shots, spots = self._in_tiles(places, random)
        levels, (boxes, kinds) = (
            self._paint(shots, TILE_SIDE, spots, random),
            _mark_cells(*self.bank.faces_in(shots), shots),
        )
        reach = abs(places.turns / shots.steps)[:, None] * random.uniform(0.6, 1.5, (half, 2))
        ticks, spots = np.arange(TILE_SIDE) - (TILE_SIDE - 1) / 2, as_points(spots)
        across, down = (abs(ticks - spots[:, axis, None]) < reach[:, axis, None] for axis in range(2))
        np.copyto(drawn.levels[:half], levels, where=down[:, :, None] & across[:, None])
        beyond = (abs(as_points(cell_centres()) - spots[:, None]) - reach[:, None]).max(2)
        # A close-up may show other people, unmarked. A face behind the square's edge is partly hidden.
        known = np.isin(shots.scenes, self.bank.complete)[:, None] | (
            abs(cell_centres() - as_complex(spots)[:, None]) < 16
        )
        behind = np.where((beyond < 12) & (drawn.kinds[:half] == FACE), UNSURE, drawn.kinds[:half])
        drawn.kinds[:half] = np.where(beyond < 0, np.where(known | (kinds == FACE), kinds, UNSURE), behind)
        np.copyto(drawn.boxes[:half], boxes, where=(beyond < 0)[..., None])
        return drawn

    def looks(self, count: int, seed: Sequence[int], decoys: Places) -> Marked:
        """Under half are faces, framed about as the scan frames them. The others are decoys, and any place at all."""
        random = np.random.default_rng(seed)
        faces = round(0.45 * count) * bool(len(self.faces.scenes))
        lures = round(0.85 * (count - faces)) * bool(len(decoys.scenes))
        parts = [self._rolled(random.integers(len(self.faces.scenes) or 1, size=faces), random)]
        parts += [decoys.take(random.integers(len(decoys.scenes) or 1, size=lures))]
        parts += [self.anywhere(count - faces - lures, random)] if count > faces + lures else []
        places = Places(*map(np.concatenate, zip(*parts, strict=True)))
        looseness = np.where(random.random(count) < 0.2, 2, 1)
        turns = places.turns * np.exp(random.normal(0, 0.1, count) * looseness)
        centres = places.centres + turns * as_complex(random.normal(0, 0.06, (count, 2))) * looseness
        shots = Shots(places.scenes, centres, turns / REFINEMENT_FACE_SIZE, random.random(count) < 0.5)
        levels = self._paint(shots, REFINEMENT_SIDE, np.zeros(count, complex), random)
        # A picture on a screen or a card has other things close around it.
        ends = random.uniform(0.55, 0.9, (2, 2, count, 1)) * REFINEMENT_FACE_SIZE + 99 * (
            random.random((count, 1)) > 0.25
        )
        ticks = np.arange(REFINEMENT_SIDE) - (REFINEMENT_SIDE - 1) / 2
        across, down = ((ticks < -low) | (ticks > high) for low, high in ends)
        np.copyto(levels, levels[::-1, ::-1].copy(), where=down[:, :, None] | across[:, None])
        boxes, near, _ = _nearest_faces(np.zeros(1, complex), *self.bank.faces_in(shots), REFINEMENT_FACE_SIZE)
        off, scale = np.hypot(boxes[..., 0], boxes[..., 1]) / np.exp(boxes[..., 2]), abs(boxes[..., 2])
        framed = (off < 0.3) & (scale < 0.45) & _upright(shots)
        return Marked(levels, boxes, np.where(framed, FACE, np.where(near & (scale < 0.8), UNSURE, NOT_A_FACE)))

    @staticmethod
    def proposals(shots: Shots, outputs: np.ndarray, chosen: np.ndarray) -> Places:
        """Where the chosen cells of the scan's answers put their faces."""
        centres = shots.in_scene(cell_centres() + layout.TILE_ANCHOR_SIZE * as_complex(outputs[..., 1:3]))
        turns = shots.steps[:, None] * layout.TILE_ANCHOR_SIZE * np.exp(outputs[..., 3].clip(-1, 1))
        return Places(shots.scenes[chosen.nonzero()[0]], centres[chosen], turns[chosen])

    def _rolled(self, faces: np.ndarray, random: np.random.Generator) -> Places:
        places, spread = self.faces.take(faces), np.where(random.random(len(faces)) < 0.25, 0.35, 0.12)
        return places._replace(turns=places.turns * np.exp(1j * random.normal(0, spread).clip(-0.7, 0.7)))

    @staticmethod
    def _in_tiles(places: Places, random: np.random.Generator) -> tuple[Shots, np.ndarray]:
        """With each place at a random spot of its tile, which is returned too."""
        count = len(places.scenes)
        steps = places.turns / np.exp(random.uniform(np.log(_SCAN_SIZES[0]), np.log(_SCAN_SIZES[1]), count))
        spots = as_complex(random.uniform(-1, 1, (count, 2)) * (TILE_SIDE / 2 - 5))
        shots = Shots(places.scenes, places.centres, steps, random.random(count) < 0.5)
        return shots._replace(centres=shots.in_scene(-spots[:, None])[:, 0]), spots

    def _paint(self, shots: Shots, side: int, spots: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Shadows fall across the spots. Some views are from a dark camera, whose few levels and noise show."""
        count = len(spots)
        light, faults = random_light(count, self.variety, random), random_faults(count, 40, self.variety, random)
        along = np.cos(faults["bearing"]) * spots.imag - np.sin(faults["bearing"]) * spots.real
        faults["shadow_edge"] = (along + random.normal(0, 5, count)) * 2 / side
        for name in ("cover_width", "cover_height"):
            faults[name] *= 36 / side
        dark = random.random(count) < self.variety.noisy
        light *= np.where(dark, np.exp(random.uniform(-2.8, 0, count)), 1)[:, None, None].astype(np.float32)
        faults["noise"] *= light.mean((1, 2))
        stretch = as_complex(random.normal(0, 0.03 if side == REFINEMENT_SIDE else 0.015, (count, 1, 2)))
        levels = self.bank.paint(shots, side, light, faults, stretch)
        levels += (random.uniform(0, 10, count) * (random.random(count) < 0.3)).astype(np.float32)[:, None, None]
        return brightness_curve(np.round(3 * levels) / np.float32(3))


def _upright(shots: Shots) -> np.ndarray:
    return (abs(np.angle(shots.steps)) < 0.8)[:, None]


def _nearest_faces(
    cells: np.ndarray, centres: np.ndarray, sizes: np.ndarray, usual: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each cell: the box of the face that best matches it, whether it is on that face, and its distance."""
    sizes = np.maximum(sizes, 1e-6)[:, None]
    gaps, scales = centres[:, None] - cells[:, None], np.log(sizes / usual)
    best = (abs(gaps) / sizes + 0.3 * abs(scales)).argmin(2)[..., None]
    gaps, scales = (np.take_along_axis(each, best, 2)[..., 0] for each in np.broadcast_arrays(gaps, scales))
    boxes = np.dstack([as_points(gaps / usual), scales]).astype(np.float32)
    return boxes, abs(gaps) < np.maximum(0.55 * usual * np.exp(scales), 0.2 * usual), abs(gaps)


def _mark_cells(centres: np.ndarray, sizes: np.ndarray, shots: Shots) -> tuple[np.ndarray, np.ndarray]:
    boxes, near, distances = _nearest_faces(cell_centres(), centres, sizes, layout.TILE_ANCHOR_SIZE)
    found = layout.TILE_ANCHOR_SIZE * np.exp(boxes[..., 2])
    suited = (0.99 * _SCAN_SIZES[0] < found) & (found < 1.01 * _SCAN_SIZES[1]) & _upright(shots)
    central = distances < np.maximum(0.22 * found, 0.72 * CELL_STRIDE)
    return boxes, np.where(suited & central, FACE, np.where(near & (found < 1.6 * _SCAN_SIZES[1]), UNSURE, NOT_A_FACE))
