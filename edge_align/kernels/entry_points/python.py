"""`ea_align` as a built-in function of CPython's stable ABI. Through ctypes, a tree model would take a third longer.

It takes only arguments that need no copy and no error message, and returns False for the rest.
"""

from numba import types

from edge_align.kernels import signatures
from edge_align.kernels.entry_points.public import ea_align
from edge_align.kernels.layout import PixelFormat, Status
from edge_align.kernels.primitives.decorators import kernel
from edge_align.kernels.primitives.pointers import as_pointer, at_address, on_stack
from edge_align.kernels.primitives.records import numba_signature
from edge_align.kernels.records import Box, Model
from edge_align.kernels.types import Bytes, Floats, Pointer, Record, complex64, float32, int32, int64, record, uint8


def _external(name: str) -> types.ExternalFunction:
    return types.ExternalFunction(name, numba_signature(signatures.PYTHON_IMPORTS[name]))


_get_buffer, _release_buffer = _external("PyObject_GetBuffer"), _external("PyBuffer_Release")
_size, _item, _decref = _external("PySequence_Size"), _external("PySequence_GetItem"), _external("Py_DecRef")
_as_float, _as_bool = _external("PyFloat_AsDouble"), _external("PyBool_FromLong")
_error, _clear_error = _external("PyErr_Occurred"), _external("PyErr_Clear")
_release_gil, _acquire_gil = _external("PyEval_SaveThread"), _external("PyEval_RestoreThread")
_align = kernel(ea_align)

_PYBUF_SIMPLE, _PYBUF_STRIDES = 0, 0x18
_IMAGE, _BOX, _FORMATS, _MODEL, _WORKSPACE, _POINTS, _ARGUMENTS = range(7)


@record
class PyBuffer(Record):
    """CPython's `Py_buffer`, on a 64-bit machine."""

    buf: int64
    obj: int64
    len: int64
    itemsize: int64
    readonly: int32
    ndim: int32
    format: int64
    shape: int64
    strides: int64
    suboffsets: int64
    internal: int64


@kernel
def contents(owner: int64) -> tuple[Bytes, int64]:
    """The bytes and size of one of the binding's own buffers, which outlive the call."""
    buffer = on_stack(PyBuffer, 1)
    if _get_buffer(owner, as_pointer(buffer, uint8), _PYBUF_SIMPLE) != 0:
        return at_address(0), int64(0)
    data, size = at_address(buffer.buf), buffer.len
    _release_buffer(as_pointer(buffer, uint8))
    return data, size


@kernel
def read_box(sequence: int64, box: Floats) -> bool:
    if _size(sequence) != 4:
        return False
    for index in range(4):
        number = _item(sequence, index)
        if number == 0:
            return False
        box[index] = _as_float(number)
        _decref(number)
        if _error() != 0:
            return False
    return True


@kernel
def align_in(image: PyBuffer, box: Pointer[Box], arguments: Pointer[int64]) -> bool:
    if not 2 <= image.ndim <= 3:
        return False
    shape, strides = as_pointer(at_address(image.shape), int64), as_pointer(at_address(image.strides), int64)
    height, width, channels = shape[0], shape[1], shape[2] if image.ndim == 3 else 1
    formats, format_count = contents(arguments[_FORMATS])
    packed = strides[1] == channels and (channels == 1 or strides[2] == 1)
    if not packed or channels >= format_count or max(height, width, abs(strides[0])) >= 1 << 31:
        return False
    pixel_format, model = int32(formats[channels]), as_pointer(contents(arguments[_MODEL])[0], Model)
    if PixelFormat.NV12 <= pixel_format <= PixelFormat.I420:
        height = 0 if height % 3 == 1 else 2 * height // 3
    (workspace, size), (points, point_bytes) = contents(arguments[_WORKSPACE]), contents(arguments[_POINTS])
    pixels, out, thread = at_address(image.buf), as_pointer(points, complex64), _release_gil()
    columns, rows, stride = int32(width), int32(height), int32(strides[0])
    status = _align(model, pixels, columns, rows, stride, pixel_format, box, workspace, size, out, point_bytes // 8)
    _acquire_gil(thread)
    return status == Status.OK


def ea_align_for_python(module: int64, arguments: Pointer[int64], count: int64) -> int64:
    """Takes (uint8 image, box, the pixel format for each number of channels, model, workspace, points)."""
    image, box, done = on_stack(PyBuffer, 1), on_stack(Box, 1), False
    has_box = count == _ARGUMENTS and read_box(arguments[_BOX], as_pointer(box, float32))
    if has_box and _get_buffer(arguments[_IMAGE], as_pointer(image, uint8), _PYBUF_STRIDES) == 0:
        done = align_in(image, box, arguments)
        _release_buffer(as_pointer(image, uint8))
    if not done:
        _clear_error()
    return _as_bool(done)
