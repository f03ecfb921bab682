import os
import subprocess
import sys

import cv2
import numpy as np
import pytest

import edge_align
from edge_align.data.images import write_image
from edge_align.data.pts import format_pts

HOUSE = np.array([[-1, 1], [1, 1], [1, -0.2], [0, -1], [-1, -0.2]])


def draw_houses(folder, count, seed):
    random, rows = np.random.default_rng(seed), ["image,left,top,width,height"]
    for index in range(count):
        corners = 64 + 30 * (HOUSE + random.normal(0, 0.15, HOUSE.shape))
        image = random.normal(60, 8, (128, 128)).astype(np.uint8)
        cv2.fillPoly(image, [np.round(corners * 16).astype(np.int32)], 190, cv2.LINE_AA, 4)
        write_image(folder / f"{index}.png", image)
        (folder / f"{index}.pts").write_text(format_pts(corners))
        rows.append(f"{index}.png,30,30,68,68")
    (folder / "boxes.csv").write_text("\n".join(rows))
    return folder


def train(data, out, threads, seed=0):
    command = [
        sys.executable,
        "-m",
        "edge_align",
        "train",
        "ert",
        data,
        "--out",
        out,
        "--effort",
        "0.1",
        "--seed",
        str(seed),
    ]
    subprocess.run(
        command, check=True, env=os.environ | dict.fromkeys(("NUMBA_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads))
    )
    return out.read_bytes()


@pytest.fixture(scope="module")
def houses(tmp_path_factory):
    folder = tmp_path_factory.mktemp("houses")
    train(draw_houses(folder / "train", 150, 0), folder / "model.eam", threads=2)
    draw_houses(folder / "test", 30, 1)
    return folder


def test_any_landmark_scheme_can_be_learnt(houses, cli):
    (score,) = cli("evaluate", houses / "model.eam", houses / "test", "--json").json["sets"].values()
    assert score["error"]["diagonal"] < 1.5  # The mean shape scores 6.
    assert edge_align.load(houses / "model.eam").card.scheme == "custom-5"


def test_the_seed_alone_decides_the_file(houses, tmp_path):
    expected = (houses / "model.eam").read_bytes()
    assert train(houses / "train", tmp_path / "one-thread.eam", threads=1) == expected
    assert train(houses / "train", tmp_path / "three-threads.eam", threads=3) == expected


def test_another_scheme_adapts_to_the_users_own_labels(houses, tmp_path):
    report = edge_align.distill(houses / "test", houses / "model.eam", out=tmp_path / "adapted.eam")
    assert (report.normalisation, report.learnt_from + report.scored) == ("diagonal", 30)
    assert edge_align.load(tmp_path / "adapted.eam").card.teacher is None


def test_a_teacher_of_another_scheme_is_refused(houses, make_pictures, refused, tmp_path):
    make_pictures(tmp_path / "pictures", 2)
    assert "custom-5" in refused("distill", "pictures", "--student", houses / "model.eam", "--out", "new.eam")


def test_too_few_or_unlabelled_faces_are_refused(make_pictures, refused, tmp_path):
    assert "too few faces" in refused("train", "ert", draw_houses(tmp_path / "few", 3, 0), "--out", "new.eam")
    assert "had no label" in refused("train", "ert", make_pictures(tmp_path / "bare", 2), "--out", "new.eam")
    assert not (tmp_path / "new.eam").exists()
