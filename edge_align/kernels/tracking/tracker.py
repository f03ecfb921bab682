"""One step of the tracker: follow each face from its last landmarks, search a little for others, and report them."""

from edge_align.kernels import layout
from edge_align.kernels.imaging.pixels import Image
from edge_align.kernels.landmarks.alignment import paired, write_points
from edge_align.kernels.landmarks.eyes import describe_eyes
from edge_align.kernels.landmarks.face import describe_estimate, describe_geometry
from edge_align.kernels.primitives.decorators import kernel
from edge_align.kernels.primitives.functions import to_float32
from edge_align.kernels.primitives.geometry import scaled, squared
from edge_align.kernels.primitives.pointers import advance
from edge_align.kernels.records import Face, Frame, Model, Settings, Track, Tracker
from edge_align.kernels.tracking import tracks
from edge_align.kernels.tracking.following import follow, lose
from edge_align.kernels.tracking.schedule import start_schedule
from edge_align.kernels.tracking.search import MAX_SECONDS_LOST, continue_search, seek_lost
from edge_align.kernels.tracking.tracks import State, track_at
from edge_align.kernels.types import Pointer, complex64, float32, int32, int64, uint32, uint64

_STRANGER_SECONDS = 10.0  # After such a gap between frames, a face in the same place may be another person's.


@kernel
def start_tracker(tracker: Tracker, model: Model, detector: Model, settings: Settings) -> None:
    """The size of 0 x 0 makes the first `update` clear the tracks and the sweep."""
    tracker.model, tracker.detector, tracker.settings = model, detector, settings
    tracker.microseconds = tracker.width = tracker.height = tracker.last_id = tracker.tiles_searched = 0
    tracker.slots, tracker.seconds, tracker.magic = tracks.slot_count(settings), 1 / 30, layout.MAGIC_HIGH


@kernel
def seconds_since_last(tracker: Tracker, now: int64) -> float32:
    """A timestamp that repeats or goes back counts as one more of the last step."""
    step, tracker.microseconds = int64(uint64(now) - uint64(tracker.microseconds)), now
    if step <= 0 or tracker.width == 0:
        return tracker.seconds
    seconds = to_float32(min(max(step, 1000), 60_000_000)) * float32(1e-6)
    if seconds < float32(MAX_SECONDS_LOST):
        tracker.seconds = seconds
    return seconds


@kernel
def prediction_error(track: Track) -> float32:
    return squared(track.start.centre - track.predicted)


@kernel
def drop_duplicates(tracker: Tracker) -> None:
    """Of two tracks on one face, the one that is further from its predicted position has jumped, and is lost."""
    for slot in range(tracker.slots):
        track = track_at(tracker, slot)
        twin = tracks.live_track_near(tracker, track.start, float32(0.6), slot) if track.state == State.LIVE else -1
        if twin >= 0:
            other = track_at(tracker, twin)
            lose(track if prediction_error(track) > prediction_error(other) else other)


@kernel
def update(tracker: Tracker, image: Image, now: int64) -> None:
    """Take in the next video frame, whose timestamp is `now` microseconds."""
    seconds, has_refined = seconds_since_last(tracker, now), False
    if tracker.width != image.width or tracker.height != image.height:
        tracker.width, tracker.height = image.width, image.height
        tracker.deferrals = tracker.proposal_count = tracker.hard_negative_count = 0
        start_schedule(tracker)
        for slot in range(tracker.slots):
            track_at(tracker, slot).state = State.FREE
    for slot in range(tracker.slots):
        track = track_at(tracker, slot)
        if track.state != State.FREE:
            track.predicted += scaled(track.velocity, min(seconds, float32(MAX_SECONDS_LOST)))
        if track.state == State.LIVE:
            track.frames_unseen += 1
            track.id = tracks.new_id(tracker) if seconds > float32(_STRANGER_SECONDS) else track.id
            has_refined |= follow(tracker, image, int32(slot), seconds)
    drop_duplicates(tracker)
    has_refined |= seek_lost(tracker, image, seconds, has_refined)
    continue_search(tracker, image, has_refined)
    tracker.frames += uint32(1)


@kernel
def rank_by_id(tracker: Tracker, slot: int32) -> int32:
    """How many live tracks have a lower id than this slot's. No two share one."""
    rank = int32(0)
    for index in range(tracker.slots):
        other = track_at(tracker, index)
        rank = int32(rank + (other.state == State.LIVE and other.id < track_at(tracker, slot).id))
    return rank


@kernel
def report(tracker: Tracker, faces: Face, out: Pointer[complex64]) -> int32:
    """Write the live tracks to `faces` in order of id, and their smoothed landmarks to `out`. Return their number."""
    model, points, count = tracker.model, tracks.current_points(tracker), int32(0)
    for slot in range(tracker.slots):
        track = track_at(tracker, slot)
        if track.state == State.LIVE:
            rank = rank_by_id(tracker, int32(slot))
            face, frame = advance(faces, rank), Frame(track.centre.value, track.x_axis.value)
            for index in range(model.landmarks):
                points[index] = frame.centre + frame.x_axis * tracks.landmarks_of(track)[index].value
            describe_geometry(paired(points), model.is_ibug != 0, frame, tracker.settings, face)
            describe_estimate(model, track.estimate, track.id, face)
            describe_eyes(track.estimate.eyes, tracker.settings, face)
            write_points(model, paired(points), advance(out, rank * model.output_landmarks))
            count = int32(count + 1)
    return count
