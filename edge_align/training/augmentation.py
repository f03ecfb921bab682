"""Random views of labelled faces: mirrored, bent, partly hidden, unevenly lit and noisy."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from edge_align.data.schemes import Scheme
from edge_align.parallel import over_slices
from edge_align.runtime.frames import as_complex, as_points
from edge_align.training.bends import Bends
from edge_align.training.examples import Example

SIDE = 176
BOX_SIDE = 108
CENTRE = complex(1, 1) * (SIDE - 1) / 2

_GRID = 16  # Bends are smooth, so they are worked out on a coarse grid.
_BATCH = 128


@dataclass(frozen=True)
class Augmentation:
    bend: float  # 1 turns a head by about 15 degrees (sd).
    hidden: float  # The shares of views with each fault.
    shaded: float
    noisy: float
    gamma: float
    smooth: bool = True  # Blending pixels is the more exact, but takes out some of the camera's noise.


@dataclass(frozen=True)
class Views:
    """Each view has its face's box at its centre. Points are complex, in the view's pixels."""

    images: np.ndarray
    points: np.ndarray
    box_sizes: np.ndarray


def render_views(examples: Sequence[Example], scheme: Scheme, how: Augmentation, seed: Sequence[int]) -> Views:
    """One view of each example."""
    count = len(examples)
    views = Views(
        np.empty((count, SIDE, SIDE), np.uint8),
        np.empty((count, len(examples[0].points)), np.complex64),
        np.empty((count, 2), np.float32),
    )

    blending = cv2.INTER_LINEAR if how.smooth else cv2.INTER_NEAREST

    def render(batch: slice) -> None:
        random = np.random.default_rng([*seed, batch.start])
        maps, views.points[batch], views.box_sizes[batch] = _geometry(examples[batch], scheme, how.bend, random)
        for example, coarse, image in zip(examples[batch], maps, views.images[batch], strict=True):
            source = cv2.resize(coarse, (SIDE, SIDE))
            cv2.remap(example.patch, source, None, blending, image, cv2.BORDER_REPLICATE)  # type: ignore[call-overload]
            _degrade(image, how, random)

    over_slices(render, count, _BATCH)
    return views


def _geometry(
    examples: Sequence[Example], scheme: Scheme, bend: float, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where each view's grid lies in its patch, its points, and its box's size. Work is in half-boxes."""
    count = len(examples)
    boxes = np.array([example.box for example in examples])
    centres, halves = as_complex(boxes[:, None, :2] + boxes[:, None, 2:] / 2), boxes[:, 2:].max(1, keepdims=True) / 2
    points = (as_complex(np.array([example.points for example in examples])) - centres) / halves
    mirrored = (random.random((count, 1)) < 0.5) & (scheme.mirror is not None)
    if scheme.mirror is not None:
        points = np.where(mirrored, scheme.mirrored(points), points)
    points = points.astype(np.complex64)
    bends = Bends(points, bend, random)
    ticks = ((np.arange(_GRID) + 0.5) * 2 / _GRID - 1) * SIDE / BOX_SIDE
    grid = (ticks + 1j * ticks[:, None]).reshape(1, -1).astype(np.complex64)
    source = bends.source_of(grid)
    source = np.where(mirrored, -source.conj(), source) * halves + centres
    sizes = boxes[:, 2:] / halves * BOX_SIDE / 2
    return as_points(source).reshape(count, _GRID, _GRID, 2), bends.bent(points) * BOX_SIDE / 2 + CENTRE, sizes


def _degrade(image: np.ndarray, how: Augmentation, random: np.random.Generator) -> None:
    hidden, shaded, noisy = random.random(3) < (how.hidden, how.shaded, how.noisy)
    if hidden:
        x, y, width, height, angle = random.uniform((0.2, 0.2, 0.07, 0.15, 0), (0.8, 0.9, 0.28, 0.55, 1.1)) * SIDE
        mask = np.zeros_like(image)
        cv2.ellipse(mask, ((x, y), (width, height), angle), (1,), -1)
        cv2.copyTo(np.roll(image.T, random.integers(SIDE // 4, 3 * SIDE // 4, 2), (0, 1)), mask, image)
    if shaded:
        light = np.exp(random.normal(0, 0.35, (4, 4)))
        cv2.multiply(image, cv2.resize((255 * light / light.max()).astype(np.uint8), (SIDE, SIDE)), image, 1 / 255)
    if noisy:
        top, left = random.integers(SIDE, size=2)
        spread = random.uniform(0, 6) / 32
        cv2.addWeighted(image, 1, _noise()[top : top + SIDE, left : left + SIDE], spread, -128 * spread, image)
    if how.gamma:
        curve = 255 * np.linspace(0, 1, 256) ** np.exp(random.normal(0, how.gamma))
        cv2.LUT(image, curve.round().astype(np.uint8), image)


@cache
def _noise() -> np.ndarray:
    return np.random.default_rng(0).normal(128, 32, (2 * SIDE, 2 * SIDE)).clip(0, 255).astype(np.uint8)
