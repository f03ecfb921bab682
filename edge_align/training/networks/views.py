"""Random views of labelled faces, framed as a detector or a tracker would frame them for a network."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from edge_align.data.schemes import Scheme
from edge_align.kernels.layout import BOX_WIDTH, CENTRE_DOWN
from edge_align.parallel import over_slices
from edge_align.runtime.frames import as_complex, as_points, box_frame, fit_frame
from edge_align.training.bends import Bends
from edge_align.training.examples import Example
from edge_align.training.networks import painting

GRID = 9  # Bends and light are smooth, so they are worked out on a coarse grid.
_BATCH = 256
_PATCH_PIXELS_PER_PIXEL = 1.6  # One bilinear sample then blurs as much as the kernels' crop does.


@dataclass(frozen=True)
class Variety:
    """How views differ. Shifts are in half-widths of the face, and shares are of all views."""

    tracked: float = 0.25  # The share framed by their own points; these stray half as far.
    roll: float = 0.17  # In radians.
    shift: float = 0.07
    scale: float = 0.06
    uniform: bool = False  # Whether those three are bounds, and not standard deviations.
    wide: float = 0.2  # The share that strays twice as far.
    stretch: float = 0.04
    bent: float = 0.4
    hidden: float = 0.15
    shaded: float = 0.2
    deepest_shadow: float = 0.85
    blurred: float = 0.12
    noisy: float = 0.15
    gamma: float = 0.25
    tight: float = 0.0  # The share framed by a box around their points.
    lost: float = 0.0  # The share that shows no upright face, from which a network learns to doubt itself.


@dataclass(frozen=True)
class Views:
    levels: np.ndarray  # Grey, 0 to 255, as floats.
    points: np.ndarray  # Complex, in each view's frame.
    lost: np.ndarray

    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.levels[:, None], as_points(self.points), self.lost


def useful_box_side(side: int, context: float) -> float:
    """The pixels across a face's box that such views are drawn from."""
    return _PATCH_PIXELS_PER_PIXEL * side * BOX_WIDTH / (2 * context)


class Viewer:
    """Draws the square [-context, context] of random frames as side x side pixels."""

    def __init__(self, examples: Sequence[Example], scheme: Scheme, mean: np.ndarray, side: int, context: float):
        self.scheme, self.mean, self.side, self.context = scheme, mean, side, context
        box_side = useful_box_side(side, context)
        distinct = {id(example): example for example in examples}
        places = {key: place for place, key in enumerate(distinct)}
        self._draws = np.array([places[id(example)] for example in examples])
        patches, frames, points = [], [], []
        for example in distinct.values():
            size = np.array(example.patch.shape[::-1])
            shrunk = np.maximum(np.round(size * min(1, box_side / example.box[2])), 1).astype(int)
            patches.append(cv2.resize(example.patch, tuple(shrunk.tolist()), interpolation=cv2.INTER_AREA))
            centre, turn = box_frame(example.box.tolist())
            frames.append([centre.real + 0.5, centre.imag + 0.5, turn.real, *shrunk / size])
            points.append((as_complex(example.points) - centre) / turn)
        self._pixels = np.concatenate([patch.ravel() for patch in patches])
        starts = np.cumsum([0, *(patch.size for patch in patches[:-1])])
        self._patches = np.column_stack([starts, [patch.shape for patch in patches]])
        self._frames, self._points = np.array(frames, np.float32), np.array(points, np.complex64)

    def draw(self, count: int, variety: Variety, seed: Sequence[int]) -> Views:
        views = Views(
            np.empty((count, self.side, self.side), np.float32),
            np.empty((count, len(self.mean)), np.complex64),
            np.empty(count, bool),
        )

        def draw_batch(batch: slice) -> None:
            random, size = np.random.default_rng([*seed, batch.start]), batch.stop - batch.start
            faces = random.choice(self._draws, size)
            maps, views.points[batch], views.lost[batch] = self._geometry(faces, variety, random)
            light, faults = random_light(size, variety, random), random_faults(size, self.side, variety, random)
            painting.paint(self._pixels, self._patches[faces], maps, light, faults, views.levels[batch])

        if count <= _BATCH:
            draw_batch(slice(0, count))
        else:
            over_slices(draw_batch, count, _BATCH)
        return views

    def _geometry(
        self, faces: np.ndarray, variety: Variety, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Where each view's grid lies in its patch, its points, and whether it is lost."""
        count, points = len(faces), self._points[faces]
        mirrored = (random.random((count, 1)) < 0.5) & (self.scheme.mirror is not None)
        if self.scheme.mirror is not None:
            points = np.where(mirrored, self.scheme.mirrored(points), points)
        bent = slice(0, round(variety.bent * count))
        bends = Bends(points[bent], 0.6, random)
        points[bent] = bends.bent(points[bent], rounds=4)

        centre, turn, lost = self._framing(points, variety, random)
        stretch = as_complex(random.normal(0, variety.stretch * 0.7, (count, 1, 2)))
        ticks = np.linspace(-self.context, self.context, GRID)
        grid = (ticks + 1j * ticks[:, None]).reshape(1, -1)
        source = (centre + turn * (grid + stretch * grid.conj())).astype(np.complex64)
        source[bent] = bends.source_of(source[bent])
        source = as_points(np.where(mirrored, -source.conj(), source))
        frames = self._frames[faces, None]
        maps = (source * frames[..., 2:3] + frames[..., :2]) * frames[..., 3:] - 0.5
        points = (points - centre) / turn
        points = (points - stretch * points.conj()) / (1 - abs(stretch) ** 2)
        return maps.reshape(count, GRID, GRID, 2), points, lost

    def _framing(
        self, points: np.ndarray, variety: Variety, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each view's frame within its box's frame."""
        count = len(points)
        tracked, wide, tight, lost = (
            random.random((4, count)) < np.c_[[variety.tracked, variety.wide, variety.tight, variety.lost]]
        )
        fitted_centre, fitted_turn = fit_frame(self.mean, points)
        centre, turn = np.where(tracked, fitted_centre, 0), np.where(tracked, fitted_turn, 1)
        low, high = as_points(points).min(1), as_points(points).max(1)
        centre = np.where(tight, as_complex(low + (high - low) * (0.5, CENTRE_DOWN)), centre)
        turn, tracked = np.where(tight, (high - low)[:, 0] / BOX_WIDTH, turn), tracked | tight
        x, y, roll, scale = random.uniform(-1, 1, (4, count)) if variety.uniform else random.normal(size=(4, count))
        reach = np.where(tracked, 0.5, 1) * np.where(wide, 2, 1)
        shift = variety.shift * reach * (x + 1j * y)
        change = np.exp(reach * (variety.scale * scale + 1j * variety.roll * np.where(tracked, 0.5, 1) * roll))
        # A lost view is of a face on its side, or of what lies beside it.
        beside, bearing = random.random(count) < 0.7, np.exp(2j * np.pi * random.random(count))
        shift = np.where(lost & beside, 1.7 * bearing, shift)
        tumbled = np.exp(1j * random.uniform(1.5, 2 * np.pi - 1.5, count))
        change = np.where(lost, np.where(beside, random.uniform(0.25, 0.6, count), 1) * tumbled, change)
        return (centre + turn * shift)[:, None], (turn * change)[:, None], lost


def random_light(count: int, variety: Variety, random: np.random.Generator) -> np.ndarray:
    """The gain at each node of the grid: blotches, and a lamp to one side."""
    ticks = np.linspace(-1, 1, GRID)
    nearness = np.maximum(1 - 2 * abs(ticks[:, None] - np.linspace(-1, 1, 5)), 0)
    blotches = nearness @ random.normal(0, 0.5, (count, 5, 5)) @ nearness.T
    lamp = ((ticks + 1j * ticks[:, None]) * as_complex(random.normal(0, 0.6, (count, 1, 1, 2)))).real
    strength = random.random((count, 1, 1)) * (random.random((count, 1, 1)) < variety.shaded)
    return np.exp(strength * (blotches + lamp - 0.3)).astype(np.float32)


def random_faults(count: int, side: int, variety: Variety, random: np.random.Generator) -> np.ndarray:
    def sometimes(share: float, low: float, high: float) -> np.ndarray:
        return random.uniform(low, high, count) * (random.random(count) < share)

    faults = np.zeros(count, painting.FAULTS)
    faults["gamma"] = np.exp(random.normal(0, variety.gamma, count))
    faults["bearing"] = random.uniform(0, 2 * np.pi, count)
    faults["cover_x"], faults["cover_y"], faults["shadow_edge"] = random.uniform(-0.65, 0.65, (3, count))
    faults["cover_width"], faults["cover_height"] = sometimes(variety.hidden, 0.07, 0.36), sometimes(1, 0.14, 0.6)
    faults["shadow"] = sometimes(variety.shaded / 2, 0.1, variety.deepest_shadow)
    faults["blur"] = sometimes(variety.blurred, 0, 1) ** 2 * 2 * (side / 64) ** 2
    faults["noise"] = sometimes(variety.noisy, 0, 1) ** 2 * 0.2 * (side / 64) ** 0.5 + sometimes(1, 0, 0.01)
    faults["noise_from"] = random.integers(painting.NOISE_STARTS, size=count)
    return faults
