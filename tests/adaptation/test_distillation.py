import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import edge_align
from edge_align.adaptation import students
from edge_align.adaptation.labelling import label_folder
from edge_align.adaptation.refitting import fine_tuning, last_layer, leaves
from edge_align.adaptation.teacher import find_teacher
from edge_align.data.images import read_image, write_image
from edge_align.runtime.loading import model_path
from edge_align.training.trees.settings import cascade_settings


@pytest.fixture(autouse=True)
def few_samples(monkeypatch):
    """These cameras show one portrait, which needs far fewer samples than a real one."""
    monkeypatch.setattr(leaves, "_IMAGES", 500)
    monkeypatch.setattr(last_layer, "_SAMPLES", 1024)
    monkeypatch.setattr(fine_tuning, "_BATCH", 12)


@pytest.fixture(scope="module")
def camera(make_pictures, tmp_path_factory):
    return make_pictures(tmp_path_factory.mktemp("camera"), 40, hard=True)


@pytest.fixture(scope="module")
def labelled(make_pictures, dan, tmp_path_factory):
    folder = tmp_path_factory.mktemp("labelled")
    label_folder(make_pictures(folder / "pictures", 14, seed=1, hard=True), folder / "labels", find_teacher(dan))
    return folder / "labels"


def test_the_main_job(camera, cli, ert, dan, tmp_path):
    pictures = shutil.copytree(camera, tmp_path / "pictures")
    (pictures / "005.png").write_bytes(b"not a picture")
    write_image(pictures / "wall.png", np.zeros((99, 99), np.uint8))
    before = sorted(pictures.iterdir())
    done = cli("distill", "pictures", "--student", "ert", "--out", "my.eam", "--json")
    report = done.json
    assert report["improved"] and report["error_after"] < 0.8 * report["error_before"]
    assert report["no_face"] == ["pictures/wall.png"] and "005.png" in report["skipped"][0]
    assert "wall.png" in done.err and "005.png" in done.err
    assert report["learnt_from"] + report["scored"] + len(report["doubtful"]) == 39
    assert read_image(tmp_path / report["picture"]).ndim == 3 and sorted(pictures.iterdir()) == before

    student = edge_align.load(tmp_path / "my.eam")
    assert len(student.file.deployed()) == len(ert.file.deployed())
    assert (student.card.parent, student.card.teacher) == (ert.identity, dan.identity)
    assert set(student.card.terms) == {*ert.card.terms, *dan.card.terms}


def test_a_plugged_in_teachers_terms_are_inherited_and_a_holdout_scores_both(camera, labelled, dan, tmp_path):
    class Teacher:
        terms = "Ask the lab first."
        align = staticmethod(dan.align)

    report = edge_align.distill(
        [camera, labelled], out=tmp_path / "my.eam", teacher=Teacher(), holdout=labelled, limit=20
    )
    assert report.against == "holdout" and report.teacher_error < 0.01 < report.error_after
    assert report.learnt_from + len(report.doubtful) == 20
    assert report.tally.scored_against_model == report.scored
    assert Teacher.terms in edge_align.load(tmp_path / "my.eam").card.terms


@pytest.mark.slow
def test_base_data_trains_a_new_student(camera, labelled, tmp_path, monkeypatch):
    monkeypatch.setattr(students, "cascade_settings", lambda *kind: cascade_settings(*kind, 0.05))
    report = edge_align.distill(camera, "ert", out=tmp_path / "my.eam", base=labelled)
    assert report.improved
    assert "from labels" in edge_align.load(tmp_path / "my.eam").card.training_data[0]


@pytest.mark.parametrize("how", ["last layer", "every layer", pytest.param("base data", marks=pytest.mark.slow)])
def test_a_network_adapts_and_keeps_its_size(camera, labelled, slim, cli, monkeypatch, how):
    monkeypatch.setattr(fine_tuning, "STEPS", 60)
    options = {"last layer": [], "every layer": ["--whole-network"], "base data": ["--base", labelled]}[how]
    report = cli("distill", camera, "--out", "my.eam", *options, "--json").json
    assert report["error_after"] < 0.9 * report["error_before"]
    student = edge_align.load("my.eam")
    assert how in student.card.method and student.file.size == slim.file.size
    assert cli("export", "my.eam", "--out", "my.tflite").status == 0


def test_the_last_layer_is_refitted_without_pytorch_and_by_the_seed_alone(labelled, cli, tmp_path):
    program = "import sys; sys.modules['torch'] = None; from edge_align.adaptation.refitting import last_layer"
    program += "; last_layer._SAMPLES = 1024; from edge_align.cli.main import main; main()"
    command = [sys.executable, "-c", program, "distill", labelled, "--out", "one.eam"]
    subprocess.run(command, check=True, env=os.environ | {"NUMBA_NUM_THREADS": "3"})
    cli("distill", labelled, "--out", "two.eam")
    assert (tmp_path / "one.eam").read_bytes() == (tmp_path / "two.eam").read_bytes()
    assert "pip install torch" in subprocess.run([*command, "--whole-network"], capture_output=True, text=True).stderr


def test_a_noisy_camera_is_told_to_denoise_and_gains_by_it(make_pictures, cli, refused, tmp_path):
    random = np.random.default_rng(0)
    make_pictures(tmp_path / "dark", 30)
    command = ["distill", "dark", "--student", "lbf", "--teacher", "dsn-medium", "--json", "--out"]
    assert not cli(*command, "clean.eam").json["should_denoise"]
    for path in (tmp_path / "dark").glob("*.png"):
        grey = read_image(path).mean(2)
        write_image(path, random.normal(60 + grey / 4, 12).clip(0, 255).astype(np.uint8))
    plain, denoising = cli(*command, "plain.eam").json, cli(*command, "my.eam", "--denoise").json
    assert plain["should_denoise"] and not denoising["should_denoise"]
    assert denoising["error_after"] < 0.8 * plain["error_after"]
    again = cli(*command, "again.eam", "--student", "my.eam").json
    assert again["error_after"] < 0.8 * plain["error_after"]
    assert "Leave out --denoise" in refused("distill", "dark", "--denoise", "--out", "other.eam")


def test_it_says_when_the_student_got_no_better(labelled, cli, monkeypatch):
    monkeypatch.setattr(students, "adapt_leaves", lambda cascade, *_: cascade)
    assert "got no better" in cli("distill", labelled, "--student", "ert", "--out", "my.eam").out


def test_bad_input_is_named_and_nothing_is_lost(camera, make_pictures, refused, ert, tmp_path):
    (tmp_path / "empty").mkdir()
    shutil.copy(model_path("ert"), "mine.eam")
    (tmp_path / "deployed.eam").write_bytes(ert.file.deployed())
    assert "empty holds no pictures" in refused("distill", "empty", "--out", "mine.eam")
    assert "nowhere does not exist" in refused("distill", "nowhere", "--out", "mine.eam")
    assert "too few faces" in refused("distill", make_pictures(tmp_path / "few", 3), "--out", "mine.eam")
    assert "is an input" in refused("distill", camera, "--student", "mine.eam", "--out", "./mine.eam")
    assert "must end in .eam" in refused("distill", camera, "--out", camera / "000.png")
    assert "cannot be a student" in refused("distill", camera, "--student", "dan", "--out", "mine.eam")
    assert "no network to fine-tune" in refused(
        "distill", camera, "--student", "ert", "--whole-network", "--out", "mine.eam"
    )
    assert "--empty is for the detector" in refused("distill", camera, "--empty", camera, "--out", "mine.eam")
    assert "exported" in refused("distill", camera, "--student", "deployed.eam", "--out", "mine.eam")
    assert "no labels" in refused("distill", camera, "--holdout", "few", "--out", "mine.eam")
    assert (tmp_path / "mine.eam").read_bytes() == model_path("ert").read_bytes()


def test_holdout_pictures_stay_out_of_the_base_data(camera, labelled, refused):
    assert "no labelled face" in refused(
        "distill", camera, "--base", labelled, "--holdout", labelled, "--out", "my.eam"
    )


def test_many_tiny_folders_still_leave_faces_to_score(make_pictures, tmp_path, monkeypatch):
    monkeypatch.setattr(students, "adapt_leaves", lambda cascade, *_: cascade)
    folders = [make_pictures(tmp_path / f"person{index}", 2, seed=index) for index in range(6)]
    report = edge_align.distill(folders, "ert", out=tmp_path / "my.eam")
    assert (report.learnt_from, report.scored) == (10, 2)
