"""What libm would give, to the precision that the kernels need and with the same bits on every target."""

import math

from edge_align.kernels.primitives.decorators import kernel
from edge_align.kernels.primitives.pointers import as_pointer, on_stack
from edge_align.kernels.primitives.vectors import Vector, broadcast, clamp, convert, load, store, sum_lanes
from edge_align.kernels.types import float32, int32

_LOG2_E = math.log2(math.e)


@kernel
def to_int32(number: float32) -> int32:
    """Truncate towards zero. `int32(number)` goes through 64 bits, for which a 32-bit processor calls a library."""
    return sum_lanes(convert(broadcast(number, 1), int32))


@kernel
def to_float32(number: int) -> float32:
    """Convert an integer that fits 32 bits, likewise with no library call."""
    return sum_lanes(convert(broadcast(int32(number), 1), float32))


@kernel
def exp2_of_30_minus(powers: Vector) -> Vector:
    """2 ^ (30 - power) for 8 float32 powers of 0 or more, to 1 part in 10,000. Powers from 31 up give 0."""
    integer = convert(powers, int32)
    fraction = powers - convert(integer, float32)
    cubic = ((fraction * float32(-0.0397) + float32(0.2312)) * fraction + float32(-0.6915)) * fraction + float32(1)
    return cubic * convert(broadcast(int32(1 << 30), 8) >> clamp(integer, 0, 31), float32)


@kernel
def log2(numbers: Vector) -> Vector:
    """For 8 positive float32, to within 0.008, from their exponent and mantissa bits."""
    scratch = on_stack(float32, 8)
    store(scratch, 0, numbers)
    bits = load(as_pointer(scratch, int32), 0, 8) - (127 << 23)
    mantissa = convert(bits & (1 << 23) - 1, float32) * float32(2**-23)
    return convert(bits, float32) * float32(2**-23) + (mantissa - mantissa * mantissa) * float32(0.3466)


@kernel
def exp(power: float32) -> float32:
    """`power` is clamped to [-10, 10], and NaN counts as 10."""
    power = max(power, float32(-10)) if power < float32(10) else float32(10)
    return sum_lanes(exp2_of_30_minus(broadcast(float32(15) - power * float32(_LOG2_E), 8))) * float32(2**-18)


@kernel
def atan2_degrees(y: float32, x: float32) -> float32:
    """To a hundredth of a degree."""
    slope = min(abs(x), abs(y)) / (max(abs(x), abs(y)) + float32(1e-20))
    square = slope * slope
    angle = ((float32(-2.2339) * square + float32(8.3803)) * square + float32(-18.4020)) * square + float32(57.2507)
    angle = angle * slope if abs(y) <= abs(x) else float32(90) - angle * slope
    angle = angle if x >= float32(0) else float32(180) - angle
    return angle if y >= float32(0) else -angle
