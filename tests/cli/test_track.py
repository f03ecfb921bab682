import csv
import json
import signal
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_align import EdgeAlignError, Tracker
from edge_align.data.video.frame import Raw
from edge_align.data.video.source import Video


@pytest.fixture(scope="module")
def clip(make_clip, tmp_path_factory):
    return make_clip(tmp_path_factory.mktemp("clip") / "clip.avi", 20)


def test_json_lines_csv_and_the_drawing_agree(clip, cli, tmp_path):
    lines = [json.loads(line) for line in cli("track", clip).out.splitlines()]
    assert [line["seconds"] for line in lines] == pytest.approx(np.arange(20) / 10)
    assert "20 frames" in cli("track", clip, "--out", "faces.csv", "--draw", "drawn.mp4").out
    rows = list(csv.DictReader((tmp_path / "faces.csv").open()))
    assert [row["id"] for row in rows] == [str(line["faces"][0]["id"]) if line["faces"] else "" for line in lines]
    (last,) = lines[-1]["faces"]
    assert [float(rows[-1][name]) for name in ("x67", "y67")] == last["points"][67] and last["confidence"] > 0.9
    drawn = [frame.in_colour().astype(int) for frame in Video(tmp_path / "drawn.mp4")]
    assert len(drawn) == 20 and (drawn[-1][..., 1] - drawn[-1][..., 2] > 40).sum() > 200
    assert sorted(path.name for path in tmp_path.iterdir()) == ["drawn.mp4", "faces.csv"]


def test_a_raw_dump_from_a_mounted_camera_that_is_cut_short_keeps_its_frames(stage, cli, tmp_path):
    luma = np.rot90(stage((320 + 240j, 140, 0)))
    (tmp_path / "dump.raw").write_bytes(np.dstack([luma, np.full_like(luma, 128)]).tobytes() * 10 + b"rest")
    done = cli(
        "track", "dump.raw", "--raw", "YUYV:480x640", "--rotate", "90", "--out", "faces.jsonl", "--draw", "drawn.avi"
    )
    assert done.status == 1 and "4 bytes into a frame" in done.err
    lines = (tmp_path / "faces.jsonl").read_text().splitlines()
    assert len(lines) == 10 and abs(json.loads(lines[-1])["faces"][0]["pose"]["roll"]) < 10
    assert next(iter(Video(tmp_path / "drawn.avi"))).pixels.shape == (480, 640)


def test_a_camera_that_goes_away_keeps_the_output_but_replaces_no_earlier_one(clip, cli, monkeypatch, tmp_path):
    capture = cv2.VideoCapture
    monkeypatch.setattr(cv2, "VideoCapture", lambda number: capture(str(clip)))
    for name in ("camera.jsonl", "camera.partial.jsonl"):
        done = cli("track", "7", "--out", "camera.jsonl", "--reconnect", "0")
        assert done.status == 1 and f"camera 7 went away after 20 frames. The output so far is in {name}" in done.err
        assert json.loads((tmp_path / name).read_text().splitlines()[-1])["frame"] == 19


def test_sigterm_within_a_file_keeps_the_earlier_output_and_says_so(clip, cli, monkeypatch, tmp_path):
    command, update = ["track", clip, "--out", "t.csv", "--draw", "t.mp4"], Tracker.update
    cli(*command)
    whole = {name: (tmp_path / name).read_bytes() for name in ("t.csv", "t.mp4")}

    def stopped(self, frame, seconds, pixel_format):
        if seconds > 0.45:
            signal.raise_signal(signal.SIGTERM)
        return update(self, frame, seconds, pixel_format)

    monkeypatch.setattr(Tracker, "update", stopped)
    done = cli(*command)
    assert done.status == 130 and "stopped before the end" in done.err and "t.partial.csv" in done.err
    assert whole == {name: (tmp_path / name).read_bytes() for name in whole}
    assert len((tmp_path / "t.partial.csv").read_text().splitlines()) == 1 + 5
    assert len(list(Video(tmp_path / "t.partial.mp4"))) == 5


def test_sigterm_leaves_a_video_that_plays(stage, tmp_path):
    command = [
        sys.executable,
        "-m",
        "edge_align",
        "track",
        "-",
        "--raw",
        "grey:640x480",
        "--json",
        "--draw",
        tmp_path / "drawn.mp4",
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        for _ in range(4):
            process.stdin.write(stage().tobytes())
            process.stdin.flush()
            assert process.stdout.readline()
        process.terminate()
        assert process.wait() == 0
    assert len(list(Video(tmp_path / "drawn.mp4"))) >= 3


def test_bad_input_is_named_and_costs_no_earlier_output(clip, refused, tmp_path):
    (tmp_path / "junk.mp4").write_bytes(b"junk" * 99)
    (tmp_path / "old.csv").write_text("mine")
    assert "holds no frame" in refused("track", "junk.mp4", "--out", "old.csv")
    assert "is not a file" in refused("track", "absent.mp4")
    assert "is an input" in refused("track", clip, "--draw", clip)
    assert "must end in" in refused("track", clip, "--out", "faces.txt")
    assert "need --raw" in refused("track", "-")
    assert "even for YUV" in refused("track", "old.csv", "--raw", "nv12:33x32")
    assert (tmp_path / "old.csv").read_text() == "mine"


@given(st.from_regex(r"(nv12|yuyv|Gray|bgra|x):\d{0,6}x\d{0,6}(@\d{0,3})?", fullmatch=True) | st.text(max_size=12))
def test_a_raw_description_is_understood_or_refused(text):
    try:
        raw = Raw.parse(text)
    except EdgeAlignError:
        return
    assert (
        raw == Raw.parse(f"{raw.pixel_format}:{raw.width}x{raw.height}@{raw.rate:g}")
        and 0 < np.prod(raw.shape) <= 1 << 30
    )


def test_the_python_example_runs(clip):
    printed = subprocess.check_output(
        [sys.executable, Path(__file__).parents[2] / "examples/webcam.py", clip], text=True
    )
    assert printed.count("face 1: yaw") > 10
