"""`ea_align` as a built-in function of CPython's stable ABI. Through ctypes, a tree model would take a third longer.

It takes only what needs no copy or explanation, and answers False for the rest.
"""

from numba import types
from numpy import float32, int32, int64, uint32

from edge_align.kernels import layout
from edge_align.kernels.layout import PixelFormat, Status
from edge_align.kernels.primitives.pointers import Pointer, as_pointer, at_address, kernel, numba_signature, on_stack

_IMPORTED = layout.PYTHON_IMPORTS | {"ea_align": layout.ENTRY_POINTS["ea_align"]}


def _imported(name: str) -> types.ExternalFunction:
    return types.ExternalFunction(name, numba_signature(_IMPORTED[name]))


_get_buffer, _release_buffer = _imported("PyObject_GetBuffer"), _imported("PyBuffer_Release")
_size, _item, _forget = _imported("PySequence_Size"), _imported("PySequence_GetItem"), _imported("Py_DecRef")
_as_float, _as_truth = _imported("PyFloat_AsDouble"), _imported("PyBool_FromLong")
_error, _clear_error = _imported("PyErr_Occurred"), _imported("PyErr_Clear")
_leave_python, _enter_python = _imported("PyEval_SaveThread"), _imported("PyEval_RestoreThread")
_align = _imported("ea_align")

# Py_buffer, in 64-bit words. The dimensions share theirs with a flag.
_BUFFER_WORDS, _DATA, _BYTES, _SHAPE, _STRIDES, _DIMENSIONS_HALF = 10, 0, 2, 6, 7, 9
_PLAIN, _STRIDED = 0, 0x18


@kernel
def contents(owner: int64) -> tuple[Pointer, int64]:
    """Of one of the caller's own arrays, which outlive the call."""
    buffer = on_stack(int64, _BUFFER_WORDS)
    if _get_buffer(owner, buffer, _PLAIN) != 0:
        return at_address(0), int64(0)
    data, size = at_address(buffer[_DATA]), buffer[_BYTES]
    _release_buffer(buffer)
    return data, size


@kernel
def read_box(given: int64, box: Pointer) -> bool:
    if _size(given) != 4:
        return False
    for index in range(4):
        number = _item(given, index)
        if number == 0:
            return False
        box[index] = _as_float(number)
        _forget(number)
        if _error() != 0:
            return False
    return True


@kernel
def align_in(buffer: Pointer, box: Pointer, arguments: Pointer) -> bool:
    dimensions = as_pointer(buffer, int32)[_DIMENSIONS_HALF]
    if not 2 <= dimensions <= 3:
        return False
    shape, strides = as_pointer(at_address(buffer[_SHAPE]), int64), as_pointer(at_address(buffer[_STRIDES]), int64)
    height, width, channels = shape[0], shape[1], shape[2] if dimensions == 3 else 1
    formats, choices = contents(arguments[2])
    packed = strides[1] == channels and (channels == 1 or strides[2] == 1)
    if not packed or channels >= choices or max(height, width, abs(strides[0])) >= 1 << 31:
        return False
    pixel_format, pixels = int32(formats[channels]), at_address(buffer[_DATA])
    if PixelFormat.NV12 <= pixel_format <= PixelFormat.I420:
        height = 0 if height % 3 == 1 else 2 * height // 3
    handle, (workspace, size), (points, room) = (
        contents(arguments[3])[0],
        contents(arguments[4]),
        contents(arguments[5]),
    )
    thread = _leave_python()
    status = _align(
        as_pointer(handle, uint32), pixels, width, height, strides[0], pixel_format,
        box, workspace, size, as_pointer(points, float32), room // 8,
    )  # fmt: skip
    _enter_python(thread)
    return status == Status.OK


def ea_align_for_python(module: int64, arguments: Pointer, count: int64) -> int64:
    """(uint8 image, box, the pixel format of each number of channels, handle, workspace, points)"""
    buffer, box, done = on_stack(int64, _BUFFER_WORDS), on_stack(float32, 4), False
    if count == 6 and read_box(arguments[1], box) and _get_buffer(arguments[0], buffer, _STRIDED) == 0:
        done = align_in(buffer, box, arguments)
        _release_buffer(buffer)
    if not done:
        _clear_error()
    return _as_truth(done)
