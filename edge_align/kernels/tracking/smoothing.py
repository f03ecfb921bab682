"""One Euro filters (Casiez et al., 2012): steady at rest, and quick to follow a move."""

import math

from numpy import complex64, float32

from edge_align.kernels.landmarks.shapes import squared, times
from edge_align.kernels.primitives.pointers import Pointer, kernel

RESTING_HERTZ, SPEED_HERTZ = 0.4, 2.0


@kernel
def share_taken(hertz: float32, seconds: float32) -> float32:
    """How far a low-pass filter moves towards a new value."""
    steps = float32(2 * math.pi) * hertz * seconds
    return steps / (float32(1) + steps)


@kernel
def smooth(state: Pointer, new: complex64, seconds: float32, calm: float32, strength: float32) -> None:
    """`state` is the value and its speed. `calm` is the squared speed that noise alone may give."""
    gap = new - state[0]
    state[1] += times(times(gap, float32(1) / seconds) - state[1], share_taken(float32(SPEED_HERTZ), seconds))
    # Rising with the square of the speed parts noise from movement more sharply than the original's straight line.
    hertz = float32(RESTING_HERTZ) * (float32(1) + squared(state[1]) / calm) / strength
    state[0] += times(gap, share_taken(min(hertz, float32(1e6)), seconds))
