"""The constants and enumerations that the kernels, the binding and the file writers share."""

from enum import IntEnum

MAGIC = b"\x89EAM\r\n\x1a\n"
MAGIC_LOW, MAGIC_HIGH = (int.from_bytes(half, "little") for half in (MAGIC[:4], MAGIC[4:]))
FORMAT_VERSION = 1
CHECKSUM_START = 16  # The checksum covers the file from this byte on.
TRAINER_ONLY = 1  # The flag of a section that `export` leaves out.
SECTION_ALIGNMENT = 64
BUFFER_ALIGNMENT = 4  # What a model's bytes and a workspace must have; 64 is faster.

MAX_FILE_BYTES, MAX_SECTIONS, MAX_LANDMARKS, MAX_COMPONENTS = 1 << 30, 32, 1024, 128
MAX_STAGES, MAX_ANCHORS, MAX_TREES, MAX_DEPTH = 64, 512, 2048, 8
MAX_LEAVES = 1 << 16  # In one stage.
MAX_LAYERS, MAX_CHANNELS, MAX_LAYER_SIDE, MAX_PASSES, MAX_NETWORK_WORKSPACE = 64, 512, 64, 4, 1 << 20
MAX_WORKSPACE = 1 << 15  # Enough for any trees, and so the most that an eye network may take.
MAX_IMAGE_SIDE, MAX_IMAGE_BYTES, MAX_BOX_SIDE, MAX_CROP_SIDE = 16384, (1 << 31) - 1, 16384, 1024
MAX_FACES, MAX_INTERVAL, DEFAULT_MOST_FACES, DEFAULT_INTERVAL = 64, 1000, 4, 12  # The tracker's.
MAX_IDLE_INTERVAL, IDLE_SLOWNESS = 1_000_000, 32  # By default, its slow sweep takes this many intervals.


class Engine(IntEnum):
    TREES = 1
    ONNX = 2
    NETWORK = 3
    DETECTOR = 4


class Opcode(IntEnum):
    """What a network's layer does. A file that uses a new one needs a new FORMAT_VERSION."""

    CONVOLUTION = 0  # With a bias, an optional skip connection, and a ReLU.


class Tag(IntEnum):
    CARD = int.from_bytes(b"CARD", "little")
    TREES = int.from_bytes(b"TREE", "little")
    TREE_PRIOR = int.from_bytes(b"MEMO", "little")
    GRAPH = int.from_bytes(b"ONNX", "little")
    INITIALISER = int.from_bytes(b"SCOT", "little")
    NETWORK = int.from_bytes(b"NETW", "little")
    HEADS = int.from_bytes(b"HEAD", "little")
    WEIGHT_RESIDUALS = int.from_bytes(b"FINE", "little")
    NETWORK_PRIOR = int.from_bytes(b"GRAM", "little")
    PROPOSAL_NETWORK = int.from_bytes(b"SCAN", "little")
    REFINEMENT_NETWORK = int.from_bytes(b"LOOK", "little")
    SUBSET = int.from_bytes(b"KEPT", "little")
    EYES = int.from_bytes(b"EYES", "little")  # The eye network's whole file.
    DETECTOR = int.from_bytes(b"FIND", "little")  # An adapted detector's whole file.
    OFFSETS = int.from_bytes(b"OFFS", "little")  # People's systematic corrections, for the next adaptation.
    DENOISE = int.from_bytes(b"MEAN", "little")  # If it is not empty, trees always read through a blur.


# Counts come in whole blocks, so that no vector loop has a tail.
POINT_BLOCK, ANCHOR_BLOCK, TREE_BLOCK, COMPONENT_BLOCK, CHANNEL_BLOCK, CROP_BLOCK = 8, 8, 4, 16, 16, 16
RUN_BLOCK = 4  # The bytes under one row of a filter are padded to a multiple of this.

PIXELS_PER_ANCHOR = 4
# A split is one word. From the top bit down: the first pixel, the second pixel, and 511 less the threshold.
PIXEL_BITS, BIAS_BITS = 11, 10
PIXEL_SLOTS = 1 << PIXEL_BITS
# Trees read through a box blur whose radius grows by one for each BOX_PER_BLUR pixels of the face's width.
BOX_PER_BLUR, MAX_BLUR = 750, 3

TENSOR_SLACK = 16  # Bytes after each tensor that vector loads and stores may touch.
CROP_BORDER = 2  # The input tensor's padding. Other tensors have 1.
MAX_ACTIVATION = 127  # Activations have 7 bits, so that every processor's 16-bit sums are exact.
# A network's flag that its weights are bounded: 4 products fit in 16 bits, and not only 2. See docs/model-format.md.
BOUNDED_WEIGHTS, BOUNDED_RUN, MAX_WEIGHT_SUM = 1, 8, 32767 // MAX_ACTIVATION
INPUT_ZERO_POINT = 64
INPUT_SIGMAS = 3.2  # The standard deviations each side of the mean that the quantised input spans.
INPUT_STEPS_PER_SIGMA = MAX_ACTIVATION / 2 / INPUT_SIGMAS
SCALE_EPSILON = 0.01  # Added to a frame's squared scale before it is inverted, in case the shape has collapsed.

# How a Viola-Jones box sits on the average face: the frame's centre is this fraction of the way down the box, and the
# box is this wide in the frame's units.
CENTRE_DOWN, BOX_WIDTH = 0.65, 2.32
USUAL_EYE_DISTANCE = 1.22  # In the face's frame. It stands in where a scheme has no eyes.
LEAST_EYE_DISTANCE = 1.1  # What an error is measured against in profile.

# A crop's pixel is the mean of nearest-pixel taps, no two in one row or column. Larger faces get more taps.
# Each pattern is (taps, the step between their rows, the most source pixels for each crop pixel that it serves).
TAP_PATTERNS = ((8, 3, 5.0), (16, 7, 12.0), (32, 7, float("inf")))
CROP_UNIT = 32  # Crops are uint16, with this many steps to a grey level.

# The output of the visibility head that each of iBUG's points reads. Points that a small crop cannot tell apart share
# one, so that all the heads fit in MAX_COMPONENTS outputs.
VISIBILITY_OUTPUTS = (
    *range(27),  # Jaw and brows
    *(27, 27, 28, 28, 29, 30, 30, 30, 31),  # Nose
    *(32, 33, 33, 34, 33, 33, 35, 36, 36, 37, 36, 36),  # Eyes
    *(38, 39, 40, 41, 42, 43, 44, 45, 45, 46, 47, 47, 38, 40, 41, 42, 44, 45, 46, 47),  # Lips
)

# The eye network marks a right eye: iBUG's six points, the iris's centre, and the eyeball's. That last lies
# EYEBALL_RADIUS behind the iris along the gaze. The unit of the eye's frame is EYE_FRAME_SCALE of the eyes' distance.
IRIS, EYEBALL, EYE_POINTS = 6, 7, 8
EYE_FRAME_SCALE, EYEBALL_RADIUS = 0.375, 0.55

# The proposal network runs on square tiles of an image pyramid, and gives one proposal for each cell of a tile.
TILE_SIDE, CELL_STRIDE, TILE_OVERLAP, PYRAMID_STEP = 96, 8, 20, 2.2
TILE_MIN_FACE, TILE_ANCHOR_SIZE = 20.0, 28.0  # In a tile's pixels.
REFINEMENT_SIDE, REFINEMENT_FACE_SIZE = 48, 28.0  # The refinement network's crop, and the proposal's size in it.
MIN_FACE = 16.0
LOG_OFFSET = 6  # Grey levels added before the logarithm that both networks take as input.

# Confidence is the chance that the mean error is under 10% of the eye distance: 1 / (1 + (error / midpoint) ^ power).
# These are (midpoint, power) where the error, in eye distances, is a network's own estimate, or else the distance to
# a second answer from a perturbed start.
OWN_ERROR_CURVE, SECOND_ANSWER_CURVE = (0.093, 6), (0.08, 5)
PERTURBATION_SHIFT, PERTURBATION_SCALE = 0.1 + 0.05j, 1.04  # In the face's frame.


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
    GREY16 = 10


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
    Status.WRONG_KIND: "a detector, landmark model or eye network was given in place of another",
}
