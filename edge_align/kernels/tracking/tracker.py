"""Following faces. Each starts from its last landmarks, and the detector does a little each frame."""

from numpy import complex64, float32, int32, int64, uint32, uint64

from edge_align.kernels import layout
from edge_align.kernels.detection.detector import (
    FIND_FLOATS,
    MOST_PROPOSALS,
    centre_of,
    find_tile,
    look_closely,
    merge_find,
    overlap,
    plan_search,
    scan_tile,
)
from edge_align.kernels.imaging.pixels import Image, exactly, whole
from edge_align.kernels.landmarks.alignment import (
    confidence_from,
    eye_distance,
    find_landmarks,
    frame_around,
    paired,
    point_at,
    second_opinion,
)
from edge_align.kernels.landmarks.face import describe
from edge_align.kernels.landmarks.shapes import box_in_frame, length, point, quarter_turn, squared, times
from edge_align.kernels.layout import Engine, FaceField, Handle, Setting
from edge_align.kernels.model.handle import kept_landmark
from edge_align.kernels.primitives.pointers import (
    Pointer,
    advance,
    as_pointer,
    kernel,
    not_inlined,
    on_stack,
    separate_kernel,
)
from edge_align.kernels.settings import numbers, rightwards
from edge_align.kernels.tracking.appearance import blend, correlation, describe_appearance
from edge_align.kernels.tracking.tracks import (
    Mark,
    Pair,
    State,
    Tracker,
    Word,
    begin_track,
    decoys_of,
    descriptor_of,
    floats,
    last_descriptor_of,
    move_track,
    new_id,
    pairs,
    smoothed_points,
    template_of,
    track_at,
)

_DOUBTED, _ADRIFT = 0.7, 0.3  # Under these confidences a face gets a close look, and starts from that look's box.
_STILL_A_FACE, _SURELY_NONE, _SURELY_A_FACE = -1.5, -3.0, 2.0  # Logits, from the threshold for a new face.
_SAME_PERSON = 0.6  # Of a track's usual correlation with its template. About 1 in 100 strangers reach it.
_PARTLY, _GRADUAL = 0.42, 0.7  # The same, for a face that is partly hidden: with its template, and with the last frame.
_REMEMBERED_SECONDS, _LONGEST_STEP = 1.0, 0.1
_STRANGER_SECONDS = 10.0  # After such a gap between frames, a face in the same place may be another person's.
_DECOY_SWEEPS = 64  # A power of 2. Decoys are then looked at again.
_BOX_DROP = (layout.CENTRE_DOWN - 0.5) * layout.BOX_WIDTH  # From a box's centre to its frame's.


@kernel
def seconds_since_last(words: Pointer, now: int64) -> float32:
    """A timestamp that repeats or goes back counts as one more of the last step."""
    last = uint64(words[Word.TIME_LOW]) | uint64(words[Word.TIME_HIGH]) << uint64(32)
    words[Word.TIME_LOW], words[Word.TIME_HIGH] = uint64(now), uint64(now) >> uint64(32)
    step = int64(uint64(now) - last)
    if step > 0 and words[Word.WIDTH]:
        seconds = exactly(min(max(step, 1000), 60_000_000)) * float32(1e-6)
        if seconds < float32(_REMEMBERED_SECONDS):
            floats(words)[Word.SECONDS] = seconds
        return seconds
    return floats(words)[Word.SECONDS]


@separate_kernel
def answer(tracker: Tracker, image: Image, centre: complex64, turn: complex64) -> tuple[complex64, complex64, float32]:
    """Leave a face's landmarks and descriptor in the tracker. Returns their frame and confidence, -1 if absurd."""
    not_inlined()
    model, count = tracker.model, int32(tracker.model[Handle.LANDMARKS])
    found, doubt = find_landmarks(model, image, box_in_frame(centre, turn), tracker.room)
    for index in range(count):
        tracker.points[index] = point_at(found, index)
    centre, turn = frame_around(model, found)
    if model[Handle.ENGINE] == Engine.TREES:
        # The two answers' noise is independent, so their mean is steadier too.
        second, gap = second_opinion(model, image, centre, turn, tracker.room), float32(0)
        for index in range(count):
            gap += length(point_at(second, index) - tracker.points[index])
            tracker.points[index] = times(tracker.points[index] + point_at(second, index), 0.5)
        doubt = gap / exactly(count)
        centre, turn = frame_around(model, paired(tracker.points))
    size, confidence = length(turn), confidence_from(model, doubt / eye_distance(model, paired(tracker.points), turn))
    sound = float32(3) < size < float32(layout.MAX_BOX_SIDE) and on_image(image, centre, float32(0.3) * size)
    if sound:
        describe_appearance(image, centre, turn, descriptor_of(tracker))
    return centre, turn, confidence if sound else float32(-1)


@kernel
def on_image(image: Image, place: complex64, margin: float32) -> bool:
    across = -margin <= place.real <= float32(image.width) + margin
    return bool(across and -margin <= place.imag <= float32(image.height) + margin)


@separate_kernel
def look_at(tracker: Tracker, image: Image, centre: complex64, turn: complex64) -> tuple[complex64, complex64, float32]:
    """The detector's close look through a frame: a better frame, and how far its logit passes the threshold."""
    not_inlined()
    find, right = on_stack(float32, 4), times(turn, float32(1) / length(turn))
    middle = centre - times(quarter_turn(turn), _BOX_DROP)
    find[0], find[1], find[2] = middle.real, middle.imag, length(turn) * float32(layout.BOX_WIDTH)
    look_closely(tracker.detector, image, find, right, tracker.room)
    centre, turn = frame_of_find(find, right)
    return centre, turn, find[3] - numbers(tracker.settings, Setting.STRICTNESS)[0]


@kernel
def frame_of_find(find: Pointer, right: complex64) -> tuple[complex64, complex64]:
    turn = times(right, find[2] / float32(layout.BOX_WIDTH))
    return centre_of(find) + times(quarter_turn(turn), _BOX_DROP), turn


@separate_kernel
def live_track_near(tracker: Tracker, centre: complex64, turn: complex64, reach: float32, but: int) -> int32:
    """The slot of a face that this one overlaps, if both were `reach` times their size; or -1."""
    not_inlined()
    for slot in range(tracker.slots):
        track, scale = track_at(tracker, slot), reach * float32(layout.BOX_WIDTH)
        if slot != but and track[Mark.STATE] == State.LIVE:
            other, other_turn = pairs(track)[Pair.START], pairs(track)[Pair.START_TURN]
            if overlap(centre, scale * length(turn), other, scale * length(other_turn)):
                return int32(slot)
    return int32(-1)


@kernel
def lose(track: Pointer) -> None:
    track[Mark.STATE], floats(track)[Mark.LOST_FOR] = State.LOST.value, float32(0)


@kernel
def likeness(tracker: Tracker, track: Pointer, descriptor: Pointer) -> float32:
    """The last answer's correlation with one of the track's descriptors, as a share of the track's usual one."""
    return correlation(descriptor, descriptor_of(tracker)) / floats(track)[Mark.USUAL_CORRELATION]


@kernel
def learn_appearance(tracker: Tracker, track: Pointer, alike: float32, wary: bool) -> None:
    """A `wary` track may be partly hidden, so its template changes slowly."""
    blend(template_of(tracker, track), descriptor_of(tracker), int32(3 if wary else 12))
    blend(last_descriptor_of(tracker, track), descriptor_of(tracker), int32(64))
    rate, usual = float32(0.25 if alike > float32(1) else 0.02), floats(track)[Mark.USUAL_CORRELATION]
    floats(track)[Mark.USUAL_CORRELATION] = max(usual + rate * usual * (alike - float32(1)), float32(0.05))


@separate_kernel
def follow(tracker: Tracker, image: Image, slot: int32, seconds: float32) -> int32:
    """Returns how many close looks it took."""
    not_inlined()
    track, state = track_at(tracker, slot), pairs(track_at(tracker, slot))
    start = state[Pair.START] + times(state[Pair.MOTION], min(seconds, float32(_LONGEST_STEP)))
    centre, turn, confidence = answer(tracker, image, start, state[Pair.START_TURN])
    floats(track)[Mark.CONFIDENCE], crowded = confidence, live_track_near(tracker, start, turn, float32(2.6), slot) >= 0
    if confidence < float32(0):
        lose(track)
        return int32(0)
    alike, confident = likeness(tracker, track, template_of(tracker, track)), confidence >= float32(_DOUBTED)
    changed, in_place = alike < float32(_SAME_PERSON), squared(centre - start) < float32(0.3**2) * squared(turn)
    # A hand or a turn changes a face in part and step by step, and a cut all at once.
    if changed and alike > float32(_PARTLY) and in_place and not crowded:
        changed = likeness(tracker, track, last_descriptor_of(tracker, track)) < float32(_GRADUAL)
    # A face that looks different, but is in doubt and has not moved, is more likely behind a hand than a stranger's.
    if changed and (confident or crowded or not in_place):
        lose(track)
        if confident and not crowded:  # Whoever is there now gets an id at once.
            try_face(tracker, image, centre, turn)
        return int32(confident and not crowded)
    if confident:
        learn_appearance(tracker, track, alike, crowded)
        move_track(tracker, track, centre, turn, seconds, crowded)
        return int32(0)
    adrift = confidence < float32(_ADRIFT)
    seen, seen_turn, logit = look_at(
        tracker, image, start if adrift else centre, state[Pair.START_TURN] if adrift else turn
    )
    moved_off = changed and squared(seen - start) > float32(0.4**2) * squared(turn)
    if moved_off or not logit > float32(0.0 if changed else _STILL_A_FACE if adrift else _SURELY_NONE):
        lose(track)
    else:
        learn_appearance(tracker, track, alike, crowded or changed)
        move_track(tracker, track, centre, turn, seconds, crowded)
        if adrift:
            state[Pair.START], state[Pair.START_TURN], state[Pair.MOTION] = seen, seen_turn, point(0, 0)
    return int32(1)


@kernel
def part_doubles(tracker: Tracker) -> None:
    """Of two tracks on one face, the one that has strayed further from its course has jumped."""
    for slot in range(tracker.slots):
        track, state = track_at(tracker, slot), pairs(track_at(tracker, slot))
        if track[Mark.STATE] == State.LIVE:
            twin = live_track_near(tracker, state[Pair.START], state[Pair.START_TURN], float32(0.6), slot)
            if twin >= 0:
                other = pairs(track_at(tracker, twin))
                strayed = squared(state[Pair.START] - state[Pair.COURSE]) > squared(
                    other[Pair.START] - other[Pair.COURSE]
                )
                lose(track if strayed else track_at(tracker, twin))


@kernel
def count_live(tracker: Tracker) -> int32:
    count = int32(0)
    for slot in range(tracker.slots):
        count = int32(count + (track_at(tracker, slot)[Mark.STATE] == State.LIVE))
    return count


@kernel
def has_room(tracker: Tracker) -> bool:
    return bool(count_live(tracker) < tracker.settings[Setting.MOST_FACES])


@kernel
def admit(tracker: Tracker, centre: complex64, turn: complex64, confidence: float32) -> None:
    """Track the last answer, unless it is tracked: as the nearest lost face that looks like it, or else as a new one.

    A new face takes a free slot, or else that of the face that has been lost longest.
    """
    best, best_rank, awaited = track_at(tracker, 0), float32(1e30), False
    for slot in range(tracker.slots):
        track, rank = track_at(tracker, slot), float32(10)
        if track[Mark.STATE] == State.LOST:
            state, lost_for = pairs(track), floats(track)[Mark.LOST_FOR]
            gap = length(centre - state[Pair.COURSE]) / (length(turn) * (float32(2) + float32(2) * lost_for))
            near = gap < float32(1) and float32(0.4) < squared(turn) / squared(state[Pair.START_TURN]) < float32(2.5)
            same = near and likeness(tracker, track, template_of(tracker, track)) >= float32(_SAME_PERSON)
            rank = gap if same else float32(20) - lost_for
            awaited |= near
        if track[Mark.STATE] != State.LIVE and rank < best_rank:
            best, best_rank = track, rank
    stranger = best_rank >= float32(1)
    # A face that is coming out from behind another does not look like itself yet, so it is given time.
    if live_track_near(tracker, centre, turn, float32(2.2 if stranger and awaited else 1), -1) < 0:
        if stranger:
            best[Mark.STATE] = State.FREE.value
        begin_track(tracker, best, centre, turn)
        floats(best)[Mark.CONFIDENCE] = confidence


@separate_kernel
def try_face(tracker: Tracker, image: Image, centre: complex64, turn: complex64) -> float32:
    """Begin to track what is here, if it is a new face. Returns the close look's logit."""
    not_inlined()
    centre, turn, logit = look_at(tracker, image, centre, turn)
    if not logit > float32(0) or live_track_near(tracker, centre, turn, float32(1), -1) >= 0:
        return logit
    centre, turn, confidence = answer(tracker, image, centre, turn)
    if confidence >= float32(0 if logit > float32(_SURELY_A_FACE) else _ADRIFT):
        admit(tracker, centre, turn, confidence)
    return logit


@kernel
def seek_lost(tracker: Tracker, image: Image, seconds: float32) -> None:
    """One lost face a frame, in turn, gets a close look where its course has taken it."""
    sought = False
    for step in range(tracker.slots):
        slot = step if tracker.words[Word.SWEEP_AGE] & 1 else tracker.slots - 1 - step
        track, state = track_at(tracker, slot), pairs(track_at(tracker, slot))
        if track[Mark.STATE] == State.LOST:
            hidden = live_track_near(tracker, state[Pair.COURSE], state[Pair.START_TURN], float32(1.3), -1) >= 0
            fresh = floats(track)[Mark.LOST_FOR] == float32(0)
            floats(track)[Mark.LOST_FOR] += seconds * float32(0.25 if hidden else 1)
            if floats(track)[Mark.LOST_FOR] > float32(_REMEMBERED_SECONDS):
                track[Mark.STATE] = State.FREE.value
            elif (
                not (sought or hidden or fresh)
                and has_room(tracker)
                and on_image(image, state[Pair.COURSE], float32(0))
            ):
                try_face(tracker, image, state[Pair.COURSE], state[Pair.START_TURN])
                sought = True


@kernel
def is_decoy(tracker: Tracker, find: Pointer) -> bool:
    """Still clutter gives the same proposal in each sweep. A face that comes before it would change that."""
    same = False
    for index in range(int32(tracker.words[Word.DECOYS])):
        decoy = advance(decoys_of(tracker), FIND_FLOATS * index)
        moved = length(centre_of(find) - centre_of(decoy)) + abs(find[2] - decoy[2])
        same |= moved < float32(0.15) * find[2] and abs(find[3] - decoy[3]) < float32(0.5)
    return same


@kernel
def take_proposal(tracker: Tracker, image: Image) -> tuple[bool, bool]:
    """Look at the best proposal that is new. Returns whether there was one, and whether it was no face."""
    words, find = tracker.words, on_stack(float32, 4)
    while words[Word.PROPOSALS]:
        words[Word.PROPOSALS] -= uint32(1)
        best = last = advance(tracker.proposals, FIND_FLOATS * words[Word.PROPOSALS])
        for index in range(int32(words[Word.PROPOSALS])):
            other = advance(tracker.proposals, FIND_FLOATS * index)
            best = other if other[3] > best[3] else best
        for index in range(FIND_FLOATS):
            find[index], best[index] = best[index], last[index]
        centre, turn = frame_of_find(find, rightwards(tracker.settings))
        known = live_track_near(tracker, centre, turn, float32(1), -1)
        if known >= 0:
            track_at(tracker, known)[Mark.UNSEEN] = 0
        elif has_room(tracker) and not is_decoy(tracker, find):
            logit, decoys = try_face(tracker, image, centre, turn), int32(words[Word.DECOYS])
            if logit < float32(-1):
                words[Word.DECOYS] = merge_find(
                    find, decoys_of(tracker), decoys, int32(MOST_PROPOSALS), int32(FIND_FLOATS)
                )
            return True, bool(logit <= float32(0))
    return False, False


@kernel
def verify_unseen(tracker: Tracker, image: Image) -> bool:
    """A model can be sure of a wall, so a face that a whole sweep missed gets a close look. False if there is none."""
    for slot in range(tracker.slots):
        track, state = track_at(tracker, slot), pairs(track_at(tracker, slot))
        if track[Mark.STATE] == State.LIVE and track[Mark.UNSEEN] > 1:
            refused = not look_at(tracker, image, state[Pair.START], state[Pair.START_TURN])[2] > float32(_SURELY_NONE)
            track[Mark.UNSEEN], track[Mark.REFUSALS] = 1, track[Mark.REFUSALS] + 1 if refused else 0
            if track[Mark.REFUSALS] > 1:
                track[Mark.STATE] = State.FREE.value
            return True
    return False


@kernel
def sweep(tracker: Tracker, image: Image, looks_taken: int32) -> None:
    """This frame's share of the detector's work, in units of a tile or a close look."""
    words, interval = tracker.words, int32(tracker.settings[Setting.INTERVAL])
    search = plan_search(image, tracker.settings, float32(min(image.width, image.height)) / float32(8))
    tiles = find_tile(search, int32(-1))[2]
    if words[Word.NEXT_TILE] >= tiles and words[Word.SWEEP_AGE] >= interval:
        words[Word.NEXT_TILE] = words[Word.SWEEP_AGE] = 0
        words[Word.SWEEPS] += uint32(1)
        if words[Word.SWEEPS] & _DECOY_SWEEPS - 1 == 0:
            words[Word.DECOYS] = 0
        for slot in range(tracker.slots):
            track_at(tracker, slot)[Mark.UNSEEN] += uint32(1)
    words[Word.SWEEP_AGE] += uint32(1)
    share = 1 + whole((exactly(tiles) - float32(0.5)) / exactly(interval))
    # A face that is always in doubt must not stop the search.
    units = int32(share - (looks_taken > 0 and words[Word.SWEEP_AGE] & 1 == 0))
    # When clutter has put the sweep behind, one fruitless look a frame does not count.
    behind = (tiles - int32(words[Word.NEXT_TILE])) + int32(words[Word.PROPOSALS]) > share * (
        interval - int32(words[Word.SWEEP_AGE])
    )
    spare = behind and looks_taken == 0
    while units > 0 or interval == 1:
        taken, fruitless = take_proposal(tracker, image)
        units, spare = int32(units - (not (fruitless and spare))), spare and not fruitless
        if taken or verify_unseen(tracker, image):
            continue
        if not has_room(tracker):
            words[Word.NEXT_TILE] = tiles
        if words[Word.NEXT_TILE] >= tiles:
            break
        tile, count = int32(words[Word.NEXT_TILE]), int32(words[Word.PROPOSALS])
        words[Word.PROPOSALS] = scan_tile(
            tracker.detector, image, tracker.settings, search, tile, tracker.room, tracker.proposals, count
        )
        words[Word.NEXT_TILE] = tile + 1


@kernel
def report(tracker: Tracker, faces: Pointer, points: Pointer) -> int32:
    count, kept = int32(0), int32(tracker.model[Handle.KEPT])
    for slot in range(tracker.slots):
        track, face = track_at(tracker, slot), advance(faces, layout.FACE_WORDS * count)
        if track[Mark.STATE] == State.LIVE:
            smoothed_points(tracker, track)
            centre, turn, ibug = pairs(track)[Pair.CENTRE], pairs(track)[Pair.TURN], tracker.model[Handle.IBUG] != 0
            describe(paired(tracker.points), ibug, centre, turn, tracker.settings, face)
            as_pointer(face, uint32)[FaceField.ID], face[FaceField.CONFIDENCE] = (
                track[Mark.ID],
                floats(track)[Mark.CONFIDENCE],
            )
            for index in range(kept):
                as_pointer(points, complex64)[count * kept + index] = tracker.points[
                    kept_landmark(tracker.model, index)
                ]
            count = int32(count + 1)
    return count


@kernel
def update(tracker: Tracker, image: Image, now: int64) -> None:
    words, seconds, looks = tracker.words, seconds_since_last(tracker.words, now), int32(0)
    if words[Word.WIDTH] != image.width or words[Word.HEIGHT] != image.height:
        words[Word.WIDTH], words[Word.HEIGHT] = image.width, image.height
        words[Word.NEXT_TILE] = words[Word.SWEEP_AGE] = words[Word.PROPOSALS] = words[Word.DECOYS] = 0
        for slot in range(tracker.slots):
            track_at(tracker, slot)[Mark.STATE] = State.FREE.value
    before = count_live(tracker)
    for slot in range(tracker.slots):
        track, state = track_at(tracker, slot), pairs(track_at(tracker, slot))
        if track[Mark.STATE] != State.FREE:
            state[Pair.COURSE] += times(state[Pair.VELOCITY], min(seconds, float32(_REMEMBERED_SECONDS)))
        if track[Mark.STATE] == State.LIVE:
            track[Mark.ID] = new_id(tracker) if seconds > float32(_STRANGER_SECONDS) else track[Mark.ID]
            looks = int32(looks + follow(tracker, image, int32(slot), seconds))
    part_doubles(tracker)
    if count_live(tracker) < before:  # The next sweep does not wait.
        words[Word.SWEEP_AGE] = tracker.settings[Setting.INTERVAL]
    seek_lost(tracker, image, seconds)
    sweep(tracker, image, looks)
