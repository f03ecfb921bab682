import hashlib
import shutil
from pathlib import Path

import numpy as np
import pytest

from edge_align.data.images import read_image, write_image
from edge_align.data.pts import format_pts, read_pts


@pytest.fixture
def pictures(make_pictures, tmp_path):
    return make_pictures(tmp_path / "pictures", 3)


def test_align_writes_points_and_drawings_that_match_the_api(pictures, cli, slim, tmp_path):
    faces = cli("align", "pictures", "--out", "out", "--draw", "--json").json["faces"]
    assert len(faces) == 3
    for face in faces:
        image = read_image(tmp_path / face["image"])
        np.testing.assert_allclose(face["points"], slim.align(image, face["box"]), atol=1e-3)
        np.testing.assert_allclose(read_pts(tmp_path / face["pts"]), face["points"], atol=1e-3)
    assert len(list((tmp_path / "out").glob("*.drawn.jpg"))) == 3


def test_align_finds_each_face_and_reports_pictures_with_none(cli, face, tmp_path):
    write_image(tmp_path / "two.png", np.hstack([face.image, face.image]))
    write_image(tmp_path / "none.png", np.zeros((80, 80), np.uint8))
    done = cli("align", "two.png", "none.png", "--out", "out")
    assert sorted(path.name for path in (tmp_path / "out").glob("*.pts")) == ["two.face2.pts", "two.pts"]
    assert "1 of 2 pictures yielded no face:\n  none.png" in done.err


def test_align_never_writes_over_labels(pictures, refused, cli):
    (pictures / "000.pts").write_text("mine")
    assert "Choose another --out" in refused("align", "pictures", "--out", "pictures")
    assert (pictures / "000.pts").read_text() == "mine"
    cli("label", "pictures", "--out", "labels")
    assert "Choose another --out" in refused("align", "pictures", "--out", "labels/below")
    shutil.copytree(pictures, "truth")
    assert "Choose another --out" in refused("align", "pictures", "--out", "truth")
    assert [cli("align", "pictures", "--out", "ours").status for _ in range(2)] == [0, 0]


def test_align_keeps_two_folders_apart(pictures, cli, tmp_path):
    shutil.copytree(pictures, tmp_path / "more")
    cli("align", "pictures", "more", "--out", "out")
    assert len(list((tmp_path / "out").glob("*/*.pts"))) == 6


def test_one_bad_box_spoils_only_its_picture(pictures, cli, refused):
    boxes = pictures / "boxes.csv"
    boxes.write_text(boxes.read_text().replace("001.png,", "001.png,nan,"))
    report = cli("align", "pictures", "--json").json
    assert len(report["faces"]) == 2 and "line 3" in report["skipped"][0]
    assert "001.png" in refused("align", "pictures/001.png")


def test_a_name_cannot_steer_the_terminal(refused, tmp_path):
    (tmp_path / "a\x1b[2J\n.jpg").write_bytes(b"junk")
    assert r"a\x1b[2J\n.jpg" in refused("align", "a\x1b[2J\n.jpg")


def test_evaluate_names_both_errors_and_plots(pictures, cli, refused, tmp_path):
    for face in cli("align", "pictures", "--model", "ert", "--json").json["faces"]:
        (tmp_path / face["image"]).with_suffix(".pts").write_text(format_pts(np.add(face["points"], (1, 0))))
    done = cli("evaluate", "ert", "pictures", "--plot", "curve.png")
    assert all(word in done.out for word in ("inter-ocular error", "inter-pupil error", "failures", "AUC"))
    assert read_image(tmp_path / "curve.png").std() > 5
    assert 1 < cli("evaluate", "ert", "pictures", "--json").json["sets"]["pictures"]["error"]["inter-ocular"] < 2.5
    assert "is an input" in refused("evaluate", "ert", "pictures", "--plot", "pictures/000.png")


@pytest.mark.parametrize("model", ["ert", "dsn-slim", "dan"])
def test_info_states_the_terms(cli, model):
    assert "non-commercial" in cli("info", model).out
    assert cli("info", model, "--json").json["landmarks"] == 68


@pytest.mark.parametrize(
    "arguments",
    [["distill", "pictures"], ["train", "svm", "x", "--out", "y.eam"], ["frobnicate"], ["bench", "--frame", "big"]],
)
def test_wrong_usage_exits_with_2(cli, arguments):
    assert cli(*arguments).status == 2


def test_align_keeps_what_a_person_wrote_in_its_folder(pictures, cli, tmp_path):
    cli("align", "pictures", "--out", "out")
    mine = {tmp_path / "out" / name: "mine" for name in ("000.pts", "001.face2.pts")}
    for path, text in mine.items():
        path.write_text(text)
    before = (tmp_path / "out/001.pts").read_text()
    report = cli("align", "pictures", "--out", "out", "--model", "ert", "--json").json
    assert {path: path.read_text() for path in mine} == mine and (tmp_path / "out/001.pts").read_text() != before
    assert len(report["faces"]) == 2 and "000.pts is not as `align` wrote it" in report["skipped"][0]


def test_align_keeps_labels_in_a_folder_below_its_own(pictures, cli, refused, tmp_path):
    cli("align", "pictures", "--out", "out")
    (tmp_path / "out/pictures").mkdir()
    (tmp_path / "out/pictures/000.pts").write_text("mine")
    shutil.copytree(pictures, tmp_path / "more")
    assert "Choose another --out" in refused("align", "pictures", "more", "--out", "out")
    assert (tmp_path / "out/pictures/000.pts").read_text() == "mine"


def test_align_removes_its_files_for_faces_that_are_gone(cli, face, tmp_path):
    for name in "abcd":
        write_image(tmp_path / f"in/{name}.png", np.hstack([face.image, face.image]))
    cli("align", "in", "--out", "out", "--draw")
    write_image(tmp_path / "in/a.png", face.image)
    write_image(tmp_path / "in/b.png", np.zeros_like(face.image))
    (tmp_path / "in/c.png").write_bytes(b"junk")
    cli("align", "in", "--out", "out")
    assert sorted(path.name for path in tmp_path.glob("out/[!.]*")) == ["a.pts", "d.drawn.jpg", "d.face2.pts", "d.pts"]


def test_whatever_is_not_read_is_counted(pictures, make_clip, cli):
    make_clip(pictures / "clip.avi", 4).rename(pictures / "clip.recording")
    make_clip(pictures / "clip.avi", 4)
    (pictures / "notes.txt").write_text("Filmed on Monday.\n" * 99)
    assert "3 skipped" in cli("align", "pictures").out
    (skipped,) = cli("label", "pictures", "--out", "labels", "--teacher", "dsn-medium", "--json").json["skipped"]
    assert "notes.txt" in skipped and len(list(Path("labels/video-frames").glob("clip.*"))) == 2


def test_a_row_of_faces_csv_that_names_no_picture_is_reported(pictures, cli):
    (pictures / "faces.csv").write_text("image,left,top,width,height\n000.png,50,30,120,160\nlost.png,1,1,70,70")
    assert "line 3: 'lost.png' is not among the pictures" in cli("evaluate", "detector", "pictures").err


def test_label_hashes_each_picture_once(pictures, cli, monkeypatch):
    hashed, digest = [], hashlib.file_digest
    monkeypatch.setattr(hashlib, "file_digest", lambda stream, name: hashed.append(stream.name) or digest(stream, name))
    for _ in ("the first run", "resuming"):
        hashed.clear()
        assert cli("label", "pictures", "--out", "labels", "--teacher", "dsn-slim").status == 0
        assert sum(name.endswith(".png") for name in hashed) == 3
