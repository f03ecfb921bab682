import os
import subprocess
import sys

import pytest

import edge_align
from edge_align.data.faces import Tally
from edge_align.data.images import read_image
from edge_align.data.pts import format_pts
from edge_align.data.terms import TERMS_300W
from edge_align.training.labelled_data import LabelledData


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
def houses(draw_houses, tmp_path_factory):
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


def test_too_few_or_unlabelled_faces_are_refused(draw_houses, make_pictures, refused, tmp_path):
    assert "too few faces" in refused("train", "ert", draw_houses(tmp_path / "few", 3, 0), "--out", "new.eam")
    assert "had no label" in refused("train", "ert", make_pictures(tmp_path / "bare", 2), "--out", "new.eam")
    assert not (tmp_path / "new.eam").exists()


def test_only_300ws_own_folders_bring_its_terms(ert, make_pictures, tmp_path):
    def terms(path):
        folder = make_pictures(tmp_path / path, 10)
        for picture in folder.glob("*.png"):
            picture.with_suffix(".pts").write_text(format_pts(ert.align(read_image(picture), (55, 55, 110, 110))))
        return list(LabelledData([folder], Tally()).terms)

    assert terms("home/helen/mine") == []
    assert terms("300W/train") == terms("helen/trainset") == terms("lfpw") == [TERMS_300W]
