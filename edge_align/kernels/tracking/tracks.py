"""A tracker's memory, and the life of one tracked face in it."""

from enum import IntEnum
from typing import NamedTuple

from numpy import complex64, float32, int16, int32, int64, uint8, uint32

from edge_align.kernels import layout
from edge_align.kernels.detection.detector import FIND_FLOATS, MOST_PROPOSALS
from edge_align.kernels.landmarks.shapes import over, point, squared, times
from edge_align.kernels.layout import Engine, Handle, Setting
from edge_align.kernels.primitives.pointers import Pointer, advance, as_pointer, kernel, not_inlined, separate_kernel
from edge_align.kernels.settings import numbers
from edge_align.kernels.tracking.appearance import DESCRIPTOR_WORDS, blend
from edge_align.kernels.tracking.smoothing import smooth


class Word(IntEnum):
    """A tracker's first words. Its settings, its two models, proposals, decoys and tracks follow."""

    STARTED = 0
    WIDTH = 1
    HEIGHT = 2
    TIME_LOW = 3
    TIME_HIGH = 4
    SECONDS = 5  # A float: the last sound step between frames.
    LAST_ID = 6
    NEXT_TILE = 7
    SWEEP_AGE = 8  # In frames.
    PROPOSALS = 9
    DECOYS = 10
    SWEEPS = 11


class Mark(IntEnum):
    """A track's first words."""

    STATE = 0
    ID = 1
    UNSEEN = 2  # Sweeps since the detector last saw it.
    REFUSALS = 3  # Close looks in a row that found no face.
    CONFIDENCE = 4  # A float.
    LOST_FOR = 5  # A float, in seconds.
    USUAL_CORRELATION = 6  # A float: how well the face has been matching its template. Noise lowers it.


class Pair(IntEnum):
    """Its complex numbers, counted from its start. Each landmark in the face's frame follows, with its speed, and
    then the last frame's appearance descriptor and the template.
    """

    CENTRE = 4  # Smoothed, and then its speed.
    TURN = 6
    START = 8  # Where the next frame's search begins, and how fast that moves.
    MOTION = 9
    START_TURN = 10
    COURSE = 11  # Where its steady course has taken it, also while it is hidden, and at what velocity.
    VELOCITY = 12
    LANDMARKS = 13


class State(IntEnum):
    FREE = 0
    LIVE = 1
    LOST = 2  # Kept for a while, so that it gets its id back.


_SETTINGS_AT = layout.TRACKER_HEAD_WORDS
_MODEL_AT = _SETTINGS_AT + layout.SETTINGS_WORDS
_DETECTOR_AT = _MODEL_AT + layout.HANDLE_WORDS
_PROPOSALS_AT = _DETECTOR_AT + layout.HANDLE_WORDS
_DESCRIPTOR_AT = _PROPOSALS_AT + 2 * FIND_FLOATS * MOST_PROPOSALS
_TRACKS_AT = _DESCRIPTOR_AT + DESCRIPTOR_WORDS

# The speeds, in half-faces a second, that each engine's noise stays under.
_CALM_NETWORK, _CALM_TREES = 0.08, 0.25
_COURSE_SECONDS, _CROWDED_COURSE_SECONDS = 0.1, 1.5
_FIRST_CORRELATION = 0.4  # Low, as the camera's noise is not yet known.


class Tracker(NamedTuple):
    words: Pointer
    settings: Pointer
    model: Pointer
    detector: Pointer
    proposals: Pointer
    slots: int32
    points: Pointer  # One face's, complex.
    room: Pointer


@kernel
def track_words(model: Pointer) -> int32:
    return int32(2 * Pair.LANDMARKS.value + 4 * int32(model[Handle.LANDMARKS]) + 2 * DESCRIPTOR_WORDS)


@kernel
def tracker_bytes(model: Pointer, detector: Pointer, settings: Pointer) -> int64:
    words = (
        _TRACKS_AT + 2 * int32(settings[Setting.MOST_FACES]) * track_words(model) + 2 * int32(model[Handle.LANDMARKS])
    )
    return int64(4 * words + int32(max(model[Handle.WORKSPACE_BYTES], detector[Handle.WORKSPACE_BYTES])))


@kernel
def tracker_in(words: Pointer) -> Tracker:
    settings, model = advance(words, _SETTINGS_AT), advance(words, _MODEL_AT)
    slots = int32(2 * settings[Setting.MOST_FACES])  # As many again for the lost.
    points = as_pointer(advance(words, _TRACKS_AT + slots * track_words(model)), complex64)
    proposals, room = as_pointer(advance(words, _PROPOSALS_AT), float32), advance(points, model[Handle.LANDMARKS])
    return Tracker(
        words, settings, model, advance(words, _DETECTOR_AT), proposals, slots, points, as_pointer(room, uint8)
    )


@kernel
def start_tracker(words: Pointer, model: Pointer, detector: Pointer, settings: Pointer) -> None:
    for index in range(_SETTINGS_AT):
        words[index] = 0
    for index in range(layout.HANDLE_WORDS):
        words[_MODEL_AT + index], words[_DETECTOR_AT + index] = model[index], detector[index]
    for index in range(layout.SETTINGS_WORDS):
        words[_SETTINGS_AT + index] = settings[index]
    as_pointer(words, float32)[Word.SECONDS] = 1 / 30
    words[Word.STARTED] = layout.MAGIC_HIGH


@kernel
def decoys_of(tracker: Tracker) -> Pointer:
    """Proposals that a close look has lately refused."""
    return advance(tracker.proposals, FIND_FLOATS * MOST_PROPOSALS)


@kernel
def descriptor_of(tracker: Tracker) -> Pointer:
    """The appearance of the face whose landmarks are in the tracker's points."""
    return as_pointer(advance(tracker.words, _DESCRIPTOR_AT), int16)


@kernel
def last_descriptor_of(tracker: Tracker, track: Pointer) -> Pointer:
    return as_pointer(advance(track, track_words(tracker.model) - 2 * DESCRIPTOR_WORDS), int16)


@kernel
def template_of(tracker: Tracker, track: Pointer) -> Pointer:
    """A running mean of the track's descriptors."""
    return as_pointer(advance(track, track_words(tracker.model) - DESCRIPTOR_WORDS), int16)


@kernel
def new_id(tracker: Tracker) -> uint32:
    tracker.words[Word.LAST_ID] += uint32(1)
    return tracker.words[Word.LAST_ID]


@kernel
def track_at(tracker: Tracker, slot: int) -> Pointer:
    return advance(tracker.words, _TRACKS_AT + slot * track_words(tracker.model))


@kernel
def pairs(track: Pointer) -> Pointer:
    return as_pointer(track, complex64)


@kernel
def floats(track: Pointer) -> Pointer:
    return as_pointer(track, float32)


@separate_kernel
def begin_track(tracker: Tracker, track: Pointer, centre: complex64, turn: complex64) -> None:
    """From the tracker's points, with no smoothing yet. A lost face keeps its id, velocity and template."""
    not_inlined()
    state, still = pairs(track), point(0, 0)
    if track[Mark.STATE] != State.LOST:
        track[Mark.ID], state[Pair.VELOCITY] = new_id(tracker), still
        floats(track)[Mark.USUAL_CORRELATION] = float32(_FIRST_CORRELATION)
        blend(template_of(tracker, track), descriptor_of(tracker), int32(64))
    blend(last_descriptor_of(tracker, track), descriptor_of(tracker), int32(64))
    track[Mark.STATE], track[Mark.UNSEEN], track[Mark.REFUSALS] = State.LIVE.value, 0, 0
    state[Pair.CENTRE] = state[Pair.START] = state[Pair.COURSE] = centre
    state[Pair.TURN] = state[Pair.START_TURN] = turn
    state[Pair.CENTRE.value + 1] = state[Pair.TURN.value + 1] = state[Pair.MOTION] = still
    for index in range(int32(tracker.model[Handle.LANDMARKS])):
        landmark = advance(state, Pair.LANDMARKS.value + 2 * index)
        landmark[0], landmark[1] = over(tracker.points[index] - centre, turn), still


@separate_kernel
def move_track(
    tracker: Tracker, track: Pointer, centre: complex64, turn: complex64, seconds: float32, crowded: bool
) -> None:
    """The frame and the shape in it are smoothed apart, so that a moving face stays steady and a still one blinks."""
    not_inlined()
    state, before = pairs(track), pairs(track)[Pair.CENTRE]
    strength = numbers(tracker.settings, Setting.SMOOTHING)[0] + float32(1e-20)
    calm = float32(_CALM_TREES**2 if tracker.model[Handle.ENGINE] == Engine.TREES else _CALM_NETWORK**2)
    smooth(advance(state, Pair.CENTRE.value), centre, seconds, calm * squared(turn) * float32(0.5), strength)
    smooth(advance(state, Pair.TURN.value), turn, seconds, calm * squared(turn) * float32(0.5), strength)
    for index in range(int32(tracker.model[Handle.LANDMARKS])):
        landmark = advance(state, Pair.LANDMARKS.value + 2 * index)
        smooth(landmark, over(tracker.points[index] - centre, turn), seconds, calm, strength)
    # A steady start makes a steady answer, but one that lags by much would lose the face.
    near = squared(state[Pair.CENTRE] - centre) + squared(state[Pair.TURN] - turn) < float32(0.05**2) * squared(turn)
    state[Pair.START], state[Pair.START_TURN] = (state[Pair.CENTRE], state[Pair.TURN]) if near else (centre, turn)
    state[Pair.MOTION] = times(state[Pair.CENTRE] - before, float32(0.8) / seconds)

    # Beside another face its answers may be dragged, so its course then barely heeds them.
    share = seconds / (seconds + float32(_CROWDED_COURSE_SECONDS if crowded else _COURSE_SECONDS))
    gap = centre - state[Pair.COURSE]
    state[Pair.COURSE] += times(gap, share)
    state[Pair.VELOCITY] += times(gap, share * share / (float32(2) * seconds))


@kernel
def smoothed_points(tracker: Tracker, track: Pointer) -> None:
    state = pairs(track)
    for index in range(int32(tracker.model[Handle.LANDMARKS])):
        tracker.points[index] = state[Pair.CENTRE] + state[Pair.TURN] * state[Pair.LANDMARKS.value + 2 * index]
