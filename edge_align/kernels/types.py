"""The types that kernels and records are annotated with. This module needs no Numba."""

import ctypes
from typing import TYPE_CHECKING, Annotated, Any, Generic, Self, TypeVar, get_args, get_origin, get_type_hints

import numpy as np

if TYPE_CHECKING:  # mypy tells integers from floats, and Numba checks their widths.
    from builtins import complex as complex64
    from builtins import float as float32
    from builtins import float as float64
    from builtins import int as int8
    from builtins import int as int16
    from builtins import int as int32
    from builtins import int as int64
    from builtins import int as uint8
    from builtins import int as uint16
    from builtins import int as uint32
    from builtins import int as uint64
else:
    from numpy import complex64, float32, float64, int8, int16, int32, int64, uint8, uint16, uint32, uint64

__all__ = ["float32", "float64", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]

T = TypeVar("T")


class Pointer(Generic[T]):
    """A raw pointer to elements of type T. Nothing checks its bounds."""

    if TYPE_CHECKING:

        def __getitem__(self, index: int) -> T: ...
        def __setitem__(self, index: int, value: T) -> None: ...


class Record(ctypes.Structure):
    """A C struct whose fields are its annotations: numbers, records, or arrays as `Annotated[Pointer[T], length]`.

    In Python it is a ctypes structure. In a kernel it is a pointer to one: `record.field` reads or writes memory, and
    assigning a record to a field or an element copies it.
    """

    @classmethod
    def read(cls, content: Any, offset: int = 0, count: int = 1) -> list[Self]:
        """Copy `count` consecutive records out of a buffer."""
        return list((cls * count).from_buffer_copy(content, offset))


def record(cls: type[T]) -> type[T]:
    """Lay out a subclass of `Record`."""
    cls._fields_ = [(name, ctypes_type(kind)) for name, kind in field_types(cls).items()]  # type: ignore[attr-defined]
    return cls


def field_types(cls: type) -> dict[str, Any]:
    return get_type_hints(cls, include_extras=True)


def ctypes_type(kind: Any) -> Any:
    if get_origin(kind) is Annotated:
        pointer, length = get_args(kind)
        return ctypes_type(get_args(pointer)[0]) * length
    if kind is complex64:
        return ctypes.c_float * 2
    return kind if issubclass(kind, Record) else np.ctypeslib.as_ctypes_type(kind)
