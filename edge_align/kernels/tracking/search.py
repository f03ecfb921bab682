"""The search for lost and new faces. It is spread over video frames, so that each costs about the same."""

from edge_align.kernels.detection.detector import merge_detection, propose
from edge_align.kernels.detection.pyramid import count_tiles, plan_pyramid
from edge_align.kernels.imaging.pixels import Image, on_image
from edge_align.kernels.model.settings import upright_x_axis
from edge_align.kernels.primitives.decorators import kernel
from edge_align.kernels.primitives.functions import to_float32, to_int32
from edge_align.kernels.primitives.geometry import length
from edge_align.kernels.records import MAX_PROPOSALS, Detection, Frame, Tracker
from edge_align.kernels.tracking import schedule
from edge_align.kernels.tracking.following import SURELY_NO_FACE, frame_of_detection, try_new_face, verify
from edge_align.kernels.tracking.tracks import NO_SLOT, State, count_live, live_track_near, track_at, workspace_of
from edge_align.kernels.types import float32, int32, uint32

MAX_SECONDS_LOST = 1.0
_HARD_NEGATIVE_FRAMES = 1024  # A power of 2. Hard negatives are then forgotten, and refined again.
_MOST_DEFERRALS = 3  # So that a face which is verified in every frame cannot stop the search.


@kernel
def has_capacity(tracker: Tracker) -> bool:
    return count_live(tracker) < tracker.settings.most_faces


@kernel
def seek_lost(tracker: Tracker, image: Image, seconds: float32, has_refined: bool) -> bool:
    """Age the lost tracks, and try one of them at its predicted position. Return whether one was tried.

    One that is behind a face ages slowly. None is tried if this frame's run of the detector is taken, or is owed.
    """
    # A run on the last face, which has just been lost, does not count: a later try may meet a passer-by in its place.
    taken = has_refined and count_live(tracker) > 0
    tried, busy = False, tracker.settings.interval > 1 and (taken or tracker.deferrals > 0)
    for step in range(tracker.slots):
        track = track_at(tracker, step if tracker.frames & 2 else tracker.slots - 1 - step)  # They take turns.
        if track.state == State.LOST:
            frame, just_lost = Frame(track.predicted, track.start.x_axis), track.seconds_lost == float32(0)
            if just_lost:
                schedule.wake_around(tracker, track)
            hidden = live_track_near(tracker, frame, float32(1.3), NO_SLOT) >= 0
            track.seconds_lost += seconds * float32(0.25 if hidden else 1)
            due = not (tried or busy or hidden or just_lost)
            if track.seconds_lost > float32(MAX_SECONDS_LOST):
                track.state = State.FREE
            elif due and has_capacity(tracker) and on_image(image, frame.centre, float32(0)):
                try_new_face(tracker, image, frame)
                tried = True
    return tried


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
def refine_next_proposal(tracker: Tracker, image: Image) -> bool:
    """Try the best proposal that is neither tracked nor a hard negative. False if there is none."""
    while tracker.proposal_count:
        proposal = pop_best_proposal(tracker)
        frame = frame_of_detection(proposal, upright_x_axis(tracker.settings))
        slot = live_track_near(tracker, frame, float32(1), NO_SLOT)
        if slot >= 0:
            track_at(tracker, slot).frames_unseen = 0
        elif has_capacity(tracker) and not is_hard_negative(tracker, proposal):
            logit, count = try_new_face(tracker, image, frame), tracker.hard_negative_count
            if logit < float32(-1):
                count = merge_detection(proposal, tracker.hard_negatives, count, int32(MAX_PROPOSALS))
                tracker.hard_negative_count = count
            return True
    return False


@kernel
def verify_unseen_track(tracker: Tracker, image: Image) -> bool:
    """Verify one track that the detector has not seen lately, as a landmark model can be sure of a wall.

    Return False if there is none. A second rejection, one interval after the first, ends the track.
    """
    interval = int32(tracker.settings.interval)
    for slot in range(tracker.slots):
        track = track_at(tracker, slot)
        if track.state == State.LIVE and track.frames_unseen >= 3 * interval:
            rejected = not verify(tracker, image, track.start)[1] > float32(SURELY_NO_FACE)
            track.frames_unseen, track.rejections = (2 * interval, track.rejections + 1) if rejected else (0, 0)
            if track.rejections > 1:
                track.state = State.FREE
            return True
    return False


@kernel
def continue_search(tracker: Tracker, image: Image, has_refined: bool) -> None:
    """Do this video frame's share of the search. At an interval of 1, do all that is due.

    The budget counts runs of either detector network. `has_refined` says that this frame has had one already.
    """
    settings, interval = tracker.settings, int32(tracker.settings.interval)
    pyramid = plan_pyramid(image, settings, float32(min(image.width, image.height)) / float32(8))
    tiles = count_tiles(pyramid)
    searching = has_capacity(tracker) and tiles > 0
    if searching:
        has_refined |= schedule.advance_schedule(tracker, image, pyramid, tiles)
    else:
        schedule.wake(tracker)  # What changes meanwhile goes unnoticed.
    if tracker.frames & _HARD_NEGATIVE_FRAMES - 1 == 0:
        tracker.hard_negative_count = 0
    share = 1 + to_int32((to_float32(tiles) - float32(0.5)) / to_float32(interval))
    budget = int32(share - (has_refined and tracker.deferrals < _MOST_DEFERRALS))
    waiting = searching and schedule.has_work(tracker, tiles)
    tracker.deferrals = tracker.deferrals + 1 if waiting and budget == 0 and interval > 1 else 0
    while budget > 0 or interval == 1:
        budget = int32(budget - 1)
        if refine_next_proposal(tracker, image) or verify_unseen_track(tracker, image):
            continue
        tile = schedule.take_tile(tracker, pyramid, tiles) if searching and has_capacity(tracker) else schedule.NO_TILE
        if tile == schedule.NO_TILE:
            break
        workspace, count = workspace_of(tracker), tracker.proposal_count
        count = propose(tracker.detector, image, settings, pyramid, tile, workspace, tracker.proposals, count)
        tracker.proposal_count, tracker.tiles_searched = count, tracker.tiles_searched + uint32(1)
