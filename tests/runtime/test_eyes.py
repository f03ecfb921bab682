import pickle
import runpy
import subprocess
import sys
from dataclasses import replace
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

import edge_align
from edge_align import EdgeAlignError, Tracker, find_faces
from edge_align.benchmarks.faces import FaceChoice, chosen_faces
from edge_align.converters.c_library import export_c
from edge_align.converters.toolchain import find_toolchain
from edge_align.data.faces import Tally
from edge_align.data.images import write_image
from edge_align.data.schemes import IBUG_68
from edge_align.data.video.source import Video
from edge_align.kernels.layout import Status, Tag
from edge_align.runtime.face import Closure, Gaze, Openness, Pose
from edge_align.runtime.frames import as_complex
from edge_align.runtime.loading import open_file
from edge_align.runtime.model_file import ModelFile
from edge_align.training.augmentation.accessories import draw_glasses

EXAMPLE, LIDS = Path(__file__).parents[2] / "examples/driver_monitor.py", np.arange(36, 48)


@pytest.fixture(scope="module")
def seen(slim, face):
    return slim.measure(face.image, face.box, eyes=True)


def readings(face):
    return np.r_[face.irises.ravel(), face.closure, face.gaze]


@pytest.mark.parametrize("model", ["lbf", "dsn-slim", "dsn-trees", "dan"])
def test_every_model_gets_irises_and_only_its_lids_move(face, seen, model):
    (plain,), (found,) = (find_faces(face.image, model, eyes=each) for each in (False, True))
    np.testing.assert_array_equal(np.flatnonzero((plain.points != found.points).any(1)), LIDS)
    np.testing.assert_array_equal(plain.points, edge_align.load(model).align(face.image, plain.box))
    assert np.isnan(readings(plain)).all() and plain.confidence == found.confidence
    assert abs(found.irises - seen.points[LIDS].reshape(2, 6, 2).mean(1)).max() < (4 if model == "lbf" else 3)
    assert max(found.closure) < 0.4 and np.hypot(*found.gaze) < 15  # The portrait looks into the lens.


def test_a_mirrored_picture_gives_mirrored_eyes(slim, face, seen):
    (left, top, side, _), width = face.box, face.image.shape[1]
    mirrored = slim.measure(face.image[:, ::-1].copy(), (width - 1 - left - side, top, side, side), eyes=True)
    np.testing.assert_allclose(IBUG_68.flipped(mirrored.points, width)[LIDS], seen.points[LIDS], atol=1.5)
    np.testing.assert_allclose(mirrored.irises[::-1] * (-1, 1) + (width - 1, 0), seen.irises, atol=1)


@pytest.mark.parametrize("rotation", [0, 90])
@pytest.mark.parametrize("direction", [-1, 1])
def test_the_gaze_follows_the_irises(face, seen, rotation, direction):
    rows, columns = np.indices(face.image.shape, np.float32)
    pull = sum(np.exp(-((columns - x) ** 2 / 90 + (rows - y) ** 2 / 40)) for x, y in seen.irises)
    glancing = cv2.remap(face.image, columns - 4 * direction * pull, rows, cv2.INTER_LINEAR)
    (found,) = find_faces(np.rot90(glancing, rotation // 90).copy(), rotation=rotation)
    yaw, pitch = np.subtract(found.gaze, find_faces(face.image)[0].gaze)
    assert direction * yaw > max(5, abs(pitch))


def test_intrinsics_turn_the_gaze_as_they_turn_the_pose(slim, face, seen):
    aside = slim.measure(face.image, face.box, camera=(2000, 2000, -600, 600), eyes=True)
    change = np.subtract(aside.pose[:2], seen.pose[:2])
    assert abs(change).min() > 10
    np.testing.assert_allclose(np.subtract(aside.gaze, seen.gaze), change, atol=4)


@pytest.mark.parametrize("covered", [0, 1])
def test_an_eye_behind_a_dark_lens_is_unknown_and_keeps_its_points(slim, face, seen, covered):
    drawn, image = np.pad(face.image, ((0, 50), (0, 0))).astype(np.float32), face.image.copy()
    draw_glasses(drawn, as_complex(seen.points), True, np.random.default_rng(0))
    half = slice(int(seen.points[27, 0]), None) if covered else slice(int(seen.points[27, 0]))
    image[:, half] = drawn[: len(image), half]
    found, lids = slim.measure(image, face.box, eyes=True), LIDS.reshape(2, 6)[covered]
    assert np.isnan(found.closure).tolist() == np.isnan(found.irises[:, 0]).tolist() == [not covered, covered]
    np.testing.assert_array_equal(found.points[lids], slim.align(image, face.box)[lids])
    assert np.isfinite(found.gaze).all()


def test_a_tiny_faces_eyes_are_unknown(slim, face):
    tiny = cv2.resize(face.image, None, fx=1 / 6, fy=1 / 6, interpolation=cv2.INTER_AREA)
    assert np.isnan(readings(slim.measure(tiny, np.divide(face.box, 6), eyes=True))).all()


def test_the_tracker_runs_it_unless_told_not_to_and_a_copy_does_too(face, seen):
    with_eyes, without = pickle.loads(pickle.dumps(Tracker("lbf", interval=1))), Tracker("lbf", interval=1, eyes=False)
    *_, ((found,), (plain,)) = ([each.update(face.image, at) for each in (with_eyes, without)] for at in (0, 0.1, 0.2))
    np.testing.assert_allclose(found.irises, seen.irises, atol=1)
    np.testing.assert_array_equal(np.flatnonzero((plain.points != found.points).any(1)), LIDS)
    assert np.isnan(readings(plain)).all()


def test_an_export_carries_it_even_when_cut(face, tmp_path):
    for name, eyes in (("with", True), ("without", False)):
        export_c("lbf", find_toolchain("host"), tmp_path / name, landmarks="eyes,30", eyes=eyes)
    assert not open_file(tmp_path / "without/model.eam").section(Tag.EYES)
    cut = edge_align.load(tmp_path / "with/model.eam", tmp_path / "with/libedge_align.so")
    (found,), (whole,) = find_faces(face.image, cut), find_faces(face.image, "lbf")
    assert cut.file.own_eyes.card == open_file("eyes").card
    np.testing.assert_array_equal(
        np.r_[found.points[:12].ravel(), readings(found)], np.r_[whole.points[LIDS].ravel(), readings(whole)]
    )


def test_no_other_model_passes_for_it_nor_it_for_another(slim, face):
    with pytest.raises(EdgeAlignError, match="not an eye network"):
        find_faces(face.image, eyes="lbf")
    with pytest.raises(EdgeAlignError, match="is an eye network"):
        find_faces(face.image, "eyes")
    with pytest.raises(EdgeAlignError, match="corrupt"):
        ModelFile(slim.file.deployed({Tag.EYES: slim.file.deployed()}), slim.file.library)
    assert slim.file.library.ea_set_eyes(open_file("lbf").handle, slim.file.handle) == Status.WRONG_KIND


def test_the_commands_give_its_readings(cli, face, make_clip, tmp_path):
    write_image(tmp_path / "a.png", face.image), make_clip(tmp_path / "clip.avi", 14)
    (plain,), (found,) = (cli("align", "a.png", "--json", "--eyes", each).json["faces"] for each in ("none", "eyes"))
    np.testing.assert_allclose(found["irises"], find_faces(face.image)[0].irises, atol=0.01)
    assert "irises" not in plain
    for eyes, known in (("eyes", True), ("none", False)):
        cli("track", "clip.avi", "--out", "faces.csv", "--eyes", eyes)
        last = np.genfromtxt(tmp_path / "faces.csv", delimiter=",", names=True)[-1]
        assert (
            np.isfinite([last[each] for each in ("left_closure", "gaze_yaw", "right_iris_y")]).tolist() == [known] * 3
        )


def test_the_driver_monitor_tells_its_alerts_apart():
    monitor = runpy.run_path(EXAMPLE)["Monitor"]()
    usual = {"closure": Closure(0, 0), "gaze": Gaze(0, 0), "pose": Pose(0, 0, 0), "openness": Openness(0.3, 0.3, 0)}
    usual["visibility"], yawn = np.ones(68), {"openness": Openness(0.3, 0.3, 0.8)}
    shut, hidden = ({"closure": Closure(each, each), "gaze": Gaze(np.nan, np.nan)} for each in (1, np.nan))
    script = [
        (2, shut, []), (10, {}, []), (20, {"closure": Closure(1, 0)}, []), (18, shut, ["eyes shut"]), (10, {}, []),
        (20, yawn, ["yawn"]), (20, yawn | {"gaze": Gaze(40, 0), "visibility": np.zeros(68)}, []),
        (30, hidden | {"pose": Pose(0, -40, 0)}, ["eyes off the road", "eyes not visible"]),
    ]  # fmt: skip
    times = iter(np.arange(200) / 10)
    for frames, changes, alerts in script:
        assert [monitor.update(SimpleNamespace(**usual | changes), next(times)) for _ in range(frames)][-1] == alerts
    assert (monitor.blinks, monitor.perclos, monitor.update(None, 13)) == (1, 0.2, script[-1][2])


@pytest.mark.parametrize("noise", [0, 4])
def test_the_driver_monitor_sees_a_long_closure_in_dim_light_and_past_dropped_frames(shared_data, noise):
    example, random, alerts = runpy.run_path(EXAMPLE), np.random.default_rng(0), set()
    monitor, tracker = example["Monitor"](), Tracker()
    for frame in islice(Video(shared_data / "video/talking.mp4"), 190, 290):
        dim = (0.2 * frame.pixels + random.normal(0, noise, frame.pixels.shape)).clip(0, 255).astype(np.uint8)
        face = example["driver"](tracker.update(dim, frame.seconds))
        alerts.update(monitor.update(face if frame.number % 20 else None, frame.seconds))
    assert alerts == {"eyes shut"} and monitor.blinks <= 1


def test_a_shut_mouth_in_profile_is_no_yawn(shared_data, slim):
    faces = [slim.measure(*face[:2]) for face in chosen_faces(FaceChoice([shared_data / "aflw/test"], 200), Tally())]
    openness = np.array([face.openness for face in faces if abs(face.pose.yaw) > 70])
    assert len(openness) > 10 and (openness[:, 2] > 0.5).mean() < 0.05 and openness.max() < 1


def test_the_driver_monitor_runs(make_clip, tmp_path):
    printed = subprocess.check_output([sys.executable, EXAMPLE, make_clip(tmp_path / "wall.avi", 14, empty=True)])
    assert printed.strip().endswith(b"eyes not visible")


def test_the_bundled_eye_network_stays_out_of_a_pipeline_that_is_free_of_its_terms(face, tmp_path):
    own = {"model": tmp_path / "ert.eam", "detector": tmp_path / "detector.eam"}
    for path in own.values():
        file = open_file(path.stem)
        path.write_bytes(file.deployed({Tag.CARD: replace(file.card, terms=("Ours.",)).to_bytes()}))
    assert np.isnan(readings(find_faces(face.image, **own)[0])).all()
    tracker = Tracker(**own, interval=1)
    assert np.isnan(readings([tracker.update(face.image) for _ in range(4)][-1][0])).all()
    for mixed in (own | {"eyes": "eyes"}, {"model": own["model"]}):
        assert np.isfinite(readings(find_faces(face.image, **mixed)[0])).all()


def test_the_driver_monitor_counts_quick_blinks_apart_and_no_lost_face():
    monitor = runpy.run_path(EXAMPLE)["Monitor"]()
    usual = {"gaze": Gaze(0, 0), "openness": Openness(0.3, 0.3, 0)}
    for frame, closure in enumerate([1, 0, 0] * 5 + [1, 1] + [None] * 5):
        face = None if closure is None else SimpleNamespace(closure=Closure(closure, closure), **usual)
        assert monitor.update(face, frame / 10) == []
    assert monitor.blinks == 5
