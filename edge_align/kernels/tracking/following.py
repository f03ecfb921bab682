"""Following one face into the next video frame, and starting a track for a face that has none."""

from edge_align.kernels import layout
from edge_align.kernels.detection.detector import refine
from edge_align.kernels.imaging.pixels import Image, on_image
from edge_align.kernels.landmarks.alignment import assess, eye_distance, find_landmarks, frame_around, paired, point_at
from edge_align.kernels.landmarks.eyes import refine_eyes
from edge_align.kernels.landmarks.shapes import BOX_TO_FRAME_CENTRE, box_of
from edge_align.kernels.primitives.decorators import kernel, separate_kernel
from edge_align.kernels.primitives.functions import to_float32
from edge_align.kernels.primitives.geometry import length, perpendicular, point, scaled, squared
from edge_align.kernels.records import Detection, Frame, Track, Tracker
from edge_align.kernels.tracking import tracks
from edge_align.kernels.tracking.appearance import blend, correlation, describe_appearance
from edge_align.kernels.tracking.tracks import NO_SLOT, State, live_track_near, track_at, workspace_of
from edge_align.kernels.types import Pointer, complex64, float32, int16, int32

# Under the first confidence, the refinement network verifies the face. Under the second, its box restarts the track.
_CONFIDENT, _DRIFTED = 0.7, 0.3
# Logits, relative to the threshold for a new face.
_KEEP_IF_DRIFTED, SURELY_NO_FACE, _SURELY_A_FACE = -1.5, -3.0, 2.0
_SAME_PERSON = 0.6  # A similarity to the track's template. About 1 in 100 strangers reach it.
_OCCLUDED, _GRADUAL = 0.42, 0.7  # What a partly hidden face still reaches: with its template, and with the last frame.
_LEAST_IN_VIEW = 0.6  # _GRADUAL falls no further with occlusion, so that a cut to a masked stranger still shows.
_JAW_OUTPUTS = 17  # The first of the visibility head.
_INNER_OUTPUTS = max(layout.VISIBILITY_OUTPUTS) + 1 - _JAW_OUTPUTS
_MAX_EXTRAPOLATION_SECONDS = 0.1
_CROWD_MARGIN = 2.6  # Faces crowd each other if they would overlap at this many times their size.
_IN_PLACE, _MOVED_OFF = 0.3, 0.4  # Distances from where the landmark model started, in the face's frame.


@separate_kernel
def align_current_face(tracker: Tracker, image: Image, start: Frame) -> bool:
    """Run the landmark model from `start`, and make its answer the current face.

    Return False, with no descriptor made, if the answer is off the image or of an absurd size.
    """
    model, points, estimate = tracker.model, tracks.current_points(tracker), tracker.estimate
    found, scale = find_landmarks(model, image, box_of(start), workspace_of(tracker))
    for index in range(model.landmarks):
        points[index] = point_at(found, index)
    estimate.frame = frame_around(model, found)
    assess(model, image, workspace_of(tracker), found, scale, points, True, estimate)
    centre, size = estimate.frame.centre, length(estimate.frame.x_axis)
    if not (float32(3) < size < float32(layout.MAX_BOX_SIDE) and on_image(image, centre, float32(0.3) * size)):
        return False
    describe_appearance(image, estimate.frame, tracker.descriptor)
    refine_eyes(model.eyes, image, points, workspace_of(tracker), estimate.eyes)
    return True


@kernel
def frame_of_detection(detection: Detection, right: complex64) -> Frame:
    x_axis = scaled(right, detection.size / float32(layout.BOX_WIDTH))
    return Frame(detection.centre + scaled(perpendicular(x_axis), BOX_TO_FRAME_CENTRE), x_axis)


@separate_kernel
def verify(tracker: Tracker, image: Image, frame: Frame) -> tuple[Frame, float32]:
    """Run the refinement network on a frame. Return the frame of its box, and its logit less the threshold."""
    scale, centre = length(frame.x_axis), frame.centre - scaled(perpendicular(frame.x_axis), BOX_TO_FRAME_CENTRE)
    box = Detection(centre, scale * float32(layout.BOX_WIDTH), float32(0))
    right = scaled(frame.x_axis, float32(1) / scale)
    refined = refine(tracker.detector, image, box, right, workspace_of(tracker))
    return frame_of_detection(refined, right), refined.logit - tracker.settings.strictness


@kernel
def similarity(tracker: Tracker, track: Track, descriptor: Pointer[int16]) -> float32:
    """The current face's correlation with one of the track's descriptors, over the track's usual correlation."""
    return correlation(descriptor, tracker.descriptor) / track.usual_correlation


@kernel
def leniency(tracker: Tracker) -> float32:
    """The factor on the similarity thresholds. Near profile, a small turn changes much of the descriptor."""
    frame = tracker.estimate.frame
    eyes = eye_distance(tracker.model, paired(tracks.current_points(tracker)), frame)
    return min(max(eyes / (length(frame.x_axis) * float32(layout.LEAST_EYE_DISTANCE)), float32(0.5)), float32(1))


@kernel
def share_in_view(tracker: Tracker) -> float32:
    """Of the current face, without its jaw. It is 1 for a model with no visibility head, whose logits are NaN."""
    hidden = int32(0)
    for index in range(int32(_INNER_OUTPUTS)):
        hidden = int32(hidden + (tracker.estimate.heads.visibility[_JAW_OUTPUTS + index] < float32(0)))
    return float32(1) - to_float32(hidden) / float32(_INNER_OUTPUTS)


@kernel
def learn_appearance(tracker: Tracker, track: Track, to_template: float32, may_be_occluded: bool) -> None:
    """Update the track's descriptors from the current face, whose similarity to the template is `to_template`."""
    blend(track.template, tracker.descriptor, int32(3 if may_be_occluded else 12))
    blend(track.last_descriptor, tracker.descriptor, int32(64))
    rate, usual = float32(0.25 if to_template > float32(1) else 0.02), track.usual_correlation
    track.usual_correlation = max(usual + rate * usual * (to_template - float32(1)), float32(0.05))


@kernel
def lose(track: Track) -> None:
    track.state, track.seconds_lost = State.LOST, float32(0)


@separate_kernel
def follow(tracker: Tracker, image: Image, slot: int32, seconds: float32) -> bool:
    """Move a live track to its face in this video frame, or lose it. Return whether the refinement network ran."""
    track = track_at(tracker, slot)
    moved = scaled(track.start_velocity, min(seconds, float32(_MAX_EXTRAPOLATION_SECONDS)))
    start = Frame(track.start.centre + moved, track.start.x_axis)
    if not align_current_face(tracker, image, start):
        lose(track)
        return False
    track.estimate, frame, confidence = tracker.estimate, tracker.estimate.frame, tracker.estimate.confidence
    crowded = live_track_near(tracker, Frame(start.centre, frame.x_axis), float32(_CROWD_MARGIN), slot) >= 0
    in_place = squared(frame.centre - start.centre) < float32(_IN_PLACE**2) * squared(frame.x_axis)
    to_template, confident = similarity(tracker, track, track.template), confidence >= float32(_CONFIDENT)
    factor = leniency(tracker) if in_place and not crowded else float32(1)
    changed = to_template < float32(_SAME_PERSON) * factor
    # A hand or a turn of the head changes a face in part and step by step, and a cut changes it all at once.
    if changed and in_place and not crowded:
        in_view = share_in_view(tracker)
        if to_template > float32(_OCCLUDED) * min(factor, in_view):
            gradual = float32(_GRADUAL) * min(factor, max(in_view, float32(_LEAST_IN_VIEW)))
            changed = similarity(tracker, track, track.last_descriptor) < gradual
    # A changed face with low confidence that has not moved is more likely behind a hand than a stranger's.
    if changed and (confident or crowded or not in_place):
        lose(track)
        if confident and not crowded:  # Whoever is there now gets an id at once.
            try_new_face(tracker, image, frame)
        return confident and not crowded
    drifted, verified = confidence < float32(_DRIFTED), frame
    # A face that is only a little unsure lets a waiting search have this frame's run of the detector.
    verifying = not confident and (drifted or changed or tracker.deferrals == 0)
    if verifying:
        verified, logit = verify(tracker, image, start if drifted else frame)
        moved_off = changed and squared(verified.centre - start.centre) > float32(_MOVED_OFF**2) * squared(frame.x_axis)
        if moved_off or not logit > float32(0.0 if changed else _KEEP_IF_DRIFTED if drifted else SURELY_NO_FACE):
            lose(track)
            return True
    learn_appearance(tracker, track, to_template, crowded or changed)
    tracks.move_track(tracker, track, seconds, crowded)
    if drifted:
        track.start, track.start_velocity = verified, point(0, 0)
    return verifying


@kernel
def admit(tracker: Tracker) -> None:
    """Give the current face a track, unless it has one.

    It takes over the nearest lost track that resembles it. Failing that it gets a new id, in a free slot or else in
    that of the track that has been lost longest. The ranks put these three cases in order: under 1, 10, and about 20.
    """
    frame, best, best_rank, lost_nearby = tracker.estimate.frame, track_at(tracker, 0), float32(1e30), False
    for slot in range(tracker.slots):
        track, rank = track_at(tracker, slot), float32(10)
        if track.state == State.LOST:
            gate = length(frame.x_axis) * (float32(2) + float32(2) * track.seconds_lost)
            distance = length(frame.centre - track.predicted) / gate
            area_ratio = squared(frame.x_axis) / squared(track.start.x_axis)
            near = distance < float32(1) and float32(0.4) < area_ratio < float32(2.5)
            same = near and similarity(tracker, track, track.template) >= float32(_SAME_PERSON)
            rank = distance if same else float32(20) - track.seconds_lost
            lost_nearby |= near
        if track.state != State.LIVE and rank < best_rank:
            best, best_rank = track, rank
    stranger = best_rank >= float32(1)
    # A face that is coming out from behind another does not resemble its template yet, so it must be further clear.
    if live_track_near(tracker, frame, float32(2.2 if stranger and lost_nearby else 1), NO_SLOT) < 0:
        if stranger:
            best.state = State.FREE
        tracks.begin_track(tracker, best)


@separate_kernel
def try_new_face(tracker: Tracker, image: Image, frame: Frame) -> float32:
    """Start a track here if both models find a face that has none. Return the logit from `verify`."""
    frame, logit = verify(tracker, image, frame)
    if logit > float32(0) and live_track_near(tracker, frame, float32(1), NO_SLOT) < 0:
        needed = float32(0 if logit > float32(_SURELY_A_FACE) else _DRIFTED)
        if align_current_face(tracker, image, frame) and tracker.estimate.confidence >= needed:
            admit(tracker)
    return logit
