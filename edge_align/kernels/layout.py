"""The `.eam` layout and the C signatures, declared once for the kernels, the binding and the writers.

Records are runs of little-endian 32-bit words; an enumeration gives each field's place.
"""

from enum import IntEnum
from typing import NamedTuple

MAGIC = b"\x89EAM\r\n\x1a\n"
MAGIC_LOW, MAGIC_HIGH = (int.from_bytes(half, "little") for half in (MAGIC[:4], MAGIC[4:]))
FORMAT_VERSION = 1
SECTION_ALIGNMENT = 64
BUFFER_ALIGNMENT = 4  # What a model's bytes and a workspace must have; 64 is faster.

MAX_FILE_BYTES = 1 << 30
MAX_SECTIONS = 32
MAX_LANDMARKS = 1024
MAX_STAGES = 64
MAX_ANCHORS = 512
MAX_TREES = 2048
MAX_DEPTH = 8
MAX_LEAVES = 1 << 16  # In one stage.
MAX_COMPONENTS = 128
MAX_LAYERS = 64
MAX_CHANNELS = 512
MAX_TENSOR_SIDE = 64
MAX_PASSES = 4
MAX_CROP_SIDE = 1024
MAX_FACES = 64  # That a tracker follows.
MAX_NETWORK_WORKSPACE = 1 << 20
MAX_IMAGE_SIDE = 16384
MAX_IMAGE_BYTES = (1 << 31) - 1
MAX_BOX_SIDE = 16384


class Header(IntEnum):
    MAGIC_LOW = 0
    MAGIC_HIGH = 1
    VERSION = 2
    CHECKSUM = 3  # Adler-32 of every byte after it.
    FILE_BYTES = 4
    ENGINE = 5
    LANDMARKS = 6
    SECTIONS = 7


class Entry(IntEnum):
    """One row of the section table, which follows the header."""

    TAG = 0
    OFFSET = 1
    BYTES = 2
    FLAGS = 3


HEADER_WORDS, ENTRY_WORDS = len(Header), len(Entry)
CHECKED_FROM = 4 * (Header.CHECKSUM + 1)
TRAINER_ONLY = 1  # The flag of a section that `export` leaves out.


class Engine(IntEnum):
    TREES = 1
    ONNX = 2
    NETWORK = 3
    DETECTOR = 4


class Tag(IntEnum):
    CARD = int.from_bytes(b"CARD", "little")
    TREES = int.from_bytes(b"TREE", "little")
    TREE_PRIOR = int.from_bytes(b"MEMO", "little")
    GRAPH = int.from_bytes(b"ONNX", "little")
    INITIALISER = int.from_bytes(b"SCOT", "little")
    NETWORK = int.from_bytes(b"NETW", "little")
    WEIGHT_RESIDUALS = int.from_bytes(b"FINE", "little")
    NETWORK_PRIOR = int.from_bytes(b"GRAM", "little")
    PROPOSAL_NETWORK = int.from_bytes(b"SCAN", "little")
    REFINEMENT_NETWORK = int.from_bytes(b"LOOK", "little")
    SUBSET = int.from_bytes(b"KEPT", "little")
    DENOISE = int.from_bytes(b"MEAN", "little")


class Trees(IntEnum):
    """The start of the trees' section. Stage records follow; offsets count from the section's start."""

    STAGES = 0
    START_AT = 1
    GAUGE_AT = 2


class StageField(IntEnum):
    ANCHORS = 0
    TREES = 1
    DEPTH = 2
    COMPONENTS = 3
    STEP = 4  # A float.
    LANDMARKS_AT = 5
    BLENDS_AT = 6
    OFFSETS_AT = 7
    SPLITS_AT = 8
    LEAVES_AT = 9
    BASIS_AT = 10


TREES_WORDS, STAGE_WORDS = len(Trees), len(StageField)

# Counts come in whole blocks, so that no vector loop has a tail.
POINT_BLOCK = 8
ANCHOR_BLOCK = 8
TREE_BLOCK = 4
COMPONENT_BLOCK = 16
PIXELS_PER_ANCHOR = 4

# A split is one word: first pixel, second pixel, and 511 less the threshold, from the top bit down.
PIXEL_BITS, BIAS_BITS = 11, 10
PIXEL_SLOTS = 1 << PIXEL_BITS

# For each of these across a box, the square of pixels that trees average for one level grows by one all round.
BOX_PER_BLUR, MOST_BLUR = 750, 3


class Net(IntEnum):
    """The start of a network's section. Tensor records follow: the crop, each layer, and last the heatmaps."""

    TENSORS = 0
    SUMMARY = 1  # The 1 x 1 tensor that the dense layer reads.
    TENSOR_BYTES = 2  # The room that the tensors share in the workspace.
    PASSES = 3
    CONTEXT = 4  # A float.
    OUTPUTS = 5
    MEAN_AT = 6
    GAUGES_AT = 7
    DENSE_AT = 8
    BASIS_AT = 9


class TensorField(IntEnum):
    SOURCE = 0
    SKIP = 1
    ROWS = 2
    COLUMNS = 3
    STRIDE = 4
    SIDE = 5
    CHANNELS = 6
    PLACE = 7  # In the workspace.
    WEIGHTS_AT = 8
    BIASES_AT = 9
    GAINS_AT = 10
    SKIP_WEIGHTS_AT = 11


NET_WORDS, TENSOR_WORDS = len(Net), len(TensorField)

CHANNEL_BLOCK = 16
RUN_BLOCK = 4  # The bytes under one row of a kernel come in these.
TENSOR_SLACK = 16
CROP_BORDER = 2  # Other tensors have a border of 1.
MAX_ACTIVATION = 127  # Tensors have 7 bits, so that every processor's 16-bit sums are exact.
INPUT_ZERO_POINT = 64
INPUT_SIGMAS = 3.2  # Standard deviations each side of the mean that a standardised crop spans.
INPUT_STEPS_PER_SIGMA = MAX_ACTIVATION / 2 / INPUT_SIGMAS
SCALE_EPSILON = 0.01  # Keeps a shape that has collapsed from blowing up when its scale is divided out.

# Where Viola-Jones puts its box on the average face: its frame's centre, and the box's width in that frame.
CENTRE_DOWN, BOX_WIDTH = 0.65, 2.32

# A crop's pixel is the mean of nearest-pixel taps, no two in one row or column. Larger faces get more.
# Each pattern is its taps, the step between their rows, and the most source pixels across that it serves.
TAP_PATTERNS = ((8, 3, 5.0), (16, 7, 12.0), (32, 7, float("inf")))
CROP_BLOCK = 16
CROP_UNIT = 32  # What one grey level adds to a crop's pixel.
PLACE_BITS = 14  # Of a tap's place, after the point.


# The detector scans square tiles of a pyramid, and takes a closer look at each face that the scan proposes.
TILE_SIDE, CELL_STRIDE, TILE_OVERLAP = 96, 8, 20
TILE_MIN_FACE, TILE_ANCHOR_SIZE = 20.0, 28.0  # Faces' sizes in a tile.
PYRAMID_STEP = 2.2  # From one level of the pyramid to the next.
REFINEMENT_SIDE, REFINEMENT_FACE_SIZE = 48, 28.0
MIN_FACE = 16.0
LOG_OFFSET = 6  # Grey levels added before the logarithm that the detector sees.

# Confidence is the chance that the mean error is under 10% of the eye distance. These logistic curves give it from a
# network's own estimate of its error, or else from how far a second answer, begun a little aside, lies from the first.
# Each is the distance, in eye distances, at which the chance is even, and the power by which the odds then fall.
OWN_ERROR_CURVE, SECOND_ANSWER_CURVE = (0.093, 6), (0.08, 5)
USUAL_EYE_DISTANCE = 1.22  # In the face's frame. It stands in where a scheme has no eyes.
NUDGE_SHIFT, NUDGE_SCALE = 0.1 + 0.05j, 1.04


class Setting(IntEnum):
    """The words of an `ea_settings`."""

    MOST_FACES = 0
    INTERVAL = 1
    ROTATION = 2
    SMALLEST_FACE = 3  # This and the rest are floats.
    STRICTNESS = 4
    SMOOTHING = 5
    REGION = 6  # 4 words.
    CAMERA = 10  # 4 words.


SETTINGS_WORDS = 16
DEFAULT_MOST_FACES, DEFAULT_INTERVAL, MAX_INTERVAL = 4, 12, 1000


class FaceField(IntEnum):
    """The words of an `ea_face`. All but the first are floats."""

    ID = 0
    BOX = 1  # 4 words.
    CONFIDENCE = 5
    POSE = 6  # 3 words.
    EYES = 9  # 2 words.
    MOUTH = 11
    CROP = 12  # 4 words.


FACE_WORDS, DETECTION_WORDS = 16, 5


class Handle(IntEnum):
    """The words of an `ea_model`. The first two hold the address of the section that runs."""

    OPENED = 2
    LANDMARKS = 3
    WORKSPACE_BYTES = 4
    PIXELS = 5
    TREES = 6
    ENGINE = 7
    KEPT = 8  # How many landmarks callers get.
    OTHER_AT = 9  # From the first section to the list of those landmarks, or to the detector's second network.
    IBUG = 10  # Whether it marks iBUG's 68 points.
    TREES_AT = 11  # From a network's section to the trees that refine its answer, if it has any.
    LEAST_BLUR = 12


HANDLE_WORDS = 16
TRACKER_HEAD_WORDS = 16  # Starting a tracker resets these, and then writes its settings and its models' handles.


class PixelFormat(IntEnum):
    GREY = 0
    NV12 = 1
    NV21 = 2
    I420 = 3
    YUYV = 4
    UYVY = 5
    RGB = 6
    BGR = 7
    RGBA = 8
    BGRA = 9


# OpenCV's, for red, green and blue, so that a colour image and its `cvtColor` grey give the same points.
LUMA_WEIGHTS, LUMA_BITS = (9798, 19235, 3735), 15


class Status(IntEnum):
    OK = 0
    BAD_ARGUMENT = 1
    MISALIGNED = 2
    NOT_A_MODEL = 3
    NEWER_FORMAT = 4
    TRUNCATED = 5
    BAD_CHECKSUM = 6
    CORRUPT = 7
    UNSUPPORTED = 8
    NOT_OPEN = 9
    BAD_IMAGE = 10
    BAD_BOX = 11
    BOX_OFF_IMAGE = 12
    BUFFER_TOO_SMALL = 13
    BAD_SETTING = 14
    WRONG_KIND = 15


MESSAGES = {
    Status.OK: "no error",
    Status.BAD_ARGUMENT: "a pointer is null",
    Status.MISALIGNED: f"a buffer is not aligned to {BUFFER_ALIGNMENT} bytes",
    Status.NOT_A_MODEL: "not an edge-align model",
    Status.NEWER_FORMAT: "the model needs a newer edge-align",
    Status.TRUNCATED: "the model is cut short",
    Status.BAD_CHECKSUM: "the model is corrupt: its checksum does not match",
    Status.CORRUPT: "the model is corrupt: a count or an offset is out of range",
    Status.UNSUPPORTED: "unsupported: this kind of model does not run on the kernels",
    Status.NOT_OPEN: "the model was not opened",
    Status.BAD_IMAGE: f"the image's size (1 to {MAX_IMAGE_SIDE} a side), stride or pixel format is out of range",
    Status.BAD_BOX: f"the box must be finite, with a width and height of 1 to {MAX_BOX_SIDE} pixels",
    Status.BOX_OFF_IMAGE: "the box lies off the image",
    Status.BUFFER_TOO_SMALL: "the workspace or the room for the points is too small",
    Status.BAD_SETTING: "a setting is out of range",
    Status.WRONG_KIND: "a detector was given for a landmark model, or a landmark model for a detector",
}


class Signature(NamedTuple):
    """Types are NumPy's names, with `*` for a pointer."""

    result: str
    arguments: tuple[str, ...]


_IMAGE = ("uint8*", "int32", "int32", "int32", "int32")

PUBLIC_ENTRY_POINTS = {
    "ea_status_message": Signature("uint8*", ("int32",)),
    "ea_open": Signature("int32", ("uint32*", "uint8*", "uint32")),
    "ea_landmark_count": Signature("uint32", ("uint32*",)),
    "ea_workspace_size": Signature("uint32", ("uint32*",)),
    "ea_align": Signature("int32", ("uint32*", *_IMAGE, "float32*", "uint8*", "uint32", "float32*", "uint32")),
    "ea_default_settings": Signature("int32", ("uint32*",)),
    "ea_measure": Signature(
        "int32", ("uint32*", *_IMAGE, "float32*", "uint32*", "uint8*", "uint32", "float32*", "uint32", "float32*")
    ),
    "ea_detect": Signature(
        "int32", ("uint32*", *_IMAGE, "uint32*", "uint8*", "uint32", "float32*", "uint32", "uint32*")
    ),
    "ea_crop_face": Signature("int32", (*_IMAGE, "float32*", "int32", "uint8*", "uint32", "uint8*")),
    "ea_tracker_size": Signature("uint32", ("uint32*", "uint32*", "uint32*")),
    "ea_tracker_start": Signature("int32", ("uint32*", "uint32", "uint32*", "uint32*", "uint32*")),
    "ea_track": Signature("int32", ("uint32*", *_IMAGE, "int64", "float32*", "float32*", "uint32", "uint32*")),
}

# For the teacher and the trainer. They are left out of exported libraries.
DESKTOP_ENTRY_POINTS = {
    "ea_crop": Signature("int32", (*_IMAGE, "float32*", "int32", "uint16*")),
    "ea_align_batch": Signature("int32", ("uint32*", "int64*", "float32*", "int32", "uint8*", "float32*")),
    "ea_run_layers": Signature("int32", ("uint8*", "uint16*", "uint8*")),
    "ea_describe": Signature("int32", ("float32*", "int32", "float32*", "uint32*", "float32*")),
    "ea_trace": Signature(
        "int32",
        ("uint32*", "uint8*", "int32", "int32*", "int32", "float32*", "uint8*", "float32*", "uint8*", "uint16*"),
    ),
    "ea_align_for_python": Signature("int64", ("int64", "int64*", "int64")),
}

# What that last one calls. Python's objects are their addresses.
PYTHON_IMPORTS = {
    "PyObject_GetBuffer": Signature("int32", ("int64", "int64*", "int32")),
    "PyBuffer_Release": Signature("void", ("int64*",)),
    "PySequence_Size": Signature("int64", ("int64",)),
    "PySequence_GetItem": Signature("int64", ("int64", "int64")),
    "Py_DecRef": Signature("void", ("int64",)),
    "PyFloat_AsDouble": Signature("float64", ("int64",)),
    "PyBool_FromLong": Signature("int64", ("int64",)),
    "PyErr_Occurred": Signature("int64", ()),
    "PyErr_Clear": Signature("void", ()),
    "PyEval_SaveThread": Signature("int64", ()),
    "PyEval_RestoreThread": Signature("void", ("int64",)),
}

ENTRY_POINTS = PUBLIC_ENTRY_POINTS | DESKTOP_ENTRY_POINTS

MULTIPLY_ADD, TILE_PIXELS = "edge_align.multiply_add", "edge_align.tile_pixels"
