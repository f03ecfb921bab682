import importlib.util
import subprocess

import pytest

from edge_align.benchmarks.building import DLIB_HEADERS
from edge_align.benchmarks.harness import DLIB_MODEL
from edge_align.data.images import read_image


@pytest.fixture
def dlib():
    if not (DLIB_MODEL.exists() and DLIB_HEADERS.exists() and importlib.util.find_spec("dlib")):
        pytest.skip("needs dlib-bin, libdlib-data and libdlib-dev")


def test_the_desktop_is_measured_through_python_and_c_beside_dlib(cli, dlib, shared_data):
    data = shared_data / "300w/challenging"
    (run,) = cli("bench", "--data", data, "--json").json["runs"]
    rows = {(row["model"], row["interface"]): row for row in run["rows"]}
    assert rows.keys() == {(model, interface) for model in ("ert", "dlib") for interface in ("Python", "C")}
    (score,) = cli("evaluate", "ert", data, "--json").json["sets"].values()
    for interface in ("Python", "C"):
        ours, theirs = rows["ert", interface], rows["dlib", interface]
        assert ours["error"] == pytest.approx(score["error"]["inter-ocular"], abs=0.05)
        assert ours["desktop_difference_px"] == 0 and ours["peak_memory_kb"] < theirs["peak_memory_kb"]
        assert theirs["error"] < 16  # It was given boxes that suit it.


@pytest.mark.parametrize(("target", "emulator"), [("cortex-a9", "qemu-arm"), ("aarch64", "qemu-aarch64")])
def test_every_test_face_agrees_with_the_desktop(need, cli, shared_data, target, emulator):
    need(emulator)
    folders = [shared_data / "300w/common", shared_data / "300w/challenging", *shared_data.glob("domains/*/test*")]
    (run,) = cli("bench", "--target", target, "--no-dlib", *(f"--data={folder}" for folder in folders), "--json").json[
        "runs"
    ]
    assert run["faces"] == 1129
    assert run["rows"][0]["desktop_difference_px"] <= 0.01


def test_the_a9_instruction_budget(need, cli, dlib):
    need("qemu-arm", "arm-linux-gnueabihf-g++")
    (run,) = cli("bench", "--target", "cortex-a9", "--dlib", "--limit", "10", "--json").json["runs"]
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
