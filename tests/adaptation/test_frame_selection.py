from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import edge_align
from edge_align.adaptation import frame_selection, gathering, students, trials
from edge_align.adaptation.detector_student import DetectorStudent
from edge_align.adaptation.frame_selection import ClipOptions
from edge_align.adaptation.orientation import oriented
from edge_align.adaptation.reports import DetectorScores
from edge_align.data.faces import OpenPicture
from edge_align.data.images import read_image, write_image
from edge_align.data.pictures import find_pictures
from edge_align.data.pts import format_pts, read_pts
from edge_align.kernels.layout import Tag
from edge_align.runtime.loading import open_file
from edge_align.runtime.model_file import pack_model


def test_diverse_frames_are_chosen_and_parts_lie_apart():
    descriptors = np.random.default_rng(0).normal(0, 0.02, (9000, 3))
    rare = [100, 2000, 7000]
    descriptors[rare] = 4 * np.eye(3)
    chosen = frame_selection._choose(
        (frame_selection._Candidate(at, at / 30, [], each) for at, each in enumerate(descriptors)), 300
    )
    assert set(rare) <= chosen.keys() and len(chosen) == 30
    for number, (part, _) in chosen.items():
        assert all(abs(number - other) >= 30 for other, (its_part, _) in chosen.items() if its_part != part)


def test_distill_takes_a_mounted_cameras_clip_and_keeps_neighbours_together(make_clip, cli, monkeypatch, tmp_path):
    make_clip(tmp_path / "clip.avi", 100, rotation=90)
    collected, collect = [], gathering.collect
    monkeypatch.setattr(gathering, "collect", lambda *given: collected.append(collect(*given)) or collected[-1])
    monkeypatch.setattr(students, "fine_tune", lambda model, *_: model)
    assert (
        cli(
            "distill", "clip.avi", "--rotate", "90", "--limit", "30", "--teacher", "dsn-medium", "--out", "my.eam"
        ).status
        == 0
    )
    training, validation = (
        np.array([int(face.picture.path.stem) for face in side])
        for side in (collected[0].training, collected[0].validation)
    )
    assert len(training) + len(validation) == 30 and abs(training[:, None] - validation).min() >= 10
    assert not collected[0].validation[0].picture.path.exists()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["clip.avi", "my.before-after.jpg", "my.eam"]


@pytest.mark.parametrize("out", ["labels", "camera"])
def test_label_takes_pictures_and_a_raw_dump_together_and_resumes(
    stage, make_pictures, cli, monkeypatch, tmp_path, out
):
    make_pictures(tmp_path / "camera", 3)
    np.array([stage((200 + 240j + 9 * step, 130, step)) for step in range(24)]).tofile(tmp_path / "camera/dump.raw")
    command = ["label", "camera", "--raw", "grey:640x480", "--out", out, "--teacher", "dsn-medium", "--json"]
    first, again = cli(*command).json, cli(*command).json
    assert first["labelled_now"] == again["labelled_before"] > 12 and again["labelled_now"] == 0
    frame = next(Path(out).glob("video-frames/dump.raw.*/part1/*.jpg"))
    (face,) = edge_align.find_faces(read_image(frame))
    assert abs(face.points - read_pts(frame.with_suffix(".pts"))).mean() < 2
    monkeypatch.setattr(students, "fine_tune", lambda model, *_: model)
    report = cli("distill", out, "--out", "my.eam", "--json").json
    assert report["learnt_from"] + report["scored"] + len(report["doubtful"]) == first["labelled_now"]


def test_other_options_label_anew_and_set_a_clips_old_frames_aside(stage, make_clip, cli, tmp_path):
    write_image(tmp_path / "camera/two.png", stage((200 + 200j, 150, 0), (500 + 400j, 28, 0)))
    make_clip(tmp_path / "camera/clip.avi", 8)
    command = ["label", "camera", "--out", "labels", "--teacher", "dsn-medium", "--json"]
    first, second = cli(*command).json, cli(*command, "--smallest-face", "22").json
    assert (tmp_path / "labels/two.face2.pts").exists() and "now holds the frames from before" in second["skipped"][0]
    assert second["labelled_now"] >= second["pictures"]
    assert second["pictures"] <= first["pictures"] + 1 and len(list(tmp_path.glob("labels/video-frames/.clip*"))) == 1


def test_videos_with_nothing_to_give_are_named(make_clip, make_pictures, refused, tmp_path):
    make_clip(tmp_path / "wall.avi", 5, empty=True)
    (tmp_path / "junk.mp4").write_bytes(b"junk")
    assert "wall.avi" in refused("distill", "wall.avi", "--out", "my.eam")
    assert "holds no frame" in refused("label", "junk.mp4", "--out", "labels")
    assert "nor a bundled model" in refused("label", "wall.avi", "--detector", "nope", "--out", "labels")
    assert "for videos" in refused(
        "label", make_pictures(tmp_path / "pictures", 1), "--raw", "yuyv:64x48", "--out", "labels"
    )


@pytest.fixture
def own_models(tmp_path):
    """The bundled models under cards that say they are a user's."""
    for name in ("ert", "dan", "detector"):
        file = open_file(name)
        card = replace(file.card, name=f"own {name}", terms=("Ours.",))
        sections = file.sections() | {Tag.CARD: card.to_bytes()}
        (tmp_path / f"{name}.eam").write_bytes(pack_model(file.engine, file.landmarks, sections))


@pytest.mark.parametrize(
    ("options", "ran", "carries_300ws_terms"),
    [
        ("distill --student ert.eam --detector detector.eam", {"own ert", "own detector"}, False),
        ("distill --student ert.eam --detector viola-jones", set(), False),
        ("distill --student ert.eam", {"dsn-slim", "detector"}, True),
        ("label --detector detector.eam", set(), False),
    ],
)
def test_only_models_whose_terms_the_result_carries_track_a_clip(
    own_models, make_clip, cli, monkeypatch, tmp_path, options, ran, carries_300ws_terms
):
    trackers, tracker = [], frame_selection.Tracker
    monkeypatch.setattr(
        frame_selection, "Tracker", lambda *given, **more: trackers.append(tracker(*given, **more)) or trackers[-1]
    )
    monkeypatch.setattr(students, "adapt_leaves", lambda cascade, priors, *_: (cascade, priors))
    monkeypatch.setattr(trials, "is_better", lambda *_: True)
    make_clip(tmp_path / "clip.avi", 26)
    command, *options = options.split()
    assert cli(command, "clip.avi", *options, "--teacher", "dan.eam", "--out", "my.eam").status == 0
    assert {model.card.name for each in trackers for model in (each.aligner, each.detector)} == ran
    written = (tmp_path / ("my.eam/video-frames/labels.jsonl" if command == "label" else "my.eam")).read_bytes()
    assert b"Ours." in written and (b"non-commercial" in written) == carries_300ws_terms


def test_a_label_folder_keeps_a_clips_rotation_and_its_boxes_terms(own_models, make_clip, cli, refused, monkeypatch):
    monkeypatch.setattr(students, "adapt_leaves", lambda cascade, priors, *_: (cascade, priors))
    make_clip(Path("clip.avi"), 26, rotation=180)
    labelled = cli("label", "clip.avi", "--teacher", "dsn-medium", "--out", "labels")
    assert "180 degrees" in labelled.out and not labelled.err
    own = ["--student", "ert.eam", "--teacher", "ert.eam", "--detector", "detector.eam", "--out", "my.eam"]
    assert cli("distill", "labels", *own).status == 0
    card = edge_align.load("my.eam").card
    assert card.rotation == 180 and set(card.terms) == {"Ours.", *open_file("dsn-slim").card.terms}
    next(Path("labels").rglob("clip.record")).write_text('{"rotation": 45, "terms": []}')
    assert "clip.record is damaged" in refused("distill", "labels", *own)
    next(Path("labels").rglob("clip.record")).unlink()  # Early releases wrote none.
    assert cli("distill", "labels", *own, "--rotate", "180").status == 0
    assert edge_align.load("my.eam").card.terms == card.terms


def test_a_rotation_is_found_after_an_empty_start_and_is_only_the_videos(make_clip, make_pictures, cli):
    make_pictures(Path("camera"), 3, boxes=False)
    for index in range(7):
        make_clip(Path(f"camera/{index}.avi"), 30 if index == 6 else 2, rotation=90, empty=index < 6)
    assert "--teacher dsn-slim" in cli("label", "camera", "--teacher", "dsn-slim", "--out", "labels").out
    for source, given in product(("camera", "labels"), (None, 90)):
        options = oriented(ClipOptions(), [Path(source)], given)
        assert (options.rotation, options.picture_rotation) == (90, 0)


def test_a_corrected_label_keeps_its_terms_under_another_teacher(own_models, make_pictures, cli):
    make_pictures(Path("pictures"), 2)
    cli("label", "pictures", "--teacher", "dsn-slim", "--out", "labels")
    Path("labels/000.pts").write_text(format_pts(read_pts(Path("labels/000.pts")) + 0.5))
    for teacher in ("dan.eam", "ert.eam"):
        cli("label", "pictures", "--teacher", teacher, "--out", "labels")
    (corrected,), (relabelled,) = (OpenPicture(each).labels for each in find_pictures(Path("labels")).pictures)
    assert corrected.teacher is None and corrected.terms == open_file("dsn-slim").card.terms
    assert relabelled.terms == ("Ours.",)
    Path("labels/000.pts").unlink()
    cli("label", "pictures", "--teacher", "dan.eam", "--out", "labels")
    assert not Path("labels/000.pts").exists()


def test_a_detector_that_won_stays_when_a_later_round_gains_nothing(make_pictures, monkeypatch, tmp_path):
    detector, collect, rounds = open_file("detector"), gathering.collect, []

    def adapted(self, faces, teacher, seed):
        scores = DetectorScores(detector_adapted=len(rounds) == 1, recall_before=50, recall_after=100 / len(rounds))
        return detector if scores.detector_adapted else None, scores

    def collect_more(*given):
        rounds.append(faces := collect(*given))
        return replace(faces, training=faces.training * len(rounds))

    monkeypatch.setattr(DetectorStudent, "adapted", adapted)
    monkeypatch.setattr(gathering, "collect", collect_more)
    folder = make_pictures(tmp_path / "pictures", 12)
    report = edge_align.distill(folder, "detector", teacher="dsn-slim", out=tmp_path / "my.eam")
    assert (report.rounds, report.detector_adapted, report.recall_after) == (2, True, 100)
