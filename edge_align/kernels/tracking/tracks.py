"""Where the tracks lie in a tracker's buffer, and how one takes on the current face's measurements."""

from ctypes import sizeof
from enum import IntEnum

from edge_align.kernels import layout
from edge_align.kernels.detection.detector import overlap
from edge_align.kernels.layout import Engine
from edge_align.kernels.primitives.decorators import kernel, separate_kernel
from edge_align.kernels.primitives.geometry import divided, length, point, scaled, squared
from edge_align.kernels.primitives.pointers import advance, as_pointer, at_offset
from edge_align.kernels.records import Frame, Model, Settings, Smoothed, Thumbnail, Track, Tracker
from edge_align.kernels.tracking.appearance import blend
from edge_align.kernels.tracking.smoothing import smooth
from edge_align.kernels.types import Bytes, Pointer, complex64, ctypes_type, float32, int32, uint8, uint32

_TRACKER_BYTES, _TRACK_BYTES, _SMOOTHED_BYTES = sizeof(Tracker), sizeof(Track), sizeof(ctypes_type(Smoothed))
_THUMBNAIL_BYTES = uint32(sizeof(Thumbnail))
_NETWORK_NOISE, _TREES_NOISE = 0.08, 0.25  # The speeds, in frame units a second, that each engine's noise stays under.
_PREDICTION_SECONDS, _CROWDED_PREDICTION_SECONDS = 0.1, 1.5  # The alpha-beta filter's time constants.
_FIRST_CORRELATION = 0.4  # Low, as the camera's noise is not yet known.
NO_SLOT = int32(-1)


class State(IntEnum):
    FREE = 0
    LIVE = 1
    LOST = 2  # Kept for a while, so that the face can get its id back.


@kernel
def track_offset(model: Model, slot: int) -> int32:
    return int32(_TRACKER_BYTES + 8 * model.landmarks + slot * (_TRACK_BYTES + _SMOOTHED_BYTES * model.landmarks))


@kernel
def slot_count(settings: Settings) -> int32:
    return int32(2 * settings.most_faces)  # As many again for lost faces.


@kernel
def tracker_bytes(model: Model, detector: Model, settings: Settings) -> uint32:
    workspace = max(model.workspace_bytes, model.eyes.workspace_bytes, detector.workspace_bytes, _THUMBNAIL_BYTES)
    return uint32(track_offset(model, slot_count(settings)) + workspace)


@kernel
def current_points(tracker: Tracker) -> Pointer[complex64]:
    return as_pointer(advance(tracker, 1), complex64)


@kernel
def track_at(tracker: Tracker, slot: int) -> Track:
    return at_offset(tracker, track_offset(tracker.model, slot), Track)


@kernel
def workspace_of(tracker: Tracker) -> Bytes:
    return as_pointer(track_at(tracker, tracker.slots), uint8)


@kernel
def landmarks_of(track: Track) -> Pointer[Smoothed]:
    return as_pointer(advance(track, 1), Smoothed)


@kernel
def new_id(tracker: Tracker) -> uint32:
    tracker.last_id += uint32(1)
    return tracker.last_id


@kernel
def count_live(tracker: Tracker) -> int32:
    count = int32(0)
    for slot in range(tracker.slots):
        count = int32(count + (track_at(tracker, slot).state == State.LIVE))
    return count


@separate_kernel
def live_track_near(tracker: Tracker, frame: Frame, margin: float32, except_slot: int32) -> int32:
    """The slot of a live track that would overlap this face if both were `margin` times their size; or NO_SLOT."""
    for slot in range(tracker.slots):
        track, size = track_at(tracker, slot), margin * float32(layout.BOX_WIDTH)
        if slot != except_slot and track.state == State.LIVE:
            other = track.start
            if overlap(frame.centre, size * length(frame.x_axis), other.centre, size * length(other.x_axis)):
                return int32(slot)
    return NO_SLOT


@separate_kernel
def begin_track(tracker: Tracker, track: Track) -> None:
    """Start the track's filters at the current face. A lost track keeps its id, velocity and template."""
    (centre, x_axis), still = tracker.estimate.frame, point(0, 0)
    if track.state != State.LOST:
        track.id, track.velocity, track.usual_correlation = new_id(tracker), still, float32(_FIRST_CORRELATION)
        blend(track.template, tracker.descriptor, int32(64))
    blend(track.last_descriptor, tracker.descriptor, int32(64))
    track.state, track.frames_unseen, track.rejections, track.estimate = State.LIVE, 0, 0, tracker.estimate
    track.centre, track.x_axis = Smoothed(centre, still), Smoothed(x_axis, still)
    track.start, track.start_velocity, track.predicted = Frame(centre, x_axis), still, centre
    for index in range(tracker.model.landmarks):
        landmarks_of(track)[index] = Smoothed(divided(current_points(tracker)[index] - centre, x_axis), still)


@separate_kernel
def move_track(tracker: Tracker, track: Track, seconds: float32, crowded: bool) -> None:
    """Feed the current face to the track's filters, `seconds` after the last. `crowded` means another face is near.

    The frame and the shape within it are smoothed apart, so that a moving face stays steady and a still one blinks.
    """
    (centre, x_axis), before = tracker.estimate.frame, track.centre.value
    strength = tracker.settings.smoothing + float32(1e-20)
    landmarks, points = landmarks_of(track), current_points(tracker)
    noise = float32(_TREES_NOISE**2 if tracker.model.engine == Engine.TREES else _NETWORK_NOISE**2)
    track.centre = smooth(track.centre, centre, seconds, noise * squared(x_axis) * float32(0.5), strength)
    track.x_axis = smooth(track.x_axis, x_axis, seconds, noise * squared(x_axis) * float32(0.5), strength)
    for index in range(tracker.model.landmarks):
        landmarks[index] = smooth(landmarks[index], divided(points[index] - centre, x_axis), seconds, noise, strength)
    # A smoothed start gives a steadier answer, but one that lags by much would lose the face.
    smoothed = Frame(track.centre.value, track.x_axis.value)
    lag = squared(smoothed.centre - centre) + squared(smoothed.x_axis - x_axis)
    track.start = smoothed if lag < float32(0.05**2) * squared(x_axis) else Frame(centre, x_axis)
    track.start_velocity = scaled(smoothed.centre - before, float32(0.8) / seconds)

    # Another face may drag the answers towards itself, so the prediction then barely heeds them.
    alpha = seconds / (seconds + float32(_CROWDED_PREDICTION_SECONDS if crowded else _PREDICTION_SECONDS))
    residual = centre - track.predicted
    track.predicted += scaled(residual, alpha)
    track.velocity += scaled(residual, alpha * alpha / (float32(2) * seconds))
