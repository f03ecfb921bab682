"""What libm would give, to the precision that the kernels need and with the same bits on every target."""

import math

from numpy import float32, int32

from edge_align.kernels.primitives.pointers import as_pointer, kernel, on_stack
from edge_align.kernels.primitives.vectors import Lanes, at_least, at_most, convert, load, repeat, store, total

_LOG2_E = math.log2(math.e)


@kernel
def halvings(count: Lanes) -> Lanes:
    """2 ^ (30 - count) for counts of 0 or more, to 1 part in 10,000."""
    steps = convert(count, int32)
    rest = count - convert(steps, float32)
    curve = ((rest * float32(-0.0397) + float32(0.2312)) * rest + float32(-0.6915)) * rest + float32(1)
    return curve * convert(repeat(int32(1 << 30), 8) >> at_most(at_least(steps, 0), 31), float32)


@kernel
def doublings(numbers: Lanes) -> Lanes:
    """log2 of 8 positive floats, to 0.008, from their bits."""
    room = on_stack(float32, 8)
    store(room, 0, numbers)
    bits = load(as_pointer(room, int32), 0, 8) - (127 << 23)
    rest = convert(bits & (1 << 23) - 1, float32) * float32(2**-23)
    return convert(bits, float32) * float32(2**-23) + (rest - rest * rest) * float32(0.3466)


@kernel
def exponential(power: float32) -> float32:
    """For powers from -10 to 10; others, and NaN, count as one of those."""
    power = max(power, float32(-10)) if power < float32(10) else float32(10)
    return total(halvings(repeat(float32(15) - power * float32(_LOG2_E), 8))) * float32(2**-18)


@kernel
def degrees_of(y: float32, x: float32) -> float32:
    """atan2, to a hundredth of a degree."""
    slope = min(abs(x), abs(y)) / (max(abs(x), abs(y)) + float32(1e-20))
    square = slope * slope
    angle = ((float32(-2.2339) * square + float32(8.3803)) * square + float32(-18.4020)) * square + float32(57.2507)
    angle = angle * slope if abs(y) <= abs(x) else float32(90) - angle * slope
    angle = angle if x >= float32(0) else float32(180) - angle
    return angle if y >= float32(0) else -angle
