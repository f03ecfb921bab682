"""The search for lost and new faces. It is spread over video frames, so that each costs about the same."""

from edge_align.kernels.detection.detector import merge_detection, propose
from edge_align.kernels.detection.pyramid import count_tiles, plan_pyramid
from edge_align.kernels.imaging.pixels import Image, on_image
from edge_align.kernels.model.settings import upright_x_axis
from edge_align.kernels.primitives.decorators import kernel
from edge_align.kernels.primitives.functions import to_float32, to_int32
from edge_align.kernels.primitives.geometry import length
from edge_align.kernels.records import MAX_PROPOSALS, Detection, Frame, Tracker
from edge_align.kernels.tracking.following import SURELY_NO_FACE, frame_of_detection, try_new_face, verify
from edge_align.kernels.tracking.tracks import NO_SLOT, State, count_live, live_track_near, track_at, workspace_of
from edge_align.kernels.types import float32, int32, uint32

MAX_SECONDS_LOST = 1.0
_HARD_NEGATIVE_SWEEPS = 64  # A power of 2. Hard negatives are then forgotten, and refined again.


@kernel
def has_capacity(tracker: Tracker) -> bool:
    return count_live(tracker) < tracker.settings.most_faces


@kernel
def seek_lost(tracker: Tracker, image: Image, seconds: float32) -> None:
    """Age the lost tracks, and try one of them at its predicted position. One that is behind a face ages slowly."""
    tried = False
    for step in range(tracker.slots):
        track = track_at(tracker, step if tracker.sweep_age & 1 else tracker.slots - 1 - step)  # They take turns.
        if track.state == State.LOST:
            frame, just_lost = Frame(track.predicted, track.start.x_axis), track.seconds_lost == float32(0)
            hidden = live_track_near(tracker, frame, float32(1.3), NO_SLOT) >= 0
            track.seconds_lost += seconds * float32(0.25 if hidden else 1)
            due = not (tried or hidden or just_lost)
            if track.seconds_lost > float32(MAX_SECONDS_LOST):
                track.state = State.FREE
            elif due and has_capacity(tracker) and on_image(image, frame.centre, float32(0)):
                try_new_face(tracker, image, frame)
                tried = True


@kernel
def is_hard_negative(tracker: Tracker, proposal: Detection) -> bool:
    """Static clutter gives the same proposal in each sweep. A face that came in front of it would change that."""
    same = False
    for index in range(tracker.hard_negative_count):
        known = tracker.hard_negatives[index]
        moved = length(proposal.centre - known.centre) + abs(proposal.size - known.size)
        same |= moved < float32(0.15) * proposal.size and abs(proposal.logit - known.logit) < float32(0.5)
    return same


@kernel
def pop_best_proposal(tracker: Tracker) -> Detection:
    tracker.proposal_count -= 1
    proposals, best = tracker.proposals, tracker.proposal_count
    for index in range(tracker.proposal_count):
        best = index if proposals[index].logit > proposals[best].logit else best
    proposal, proposals[best] = proposals[best], proposals[tracker.proposal_count]
    return proposal


@kernel
def refine_next_proposal(tracker: Tracker, image: Image) -> tuple[bool, bool]:
    """Try the best proposal that is neither tracked nor a hard negative. Return (there was one, it was rejected)."""
    while tracker.proposal_count:
        proposal = pop_best_proposal(tracker)
        frame = frame_of_detection(proposal, upright_x_axis(tracker.settings))
        slot = live_track_near(tracker, frame, float32(1), NO_SLOT)
        if slot >= 0:
            track_at(tracker, slot).sweeps_missed = 0
        elif has_capacity(tracker) and not is_hard_negative(tracker, proposal):
            logit, count = try_new_face(tracker, image, frame), tracker.hard_negative_count
            if logit < float32(-1):
                count = merge_detection(proposal, tracker.hard_negatives, count, int32(MAX_PROPOSALS))
                tracker.hard_negative_count = count
            return True, logit <= float32(0)
    return False, False


@kernel
def verify_missed_track(tracker: Tracker, image: Image) -> bool:
    """Verify one track that a whole sweep missed, as a landmark model can be sure of a wall. False if there is none."""
    for slot in range(tracker.slots):
        track = track_at(tracker, slot)
        if track.state == State.LIVE and track.sweeps_missed > 1:
            rejected = not verify(tracker, image, track.start)[1] > float32(SURELY_NO_FACE)
            track.sweeps_missed, track.rejections = 1, track.rejections + 1 if rejected else 0
            if track.rejections > 1:
                track.state = State.FREE
            return True
    return False


@kernel
def continue_sweep(tracker: Tracker, image: Image, has_refined: bool) -> None:
    """Do this video frame's share of a sweep that takes `interval` frames. At an interval of 1, do all of it.

    The budget counts runs of either detector network. `has_refined` says that following a face has taken one already.
    """
    settings, interval = tracker.settings, int32(tracker.settings.interval)
    pyramid = plan_pyramid(image, settings, float32(min(image.width, image.height)) / float32(8))
    tiles = count_tiles(pyramid)
    if tracker.next_tile >= tiles and tracker.sweep_age >= interval:
        tracker.next_tile, tracker.sweep_age, tracker.sweeps = 0, 0, tracker.sweeps + uint32(1)
        if tracker.sweeps & _HARD_NEGATIVE_SWEEPS - 1 == 0:
            tracker.hard_negative_count = 0
        for slot in range(tracker.slots):
            track_at(tracker, slot).sweeps_missed += uint32(1)
    tracker.sweep_age += 1
    share = 1 + to_int32((to_float32(tiles) - float32(0.5)) / to_float32(interval))
    # That run counts only in every other frame, so that a face with low confidence cannot stop the search.
    budget = int32(share - (has_refined and tracker.sweep_age & 1 == 0))
    # When clutter has put the sweep behind, one rejected proposal a frame is free.
    behind = tiles - tracker.next_tile + tracker.proposal_count > share * (interval - tracker.sweep_age)
    free_rejection = behind and not has_refined
    while budget > 0 or interval == 1:
        refined, rejected = refine_next_proposal(tracker, image)
        budget, free_rejection = int32(budget - (not (rejected and free_rejection))), free_rejection and not rejected
        if refined or verify_missed_track(tracker, image):
            continue
        if not has_capacity(tracker):
            tracker.next_tile = tiles
        if tracker.next_tile >= tiles:
            break
        tile, workspace, count = tracker.next_tile, workspace_of(tracker), tracker.proposal_count
        count = propose(tracker.detector, image, settings, pyramid, tile, workspace, tracker.proposals, count)
        tracker.proposal_count, tracker.next_tile = count, tile + 1
