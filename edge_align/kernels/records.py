"""The records that live in the caller's memory. Points are complex numbers, x + iy, in pixels with y down."""

from typing import Annotated, NamedTuple

from edge_align.kernels.layout import TILE_SIDE, VISIBILITY_OUTPUTS
from edge_align.kernels.types import (
    Pointer,
    Record,
    complex64,
    float32,
    int16,
    int32,
    int64,
    record,
    uint8,
    uint32,
    uint64,
)

MAX_PROPOSALS = 24
MAX_CELLS = 1280  # Of the tracker's thumbnail.
DESCRIPTOR_SIDE = 16
DESCRIPTOR_LENGTH = 2 * (DESCRIPTOR_SIDE - 1) * DESCRIPTOR_SIDE


class Box(NamedTuple):
    left: float32
    top: float32
    width: float32
    height: float32


class Intrinsics(NamedTuple):
    focal_lengths: complex64  # fx + i fy
    principal_point: complex64


class Frame(NamedTuple):
    """The similarity transform z -> centre + x_axis * z. A face's frame sends the mean shape, in [-1, 1], onto it."""

    centre: complex64
    x_axis: complex64  # Its angle is the rotation, and its length the scale.


class Detection(NamedTuple):
    """A square box that may hold a face."""

    centre: complex64
    size: float32
    logit: float32  # Over 0 for a face, at the default strictness.


class Smoothed(NamedTuple):
    """The state of a One Euro filter."""

    value: complex64
    speed: complex64


@record
class EyeNetwork(Record):
    """Where a validated eye network lies. It is all 0 for none."""

    section: uint64
    workspace_bytes: uint32
    in_view_output: int32  # Which of its dense layer's outputs is that head.


@record
class Model(Record):
    """An `ea_model`, which callers see as 80 opaque bytes. Offsets are from `section`, and 0 for what is absent."""

    section: uint64  # The address of the trees, the network or the proposal network.
    magic: uint32  # MAGIC_LOW once it is open.
    engine: int16
    is_ibug: int16  # Whether it marks iBUG's 68 points.
    landmarks: int32
    output_landmarks: int32  # Fewer than `landmarks` if it was exported with a subset.
    workspace_bytes: uint32
    max_pixels: int32  # Over the trees' stages.
    max_trees: int32
    min_blur: int32
    subset_at: int32  # uint16 (output_landmarks,)
    trees_at: int32  # The trees that refine a network's answer. It is 0 too where the trees are the main section.
    refinement_at: int32  # The detector's second network.
    heads_at: int32
    head_count: int32
    reserved: int32
    eyes: EyeNetwork  # Only a model of iBUG's points has one.


@record
class Settings(Record):
    """An `ea_settings`. The C header gives each field's meaning and range."""

    most_faces: uint32
    interval: uint32
    rotation: uint32
    smallest_face: float32
    strictness: float32
    smoothing: float32
    region: Box
    camera: Intrinsics
    idle_interval: uint32
    reserved: uint32


@record
class ScoredBox(Record):
    """An `ea_detection`."""

    box: Box
    score: float32


@record
class Face(Record):
    """An `ea_face`."""

    id: uint32
    box: Box
    confidence: float32
    yaw: float32
    pitch: float32
    roll: float32
    right_eye: float32
    left_eye: float32
    mouth: float32
    crop: Frame
    visibility: Annotated[Pointer[float32], len(VISIBILITY_OUTPUTS)]
    irises: Annotated[Pointer[float32], 4]
    closure: Annotated[Pointer[float32], 2]
    gaze_yaw: float32
    gaze_pitch: float32


@record
class Heads(Record):
    """A network's named outputs besides its shape, all floats; NaN where a model lacks one.

    Model files refer to these fields by offset, so add a new head at the end.
    """

    log_error: float32  # The log of the mean error that the network expects, in the frame of its last crop.
    visibility: Annotated[Pointer[float32], max(VISIBILITY_OUTPUTS) + 1]  # Logits.
    in_view: float32  # The eye network's logit that its eye is in view.


@record
class Eyes(Record):
    """What the eye network says of the right and the left eye; NaN where it cannot tell."""

    irises: Annotated[Pointer[complex64], 2]
    closure: Annotated[Pointer[float32], 2]
    looking: complex64  # The unit vector along the gaze, projected on the image.


@record
class Estimate(Record):
    """What the landmark model says of one face, besides its points."""

    frame: Frame
    confidence: float32
    heads: Heads
    eyes: Eyes


@record
class Track(Record):
    """One tracked face. A `Smoothed` for each landmark, in the face's frame, follows it."""

    state: int32
    id: uint32
    frames_unseen: int32  # Since the detector last proposed or verified it.
    rejections: uint32  # How many times in a row the refinement network has found no face here.
    seconds_lost: float32
    estimate: Estimate  # The latest.
    centre: Smoothed
    x_axis: Smoothed
    start: Frame  # The landmark model starts here in the next video frame, moved on by `start_velocity`.
    start_velocity: complex64
    predicted: complex64  # The centre by an alpha-beta filter, which coasts while the face is hidden.
    velocity: complex64
    usual_correlation: float32  # Between the face and its template. A noisy camera lowers it.
    last_descriptor: Annotated[Pointer[int16], DESCRIPTOR_LENGTH]
    template: Annotated[Pointer[int16], DESCRIPTOR_LENGTH]  # A running mean of the descriptors.


@record
class Background(Record):
    """What a still scene looks like, on a grid of (rows, columns) cells. `columns` is a multiple of 8."""

    origin: complex64  # The grid's top-left corner in the image.
    pitch: complex64  # A cell's width and height.
    columns: int32
    rows: int32
    thumbnails: int32  # How many it has seen, up to a limit.
    noise: int32  # The standard deviation of the difference between two thumbnails.
    misfit: int32  # What the illumination has lately left unexplained.
    logs: Annotated[Pointer[int16], MAX_CELLS]
    residuals: Annotated[Pointer[int16], MAX_CELLS]  # These and the weights are the last thumbnail's.
    weights: Annotated[Pointer[int16], MAX_CELLS]
    cell_noise: Annotated[Pointer[int16], MAX_CELLS]


@record
class Thumbnail(Record):
    """One video frame on the background's grid. It lies in the models' workspace."""

    levels: Annotated[Pointer[int16], MAX_CELLS]
    logs: Annotated[Pointer[int16], MAX_CELLS]
    ratios: Annotated[Pointer[int16], MAX_CELLS]
    weights: Annotated[Pointer[int16], MAX_CELLS]
    gains: Annotated[Pointer[int16], MAX_CELLS]
    tracked: Annotated[Pointer[int16], MAX_CELLS]
    changed: Annotated[Pointer[int16], MAX_CELLS]
    scores: Annotated[Pointer[int16], MAX_CELLS + 2 * (TILE_SIDE + 8)]  # With a border of zeros above and below.
    peaks: Annotated[Pointer[uint8], MAX_CELLS]


@record
class Tracker(Record):
    """A tracker's state. After it come the current face's landmarks, `slots` tracks, and the models' workspace."""

    model: Model
    detector: Model
    settings: Settings
    microseconds: int64  # The last frame's timestamp.
    magic: uint32  # MAGIC_HIGH once it is started.
    slots: int32
    width: int32
    height: int32
    seconds: float32  # The last plausible time between frames.
    last_id: uint32
    frames: uint32  # Of this size.
    tiles_searched: uint32  # Tests read it, to see that the search sleeps.
    deferrals: int32  # The frames in a row in which the search has had to wait for another run of the detector.
    thumbnail_age: int32  # In frames.
    sweep_age: int32
    sweep_tiles: int32  # How many this sweep has searched.
    next_tile: int32
    idle_tile: int32  # The slow sweep's last.
    tokens: float32  # How many tiles may be searched now: in all, for tracked people's bodies, and by the slow sweep.
    body_tokens: float32
    idle_tokens: float32
    body_bits: int32  # The bits of `due` that this sweep heeds on tracked people's bodies.
    least_brightness: int32  # Of the thumbnails since everything was last searched.
    proposal_count: int32
    hard_negative_count: int32
    proposals: Annotated[Pointer[Detection], MAX_PROPOSALS]  # Those that await the refinement network.
    hard_negatives: Annotated[Pointer[Detection], MAX_PROPOSALS]  # Those that it has lately rejected.
    estimate: Estimate  # This and the descriptor are the current face's: the last that the landmark model ran on.
    descriptor: Annotated[Pointer[int16], DESCRIPTOR_LENGTH]
    background: Background
    due: Annotated[Pointer[int16], MAX_CELLS]  # For each cell, the sweeps that are to search it.
