"""One Euro filters (Casiez et al., 2012): steady at rest, and quick to follow a move."""

import math

from edge_align.kernels.primitives.decorators import kernel
from edge_align.kernels.primitives.geometry import scaled, squared
from edge_align.kernels.records import Smoothed
from edge_align.kernels.types import complex64, float32

_MIN_CUTOFF, _SPEED_CUTOFF = 0.4, 2.0  # In hertz.


@kernel
def smoothing_factor(cutoff: float32, seconds: float32) -> float32:
    """How far a first-order low-pass filter moves towards a new value."""
    radians = float32(2 * math.pi) * cutoff * seconds
    return radians / (float32(1) + radians)


@kernel
def smooth(state: Smoothed, new: complex64, seconds: float32, noise: float32, strength: float32) -> Smoothed:
    """One step. `noise` is the squared speed that noise alone may give, and `strength` divides the cut-off."""
    change, factor = new - state.value, smoothing_factor(float32(_SPEED_CUTOFF), seconds)
    speed = state.speed + scaled(scaled(change, float32(1) / seconds) - state.speed, factor)
    # Rising with the square of the speed parts noise from movement more sharply than the original's straight line.
    cutoff = float32(_MIN_CUTOFF) * (float32(1) + squared(speed) / noise) / strength
    return Smoothed(state.value + scaled(change, smoothing_factor(min(cutoff, float32(1e6)), seconds)), speed)
