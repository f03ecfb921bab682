from itertools import count

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_align import EdgeAlignError, Tracker

MIDDLE = 320 + 240j


@pytest.fixture(params=["dsn-slim", "ert"])
def model(request):
    return request.param


def play(tracker, frames, first=0):
    return [tracker.update(frame, number / 30) for number, frame in enumerate(frames, first)]


def centre_of(face):
    return complex(face.box[0] + face.box[2] / 2, face.box[1] + face.box[3] / 2)


def ids(found):
    return [face.id for face in found]


@pytest.mark.parametrize("arrival", range(20, 33, 3))
def test_a_new_face_is_found_within_15_frames_and_dropped_within_3(stage, model, arrival):
    host, guest = (150 + 200j, 140, 0), (560 + 400j, 70, 10)
    found = play(Tracker(model), [stage(host)] * arrival + [stage(host, guest)] * 15 + [stage(host)] * 3)
    assert [ids(found[at]) for at in (arrival - 1, arrival + 14, -1)] == [[1], [1, 2], [1]]


def test_it_follows_a_face_through_360_degrees_of_roll(stage, model):
    angles = [0] * 15 + list(range(0, 366, 5))
    found = play(Tracker(model), (stage((MIDDLE, 150, angle)) for angle in angles))[14:]
    assert all(ids(faces) == [1] for faces in found)
    rolled = np.unwrap([faces[0].pose.roll for faces in found], period=360) - found[0][0].pose.roll
    np.testing.assert_allclose(rolled, angles[14:], atol=6)


@pytest.mark.parametrize("speed", [3, 5, 8])
def test_four_faces_on_crossing_paths_keep_their_ids(stage, model, speed):
    starts, headings = (
        np.array([90 + 110j, 550 + 130j, 100 + 340j, 540 + 400j]),
        np.array([1, -1, 1 + 0.12j, -1 - 0.12j]),
    )
    paths = [starts + headings * speed * max(number - 30, 0) for number in range(30 + 440 // speed)]
    found = play(Tracker(model), (stage(*((centre, 90, 0) for centre in centres)) for centres in paths))

    def who(number):
        return {int(abs(paths[number] - centre_of(face)).argmin()): face.id for face in found[number]}

    assert len(who(29)) == 4 and who(-1) == who(29)


def test_smoothing_steadies_a_still_face_and_lets_a_blink_through(stage, slim):
    opened, random = stage((MIDDLE, 200, 0), (MIDDLE, 200, 0)), np.random.default_rng(0)
    eyes = slim.align(opened, (220, 140, 200, 200))[36:48].reshape(2, 6, 2).mean(1)
    ys, xs = np.mgrid[:480, :640].astype(np.float32)
    # The lids are drawn together.
    pull = sum((ys - y) * 2.5 * np.exp(-(((xs - x) / 24) ** 4) - ((ys - y) / 7) ** 2) for x, y in eyes)
    shut = cv2.remap(opened, xs, ys + pull.astype(np.float32), cv2.INTER_LINEAR)
    frames = [
        (each + random.normal(0, 3, each.shape)).clip(0, 255).astype(np.uint8) for each in [opened] * 40 + [shut] * 3
    ]
    raw, smooth = ([faces[0] for faces in play(Tracker(smoothing=strength), frames)[25:]] for strength in (0, 1))
    moves = [abs(np.diff([face.points for face in faces[:15]], axis=0)).mean() for faces in (raw, smooth)]
    depths = [faces[14].openness.left_eye - faces[-1].openness.left_eye for faces in (raw, smooth)]
    assert moves[1] < moves[0] / 4 and depths[0] > 0.04 and depths[1] > 0.75 * depths[0]


@pytest.mark.parametrize("rotation", [90, 180, 270])
def test_a_mounted_camera_gives_the_upright_answer_in_its_own_coordinates(stage, rotation):
    frame, turns = stage((250 + 200j, 140, 10)), rotation // 90
    (upright,) = play(Tracker(), [frame] * 60)[-1]
    (mounted,) = play(Tracker(rotation=rotation), [np.rot90(frame, turns)] * 60)[-1]
    expected = upright.points
    for width in (640, 480, 640)[:turns]:
        expected = np.column_stack([expected[:, 1], width - 1 - expected[:, 0]])
    assert abs(mounted.points - expected).mean() < 0.5
    np.testing.assert_allclose(mounted.pose, upright.pose, atol=2)


def test_the_settings_bound_the_search(stage):
    frames = [stage((120 + 120j, 150, 0), (480 + 130j, 70, 0), (330 + 380j, 36, 0))] * 30

    def sizes(**options):
        return sorted(round(face.box[2] / 35) for face in play(Tracker(**options), frames)[-1])

    assert sizes(smallest_face=30) == [1, 2, 4] and sizes(smallest_face=130) == [4]
    assert sizes(region=(380, 0, 260, 250)) == [2] and len(sizes(most_faces=1)) == 1
    assert sizes(region=(0, 105, 250, 30)) == [4]
    assert len(Tracker(interval=1).update(frames[0])) == 2


def test_a_black_frame_or_a_half_seen_face_keeps_the_id(stage, model):
    frame, tracker = stage((MIDDLE, 140, 0)), Tracker(model)
    found = play(tracker, [frame] * 20 + [np.zeros_like(frame)] + [frame] * 3)
    assert (ids(found[20]), ids(found[-1])) == ([], [1])
    leaving = play(tracker, (stage((MIDDLE + step, 140, 0)) for step in range(0, 460, 6)), 24)
    assert ids(leaving[46]) == [1] and ids(leaving[-1]) == []


def test_a_new_frame_size_starts_afresh_with_new_ids(stage):
    tracker, frame = Tracker(), stage((MIDDLE, 140, 0))
    assert ids(play(tracker, [frame] * 15)[-1]) == [1]
    assert ids(play(tracker, [frame[100:, 50:]] * 15, 15)[-1]) == [2]
    assert tracker.update(frame[:1, :1]) == []
    tracker.reset()
    assert ids(play(tracker, [frame] * 15)[-1]) == [1]


@settings(max_examples=20)
@given(st.lists(st.floats(-1e12, 1e12) | st.sampled_from([0, 1, 1 + 1e-6]), min_size=5, max_size=12))
def test_no_timestamp_loses_a_still_face(stage, times):
    tracker, frame = Tracker(interval=1), stage((MIDDLE, 140, 0))
    first = play(tracker, [frame] * 5)[-1]
    for seconds in times:
        (face,) = tracker.update(frame, seconds)
        assert abs(face.points - first[0].points).max() < 4


def test_after_a_long_gap_a_face_may_be_another_persons(stage):
    tracker, frame = Tracker(interval=1), stage((MIDDLE, 140, 0))
    assert [ids(tracker.update(frame, seconds)) for seconds in (0, 0, 5, 3600)] == [[1], [1], [1], [2]]


def test_months_of_uptime_change_nothing(stage):
    frames = [stage((MIDDLE + 3 * step, 140, 0)) for step in range(25)]
    early, late = (
        [tracker.update(frame, seconds) for frame, seconds in zip(frames, count(start, 1 / 32), strict=False)][-1]
        for tracker, start in ((Tracker(), 0), (Tracker(), 200 * 86400))
    )
    np.testing.assert_array_equal(early[0].points, late[0].points)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model": "dan"}, "our kernels"),
        ({"model": "detector"}, "finds faces, not landmarks"),
        ({"detector": "ert"}, "not a detector"),
        ({"rotation": 45}, "0, 90, 180 or 270"),
        ({"most_faces": 1.5}, "whole number"),
        ({"idle_interval": 0}, "idle_interval"),
        ({"smallest_face": 2}, "from 16"),
        ({"region": (0, 0, 0, 9)}, "region"),
        ({"camera": "wide"}, "camera"),
        ({"smoothing": float("nan")}, "smoothing"),
    ],
)
def test_a_wrong_setting_is_named(options, cause):
    with pytest.raises(EdgeAlignError, match=cause):
        Tracker(**options)


def test_faces_come_in_order_of_id_after_a_slot_is_used_again(stage):
    first, second, third, away = (130 + 200j, 140, 0), (500 + 330j, 110, 0), (320 + 120j, 100, 0), (-900, 100, 0)
    scenes = [stage(first)] * 15 + [stage(first, second)] * 15 + [stage(away, second)] * 5 + [stage(third, second)] * 60
    found = play(Tracker("ert", most_faces=2), scenes)[-1]
    assert ids(found) == [2, 3]
    for face, (centre, *_) in zip(found, (second, third), strict=True):
        assert abs(complex(*face.points.mean(0)) - centre) < 40 and abs(centre_of(face) - centre) < 40
