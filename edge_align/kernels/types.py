"""The types that kernels and records are annotated with."""

import ctypes
from typing import TYPE_CHECKING, Annotated, Any, Generic, Self, TypeVar, get_args, get_origin

import numpy as np

if TYPE_CHECKING:  # mypy tells integers from floats, and Numba checks their widths.
    int8 = int
    int16 = int
    int32 = int
    int64 = int
    uint8 = int
    uint16 = int
    uint32 = int
    uint64 = int
    float32 = float
    float64 = float
    complex64 = complex
else:
    from numpy import complex64, float32, float64, int8, int16, int32, int64, uint8, uint16, uint32, uint64  # noqa: F401

T = TypeVar("T")


class Pointer(Generic[T]):
    """A raw pointer to elements of type T. Nothing checks its bounds."""

    if TYPE_CHECKING:

        def __getitem__(self, index: int) -> T: ...
        def __setitem__(self, index: int, value: T) -> None: ...


Bytes = Pointer[uint8]
Floats = Pointer[float32]


class Record(ctypes.Structure):
    """A C struct whose fields are its annotations. Subclasses take the `@record` decorator.

    A field is a number, a NamedTuple of floats, another record, or an array, written `Annotated[Pointer[T], length]`.
    In Python a record is a ctypes structure. In a kernel it is a pointer to one: `record.field` reads or writes
    memory, and assigning a record to a field copies it.
    """

    @classmethod
    def read(cls, content: Any, offset: int = 0, count: int = 1) -> list[Self]:
        """Copy `count` consecutive records out of a buffer."""
        return list((cls * count).from_buffer_copy(content, offset))


def record(cls: type[T]) -> type[T]:
    cls._fields_ = [(name, ctypes_type(kind)) for name, kind in cls.__annotations__.items()]  # type: ignore[attr-defined]
    return cls


def ctypes_type(kind: Any) -> Any:
    if get_origin(kind) is Annotated:
        pointer, length = get_args(kind)
        return ctypes_type(get_args(pointer)[0]) * length
    if kind is complex64:
        return ctypes.c_float * 2
    if issubclass(kind, tuple):
        return ctypes.c_float * (sum(ctypes.sizeof(ctypes_type(each)) for each in kind.__annotations__.values()) // 4)
    return kind if issubclass(kind, Record) else np.ctypeslib.as_ctypes_type(kind)


def floats(field: Any) -> Any:
    """A record's NamedTuple field, which ctypes holds as an array, as a flat tuple of floats."""
    return tuple(field[:])
