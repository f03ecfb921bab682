"""Points as complex64. Numba would widen a complex64 times a float to complex128, so these helpers stay in float32."""

from edge_align.kernels.primitives.decorators import kernel
from edge_align.kernels.primitives.vectors import square_root
from edge_align.kernels.types import complex64, float32


@kernel
def point(x: float32, y: float32) -> complex64:
    return complex64(complex(float32(x), float32(y)))


@kernel
def scaled(number: complex64, factor: float32) -> complex64:
    return point(number.real * float32(factor), number.imag * float32(factor))


@kernel
def perpendicular(number: complex64) -> complex64:
    """Rotated clockwise by 90 degrees, so that an x axis becomes its y axis."""
    return point(-number.imag, number.real)


@kernel
def squared(number: complex64) -> float32:
    """The squared length."""
    return number.real * number.real + number.imag * number.imag


@kernel
def length(number: complex64) -> float32:
    return square_root(squared(number))


@kernel
def divided(number: complex64, divisor: complex64) -> complex64:
    return scaled(number * divisor.conjugate(), float32(1) / squared(divisor))
