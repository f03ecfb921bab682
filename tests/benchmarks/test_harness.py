import importlib.util
import shlex
import shutil
import subprocess
from dataclasses import replace

import pytest

from edge_align.benchmarks.building import DLIB_HEADERS
from edge_align.benchmarks.subjects import DLIB_MODEL
from edge_align.compiler.targets import TARGETS
from edge_align.data.images import read_image
from edge_align.kernels.layout import Tag


@pytest.fixture
def dlib():
    if not (DLIB_MODEL.exists() and DLIB_HEADERS.exists() and importlib.util.find_spec("dlib")):
        pytest.skip("needs dlib-bin, libdlib-data and libdlib-dev")


def test_the_desktop_is_measured_through_python_and_c_beside_dlib(cli, dlib, shared_data):
    data = shared_data / "300w/challenging"
    (run,) = cli("bench", "ert", "--no-mediapipe", "--data", data, "--json").json["runs"]
    rows = {(row["model"], row["interface"]): row for row in run["rows"]}
    assert rows.keys() == {(model, interface) for model in ("ert", "dlib") for interface in ("Python", "C")}
    (score,) = cli("evaluate", "ert", data, "--json").json["sets"].values()
    for interface in ("Python", "C"):
        ours, theirs = rows["ert", interface], rows["dlib", interface]
        assert ours["error"] == pytest.approx(score["error"]["inter-ocular"], abs=0.05)
        assert ours["desktop_difference_px"] == 0 and ours["peak_memory_kb"] < theirs["peak_memory_kb"]
        assert theirs["error"] < 16  # It was given boxes that suit it.


@pytest.mark.slow
@pytest.mark.parametrize(("target", "emulator"), [("cortex-a9", "qemu-arm"), ("aarch64", "qemu-aarch64")])
def test_every_test_face_agrees_with_the_desktop(need, cli, shared_data, target, emulator):
    need(emulator)
    folders = [shared_data / "300w/common", shared_data / "300w/challenging", *shared_data.glob("domains/*/test*")]
    (run,) = cli(
        "bench", "ert", "--target", target, "--no-dlib", *(f"--data={folder}" for folder in folders), "--json"
    ).json["runs"]
    assert run["faces"] == 1232
    assert run["rows"][0]["desktop_difference_px"] <= 0.01


@pytest.mark.slow
def test_the_a9_instruction_budget(need, cli, dlib):
    need("qemu-arm", "arm-linux-gnueabihf-g++")
    (run,) = cli("bench", "ert", "--target", "cortex-a9", "--dlib", "--limit", "10", "--json").json["runs"]
    ours = run["rows"][0]
    assert (run["unit"], run["emulated"], ours["error"], ours["peak_memory_kb"]) == ("instructions", True, None, None)
    assert 100_000 < ours["p99"] <= 280_000 and ours["times_dlib"] >= 12


def test_a_bundle_is_run_elsewhere_read_back_and_compared(need, cli, refused, tmp_path):
    need("qemu-arm")
    assert (
        cli(
            "bench", "--target", "host", "--bundle", "a bundle", "--limit", "4", "--colour", "--frame", "640x480"
        ).status
        == 0
    )
    assert "results.txt" in refused("bench", "--results", "a bundle")
    assert "not empty" in refused("bench", "--target", "host", "--bundle", "a bundle")
    subprocess.run(["sh", "a bundle/run.sh"], check=True)
    assert cli("bench", "--results", "a bundle", "--save", "board.json").status == 0
    cli("bench", "--target", "cortex-a9", "--no-dlib", "--limit", "2", "--save", "a9.json")
    shown = cli("bench", "--compare", "board.json", "--compare", "a9.json", "--plot", "both.png").out
    assert "median us" in shown and "instruction counts, not board times" in shown
    assert read_image(tmp_path / "both.png").std() > 5

    results = tmp_path / "a bundle/results.txt"
    results.write_bytes(results.read_bytes()[:900])
    assert "cut short" in refused("bench", "--results", "a bundle")
    assert "not a run" in refused("bench", "--compare", "a bundle/job.json")


def test_a_missing_emulator_is_named(refused, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "Install qemu-user" in refused("bench", "--target", "cortex-a9")


def test_a_qemu_without_plugins_still_checks_the_results(need, cli, monkeypatch, tmp_path):
    need("qemu-arm")
    real = shutil.which("qemu-arm")
    script = (
        f'#!/bin/sh\ncase "$*" in *-plugin*) exit 1;; -h) {real} -h | grep -v plugin;; *) exec {real} "$@";; esac\n'
    )
    (tmp_path / "qemu-arm").write_text(script)
    (tmp_path / "qemu-arm").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    done = cli("bench", "ert", "--target", "cortex-a9", "--no-dlib", "--limit", "3")
    assert "built without plugins" in done.err and "results only" in done.out and "instr" not in done.out
    assert done.out.split()[-1] == "0.000"


@pytest.mark.slow
@pytest.mark.parametrize("target", [name for name, row in TARGETS.items() if row.emulator])
def test_every_target_gives_the_desktops_bits(need, cli, make_clip, tmp_path, target):
    need(TARGETS[target].emulator.program)
    command = ["bench", "dsn-slim", "ert", "--target", target, "--no-dlib", "--json"]
    (faces,) = cli(*command, "--colour").json["runs"]
    (clip,) = cli(*command, "--track", make_clip(tmp_path / "clip.avi", 30)).json["runs"]
    assert faces["faces"] == 100 and all(row["held"] > 50 for row in clip["rows"])
    assert [row["desktop_difference_px"] for row in faces["rows"] + clip["rows"]] == [0] * 4


@pytest.mark.slow
@pytest.mark.parametrize(("target", "most"), [("cortex-m55", 3.9e6), ("cortex-m7", 20.5e6)])
def test_the_cortex_m_budgets(need, cli, target, most):
    need("qemu-system-arm")
    (run,) = cli("bench", "dsn-slim", "--target", target, "--limit", "1", "--json").json["runs"]
    assert most / 2 < run["rows"][0]["median"] <= most


def test_what_cannot_run_here_is_refused(refused):
    assert "nothing here runs ios" in refused("bench", "--target", "ios")
    assert "needs a shell" in refused("bench", "--target", "cortex-m7", "--bundle", "job")


def test_the_smallest_networks_budget(need, cli):
    need("qemu-arm")
    (run,) = cli("bench", "dsn-nano", "--target", "cortex-a9", "--no-dlib", "--limit", "1", "--json").json["runs"]
    assert 0.5e6 < run["rows"][0]["median"] <= 1e6


def test_baseline_aarch64_takes_fewer_instructions_than_the_a9(need, cli):
    need("qemu-arm", "qemu-aarch64")
    command = ["bench", "dsn-slim", "--no-dlib", "--limit", "1", "--json", "--target"]
    a9, aarch64 = (cli(*command, target).json["runs"][0]["rows"][0] for target in ("cortex-a9", "aarch64"))
    assert aarch64["median"] <= 0.85 * a9["median"]


@pytest.mark.parametrize(
    "processor", [["cortex-a9"], ["aarch64"], ["aarch64", "--cpu", "cortex-a76"], ["aarch64", "--cpu", "neoverse-n2"]]
)
def test_the_networks_are_exact_on_every_processor(need, cli, processor):
    need("qemu-arm", "qemu-aarch64")
    command = ["bench", "dsn-slim", "dsn-medium", "--no-dlib", "--limit", "6", "--colour", "--frame", "200x180"]
    (run,) = cli(*command, "--target", *processor, "--json").json["runs"]
    assert [row["desktop_difference_px"] for row in run["rows"]] == [0, 0]


def test_the_a9_budget_beside_tflite_runtime(cli, refused, armhf_root):
    command = [
        "bench",
        "--target",
        "cortex-a9",
        "--no-dlib",
        "--limit",
        "2",
        "--backend",
        "kernels",
        "--backend",
        "tflite",
    ]
    assert "--root" in refused(*command)
    ours, tflite, alone = cli(*command, "--root", armhf_root, "--json").json["runs"][0]["rows"]
    assert ours["estimated_cycles"] is None or ours["estimated_cycles"] <= 4.8e6  # Reordering its loop can double that.
    assert ours["p99"] <= 3.5e6 and 2.5 * ours["median"] <= alone["median"] < tflite["median"]
    assert tflite["desktop_difference_px"] < 1


def test_every_back_end_is_measured_beside_a_peers_network(cli, refused):
    cli("export", "dsn-medium", "--precision", "float", "--out", "peer.tflite")
    backends = [f"--backend={name}" for name in ("kernels", "tflite", "onnx")]
    command = ["bench", *backends, "--no-dlib", "--limit", "3", "--mediapipe-model"]
    rows = cli(*command, "peer.tflite", "--json").json["runs"][0]["rows"]
    alone = "TFLite, one pass alone"
    assert [row["interface"] for row in rows] == ["Python", "C", "TFLite", alone, "ONNX", alone]
    assert [row["times_mediapipe"] for row in rows] == [rows[-1]["median"] / row["median"] for row in rows]
    assert "pip install --no-deps mediapipe" in refused(*command, "absent.tflite")


@pytest.mark.slow
def test_a_bundle_brings_the_python_runner_to_a_board(cli, board_python, tmp_path):
    (tmp_path / "python").write_text(f'#!/bin/sh\nexec {shlex.join(board_python)} "$@"\n')
    (tmp_path / "python").chmod(0o755)
    command = ["bench", "--target", "cortex-a9", "--backend", "tflite", "--limit", "1", "--python", tmp_path / "python"]
    assert cli(*command, "--bundle", "job").status == 0
    subprocess.run(["sh", "job/run.sh"], check=True)
    whole, _ = cli("bench", "--results", "job", "--json").json["runs"][0]["rows"]
    assert whole["interface"] == "TFLite" and whole["desktop_difference_px"] < 1


def test_the_a9_tracking_budget(need, cli, shared_data):
    need("qemu-arm")
    command = ["bench", "dsn-slim", "ert", "--track", shared_data / "video/moving.mp4", "--frame", "640x480"]
    command += ["--limit", "60", "--target", "cortex-a9", "--json"]
    slim, ert = cli(*command, "--eyes", "none").json["runs"][0]["rows"]
    assert slim["mean"] <= 4.3e6 and ert["mean"] <= 1.1e6
    (with_eyes,) = cli("bench", *command[2:]).json["runs"][0]["rows"]
    assert 0.3e6 < with_eyes["mean"] - ert["mean"] <= 0.6e6
    for row in (slim, ert, with_eyes):
        assert row["worst"] <= row["mean"] + 1.5e6 and row["held"] > 75 and row["desktop_difference_px"] == 0


def test_tracking_and_detecting_are_measured_through_python_and_c(cli, make_clip, tmp_path):
    rows = cli("bench", "--track", make_clip(tmp_path / "clip.avi", 20), "--json").json["runs"][0]["rows"]
    assert [(row["interface"], row["desktop_difference_px"], row["held"] > 50) for row in rows] == [
        ("Python", 0, True),
        ("C", 0, True),
    ]
    (run,) = cli("bench", "detector", "--limit", "2", "--json").json["runs"]
    assert "640 x 480" in run["face_source"] and [row["interface"] for row in run["rows"]] == ["Python", "C"]


def test_every_interface_tracks_a_rotated_cameras_clip(cli, ert, make_clip, tmp_path):
    (tmp_path / "my.eam").write_bytes(ert.file.changed({Tag.CARD: replace(ert.card, rotation=90).to_bytes()}))
    (run,) = cli("bench", "my.eam", "--track", make_clip(tmp_path / "clip.avi", 20, 90), "--json").json["runs"]
    assert [(row["held"] > 50, row["desktop_difference_px"]) for row in run["rows"]] == [(True, 0)] * 2
