"""Photometric augmentation: random tone curves, occlusion, blur, lighting and noise."""

from dataclasses import dataclass

import numpy as np

from edge_align.runtime.frames import as_complex
from edge_align.training.augmentation.geometric import square_grid

NOISE_OFFSETS = 1 << 16

# One sample's effects. Positions are in a sample that spans [-1, 1], and `angle` orients the occluder and the shadow.
# `blur` is a variance in pixels, and `noise` is a standard deviation as a share of the mean pixel.
_FLOATS = "gamma angle occluder_x occluder_y occluder_width occluder_height shadow_edge shadow blur noise"
EFFECTS = np.dtype([*((name, "f4") for name in _FLOATS.split()), ("noise_offset", "i4"), ("reflected", "i4")])


@dataclass(frozen=True)
class Photometric:
    """The fields up to `noisy` are shares of all samples."""

    occluded: float = 0.0
    unevenly_lit: float = 0.0
    shadowed: float = 0.0
    blurred: float = 0.0
    noisy: float = 0.0
    gamma: float = 0.0  # The standard deviation of the logarithm of the tone curve's exponent.
    deepest_shadow: float = 0.85  # The most of the light that a shadow takes.
    most_blur: float = 2.0  # The variance, in the pixels of a sample of 64 x 64.
    most_noise: float = 0.2  # In a noisy sample of 64 x 64, as a share of the mean pixel.
    base_noise: float = 0.01  # The same for every sample.


def random_gains(count: int, nodes: int, settings: Photometric, random: np.random.Generator) -> np.ndarray:
    """Draw float32 (count, nodes, nodes) grids of brightness gains: smooth blotches, and a gradient to one side."""
    interpolation = np.maximum(1 - 2 * abs(np.linspace(-1, 1, nodes)[:, None] - np.linspace(-1, 1, 5)), 0)
    blotches = interpolation @ random.normal(0, 0.5, (count, 5, 5)) @ interpolation.T
    gradient = (square_grid(1, nodes).reshape(nodes, nodes) * as_complex(random.normal(0, 0.6, (count, 1, 1, 2)))).real
    strength = random.random((count, 1, 1)) * (random.random((count, 1, 1)) < settings.unevenly_lit)
    return np.exp(strength * (blotches + gradient - 0.3)).astype(np.float32)


def random_effects(count: int, side: int, settings: Photometric, random: np.random.Generator) -> np.ndarray:
    """Draw `count` records of EFFECTS, with blur and noise scaled for a face crop of `side` pixels."""

    def sometimes(share: float, low: float, high: float) -> np.ndarray:
        return random.uniform(low, high, count) * (random.random(count) < share)

    effects = np.zeros(count, EFFECTS)
    effects["gamma"] = np.exp(random.normal(0, settings.gamma, count))
    effects["angle"] = random.uniform(0, 2 * np.pi, count)
    effects["occluder_x"], effects["occluder_y"], effects["shadow_edge"] = random.uniform(-0.65, 0.65, (3, count))
    effects["occluder_width"] = sometimes(settings.occluded, 0.07, 0.36)
    effects["occluder_height"] = sometimes(1, 0.14, 0.6)
    effects["shadow"] = sometimes(settings.shadowed, 0.1, settings.deepest_shadow)
    effects["blur"] = sometimes(settings.blurred, 0, 1) ** 2 * settings.most_blur * (side / 64) ** 2
    strong_noise = sometimes(settings.noisy, 0, 1) ** 2 * settings.most_noise * (side / 64) ** 0.5
    effects["noise"] = strong_noise + sometimes(1, 0, settings.base_noise)
    effects["noise_offset"] = random.integers(NOISE_OFFSETS, size=count)
    return effects


def under_occluders(effects: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return which of the complex (count, n) `points`, in samples that span [-1, 1], lie under their occluder."""
    effects = effects[:, None]
    local = (points - effects["occluder_x"] - 1j * effects["occluder_y"]) * np.exp(-1j * effects["angle"])
    width, height = effects["occluder_width"], effects["occluder_height"]
    return np.hypot(local.real * height, local.imag * width) < width * height
