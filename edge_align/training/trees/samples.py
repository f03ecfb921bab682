"""Training samples: a view and a guess at its shape, which the deployed kernel moves stage by stage."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge_align.data.schemes import Scheme
from edge_align.kernels import layout
from edge_align.parallel import over_slices
from edge_align.runtime.aligner import KernelAligner
from edge_align.runtime.binding import desktop_library
from edge_align.runtime.card import Card
from edge_align.runtime.frames import as_complex, as_points, in_own_frames
from edge_align.runtime.model_file import ModelFile
from edge_align.training.augmentation import CENTRE, SIDE, Augmentation, Views, render_views
from edge_align.training.examples import Example
from edge_align.training.trees.cascade import Cascade, Probes, Stage, planar

_BATCH = 2048


@dataclass(frozen=True)
class Draw:
    """How many samples, and how far each strays from its example."""

    views: int
    starts: int  # For each view.
    augmentation: Augmentation
    roll: float  # Standard deviations: radians, and shares of the box.
    shift: float
    scale: float
    favour_unusual: float = 0.0  # An example is drawn by this power of its distance from the mean shape.
    even_roll: bool = False  # Whether `roll` is a bound, within which every roll is as likely.


@dataclass
class Samples:
    views: Views
    view_of: np.ndarray
    shapes: np.ndarray  # Planar.
    turns: np.ndarray  # The turn and scale of the face's frame in the stage last traced.

    def __len__(self) -> int:
        return len(self.view_of)

    def advance(self, cascade: Cascade, first_stage: int) -> None:
        if first_stage < len(cascade.stages):
            self._trace(cascade, first_stage, keep=True)

    def levels(self, cascade: Cascade) -> np.ndarray:
        """The pixels that the cascade's last stage reads for each sample."""
        levels = np.empty((len(self), cascade.stages[-1].probes.offsets.size), np.uint8)
        self._trace(cascade, len(cascade.stages) - 1, levels=levels)
        return levels

    def leaves_reached(self, cascade: Cascade, move: bool = False) -> np.ndarray:
        """The leaf that each sample reaches in each tree of the cascade's last stage."""
        leaves = np.empty((len(self), cascade.stages[-1].trees), np.uint16)
        self._trace(cascade, len(cascade.stages) - 1, keep=move, leaves=leaves)
        return leaves

    def measure_turns(self, cascade: Cascade) -> None:
        """Find the frame that a next stage would work in."""
        nothing = np.zeros((layout.ANCHOR_BLOCK, layout.PIXELS_PER_ANCHOR), np.complex64)
        probes = Probes(np.zeros((len(nothing), 2), int), np.zeros(len(nothing)), nothing)
        self._trace(cascade.then(Stage.idle(probes, len(cascade.mean))), len(cascade.stages))

    def residuals(self) -> np.ndarray:
        """What is left to move, as x's then y's, in the frame of the stage last traced."""
        landmarks = self.views.points.shape[1]
        residuals = np.empty((len(self), 2, landmarks), np.float32)

        def fill(batch: slice) -> None:
            gap = self.views.points[self.view_of[batch]]
            gap.real -= self.shapes[batch, 0, :landmarks]
            gap.imag -= self.shapes[batch, 1, :landmarks]
            gap *= 1 / self.turns[batch, None]
            residuals[batch, 0], residuals[batch, 1] = gap.real, gap.imag

        over_slices(fill, len(self), _BATCH)
        return residuals.reshape(len(self), -1)

    def subset(self, chosen: slice | np.ndarray) -> "Samples":
        return Samples(self.views, self.view_of[chosen].copy(), self.shapes[chosen].copy(), self.turns[chosen].copy())

    def _trace(
        self,
        cascade: Cascade,
        first_stage: int,
        keep: bool = False,
        levels: np.ndarray | None = None,
        leaves: np.ndarray | None = None,
    ) -> None:
        library = desktop_library()
        part = Cascade(cascade.start, cascade.mean, cascade.stages[first_stage:])
        model = ModelFile(part.to_model(Card("", "", "")), library)

        def trace(batch: slice) -> None:
            shapes = self.shapes[batch] if keep else self.shapes[batch].copy()
            workspace = np.empty(library.ea_workspace_size(model.handle) // layout.BUFFER_ALIGNMENT, np.uint32)
            library.ea_trace(
                model.handle,
                self.views.images.ctypes.data,
                SIDE,
                self.view_of[batch].ctypes.data,
                len(shapes),
                shapes.ctypes.data,
                workspace.ctypes.data,
                *(None if out is None else out[batch].ctypes.data for out in (self.turns, levels, leaves)),
            )

        over_slices(trace, len(self), _BATCH)


def draw_samples(
    examples: Sequence[Example], scheme: Scheme, cascade: Cascade, draw: Draw, seed: Sequence[int]
) -> Samples:
    """New views and first guesses, taken through the cascade so far."""
    random = np.random.default_rng(seed)
    order = _choose(examples, cascade.mean, draw, random)
    views = render_views([examples[index] for index in order], scheme, draw.augmentation, seed)
    view_of = np.arange(draw.views, dtype=np.int32).repeat(draw.starts)
    count = len(view_of)

    # Most faces are nearly upright, so half the guesses roll only a little.
    roll = random.normal(0, draw.roll, count) * random.choice([0.4, 1], count)
    roll = random.uniform(-draw.roll, draw.roll, count) if draw.even_roll else roll
    turns = np.exp(random.normal(0, draw.scale, count) + 1j * roll)
    centres = CENTRE + as_complex(random.normal(0, draw.shift, (count, 2)) * views.box_sizes[view_of])
    shapes = np.empty((count, *planar(cascade.start).shape), np.float32)

    def start(batch: slice) -> None:
        width, height = views.box_sizes[view_of[batch]].T[..., None]
        upright = (cascade.start.real - 0.5) * width + 1j * (cascade.start.imag - 0.5) * height
        shapes[batch] = planar(upright * turns[batch, None] + centres[batch, None])

    def ask_guide(batch: slice) -> None:
        sizes, middles = views.box_sizes[view_of[batch]] * abs(turns[batch, None]), as_points(centres[batch])
        boxes = np.hstack([middles - sizes / 2, sizes]).tolist()
        found = [guide.align(views.images[view], box) for view, box in zip(view_of[batch], boxes, strict=True)]
        shapes[batch] = planar(as_complex(np.array(found)))

    if cascade.guide:
        guide = KernelAligner(cascade.guide)
    over_slices(ask_guide if cascade.guide else start, count, _BATCH)
    samples = Samples(views, view_of, shapes, np.ones(count, np.complex64))
    samples.advance(cascade, 0)
    return samples


def _choose(examples: Sequence[Example], mean: np.ndarray, draw: Draw, random: np.random.Generator) -> np.ndarray:
    """Turned heads and open mouths are rare in most data, and are where a cascade gets lost."""
    shapes = as_complex(np.array([example.points for example in examples]))
    distance = abs(in_own_frames(mean, shapes) - mean).mean(1) + 1e-6
    # Capped, so that a wrong label is not taken for the most valuable of all.
    usual = np.median(distance)
    shares = np.cumsum(distance.clip(usual / 2, 4 * usual) ** draw.favour_unusual, dtype=float)
    return np.searchsorted(shares, (np.arange(draw.views) + random.random()) / draw.views * shares[-1])


def robust_weights(residuals: np.ndarray, power: float = 1.0) -> np.ndarray:
    """At a power of 1, least squares lowers the mean error, and no longer chases the few lost faces."""
    errors = np.sqrt(np.einsum("ij,ij->i", residuals, residuals)) + 1e-9
    return (np.minimum(1, np.median(errors) / errors) ** power).astype(np.float32)
