import os
import shutil
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest

import edge_align
from edge_align.adaptation import students, trials
from edge_align.adaptation.labelling import label_folder
from edge_align.adaptation.teacher import find_teacher
from edge_align.data.boxes import read_boxes
from edge_align.data.images import read_image, write_image
from edge_align.data.pts import format_pts, read_pts
from edge_align.data.terms import TERMS_AFLW
from edge_align.kernels.layout import Tag
from edge_align.runtime.loading import model_path, open_file
from edge_align.training.trees.settings import cascade_settings

pytestmark = pytest.mark.usefixtures("few_samples")


@pytest.fixture(scope="module")
def camera(make_pictures, tmp_path_factory):
    return make_pictures(tmp_path_factory.mktemp("camera"), 40, hard=True)


@pytest.fixture(scope="module")
def labelled(make_pictures, dan, tmp_path_factory):
    folder = tmp_path_factory.mktemp("labelled")
    label_folder(make_pictures(folder / "pictures", 14, seed=1, hard=True), folder / "labels", find_teacher(dan))
    return folder / "labels"


def faces_of(folder):
    rows = read_boxes(folder / "boxes.csv")
    images = [read_image(folder / row.image) for row in rows]
    return images, [row.box(image.shape) for row, image in zip(rows, images, strict=True)]


def test_the_main_job(camera, cli, ert, dan, tmp_path):
    pictures = shutil.copytree(camera, tmp_path / "pictures")
    (pictures / "005.png").write_bytes(b"not a picture")
    write_image(pictures / "wall.png", np.zeros((99, 99), np.uint8))
    before = sorted(pictures.iterdir())
    done = cli("distill", "pictures", "--student", "ert", "--out", "my.eam", "--json")
    report = done.json
    assert report["improved"] and report["error_after"] < 0.8 * report["error_before"]
    assert not report["other_framing"]
    low, high = report["change_interval"]
    assert low < 100 * (report["error_after"] / report["error_before"] - 1) < high < 0
    assert report["no_face"] == ["pictures/wall.png"] and "005.png" in report["skipped"][0]
    assert "wall.png" in done.err and "005.png" in done.err
    assert report["learnt_from"] + report["scored"] + len(report["doubtful"]) == 39
    assert read_image(tmp_path / report["picture"]).ndim == 3 and sorted(pictures.iterdir()) == before

    student = edge_align.load(tmp_path / "my.eam")
    assert len(student.file.deployed()) == len(ert.file.deployed())
    assert (student.card.parent, student.card.teacher) == (ert.identity, dan.identity)
    assert set(student.card.terms) == {*ert.card.terms, *find_teacher("dan").terms}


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


def test_a_data_sets_own_terms_reach_the_card(labelled, tmp_path):
    folder = shutil.copytree(labelled.parent, tmp_path / "aflw") / "labels"
    edge_align.distill(folder, out=tmp_path / "my.eam", whole_network=False)
    assert TERMS_AFLW in edge_align.load(tmp_path / "my.eam").card.terms


@pytest.mark.slow
def test_base_data_trains_a_new_student(camera, labelled, tmp_path, monkeypatch):
    monkeypatch.setattr(students, "cascade_settings", lambda *kind: cascade_settings(*kind, 0.05))
    report = edge_align.distill(camera, "ert", out=tmp_path / "my.eam", base=labelled)
    assert report.improved
    assert "from labels" in edge_align.load(tmp_path / "my.eam").card.training_data[0]


@pytest.mark.parametrize("how", ["last layer", "every layer", pytest.param("base data", marks=pytest.mark.slow)])
def test_a_network_adapts_and_keeps_its_size(camera, labelled, slim, cli, how):
    options = {"last layer": ["--no-whole-network"], "every layer": [], "base data": ["--base", labelled]}[how]
    report = cli("distill", camera, "--out", "my.eam", *options, "--json").json
    assert report["error_after"] < 0.9 * report["error_before"]
    student = edge_align.load("my.eam")
    assert how in student.card.method and len(student.file.deployed()) == len(slim.file.deployed())
    assert cli("export", "my.eam", "--out", "my.tflite").status == 0


def test_a_network_adapts_without_pytorch_and_by_the_seed_alone(labelled, cli, tmp_path):
    program = "import sys; sys.modules['torch'] = None"
    program += "; from edge_align.adaptation.refitting import fine_tuning, last_layer; last_layer._SAMPLES = 1024"
    program += "; fine_tuning._PART, fine_tuning.MOST_STEPS = 3, 40; from edge_align.cli.main import main; main()"
    command = [sys.executable, "-c", program, "distill", labelled, "--out", "one.eam"]
    subprocess.run(command, check=True, env=os.environ | {"NUMBA_NUM_THREADS": "3"})
    cli("distill", labelled, "--out", "two.eam")
    assert (tmp_path / "one.eam").read_bytes() == (tmp_path / "two.eam").read_bytes()


def test_trees_denoise_for_a_noisy_camera_unless_it_is_forbidden(make_pictures, cli, refused, tmp_path):
    random = np.random.default_rng(0)
    make_pictures(tmp_path / "dark", 40)
    command = ["distill", "dark", "--student", "lbf", "--teacher", "dsn-medium", "--keep-detector", "--json", "--out"]
    clean = cli(*command, "clean.eam").json
    assert not clean["should_denoise"] and not clean["denoises"]
    for path in (tmp_path / "dark").glob("*.png"):
        grey = read_image(path).mean(2)
        write_image(path, random.normal(60 + grey / 4, 14).clip(0, 255).astype(np.uint8))
    plain, denoising = cli(*command, "plain.eam", "--no-denoise").json, cli(*command, "my.eam").json
    assert plain["should_denoise"] and not plain["denoises"]
    assert denoising["denoises"] and denoising["error_after"] < 0.8 * plain["error_after"]
    assert "Leave out --denoise" in refused("distill", "dark", "--denoise", "--out", "other.eam")


def test_if_nothing_gets_better_it_fails_and_leaves_the_output_alone(labelled, refused, monkeypatch, tmp_path):
    monkeypatch.setattr(students, "adapt_leaves", lambda cascade, priors, *_: (cascade, priors))
    (tmp_path / "my.eam").write_bytes(b"an earlier model")
    message = refused("distill", labelled, "--student", "ert", "--keep-detector", "--out", "my.eam")
    assert "got no better" in message and "only 14 faces" in message
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"an earlier model"]
    (shutil.copytree(labelled.parent, tmp_path / "copy") / "labels/003.pts").write_text("version: 1")
    assert "003.pts" in refused("distill", "copy/labels", "--student", "ert", "--keep-detector", "--out", "my.eam")


def test_a_student_that_keeps_its_parents_weights_keeps_its_training_data(labelled, ert, monkeypatch, tmp_path):
    monkeypatch.setattr(students, "adapt_leaves", lambda cascade, priors, *_: (cascade, priors))
    parent, out = tmp_path / "sideways.eam", tmp_path / "my.eam"
    parent.write_bytes(ert.file.changed({Tag.CARD: replace(ert.card, rotation=90).to_bytes()}))
    assert not edge_align.distill(labelled, parent, out=out, rotate=0, keep_detector=True).student_adapted
    card = edge_align.load(out).card
    assert (card.training_data, card.teacher, card.rotation) == (ert.card.training_data, ert.card.teacher, 0)


def test_with_few_validation_faces_it_claims_nothing(labelled, cli):
    done = cli("distill", labelled, "--student", "ert", "--out", "my.eam")
    assert "too few faces to say" in done.out and "interval" not in done.out


@pytest.mark.parametrize("rotation", [90, 180])
def test_a_rotated_camera_adapts_as_an_upright_one_does(camera, make_pictures, cli, tmp_path, rotation):
    for path in camera.glob("*.png"):
        write_image(tmp_path / "upright" / path.name, image := read_image(path))
        write_image(tmp_path / "rotated" / path.name, np.ascontiguousarray(np.rot90(image, rotation // 90)))
    options = {"student": "lbf", "teacher": "dsn-medium", "keep_detector": True}
    upright, rotated = (edge_align.distill(name, out=f"{name}.eam", **options) for name in ("upright", "rotated"))
    assert (upright.rotation, rotated.rotation) == (0, rotation)
    assert rotated.error_after == pytest.approx(upright.error_after, rel=0.2) and rotated.improved

    (face,) = edge_align.find_faces(read_image(tmp_path / "rotated/000.png"), "rotated.eam")
    (same,) = edge_align.find_faces(read_image(camera / "000.png"), "rotated.eam", rotation=0)
    np.testing.assert_allclose(face.pose, same.pose, atol=5)
    (aligned,) = cli("align", "rotated/000.png", "--model", "rotated.eam", "--json").json["faces"]
    np.testing.assert_allclose(aligned["points"][30], face.points[30], atol=0.01)


def test_a_student_that_learnt_from_another_detectors_boxes_works_from_ours_too(camera, tmp_path):
    (images, boxes), folder = faces_of(camera), shutil.copytree(camera, tmp_path / "pictures")
    small = [box + box[2] * np.array([0.15, 0.25, -0.3, -0.3]) for box in boxes]
    rows = [",".join([f"{at:03}.png", *map(str, box)]) for at, box in enumerate(small)]
    (folder / "boxes.csv").write_text("\n".join(["image,left,top,width,height", *rows]))
    report = edge_align.distill(folder, "lbf", out=tmp_path / "my.eam", keep_detector=True)
    truth, student = edge_align.load("dan").align_batch(images[-8:], boxes[-8:]), edge_align.load(tmp_path / "my.eam")
    theirs, ours = (np.median(abs(student.align_batch(images[-8:], each[-8:]) - truth)) for each in (small, boxes))
    assert report.other_framing and max(theirs, ours) < 2.5


BROWS = slice(17, 27)


@pytest.mark.parametrize(("student", "partial"), [("dsn-slim", False), ("lbf", True)])
def test_a_correction_of_a_few_labels_carries_over_to_all_faces(make_pictures, tmp_path, monkeypatch, student, partial):
    monkeypatch.setattr(trials, "is_better", lambda *_: True)  # The second run has little left to gain.
    teacher, folder = find_teacher("dsn-medium"), make_pictures(tmp_path / "pictures", 30)
    images, boxes = faces_of(folder)
    usual = np.array([teacher.label(*face).points for face in zip(images, boxes, strict=True)])
    raised = 0.15 * (usual[:, 27] - usual[:, 33])
    for index, points in enumerate(usual[-8:].copy(), 22):  # The last pictures would be the validation set.
        points[BROWS] += raised[index]
        points[np.r_[:17, 27:68] if partial else []] = np.nan
        (folder / f"{index:03}.pts").write_text(format_pts(points))
    options = {"teacher": "dsn-medium", "keep_detector": True}
    report = edge_align.distill(folder, student, out=tmp_path / "my.eam", carry_over=False, **options)
    assert report.own_labels == 8 and not report.corrected_points

    def adapt(parent, name, share, **more):
        report = edge_align.distill(folder, parent, out=tmp_path / name, **options | more)
        moved = (edge_align.load(report.out).align_batch(images, boxes) - usual)[17:22, :, 1] / raised[:, 1].mean()
        assert moved[:, BROWS].mean() == pytest.approx(share, abs=0.2) and abs(moved[:, 27:].mean()) < 0.1
        assert report.corrected_points == list(range(68)[BROWS]) * share
        return report.out

    twice = adapt(adapt(student, "once.eam", 1), "twice.eam", 1)
    for index, points in enumerate(usual[-8:], 22):  # These labels leave the teacher's brows alone.
        (folder / f"{index:03}.pts").write_text(format_pts(points))
    adapt(twice, "inherited.eam", 1)
    adapt(twice, "forbidden.eam", 0, carry_over=False)
    for path in folder.glob("*.pts"):
        path.unlink()
    adapt(twice, "own-teacher.eam", 1, teacher=twice)
    for index, points in enumerate(usual):
        (folder / f"{index:03}.pts").write_text(format_pts(points))
    adapt(twice, "no-teacher.eam", 1)


def test_adapting_again_protects_the_first_camera(camera, make_pictures, tmp_path):
    student, tag = "dsn-slim", Tag.NETWORK_PRIOR
    options = {"teacher": "dsn-medium", "keep_detector": True, "whole_network": False, "out": tmp_path / "again.eam"}
    edge_align.distill(camera, student, **options | {"out": tmp_path / "first.eam"})
    with_old_prior = open_file(tmp_path / "first.eam").changed({tag: open_file(student).section(tag)})
    (tmp_path / "control.eam").write_bytes(with_old_prior)
    second, faces, drift = make_pictures(tmp_path / "second", 20, seed=2), faces_of(camera), {}
    for path in second.glob("*.png"):
        write_image(path, cv2.GaussianBlur(read_image(path), (0, 0), 2.5))
    first = edge_align.load(tmp_path / "first.eam").align_batch(*faces)
    for name in ("first", "control"):
        edge_align.distill(second, tmp_path / f"{name}.eam", **options)
        drift[name] = np.median(abs(edge_align.load(tmp_path / "again.eam").align_batch(*faces) - first))
    assert drift["first"] < 0.8 * drift["control"]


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
    assert "--empty is for adapting" in refused(
        "distill", camera, "--keep-detector", "--empty", camera, "--out", "mine.eam"
    )
    assert "exported" in refused("distill", camera, "--student", "deployed.eam", "--out", "mine.eam")
    assert "no labels" in refused("distill", camera, "--holdout", "few", "--out", "mine.eam")
    assert (tmp_path / "mine.eam").read_bytes() == model_path("ert").read_bytes()


def test_holdout_pictures_stay_out_of_the_base_data(camera, labelled, refused):
    assert "no labelled face" in refused(
        "distill", camera, "--base", labelled, "--holdout", labelled, "--out", "my.eam"
    )


def test_many_tiny_folders_still_leave_faces_to_score(make_pictures, tmp_path, monkeypatch):
    monkeypatch.setattr(trials, "is_better", lambda *_: True)
    folders = [make_pictures(tmp_path / f"person{index}", 2, seed=index) for index in range(6)]
    report = edge_align.distill(folders, "ert", out=tmp_path / "my.eam")
    assert (report.learnt_from, report.scored) == (10, 2)


@pytest.mark.parametrize(("margin", "kept"), [(1.0, None), (100, "lbf")])
def test_fastest_keeps_the_cheapest_student_that_is_close_enough(labelled, cli, monkeypatch, margin, kept):
    monkeypatch.setattr(trials, "_CLOSE_ENOUGH", margin)
    report = cli("distill", labelled, "--student", "fastest", "--keep-detector", "--out", "my.eam", "--json").json
    errors = {each["student"]: each["error"] for each in report["candidates"]}
    assert list(errors) == ["dsn-slim", "dsn-nano", "ert", "lbf"] and report["error_after"] == errors[report["student"]]
    kept = kept or next(name for name in reversed(errors) if errors[name] <= errors["dsn-slim"])
    assert edge_align.load("my.eam").card.kind == report["student"] == kept


def test_a_rotated_folder_is_labelled_as_an_upright_one_is(face, cli, tmp_path):
    for index in range(3):
        write_image(tmp_path / f"upright/{index}.png", image := face.image[index:])
        write_image(tmp_path / f"rotated/{index}.png", np.ascontiguousarray(image[::-1, ::-1]))
    for name in ("upright", "rotated"):
        assert not cli("label", name, "--out", f"{name}-labels", "--teacher", "dsn-medium", "--json").json["doubtful"]
    upright, rotated = (read_pts(tmp_path / f"{name}-labels/0.pts") for name in ("upright", "rotated"))
    assert abs(np.subtract(face.image.shape[::-1], 1) - rotated - upright).mean() < 1


def test_another_teachers_labels_stand_and_its_habits_are_no_correction(make_pictures, monkeypatch, tmp_path):
    monkeypatch.setattr(trials, "is_better", lambda *_: True)
    labels, teacher = tmp_path / "labels", find_teacher("lbf")
    label_folder(make_pictures(tmp_path / "pictures", 26, boxes=False), labels, teacher)
    for path in sorted(labels.glob("*.pts"))[:8]:
        path.write_text(format_pts(read_pts(path) + 0.2))
    report = edge_align.distill(labels, out=tmp_path / "my.eam", smallest_face=40, whole_network=False)
    assert report.own_labels == 8 and not report.corrected_points
    assert edge_align.load(tmp_path / "my.eam").card.teacher == teacher.identity


def test_the_teacher_that_completes_labels_is_on_the_card(make_pictures, dan, monkeypatch, tmp_path):
    class Teacher:
        terms = "Ask the lab first."
        align = staticmethod(edge_align.load("dsn-medium").align)

    monkeypatch.setattr(trials, "is_better", lambda *_: True)
    folder = make_pictures(tmp_path / "pictures", 12)
    for index, face in enumerate(zip(*faces_of(folder), strict=True)):
        points = dan.align(*face)
        points[27:] = np.nan
        (folder / f"{index:03}.pts").write_text(format_pts(points))
    edge_align.distill(folder, out=tmp_path / "my.eam", teacher=Teacher(), whole_network=False)
    card = edge_align.load(tmp_path / "my.eam").card
    assert Teacher.terms in card.terms and card.teacher == "Teacher"
