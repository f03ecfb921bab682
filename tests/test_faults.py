"""Stopped, or out of disk, in the middle of long work."""

import os
import resource
import signal
import subprocess
import sys
import time

import pytest

import edge_align
from edge_align.adaptation import trials
from edge_align.adaptation.labelling import label_folder
from edge_align.adaptation.teacher import find_teacher
from edge_align.data.video.source import Video
from edge_align.files import write_atomically
from edge_align.runtime.onnx_backend import OnnxAligner
from edge_align.training.trees import training

COMMAND, PICTURES = [sys.executable, "-m", "edge_align"], 14


@pytest.fixture(scope="module")
def camera(make_pictures, tmp_path_factory):
    return make_pictures(tmp_path_factory.mktemp("camera"), PICTURES)


@pytest.fixture(scope="module")
def labels(camera, dan, tmp_path_factory):
    folder = tmp_path_factory.mktemp("labels")
    label_folder(camera, folder, find_teacher(dan))
    return folder


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def stopped(folder, sign, begun, *arguments):
    """Sends the signal once a file like `begun` is there."""
    process = subprocess.Popen(
        [*COMMAND, *arguments],
        cwd=folder,
        env=os.environ | {"NUMBA_NUM_THREADS": "1"},
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while process.poll() is None and not any(path.stat().st_size for path in folder.glob(begun)):
        time.sleep(0.005)
    process.send_signal(sign)
    return process.communicate()[1], process.returncode


def on_a_full_disk(folder, room, *arguments):
    done = subprocess.run(
        [*COMMAND, *arguments],
        cwd=folder,
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},  # Python 3.11 would leave truncated .pyc files.
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    return line


@pytest.mark.parametrize(("sign", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)])
def test_stopped_labelling_resumes_to_the_unbroken_result(camera, labels, cli, tmp_path, sign, status):
    assert stopped(tmp_path, sign, "out/002.pts", "label", camera, "--out", "out") == ("", status)
    report = cli("label", camera, "--out", "out", "--json").json
    assert report["labelled_before"] >= 2 and report["labelled_now"] >= 1 and report["own"] == 0
    for path in labels.glob("*.pts"):
        assert (tmp_path / "out" / path.name).read_bytes() == path.read_bytes()


@pytest.mark.slow
def test_killed_distilling_keeps_the_old_model_and_the_teachers_work(camera, cli, few_samples, monkeypatch, tmp_path):
    (tmp_path / "my.eam").write_bytes(b"earlier")
    stopped(tmp_path, signal.SIGKILL, ".my.eam.*", "distill", camera, "--out", "my.eam")
    assert (tmp_path / "my.eam").read_bytes() == b"earlier"
    asked, align = [], OnnxAligner.align
    monkeypatch.setattr(OnnxAligner, "align", lambda *arguments: asked.append(1) or align(*arguments))
    cli("distill", camera, "--out", "my.eam")
    on_resuming = len(asked)
    cli("distill", camera, "--out", "whole.eam")
    assert on_resuming < len(asked) - on_resuming
    assert (tmp_path / "my.eam").read_bytes() == (tmp_path / "whole.eam").read_bytes()
    assert not list(tmp_path.glob(".*"))


def test_a_model_is_saved_before_its_picture_is_drawn(labels, cli, few_samples, monkeypatch, tmp_path):
    monkeypatch.setattr(trials, "write_before_after", lambda *_: sys.exit(9))
    assert cli("distill", labels, "--out", "my.eam").status == 9
    assert edge_align.load(tmp_path / "my.eam").card.name == "adapted dsn-slim"


@pytest.mark.slow
def test_killed_tree_training_resumes_to_the_unbroken_file(labels, cli, monkeypatch, tmp_path):
    command = ["train", "lbf", labels, "--effort", "0.01", "--out"]
    stopped(tmp_path, signal.SIGKILL, ".my.eam.unfinished-*", *command, "my.eam")
    assert not (tmp_path / "my.eam").exists()
    cli(*command, "whole.eam")
    stages, train_stage = [], training._train_stage
    monkeypatch.setattr(training, "_train_stage", lambda *arguments: stages.append(1) or train_stage(*arguments))
    cli(*command, "my.eam")
    assert len(stages) <= 7 and not list(tmp_path.glob(".my.eam*"))
    assert (tmp_path / "my.eam").read_bytes() == (tmp_path / "whole.eam").read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("command", [("distill",), ("train", "dsn-trees", "--effort", "0.01")])
def test_a_full_disk_keeps_the_earlier_model(labels, tmp_path, command):
    (tmp_path / "my.eam").write_bytes(b"earlier")
    assert "my.eam" in on_a_full_disk(tmp_path, 1_000_000, *command, labels, "--out", "my.eam")
    assert {path: content for path, content in contents(tmp_path).items() if "unfinished" not in path.name} == {
        tmp_path / "my.eam": b"earlier"
    }


def test_a_full_disk_leaves_an_earlier_export_whole(cli, tmp_path):
    cli("export", "dsn-slim", "--cpu", "x86-64-v3", "--out", "board")
    before = contents(tmp_path)
    assert ".eam: File too large" in on_a_full_disk(tmp_path, 1_000_000, "export", "ert", "--out", "board")
    assert contents(tmp_path) == before


def test_labelling_goes_on_once_there_is_room(camera, cli, tmp_path):
    assert "too large" in on_a_full_disk(tmp_path, 3000, "label", camera, "--out", "out")
    report = cli("label", camera, "--out", "out", "--json").json
    assert report["labelled_before"] and report["labelled_before"] + report["labelled_now"] == PICTURES


@pytest.mark.parametrize(("suffix", "room"), [("mp4", 120_000), ("mkv", 120_000), ("avi", 120_000), ("mp4", 1000)])
def test_a_full_disk_keeps_an_earlier_drawn_video_and_a_part_that_plays(make_clip, tmp_path, suffix, room):
    drawn, part = tmp_path / f"drawn.{suffix}", tmp_path / f"drawn.partial.{suffix}"
    drawn.write_bytes(b"earlier")
    make_clip(tmp_path / "clip.avi", 60)
    line = on_a_full_disk(tmp_path, room, "track", "clip.avi", "--draw", drawn.name)
    assert drawn.name in line and drawn.read_bytes() == b"earlier"
    assert (part.name in line) == part.exists() == (room > 1000)
    assert not part.exists() or len(list(Video(part))) >= 5


def test_killed_distilling_leaves_no_frame_of_a_video_behind(make_clip, monkeypatch, tmp_path):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    make_clip(tmp_path / "clip.avi", 40)
    assert stopped(tmp_path, signal.SIGKILL, ".my.eam.*", "distill", "clip.avi", "--out", "my.eam")[1] == -9
    assert {path.name for path in contents(tmp_path)} == {"clip.avi", ".my.eam.unfinished-labels"}


def test_a_file_and_then_its_name_are_synced(monkeypatch, tmp_path):
    path, synced = tmp_path / "new/my.eam", []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append((os.fstat(descriptor).st_ino, path.exists())))
    write_atomically(path, b"model")
    inodes = [each.stat().st_ino for each in (tmp_path, path, path.parent)]
    assert synced == list(zip(inodes, (False, False, True), strict=True))
