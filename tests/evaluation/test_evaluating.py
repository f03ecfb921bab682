from dataclasses import replace

import cv2
import numpy as np
import pytest

import edge_align
from edge_align.data.images import read_image, write_image
from edge_align.evaluation.yaw_bands import rotation_error
from edge_align.kernels.landmarks.pose import AVERAGE_HEAD
from edge_align.runtime.face import Pose


@pytest.fixture
def posed(make_pictures, slim, tmp_path):
    """Four faces: two frontal, one labelled as a profile with an eye missing, and one in a blank picture."""
    folder = make_pictures(tmp_path / "posed", 4, boxes=False)
    names = [f"{index:03}.png" for index in range(4)]
    faces = [edge_align.find_faces(read_image(folder / name), slim, eyes=False)[0] for name in names]
    points, poses = np.array([face.points for face in faces]), np.array([face.pose for face in faces])
    points[2, 42:48], poses[2:, 0] = np.nan, (-70, 80)
    write_image(folder / names[3], np.zeros((220, 220), np.uint8))
    rows = [",".join(map(str, (name, *face.box))) for name, face in zip(names[:3], faces, strict=False)]
    (folder / "boxes.csv").write_text("\n".join(["image,x,y,w,h", *rows]))
    np.savez(folder / "labels.npz", image=names, points=points, pose=poses)
    return faces


def test_yaw_bands_count_a_missed_face_and_say_what_each_figure_is_over(posed, cli):
    result = cli("evaluate", "dsn-slim", "posed", "--json", "--plot", "curve.png").json
    frontal, half, profile = result["by_yaw"]["posed"].values()
    zeros = dict.fromkeys(("box_error", "yaw_error", "rotation_error"), 0)
    assert frontal == pytest.approx({"faces": 2, "measured": 2, "found": 100} | zeros, abs=1e-3)
    assert half == {"faces": 0, "measured": 0, "found": None} | dict.fromkeys(zeros)
    assert (profile["faces"], profile["measured"], profile["found"]) == (2, 1, 50)
    assert [profile["yaw_error"], profile["rotation_error"]] == pytest.approx([70 + posed[2].pose.yaw] * 2)
    assert result["sets"]["posed"]["measured"] == {"inter-ocular": 2, "inter-pupil": 2, "box": 3}
    out = cli("evaluate", "dsn-slim", "posed").out
    assert "0.00 (2)" in out and "0.00 (1)" in out and "lack eye points" in out and "nan" not in out


def test_visibility_is_scored_with_and_without_the_points_that_turned_away(posed, cli, monkeypatch, slim):
    stored, measure, chances = dict(np.load("posed/labels.npz")), type(slim).measure, np.full(68, np.nan)
    np.savez("posed/labels.npz", **stored, hidden=np.tile(np.arange(68) == 8, (4, 1)))
    monkeypatch.setattr(type(slim), "measure", lambda *given, **_: replace(measure(*given), visibility=chances))
    assert cli("evaluate", "dsn-slim", "posed", "--json").json["visibility"] == {}
    chances[:], chances[8] = 0.9, 0.1  # Right about 3 occluded points, and no better than chance on 6 missing ones.
    score = cli("evaluate", "dsn-slim", "posed", "--json").json["visibility"]["posed"]
    assert score == pytest.approx({"auc": (3 + 6 / 2) / 9, "occlusion_auc": 1})
    assert "0.667" in cli("evaluate", "dsn-slim", "posed").out


def test_rotation_error_is_on_the_axes_of_the_faces_pose():
    def matrix(yaw, pitch, roll):
        about_x, about_y, about_z = (cv2.Rodrigues(each)[0] for each in np.diag(np.radians([-pitch, -yaw, roll])))
        return about_z @ about_y @ about_x

    one, other = Pose(50, 20, -30), Pose(10, -15, 25)
    x, y, _ = matrix(50, 20, 0) @ AVERAGE_HEAD[30]
    assert x > 0 and y < AVERAGE_HEAD[30][1]  # The nose goes right and up.
    angle = np.linalg.norm(cv2.Rodrigues(matrix(*one).T @ matrix(*other))[0])
    assert rotation_error(one, other) == pytest.approx(np.degrees(angle))
    assert rotation_error(Pose(90, 30, 0), Pose(90, 0, -30)) == pytest.approx(0, abs=1e-6)
    assert np.isnan(rotation_error(one, Pose(np.nan, np.nan, np.nan)))


@pytest.mark.parametrize("table", ["boxes.csv", "faces.csv"])
def test_a_detectors_score_uses_framing_and_refuses_a_second_detector(cli, face, tmp_path, table):
    write_image(tmp_path / "a.png", face.image)
    left, top, side, _ = face.box
    (tmp_path / table).write_text(f"image,x,y,w,h\na.png,{left + side / 4},{top + side / 8},{side / 2},{side}")
    scores = [cli("evaluate", "detector", ".", "--framing", each, "--json").json for each in ("ours", "tight")]
    assert [each["sets"]["."]["recall"] for each in scores] == [0, 100]
    done = cli("evaluate", "detector", ".", "--detector", "detector")
    assert done.status == 2 and "give it as MODEL" in done.err


def test_the_eye_network_is_scored_beside_a_model(shared_data, cli, refused):
    data = shared_data / "300w/challenging"
    plain, refined = (cli("evaluate", "dsn-nano", data, *more, "--json").json for more in ([], ["--eyes", "eyes"]))
    assert refined["sets"][str(data)]["error"]["inter-ocular"] < plain["sets"][str(data)]["error"]["inter-ocular"]
    assert "is an eye network" in refused("evaluate", "eyes", data)
