"""The decorators that make a function a kernel: one that neither allocates nor raises."""

from collections.abc import Callable
from typing import Any, TypeVar

from numba import njit

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
NEVER_INLINED: list[Any] = []  # Numba has no such option, so the compiler marks these.


def kernel(function: F) -> F:
    """It is inlined into its callers."""
    return njit(forceinline=True, **_OPTIONS)(function)


def separate_kernel(function: F) -> F:
    """It stays a function of its own, so that its loops get all of a small processor's registers."""
    NEVER_INLINED.append(njit(forceinline=False, **_OPTIONS)(function))  # Or it would inherit its caller's option.
    return NEVER_INLINED[-1]
