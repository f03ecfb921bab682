"""Refitting a slim network's last dense layer, under its Gram prior."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from edge_align.adaptation.refitting.dense import solve_dense
from edge_align.converters.network import SlimModel
from edge_align.data.schemes import Scheme
from edge_align.kernels.layout import Tag
from edge_align.parallel import over_slices
from edge_align.runtime.frames import as_complex, as_points
from edge_align.runtime.model_file import ModelFile
from edge_align.training.augmentation.faces import Augmentation, CropFormat, FaceSampler
from edge_align.training.augmentation.photometric import Photometric
from edge_align.training.examples import Example
from edge_align.training.networks.deployed import run_layers
from edge_align.training.networks.gram_prior import NetworkPrior
from edge_align.training.networks.settings import GEOMETRIC

# The camera's own lighting and noise are in its pictures. What they lack is other people, which warps stand in for.
ADAPTING = Augmentation(
    replace(GEOMETRIC, wide=0.1, warped=0.7),
    Photometric(occluded=0.05, unevenly_lit=0.2, shadowed=0.1, blurred=0.04, noisy=0.05, gamma=0.2),
)
_SAMPLES, _BATCH = 10_240, 256
_PRIOR_WEIGHT = 3  # How much the training samples outweigh the new ones.
_USUAL_ERROR = 0.03  # Samples that are further off than this weigh less, so that it is the mean distance that falls.


def observe(
    file: ModelFile, model: SlimModel, examples: Sequence[Example], scheme: Scheme, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the dense layer's inputs for augmented samples, and their true points in the frames of its outputs."""
    decoder = model.decoder
    sampler = FaceSampler(examples, scheme, as_complex(decoder.mean), CropFormat(model.side, decoder.context))

    def observe_batch(part: slice) -> tuple[np.ndarray, np.ndarray]:
        batch = sampler.draw(ADAPTING, _BATCH, (seed, part.start))
        features, centre, x_axis = decoder.features(*run_layers(file, Tag.NETWORK, [-1, model.summary], batch.pixels))
        return features, (as_complex(batch.points) - centre) / x_axis

    with threadpool_limits(1, "blas"):
        features, truth = zip(*over_slices(observe_batch, _SAMPLES, _BATCH), strict=True)
    return np.concatenate(features), np.concatenate(truth)


def refit_last_layer(model: SlimModel, prior: NetworkPrior, features: np.ndarray, truth: np.ndarray) -> SlimModel:
    """Refit the "shape" and "log_error" heads to what `observe` gave, moving least where the prior has most to say."""
    decoder = model.decoder
    dense, shape, log_error = decoder.dense.copy(), decoder.heads["shape"], decoder.heads["log_error"]
    residuals = truth - decoder.shapes(features @ dense)
    weights = 1 / np.hypot(abs(residuals).mean(1), _USUAL_ERROR)
    targets = as_points(residuals).reshape(len(truth), -1) @ np.linalg.pinv(decoder.basis[shape], 1e-5)
    dense[:, shape] += solve_dense(features, targets, weights / weights.sum(), _PRIOR_WEIGHT * prior.dense)
    # The error to expect has just fallen.
    errors = abs(truth - decoder.shapes(features @ dense)).mean(1, keepdims=True)
    targets = np.log(errors.clip(1e-3, 0.6)) - features @ dense[:, log_error]
    dense[:, log_error] += solve_dense(features, targets, np.full(len(truth), 1 / len(truth)), prior.dense)
    return replace(model, decoder=replace(decoder, dense=dense))
