import os
import subprocess
import sys

import numpy as np
import pytest

import edge_align
from edge_align.data.faces import Tally
from edge_align.data.images import read_image
from edge_align.data.pts import format_pts
from edge_align.data.terms import TERMS_300W
from edge_align.training.labelled_data import LabelledData
from edge_align.training.trees.cascade import Cascade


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
    train(draw_houses(folder / "train", 150, 0), folder / "model.eam", threads=3)
    draw_houses(folder / "test", 30, 1)
    return folder


def test_any_landmark_scheme_can_be_learnt(houses, cli):
    (score,) = cli("evaluate", houses / "model.eam", houses / "test", "--json").json["sets"].values()
    assert score["error"]["diagonal"] < 1.5  # The mean shape scores 6.
    assert edge_align.load(houses / "model.eam").card.scheme == "custom-5"


def test_an_lbf_reads_near_each_landmark_learns_and_adapts(houses, cli):
    cli("train", "lbf", houses / "train", "--effort", "0.1", "--out", "lbf.eam")
    (score,) = cli("evaluate", "lbf.eam", houses / "test", "--json").json["sets"].values()
    assert score["error"]["diagonal"] < 1.5
    cascade = Cascade.from_model(edge_align.load("lbf.eam").file)
    last = cascade.stages[-1]
    trees = np.concatenate([np.arange(last.trees).repeat(1 << level) for level in range(last.depth)])
    read = last.probes.places(cascade.mean)[[last.splits >> 21, last.splits >> 10 & 2047]]
    furthest = np.array([abs(read[:, trees == tree, None] - cascade.mean).max((0, 1)) for tree in range(last.trees)])
    assert np.median(furthest.min(1)) < 0.15 and set(furthest.argmin(1)) == set(range(5))


def test_trees_after_a_network_refine_it_and_carry_its_terms(make_pictures, houses, slim, cli, refused, tmp_path):
    cli("label", make_pictures(tmp_path / "pictures", 16, hard=True), "--out", "labels")
    assert cli("train", "dsn-trees", "labels", "--effort", "0.05", "--terms", "Mine.", "--out", "my.eam").status == 0
    before, after = (
        cli("evaluate", model, "labels", "--json").json["sets"]["labels"]["error"]["inter-ocular"]
        for model in ("dsn-slim", "my.eam")
    )
    card = edge_align.load("my.eam").card
    assert after < 0.8 * before and (card.parent, card.terms) == (slim.identity, (*slim.card.terms, "Mine."))
    assert "only to C" in refused("export", "my.eam", "--out", "my.tflite")
    assert "one whole slim network" in refused("train", "dsn-trees", "labels", "--start", "ert", "--out", "new.eam")
    assert "custom-5" in refused("train", "dsn-trees", houses / "test", "--out", "new.eam")


def test_the_seed_alone_decides_the_file(houses, tmp_path):
    expected = (houses / "model.eam").read_bytes()
    assert train(houses / "train", tmp_path / "one-thread.eam", threads=1) == expected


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
    def terms(path, name="{}", boxes=True):
        folder, rows = make_pictures(tmp_path / path, 10, boxes=False), ["image,left,top,width,height"]
        for index, picture in enumerate(sorted(folder.glob("*.png"))):
            picture = picture.rename(picture.with_stem(name.format(index)))
            picture.with_suffix(".pts").write_text(format_pts(ert.align(read_image(picture), (55, 55, 110, 110))))
            rows.append(f"{picture.name},55,55,110,110")
        if boxes:
            (folder / "boxes.csv").write_text("\n".join(rows))
        return list(LabelledData([folder], Tally()).terms)

    assert terms("home/helen/mine") == terms("people/helen") == terms("ibug-68-points") == []
    assert terms("a", "helena_0{}") == terms("b", "helen_0{}") == terms("c", "helen_20261224_{}") == []
    assert terms("d", "HELEN_100032540_{}") == terms("helen", "232194_{}") == [TERMS_300W]
    assert terms("boxed-by-our-detector", boxes=False) == list(edge_align.load("detector").card.terms)
    assert terms("300W/train") == terms("helen/trainset") == terms("lfpw") == [TERMS_300W]
