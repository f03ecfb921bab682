"""The signature of each function with C linkage, as (result, *arguments). A record is passed by pointer."""

from typing import Any

from edge_align.kernels.records import Box, Face, Frame, Model, ScoredBox, Settings, Tracker
from edge_align.kernels.types import Bytes, Floats, Pointer, complex64, float64, int32, int64, uint16, uint32

Signatures = dict[str, tuple[Any, ...]]

_IMAGE = (Bytes, int32, int32, int32, int32)  # Pixels, width, height, stride and pixel format.
_WORKSPACE, _POINTS = (Bytes, uint32), Pointer[complex64]

PUBLIC: Signatures = {
    "ea_status_message": (Bytes, int32),
    "ea_open": (int32, Model, Bytes, uint32),
    "ea_set_eyes": (int32, Model, Model),
    "ea_landmark_count": (uint32, Model),
    "ea_workspace_size": (uint32, Model),
    "ea_align": (int32, Model, *_IMAGE, Pointer[Box], *_WORKSPACE, _POINTS, uint32),
    "ea_default_settings": (int32, Settings),
    "ea_measure": (int32, Model, *_IMAGE, Pointer[Box], Settings, *_WORKSPACE, _POINTS, uint32, Face),
    "ea_detect": (int32, Model, *_IMAGE, Settings, *_WORKSPACE, ScoredBox, uint32, Pointer[uint32]),
    "ea_crop_face": (int32, *_IMAGE, Pointer[Frame], int32, *_WORKSPACE, Bytes),
    "ea_tracker_size": (uint32, Model, Model, Settings),
    "ea_tracker_start": (int32, Tracker, uint32, Model, Model, Settings),
    "ea_track": (int32, Tracker, *_IMAGE, int64, Face, _POINTS, uint32, Pointer[uint32]),
}

# For the TFLite and ONNX back ends. The libraries for Linux and Windows have them too, as Python may load those.
BACK_ENDS: Signatures = {
    "ea_crop": (int32, *_IMAGE, Pointer[Frame], int32, Pointer[uint16]),
    "ea_describe": (int32, _POINTS, int32, Pointer[Frame], float64, int32, Settings, Face),
    "ea_refine_eyes": (int32, Model, *_IMAGE, Settings, Bytes, _POINTS, Face),
}

# These are left out of exported libraries.
DESKTOP: Signatures = {
    "ea_align_batch": (int32, Model, Pointer[int64], Pointer[Box], int32, Bytes, _POINTS),
    "ea_run_layers": (int32, Bytes, Pointer[uint16], Bytes),
    "ea_trace": (int32, Model, Bytes, int32, Pointer[int32], int32, Floats, Bytes, _POINTS, Bytes, Pointer[uint16]),
    "ea_align_for_python": (int64, int64, Pointer[int64], int64),
}
ENTRY_POINTS = PUBLIC | BACK_ENDS | DESKTOP

# What `ea_align_for_python` calls. A Python object is its address.
PYTHON_IMPORTS: Signatures = {
    "PyObject_GetBuffer": (int32, int64, Bytes, int32),
    "PyBuffer_Release": (None, Bytes),
    "PySequence_Size": (int64, int64),
    "PySequence_GetItem": (int64, int64, int64),
    "Py_DecRef": (None, int64),
    "PyFloat_AsDouble": (float64, int64),
    "PyBool_FromLong": (int64, int64),
    "PyErr_Occurred": (int64,),
    "PyErr_Clear": (None,),
    "PyEval_SaveThread": (int64,),
    "PyEval_RestoreThread": (None, int64),
}

# The kernels only declare these. The compiler links in each target's definitions.
MULTIPLY_ADD, PACK, UNPACK = "edge_align.multiply_add", "edge_align.pack", "edge_align.unpack"
ACTIVATIONS = "edge_align.activations"
TILE_PIXELS, TILE_DEPTH, BOUNDED_DEPTH = "edge_align.tile_pixels", "edge_align.tile_depth", "edge_align.bounded_depth"
