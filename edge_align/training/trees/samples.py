"""Training samples: an augmented image and an estimate of its shape, which the deployed kernel moves stage by stage."""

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
from edge_align.training.augmentation.faces import Augmentation, CropFormat, FaceSampler
from edge_align.training.examples import Example
from edge_align.training.shape_model import with_imputed_points
from edge_align.training.trees.cascade import Cascade, Probes, Stage, planar

_BATCH = 2048
_SIDE, _BOX_SIDE = 176, 108  # Each image has its face's box at its centre.
_CENTRE = complex(1, 1) * (_SIDE - 1) / 2


@dataclass(frozen=True)
class Sampling:
    """How many samples to draw, and how far their initial shapes are perturbed."""

    images: int
    starts: int  # Initial shapes for each image.
    augmentation: Augmentation
    roll: float  # Standard deviations: radians, and shares of the box.
    shift: float
    scale: float
    favour_unusual: float = 0.0  # An example is drawn by this power of its distance from the mean shape.
    uniform_roll: bool = False  # Whether `roll` is a bound, and not a standard deviation.
    tight: float = 0.0  # The share of the initial shapes that start from the bounding box of the true points.


@dataclass
class Samples:
    images: np.ndarray  # uint8 (images, side, side)
    truth: np.ndarray  # complex64 (images, landmarks), in pixels.
    image_of: np.ndarray  # int32 (samples,)
    shapes: np.ndarray  # Each sample's current estimate; see `planar`.
    x_axes: np.ndarray  # complex64 (samples,): the x axis of the face's frame in the stage last traced.

    def __len__(self) -> int:
        return len(self.image_of)

    def advance(self, cascade: Cascade, first_stage: int) -> None:
        """Move the estimates through the cascade's stages from `first_stage` on."""
        if first_stage < len(cascade.stages):
            self._trace(cascade, first_stage, move=True)

    def pixels(self, cascade: Cascade) -> np.ndarray:
        """Return the uint8 (samples, pixels) values that the cascade's last stage reads."""
        pixels = np.empty((len(self), cascade.stages[-1].probes.offsets.size), np.uint8)
        self._trace(cascade, len(cascade.stages) - 1, pixels=pixels)
        return pixels

    def leaves_reached(self, cascade: Cascade, move: bool = False) -> np.ndarray:
        """Return the (samples, trees) leaves reached in the last stage, which also moves the estimates if `move`."""
        leaves = np.empty((len(self), cascade.stages[-1].trees), np.uint16)
        self._trace(cascade, len(cascade.stages) - 1, move=move, leaves=leaves)
        return leaves

    def measure_frames(self, cascade: Cascade) -> None:
        """Find the frame that a next stage would work in."""
        nothing = np.zeros((layout.ANCHOR_BLOCK, layout.PIXELS_PER_ANCHOR), np.complex64)
        probes = Probes(np.zeros((len(nothing), 2), int), np.zeros(len(nothing)), nothing)
        self._trace(cascade.then(Stage.idle(probes, len(cascade.mean))), len(cascade.stages))

    def residuals(self) -> np.ndarray:
        """Return truth less estimate as (samples, x's then y's), in the frame of the stage last traced."""
        landmarks = self.truth.shape[1]
        residuals = np.empty((len(self), 2, landmarks), np.float32)

        def fill(batch: slice) -> None:
            gap = self.truth[self.image_of[batch]]
            gap.real -= self.shapes[batch, 0, :landmarks]
            gap.imag -= self.shapes[batch, 1, :landmarks]
            gap *= 1 / self.x_axes[batch, None]
            residuals[batch, 0], residuals[batch, 1] = gap.real, gap.imag

        over_slices(fill, len(self), _BATCH)
        return residuals.reshape(len(self), -1)

    def subset(self, chosen: slice | np.ndarray) -> "Samples":
        copies = (each[chosen].copy() for each in (self.image_of, self.shapes, self.x_axes))
        return Samples(self.images, self.truth, *copies)

    def _trace(
        self,
        cascade: Cascade,
        first_stage: int,
        move: bool = False,
        pixels: np.ndarray | None = None,
        leaves: np.ndarray | None = None,
    ) -> None:
        """Run the stages from `first_stage` on, and record the last one's frames, `pixels` and `leaves`."""
        library = desktop_library()
        part = Cascade(cascade.start, cascade.mean, cascade.stages[first_stage:])
        model = ModelFile(part.to_model(Card("", "", "")), library)

        def trace(batch: slice) -> None:
            shapes = self.shapes[batch] if move else self.shapes[batch].copy()
            workspace = np.empty(library.ea_workspace_size(model.handle) // layout.BUFFER_ALIGNMENT, np.uint32)
            library.ea_trace(
                model.handle,
                self.images.ctypes.data,
                _SIDE,
                self.image_of[batch].ctypes.data,
                len(shapes),
                shapes.ctypes.data,
                workspace.ctypes.data,
                *(None if out is None else out[batch].ctypes.data for out in (self.x_axes, pixels, leaves)),
            )

        over_slices(trace, len(self), _BATCH)


def draw_samples(
    examples: Sequence[Example], scheme: Scheme, cascade: Cascade, sampling: Sampling, seed: Sequence[int]
) -> Samples:
    """Draw new images and initial shapes, and move the shapes through the cascade's stages."""
    random, examples = np.random.default_rng(seed), with_imputed_points(examples, scheme)
    order = _choose(examples, cascade.mean, sampling, random)
    sampler = FaceSampler(examples, scheme, cascade.mean, CropFormat(_SIDE, _SIDE / _BOX_SIDE, np.uint8, 17, _centred))
    images, points, *_ = sampler.draw(sampling.augmentation, sampling.images, seed, order)
    image_of = np.arange(sampling.images, dtype=np.int32).repeat(sampling.starts)
    box_sizes = np.array([each.box[2:] / each.box[2:].max() * _BOX_SIDE for each in examples])[order[image_of]]
    count, initialiser = len(image_of), cascade.initialiser and KernelAligner(cascade.initialiser)

    # Most faces are nearly upright, so half the initial shapes roll only a little.
    roll = random.normal(0, sampling.roll, count) * random.choice([0.4, 1], count)
    roll = random.uniform(-sampling.roll, sampling.roll, count) if sampling.uniform_roll else roll
    x_axes = np.exp(random.normal(0, sampling.scale, count) + 1j * roll)
    centres = _CENTRE + as_complex(random.normal(0, sampling.shift, (count, 2)) * box_sizes)
    truth = as_complex(points) * (_BOX_SIDE / 2) + _CENTRE
    if sampling.tight:
        tight = np.flatnonzero(random.random(count) < sampling.tight)
        low, high = (extreme(as_points(truth), 1)[image_of[tight]] for extreme in (np.min, np.max))
        box_sizes[tight], x_axes[tight] = high - low, x_axes[tight] ** 0.5
        centres[tight] = as_complex(low + high) / 2 + (centres[tight] - _CENTRE) / 2
    shapes = np.empty((count, *planar(cascade.start).shape), np.float32)

    def initialise(batch: slice) -> None:
        if initialiser:
            sizes, middles = box_sizes[batch] * abs(x_axes[batch, None]), as_points(centres[batch])
            boxes = np.hstack([middles - sizes / 2, sizes]).tolist()
            found = [initialiser.align(images[index], box) for index, box in zip(image_of[batch], boxes, strict=True)]
            shapes[batch] = planar(as_complex(np.array(found)))
        else:
            width, height = box_sizes[batch].T[..., None]
            upright = (cascade.start.real - 0.5) * width + 1j * (cascade.start.imag - 0.5) * height
            shapes[batch] = planar(upright * x_axes[batch, None] + centres[batch, None])

    over_slices(initialise, count, _BATCH)
    samples = Samples(images, truth, image_of, shapes, np.ones(count, "c8"))
    samples.advance(cascade, 0)
    return samples


def _centred(box: Sequence[float]) -> tuple[complex, complex]:
    """Return the frame in which the box's longer side spans [-1, 1]."""
    left, top, width, height = box
    return complex(left + width / 2, top + height / 2), complex(max(width, height) / 2)


def _choose(
    examples: Sequence[Example], mean: np.ndarray, sampling: Sampling, random: np.random.Generator
) -> np.ndarray:
    """Pick an example for each image. Turned heads and open mouths are rare, and are where a cascade gets lost."""
    shapes = as_complex(np.array([example.points for example in examples]))
    distance = abs(in_own_frames(mean, shapes) - mean).mean(1) + 1e-6
    # Capped, so that a wrong label is not taken for the most valuable of all.
    usual = np.median(distance)
    shares = np.cumsum(distance.clip(usual / 2, 4 * usual) ** sampling.favour_unusual, dtype=float)
    return np.searchsorted(shares, (np.arange(sampling.images) + random.random()) / sampling.images * shares[-1])


def robust_weights(residuals: np.ndarray, power: float = 1.0) -> np.ndarray:
    """Return Huber weights raised to `power`. At 1, least squares lowers the mean error, and not its square."""
    errors = np.sqrt(np.einsum("ij,ij->i", residuals, residuals)) + 1e-9
    return (np.minimum(1, np.median(errors) / errors) ** power).astype(np.float32)
