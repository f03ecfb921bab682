"""The search sleeps while the picture is still, and wakes for a face."""

from itertools import chain, count, islice, repeat

import cv2
import numpy as np
import pytest

from edge_align import Tracker
from edge_align.benchmarks import scenes, tracking
from edge_align.benchmarks.scenes import Sensor

NEVER = 1_000_000  # As `idle_interval`, it leaves a face to be found by its changes alone.
TILES, PLACE = 8, 520 + 380j


@pytest.fixture(scope="module")
def room(stage):
    """A wall with shelves of every brightness."""
    wall, random = stage(), np.random.default_rng(0)
    for left, top, width, height, grey in random.integers((0, 0, 9, 9, 5), (640, 480, 200, 90, 256), (25, 5)):
        wall[top : top + height, left : left + width] = grey
    return wall


@pytest.fixture(scope="module")
def visited(stage, room):
    def draw(centre=PLACE, size=70, degrees=0, opacity=1):
        face = stage((centre, size, degrees))
        return cv2.addWeighted(np.where(face == stage(), room, face), opacity, room, 1 - opacity, 0)

    return draw


def play(pictures, sensor=None, change=lambda frame: frame, **options):
    """Return the number of faces in each frame, and the number of tiles searched up to it."""
    tracker = Tracker("lbf", eyes=False, **{"idle_interval": NEVER} | options)
    frames = map(change, (sensor or Sensor()).record(iter(pictures), np.random.default_rng(0)))
    return np.transpose(
        [(len(tracker.update(each, at / 30)), tracker._state.tiles_searched) for at, each in enumerate(frames)]
    )


@pytest.mark.parametrize("sensor", tracking.SENSORS)
def test_noise_and_light_do_not_wake_it_but_a_face_does(room, visited, sensor):
    faces, tiles = play([room] * 130 + [visited()] * 8, tracking.SENSORS[sensor])
    assert tiles[129] == TILES and faces[-1] == 1


def test_flicker_in_rotated_frames_does_not_wake_it(room, visited):
    faces, tiles = play([room] * 60 + [visited()] * 8, Sensor(light=scenes.flicker), np.rot90, rotation=90)
    assert tiles[59] == TILES and faces[-1] == 1


def test_a_new_tone_curve_or_black_level_does_not_wake_it(room):
    curved = (255 * (room / 255) ** 0.75).astype(np.uint8)
    assert play([room] * 20 + [curved] * 10 + [room] * 10 + [cv2.add(room, 25)] * 10)[1][-1] == TILES


def test_a_face_that_fades_in_slowly_wakes_it(room, visited):
    assert play(chain([room] * 20, *([visited(opacity=step / 50)] * 6 for step in range(51))))[0][-1] == 1


def test_a_face_that_the_dark_hid_is_found_as_the_exposure_rises(visited):
    faces, _ = play([visited()] * 170, Sensor(light=lambda frame: min(0.01 * 1.04**frame, 1)))
    assert faces[20] == 0 and faces[-1] == 1


def test_a_face_that_the_detector_missed_is_found_when_it_turns(visited):
    faces, _ = play([visited(degrees=120)] * 80 + [visited()] * 8)
    assert faces[79] == 0 and faces[-1] == 1


def test_a_lost_face_that_sits_still_is_found_again(visited):
    hidden = cv2.circle(visited(), (520, 380), 50, 90, -1)
    faces, _ = play([visited()] * 20 + [hidden] * 100 + [visited()] * 8)
    assert faces[[19, 119, -1]].tolist() == [1, 0, 1]


def test_a_face_that_came_while_there_was_no_room_is_found_later(stage):
    host, guest = (150 + 200j, 140, 0), (PLACE, 70, 0)
    both = stage(host, guest)
    alone = np.hstack([stage()[:, :320], both[:, 320:]])
    faces, _ = play([stage(host)] * 20 + [both] * 80 + [alone] * 25, most_faces=1)
    assert faces[[99, 101, -1]].tolist() == [1, 0, 1]


@pytest.mark.parametrize("smallest", [20, 30])
def test_a_face_as_small_as_the_settings_allow_is_found(room, visited, smallest):
    assert play([room] * 70 + [visited(size=smallest + 8)] * 25, smallest_face=smallest)[0][-1] == 1


def test_the_slow_sweep_searches_every_tile_once_in_its_interval(room):
    assert play([room] * 100, idle_interval=48)[1][-1] == 3 * TILES
    assert play([room] * 390, idle_interval=None)[1][-1] == 2 * TILES


def test_a_moving_camera_keeps_it_awake_at_one_search_an_interval(room):
    _, tiles = play(islice(scenes.panning(room), 120))
    assert 9 * TILES <= tiles[-1] <= 10 * TILES + 1 and np.diff(tiles).max() == 1


def test_a_tracked_person_who_moves_costs_few_searches_and_hides_no_newcomer(stage):
    def picture(frame):
        host = 170 + 200j + 40 * np.sin(frame / 9), 120, 0
        return stage(host, *[(560 + 100j, 70, 0)] * (frame >= 300))

    faces, tiles = play(map(picture, range(308)))
    assert tiles[299] - tiles[155] <= 144 / 24 + TILES / 2 and faces[[299, -1]].tolist() == [1, 2]


@pytest.mark.parametrize("size", [(1280, 720), (200, 900), (97, 75)])
def test_it_sleeps_and_wakes_after_a_change_of_size_and_format(stage, room, size):
    empty = cv2.resize(stage(), size)
    side, full = min(*size, 200), empty.copy()
    full[-side:, -side:] = cv2.resize(stage((320 + 240j, 150, 0))[120:360, 200:440], (side, side))
    frames = count()

    def change(frame):
        at = next(frames)
        return frame if at < 10 else cv2.cvtColor(empty if at < 70 else full, cv2.COLOR_GRAY2BGR)

    faces, tiles = play(repeat(room, 85), change=change)
    assert tiles[69] == tiles[45] > tiles[9] and faces[[69, -1]].tolist() == [0, 1]


def test_on_a_cortex_a9_a_still_scene_is_cheap_and_no_frame_is_dear(need, room):
    need("qemu-arm", "arm-linux-gnueabihf-gcc")
    pictures = chain([room] * 110, islice(scenes.panning(room), 12))
    counts = tracking.instructions(Sensor(light=scenes.flicker).record(pictures, np.random.default_rng(0)))
    *_, dear, dearest = np.sort(counts)  # One shelf passes for a face, until `lbf` has run on it.
    assert counts[14:110].mean() < 100_000 and dear < 1_500_000 and dearest < 1_500_000 + 375_000
