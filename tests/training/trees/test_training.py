from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import edge_align
from edge_align.adaptation.refitting import leaves
from edge_align.data.pts import format_pts, read_pts
from edge_align.training import labelled_data
from edge_align.training.examples import make_example
from edge_align.training.training import train_model
from edge_align.training.trees.cascade import Cascade
from edge_align.training.trees.settings import TREE_KINDS


def train_short(kind, data, out, threads=1):
    """Train a cascade of 6 small stages, which is enough for houses."""
    with pytest.MonkeyPatch.context() as patched, threadpool_limits(threads):
        patched.setenv("NUMBA_NUM_THREADS", str(threads))
        patched.setitem(TREE_KINDS, kind, replace(TREE_KINDS[kind], stages=6, coarse_stages=6, trees=48))
        train_model(kind, [data], out, effort=0.05)
    return out


@pytest.fixture(scope="module")
def house_ert(houses):
    return train_short("ert", houses / "train", houses / "ert.eam")


def test_any_landmark_scheme_can_be_learnt(house_ert, error_left):
    assert error_left(house_ert) < 0.25
    assert edge_align.load(house_ert).card.scheme == "custom-5"


def test_trees_learn_from_partial_labels(houses, error_left, monkeypatch, tmp_path):
    def with_gaps(*arguments):
        example = make_example(*arguments)
        example.points[example.patch[0, :5] < 55] = np.nan  # About a quarter, chosen by the picture's noise.
        return example

    monkeypatch.setattr(labelled_data, "make_example", with_gaps)
    assert error_left(train_short("ert", houses / "train", tmp_path / "ert.eam")) < 0.5


def test_an_lbf_learns_and_reads_near_each_landmark(houses, error_left, tmp_path):
    assert error_left(train_short("lbf", houses / "train", tmp_path / "lbf.eam")) < 0.25
    cascade = Cascade.from_model(edge_align.load(tmp_path / "lbf.eam").file)
    last = cascade.stages[-1]
    trees = np.concatenate([np.arange(last.trees).repeat(1 << level) for level in range(last.depth)])
    read = last.probes.positions(cascade.mean)[[last.splits >> 21, last.splits >> 10 & 2047]]
    furthest = np.array([abs(read[:, trees == tree, None] - cascade.mean).max((0, 1)) for tree in range(last.trees)])
    assert np.median(furthest.min(1)) < 0.15 and set(furthest.argmin(1)) == set(range(5))


def test_trees_after_a_network_refine_it_and_carry_its_terms(make_pictures, houses, slim, cli, refused, tmp_path):
    cli("label", make_pictures(tmp_path / "pictures", 16, hard=True), "--teacher", "dsn-medium", "--out", "labels")
    assert cli("train", "dsn-trees", "labels", "--effort", "0.02", "--terms", "Mine.", "--out", "my.eam").status == 0
    before, after = (
        cli("evaluate", model, "labels", "--json").json["sets"]["labels"]["error"]["inter-ocular"]
        for model in ("dsn-slim", "my.eam")
    )
    card = edge_align.load("my.eam").card
    assert after < 0.8 * before and (card.parent, card.terms) == (slim.identity, (*slim.card.terms, "Mine."))
    assert "only to C" in refused("export", "my.eam", "--out", "my.tflite")
    assert "one whole slim network" in refused("train", "dsn-trees", "labels", "--start", "ert", "--out", "new.eam")
    assert "custom-5" in refused("train", "dsn-trees", houses / "test", "--out", "new.eam")


def test_the_seed_alone_decides_the_file(houses, house_ert, tmp_path):
    assert train_short("ert", houses / "train", tmp_path / "ert.eam", threads=3).read_bytes() == house_ert.read_bytes()


def test_another_scheme_adapts_to_the_users_own_labels(draw_houses, house_ert, monkeypatch, tmp_path):
    monkeypatch.setattr(leaves, "_IMAGES", 500)
    folder = draw_houses(tmp_path / "houses", 30, 2)
    for path in folder.glob("*.pts"):  # This user marks each corner a little to the right.
        path.write_text(format_pts(read_pts(path) + np.array([2, 0])))
    report = edge_align.distill(folder, house_ert, out=tmp_path / "adapted.eam")
    assert report.error_after < 0.9 * report.error_before
    assert (report.normalisation, report.learnt_from + report.scored) == ("diagonal", 30)
    assert edge_align.load(tmp_path / "adapted.eam").card.teacher is None


def test_a_teacher_of_another_scheme_is_refused(house_ert, make_pictures, refused, tmp_path):
    make_pictures(tmp_path / "pictures", 2)
    assert "custom-5" in refused("distill", "pictures", "--student", house_ert, "--out", "new.eam")
