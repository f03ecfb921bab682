"""Adapting every convolution of a slim network, by Muon."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from edge_align.adaptation.refitting.backpropagation import gradients
from edge_align.adaptation.refitting.last_layer import ADAPTING
from edge_align.converters.network import Filters, SlimModel
from edge_align.data.schemes import Scheme
from edge_align.parallel import share_out
from edge_align.progress import progress
from edge_align.runtime.frames import as_complex
from edge_align.training.augmentation.faces import Augmentation, CropFormat, FaceSampler
from edge_align.training.examples import Example
from edge_align.training.networks.gram_prior import NetworkPrior
from edge_align.training.networks.muon import MOMENTUM, orthogonal_step
from edge_align.training.networks.settings import GEOMETRIC, PHOTOMETRIC

MOST_STEPS, _STEPS_A_FACE, _RATE = 800, 4, 1e-3
_PARTS, _PART = 4, 12  # A batch has parts of this size, whatever the number of threads.
_PULL = 160  # At the full rate, a step takes back 14% of a change along an average direction of the training samples.
_USUAL_GAP, _LEAST_PULL = 0.016, 1 / 16  # The pull weakens where the parent is further from the labels, in box widths.
_WEIGHT_SIZE = 0.15  # The rate is for filters with this root mean square.


class _Layer:
    """One convolution's weights, with their momentum and their pull back to where they started."""

    def __init__(self, filters: Filters, gram: np.ndarray | None, pull: float) -> None:
        self._start = filters.weights.reshape(len(filters.weights), -1).astype(np.float32)
        self._sizes = np.sqrt((self._start**2).mean(1, keepdims=True)) / _WEIGHT_SIZE
        self.matrix, self._momentum = self._start, np.zeros_like(self._start)
        self._spectrum = None
        if gram is not None:
            variances, directions = np.linalg.eigh(gram)
            self._spectrum = (
                (pull * variances.clip(0) / (variances.mean() + 1e-12)).astype("f4"),
                directions.astype("f4"),
            )

    def step(self, gradient: np.ndarray, rate: float) -> None:
        gradient = gradient * self._sizes
        self._momentum += (1 - MOMENTUM) * (gradient - self._momentum)
        ahead = gradient + MOMENTUM * (self._momentum - gradient)
        change = self.matrix - self._start - rate * self._sizes * orthogonal_step(ahead)
        if self._spectrum:  # It shrinks most in the directions in which the layer's training inputs varied.
            pulls, directions = self._spectrum
            change = change.reshape(-1, len(pulls)) @ directions / (1 + rate * pulls) @ directions.T
        self.matrix = self._start + change.reshape(self._start.shape)


def fine_tune(
    model: SlimModel, prior: NetworkPrior | None, examples: Sequence[Example], scheme: Scheme, seed: int, gap: float
) -> SlimModel:
    """Train the convolutions further. With no `prior`, the examples must hold all that the network should know.

    `gap` is the network's median distance from their labels. A camera unlike its training data needs larger changes.
    """
    decoder, faces = model.decoder, len(set(map(id, examples)))
    sampler = FaceSampler(examples, scheme, as_complex(decoder.mean), CropFormat(model.side, decoder.context))
    steps = min(_STEPS_A_FACE * faces, MOST_STEPS if prior else 4 * MOST_STEPS)
    augmentation = ADAPTING if prior else Augmentation(GEOMETRIC, PHOTOMETRIC)
    pull = _PULL * float(np.clip(_USUAL_GAP / (gap + 1e-9), _LEAST_PULL**0.5, 1)) ** 2
    grams = [np.ones((1, 1)), *prior.layers] if prior else None  # The input has one channel.
    layers = [
        _Layer(each, grams[layer.source] if grams else None, pull)
        for each, layer in zip(model.filters, model.layers, strict=True)
    ]

    def take_step(step: int) -> None:
        rate, parts = _RATE * min(10 * (step + 1) / steps, 1) * (1 - step / steps), {}
        batch, matrices = sampler.draw(augmentation, _PARTS * _PART, (seed, step)), [each.matrix for each in layers]

        def differentiate(some: slice) -> None:
            for part in range(_PARTS)[some]:
                parts[part] = gradients(model, matrices, batch.pixels[part::_PARTS], batch.points[part::_PARTS])

        def update(some: slice) -> None:
            for index in range(len(layers))[some]:
                layers[index].step(np.sum([parts[part][index] for part in range(_PARTS)], 0), rate)

        share_out(differentiate, _PARTS, 1)
        share_out(update, len(layers), 1)

    with threadpool_limits(1, "blas"):
        for step in progress(range(steps), "Fine-tuning"):
            take_step(step)
    pairs = zip(model.filters, layers, strict=True)
    filters = (replace(old, weights=new.matrix.reshape(old.weights.shape).astype(float)) for old, new in pairs)
    return replace(model, filters=tuple(filters))
