"""Which tile of the pyramid the tracker searches next.

A sweep passes over the tiles in order, and searches those whose cells have changed. A slow sweep searches them all.
Each kind of search draws on a token bucket, which bounds its mean cost.
"""

from edge_align.kernels import layout
from edge_align.kernels.detection.pyramid import Pyramid, find_tile
from edge_align.kernels.imaging.pixels import Image
from edge_align.kernels.model.settings import idle_interval, upright_x_axis
from edge_align.kernels.primitives.decorators import kernel, separate_kernel
from edge_align.kernels.primitives.functions import to_float32, to_int32
from edge_align.kernels.primitives.geometry import length, perpendicular, point, scaled
from edge_align.kernels.primitives.pointers import advance, as_pointer
from edge_align.kernels.primitives.vectors import broadcast, clamp, convert, load, store, sum_lanes
from edge_align.kernels.records import Background, Box, Thumbnail, Track, Tracker
from edge_align.kernels.tracking.background import find_changes, inverted, plan_grid
from edge_align.kernels.tracking.illumination import Cells, count_cells
from edge_align.kernels.tracking.tracks import State, count_live, track_at, workspace_of
from edge_align.kernels.types import complex64, float32, int16, int32, uint32

NO_TILE = int32(-1)
# Bit n of a cell's `due` asks for a search n sweeps from now. The later ones give the detector more chances at a face
# that has stopped.
_NOW, _NOW_AND_NEXT, _ON_CHANGE, _SCHEDULED = 0b1, 0b11, 0b1000_0001_0011, 0xFFF
# A change on a tracked person's body waits for its bucket, and one under the head first waits for the head to move off.
_BODY_NOW, _BODY_WAITING, _COVERED = 0x1000, 0x2000, 0x4000
_THUMBNAIL_FRAMES = 3  # From one thumbnail to the next.
_BODY_SLOWNESS = 16  # Bodies are searched this many times less often than other changes.
_CELLS_PER_FACE, _LEAST_CELLS_PER_FACE = 3.0, 1.75  # Across the smallest face: as planned, and for a change to show.
_CHANGED_SHARE = 1 / 5  # Of the area of a level's smallest face. Less change does not wake that level.
_BRIGHTENING = 5  # A picture that has become this many times as bright may show faces that it hid.
# Boxes around a face, in its widths: how far down their centre is, and half their width and height.
_HEAD, _AROUND_HEAD, _TORSO = (-0.25, 0.8 + 1.05j), (-0.25, 1.2 + 1.4j), (4.4, 2 + 4j)


@kernel
def cells_along(centre: float32, radius: float32, pitch: float32, count: int32) -> tuple[int32, int32]:
    """The range of the cells that an interval touches."""
    start, stop, zero = (centre - radius) / pitch, (centre + radius) / pitch + float32(1), float32(0)
    start, stop = start if start > zero else zero, stop if stop > zero else zero
    return to_int32(min(start, to_float32(count))), to_int32(min(stop, to_float32(count)))


@separate_kernel
def cells_in(background: Background, centre: complex64, radii: complex64) -> tuple[int32, int32, int32, int32]:
    """The left, right, top and bottom of the cells under a box."""
    centre, pitch = centre - background.origin, background.pitch
    left, right = cells_along(centre.real, abs(radii.real), pitch.real, background.columns)
    top, bottom = cells_along(centre.imag, abs(radii.imag), pitch.imag, background.rows)
    return left, right, top, bottom


@kernel
def paint(tracker: Tracker, track: Track, part: tuple[float, complex], cells: Cells, value: int32) -> None:
    """Set `value`'s bits in the cells under a track's `part`. The box includes where it was at the last thumbnail."""
    # Narrowed here, while they are constants, as a microcontroller may have no double precision.
    paint_box(tracker, track, float32(part[0]), complex64(part[1]), cells, value)


@separate_kernel
def paint_box(tracker: Tracker, track: Track, down: float32, reach: complex64, cells: Cells, value: int32) -> None:
    right, width = upright_x_axis(tracker.settings), float32(layout.BOX_WIDTH) * length(track.start.x_axis)
    moved = scaled(track.velocity, tracker.seconds * float32(_THUMBNAIL_FRAMES / 2))
    centre = track.start.centre + scaled(perpendicular(right), down * width) - moved
    radii = scaled(right * reach, width)
    radii = point(abs(radii.real) + abs(moved.real), abs(radii.imag) + abs(moved.imag))
    first, stop, top, bottom = cells_in(tracker.background, centre, radii)
    for row in range(top, bottom):
        line = advance(cells, row * tracker.background.columns)
        for column in range(first, stop):
            line[column] |= int16(value)


@kernel
def sleeps(tracker: Tracker) -> bool:
    return idle_interval(tracker.settings) > tracker.settings.interval


@kernel
def wake(tracker: Tracker) -> None:
    """Have everything searched, and the background learnt again."""
    tracker.background.thumbnails, tracker.sweep_age = 0, tracker.settings.interval


@kernel
def wake_around(tracker: Tracker, track: Track) -> None:
    if tracker.background.thumbnails:
        paint(tracker, track, _AROUND_HEAD, tracker.due, int32(_ON_CHANGE))


@kernel
def watch_region(background: Background, image: Image, pyramid: Pyramid) -> None:
    """Lay the grid over the searched region, with a margin for the faces on its edge."""
    (left, top, width, height), margin = pyramid.region, float32(min(image.width, image.height)) / float32(8)
    x, y = max(left - margin, float32(0)), max(top - margin, float32(0))
    right, bottom = min(left + width + margin, float32(image.width)), min(top + height + margin, float32(image.height))
    smallest = min(pyramid.finest_scale * float32(layout.TILE_MIN_FACE), max(margin, float32(layout.MIN_FACE)))
    plan_grid(background, Box(x, y, right - x, bottom - y), smallest / float32(_CELLS_PER_FACE))


@separate_kernel
def note_changes(tracker: Tracker, image: Image, pyramid: Pyramid) -> None:
    """Compare the image with the background, and make the cells that have changed due."""
    background, thumbnail = tracker.background, as_pointer(workspace_of(tracker), Thumbnail)
    fresh = background.thumbnails == 0
    if fresh:
        watch_region(background, image, pyramid)
    blocks = int32(count_cells(background) >> 3)
    for block in range(blocks):
        store(thumbnail.tracked, 8 * block, broadcast(int16(0), 8))
    for slot in range(tracker.slots):
        track = track_at(tracker, slot)
        if track.state == State.LIVE:
            paint(tracker, track, _AROUND_HEAD, thumbnail.tracked, int32(_BODY_WAITING))
            paint(tracker, track, _TORSO, thumbnail.tracked, int32(_BODY_WAITING))
            paint(tracker, track, _HEAD, thumbnail.tracked, int32(_COVERED))
    brightness = find_changes(background, image, thumbnail)
    for block in range(blocks):
        due, tracked = load(tracker.due, 8 * block, 8), load(thumbnail.tracked, 8 * block, 8)
        bits = clamp(tracked, _ON_CHANGE, _COVERED)
        uncovered = due & _COVERED & inverted(tracked)
        due = due - uncovered | uncovered >> 1 | bits & load(thumbnail.changed, 8 * block, 8)
        store(tracker.due, 8 * block, broadcast(int16(_NOW_AND_NEXT), 8) if fresh else due)
    if fresh or brightness < tracker.least_brightness:
        tracker.least_brightness = brightness
    elif brightness > _BRIGHTENING * tracker.least_brightness:
        wake(tracker)


@kernel
def is_watched(background: Background, scale: float32) -> bool:
    """Whether the cells are small enough to show the faces of a level."""
    pitch = max(background.pitch.real, background.pitch.imag)
    return scale * float32(layout.TILE_MIN_FACE) >= float32(_LEAST_CELLS_PER_FACE) * pitch


@kernel
def anything_due(tracker: Tracker, pyramid: Pyramid) -> bool:
    if not (sleeps(tracker) and is_watched(tracker.background, pyramid.finest_scale)):
        return True
    bits = broadcast(int16(0), 8)
    for block in range(int32(count_cells(tracker.background) >> 3)):
        bits |= load(tracker.due, 8 * block, 8)
    return sum_lanes(convert(bits & (_NOW | tracker.body_bits), int32)) > 0


@kernel
def begin_sweep(tracker: Tracker) -> None:
    allowed = tracker.body_tokens > float32(0)
    tracker.sweep_age, tracker.sweep_tiles, tracker.body_bits = 0, 0, _BODY_NOW | _BODY_WAITING if allowed else 0
    for block in range(int32(count_cells(tracker.background) >> 3 if sleeps(tracker) else 0)):
        due = load(tracker.due, 8 * block, 8)
        body = due & _BODY_WAITING
        store(tracker.due, 8 * block, (due & _SCHEDULED) >> 1 | due & _COVERED | (body >> 1 if allowed else body))


@kernel
def has_work(tracker: Tracker, tiles: int32) -> bool:
    sweeping = tracker.next_tile < tiles and tracker.tokens > float32(0)
    return sweeping or tracker.idle_tokens >= float32(1) or tracker.proposal_count > 0


@separate_kernel
def advance_schedule(tracker: Tracker, image: Image, pyramid: Pyramid, tiles: int32) -> bool:
    """Call it once for each video frame in which the tracker has room for another face.

    Return whether a thumbnail has taken the place of a run of the detector. It does while faces are being followed,
    to keep the slowest frame short, and then waits a while for a frame in which the search has no work.
    """
    interval, most, following = int32(tracker.settings.interval), to_float32(tiles), count_live(tracker) > 0
    tracker.tokens = min(tracker.tokens + most / to_float32(interval), most)
    tracker.body_tokens = min(tracker.body_tokens + most / to_float32(_BODY_SLOWNESS * interval), most)
    tracker.sweep_age, looked = min(tracker.sweep_age + 1, interval), False
    if sleeps(tracker):
        tracker.idle_tokens = min(tracker.idle_tokens + most / to_float32(idle_interval(tracker.settings)), most)
        period = _THUMBNAIL_FRAMES * (2 if following and has_work(tracker, tiles) else 1)
        looked = tracker.background.thumbnails == 0 or tracker.thumbnail_age >= period
        tracker.thumbnail_age = 1 if looked else tracker.thumbnail_age + 1
        if looked:
            note_changes(tracker, image, pyramid)
    began = tracker.next_tile >= tiles and 3 * tracker.sweep_age >= interval
    if began:
        begin_sweep(tracker)
    if began or (looked and tracker.sweep_tiles == 0):  # A sweep that has found nothing to do can start again.
        tracker.next_tile = 0 if anything_due(tracker, pyramid) else tiles
    return looked and following


@separate_kernel
def is_due(tracker: Tracker, centre: complex64, scale: float32, now: int32, lately: int32) -> bool:
    """Whether a cell of this tile has a bit of `now`, and enough of them have a bit of `lately`."""
    background, radius = tracker.background, scale * float32((layout.TILE_SIDE - layout.TILE_OVERLAP) / 2)
    (left, right, top, bottom), bits, count = cells_in(background, centre, point(radius, radius)), int32(0), int32(0)
    for row in range(top, bottom):
        for at in range(int32(row * background.columns + left), int32(row * background.columns + right)):
            bits, count = int32(bits | tracker.due[at]), int32(count + (tracker.due[at] & lately != 0))
    face = scale * float32(layout.TILE_MIN_FACE)
    area = to_float32(count) * background.pitch.real * background.pitch.imag
    return bits & now != 0 and (area >= float32(_CHANGED_SHARE) * face * face or count == count_cells(background))


@separate_kernel
def take_tile(tracker: Tracker, pyramid: Pyramid, tiles: int32) -> int32:
    """Return the tile to search now, or NO_TILE."""
    while tracker.next_tile < tiles and tracker.tokens > float32(0) and tracker.idle_tokens < float32(2):
        tile, tracker.next_tile = tracker.next_tile, tracker.next_tile + 1
        (centre, scale, _), body = find_tile(pyramid, tile), tracker.body_bits
        watched = sleeps(tracker) and is_watched(tracker.background, scale)
        if watched and not is_due(tracker, centre, scale, int32(_NOW), int32(_SCHEDULED)):
            if not (body and is_due(tracker, centre, scale, body, body)):
                continue
            tracker.body_tokens -= float32(1)
        tracker.sweep_age = tracker.sweep_age if tracker.sweep_tiles else 0
        tracker.tokens, tracker.sweep_tiles = tracker.tokens - float32(1), tracker.sweep_tiles + 1
        return tile
    if tracker.idle_tokens < float32(1):
        return NO_TILE
    tracker.tokens, tracker.idle_tokens = tracker.tokens - float32(1), tracker.idle_tokens - float32(1)
    tracker.idle_tile = tracker.idle_tile - 1 if 0 < tracker.idle_tile <= tiles else tiles - 1
    return tracker.idle_tile


@kernel
def start_schedule(tracker: Tracker) -> None:
    """For frames of a new size. The first sweep starts at once, with a full bucket, whatever the pyramid's size."""
    tracker.tokens, tracker.body_tokens, tracker.idle_tokens = float32(1e9), float32(0), float32(0)
    tracker.next_tile, tracker.frames = 1 << 30, uint32(0)
    tracker.idle_tile = tracker.thumbnail_age = tracker.sweep_tiles = tracker.body_bits = 0
    wake(tracker)
