import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import edge_align
from edge_align.converters.network_file import read_network, write_network
from edge_align.data.images import read_image
from edge_align.data.pts import format_pts
from edge_align.runtime.onnx_backend import OnnxAligner
from edge_align.training import checkpoint
from edge_align.training.augmentation.faces import FaceSampler
from edge_align.training.networks import training
from edge_align.training.networks.optimisers import Optimiser
from edge_align.training.networks.settings import NETWORK_SETTINGS, PUBLISHED_SETTINGS, NetworkOptions
from edge_align.training.training import train_model


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    """Houses need many steps, but few samples in each."""
    for kind in ("dsn-slim", "dsn-medium"):
        monkeypatch.setitem(NETWORK_SETTINGS, kind, replace(NETWORK_SETTINGS[kind], batch=24))
    monkeypatch.setattr(training, "_MOST_PRIOR_SAMPLES", 1000)


@pytest.fixture(scope="module")
def trained_dsn(houses):
    return train_model(
        "dsn", [houses / "train"], houses / "dsn.eam", 0.01, options=NetworkOptions(rate=0.004, batch=24)
    ).checkpoint


def test_a_slim_network_learns_shapes_that_are_not_faces_and_goes_on_from_its_file(houses, cli, error_left):
    command = ["train", "dsn-slim", houses / "train", "--effort", "0.005"]
    assert cli(*command, "--width", "0.25", "--out", "first.eam").status == 0
    assert error_left("first.eam") < 0.25
    assert cli("export", "first.eam", "--out", "first.tflite", "--data", houses / "test").status == 0
    assert error_left("first.tflite") == pytest.approx(error_left("first.eam"), abs=0.008)
    assert cli(*command[:-1], "0.0003", "--start", "first.eam", "--rate", "1e-4", "--out", "second.eam").status == 0
    assert error_left("second.eam") < 0.25
    assert edge_align.load("second.eam").card.parent == edge_align.load("first.eam").identity


def test_a_run_ends_with_milder_augmentation(houses, cli, monkeypatch):
    shares, draw = {}, FaceSampler.draw

    def recording(self, how, count, seed):
        shares[seed[1:]] = how.photometric.occluded
        return draw(self, how, count, seed)

    monkeypatch.setattr(FaceSampler, "draw", recording)
    command = ["train", "dsn-nano", houses / "train", "--width", "0.25", "--effort", "0.0002", "--batch", "4"]
    assert cli(*command, "--out", "my.eam").status == 0
    assert (
        shares[0,] == shares[40,] == shares[()] > 2 * shares[49,] > 0
    )  # Calibration has no step, and sees every effect.


def test_an_initialiser_leaves_a_dan_one_run_and_passes_on_its_terms(houses, cli, refused, monkeypatch):
    small = [houses / "train", "--width", "0.06", "--effort", "0.0001"]
    assert cli("train", "dsn-slim", *small, "--terms", "The initialiser's.", "--out", "slim.eam").status == 0
    assert "name it with --initialiser" in refused(
        "train", "dan", *small, "--initialiser", "dsn-slim", "--out", "dan.eam"
    )
    assert cli("train", "dan", *small, "--initialiser", "slim.eam", "--out", "dan.eam").status == 0
    assert cli("export", "dan.eam", "--out", "alone.onnx").status == 0
    assert "The initialiser's." in edge_align.load("dan.eam").card.terms
    runs, infer = [], OnnxAligner.infer
    monkeypatch.setattr(OnnxAligner, "infer", lambda self, crop: runs.append(self.card.kind) or infer(self, crop))
    for name in ("dan.eam", "alone.onnx"):
        edge_align.load(name).align(read_image(houses / "test/0.png"), (30, 30, 68, 68))
    assert runs == ["dsn-slim", "dan", "dan", "dan"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "options", "most"),
    [
        ("dsn-medium", "--width 0.06 --effort 0.003", 0.35),
        ("dan", "--width 0.06 --effort 0.008", 0.35),
        ("dsn", "--start START --effort 0.0002 --rate 1e-4", 0.65),
        ("dsn-stn", "--start START --effort 0.001 --batch 12", 0.65),
        ("dsn-cascade", "--start START --freeze regressor --effort 0.008 --batch 24 --rate 0.004", 0.75),
    ],
)
def test_every_kind_trains_and_then_teaches_without_pytorch(
    houses, trained_dsn, cli, error_left, tmp_path, kind, options, most
):
    # A network that goes on from the trained dsn need only keep its gain here; test_dsn.py shows that each learns.
    options = [trained_dsn if word == "START" else word for word in options.split()]
    assert cli("train", kind, houses / "train", *options, "--out", "model.eam").status == 0
    assert error_left("model.eam") < most
    (tmp_path / "pictures").mkdir()
    (tmp_path / "pictures/0.png").write_bytes((houses / "test/0.png").read_bytes())
    (tmp_path / "pictures/boxes.csv").write_text("image,left,top,width,height\n0.png,30,30,68,68")
    program = "import sys; sys.modules['torch'] = None; from edge_align.cli.main import main; main()"
    subprocess.run(
        [sys.executable, "-c", program, "label", "pictures", "--out", "labels", "--teacher", "model.eam"], check=True
    )
    assert (tmp_path / "labels/0.pts").exists()
    if kind in PUBLISHED_SETTINGS:
        cli("export", "model.eam", "--out", "model.onnx")
        image, box = read_image(houses / "test/0.png"), (30, 30, 68, 68)
        np.testing.assert_array_equal(
            *(edge_align.load(name).align(image, box) for name in ("model.eam", "model.onnx"))
        )


@pytest.mark.parametrize("optimiser", ["muon", "ranger"])
def test_a_resumed_run_is_the_unbroken_one(houses, cli, refused, monkeypatch, tmp_path, optimiser):
    command = ["train", "dsn-slim", houses / "train", "--width", "0.1", "--effort", "0.0002", "--optimiser", optimiser]
    assert "no broken.checkpoint" in refused(*command, "--out", "broken.eam", "--resume")
    cli(*command, "--out", "whole.eam")
    step = Optimiser.step
    with monkeypatch.context() as patched:
        patched.setattr(checkpoint, "INTERVAL_SECONDS", 0)
        patched.setattr(
            Optimiser, "step", lambda self, rate, count: step(self, rate, count) if count < 4 else sys.exit(9)
        )
        assert cli(*command, "--out", "broken.eam").status == 9 and not (tmp_path / "broken.eam").exists()
    assert "Add --resume" in refused(*command, "--out", "broken.eam")
    assert "another run" in refused(*command, "--out", "broken.eam", "--resume", "--seed", "1")
    assert cli(*command, "--out", "broken.eam", "--resume").status == 0
    assert (tmp_path / "broken.eam").read_bytes() == (tmp_path / "whole.eam").read_bytes()
    assert "higher --effort" in refused(*command, "--out", "broken.eam", "--resume", "--effort", "0.00001")


def test_wrong_options_are_explained(houses, cli, refused, monkeypatch):
    command = ["train", "dsn-slim", houses / "train", "--out", "new.eam"]
    assert "no device" in refused(*command, "--device", "abacus")
    assert "no part 'tail'" in refused(*command, "--freeze", "tail")
    assert "custom-5" in refused(*command, "--start", "dsn-slim")
    assert cli("train", "ert", *command[2:], "--width", "1").status == 2
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "edge_align.training.networks.training")
    assert "pip install torch" in refused(*command)


def test_one_option_gives_the_published_settings(houses, cli):
    command = ["train", "dsn", houses / "train", "--published", "--effort", "1e-5", "--out", "model.eam"]
    assert cli(*command, "--width", "0.125").status == 0
    assert "by ranger at a rate of 1e-05" in edge_align.load("model.eam").card.method
    assert checkpoint.read_safetensors("model.checkpoint", "np")[0]["regressor.body.0.0.weight"].shape == (8, 1, 7, 1)
    assert cli("train", "dan", *command[2:]).status == 2


def test_a_slim_network_gains_a_visibility_head_and_keeps_its_heatmaps(make_pictures, slim, face, cli, tmp_path):
    folder = make_pictures(tmp_path / "faces", 12)
    pictures = sorted(folder.glob("*.png"))
    points = [edge_align.find_faces(read_image(path))[0].points for path in pictures]
    hidden = np.tile(np.arange(68) < 17, (12, 1))
    np.savez(folder / "labels.npz", image=[path.name for path in pictures], points=points, hidden=hidden)
    stored = read_network(slim.file)
    without = {name: run for name, run in stored.decoder.heads.items() if name != "visibility"}
    Path("start.eam").write_bytes(
        write_network(replace(stored, decoder=replace(stored.decoder, heads=without)), slim.card)
    )
    command = "train", "dsn-slim", folder, "--start", "start.eam", "--effort", "0.0012", "--rate", "0.003"
    assert cli(*command, "--out", "next.eam").status == 0
    found = edge_align.load("next.eam").measure(face.image, face.box)
    assert found.visibility[:17].max() + 0.05 < found.visibility[17:].min()  # They begin equal.
    assert abs(found.points - slim.align(face.image, face.box)).mean() < 0.03 * face.box[2]


def test_a_checkpoint_passes_on_its_terms_and_resumes_from_another_folder(houses, cli):
    command = ["train", "dsn-nano", houses / "train", "--width", "0.1", "--effort", "0.00005"]
    cli(*command, "--terms", "Ask the lab first.", "--out", "first.eam")
    cli(*command, "--start", "first.checkpoint", "--out", "next.eam")
    assert cli(*command, "--start", Path("first.checkpoint").absolute(), "--out", "next.eam", "--resume").status == 0
    assert "Ask the lab first." in edge_align.load("next.eam").card.terms


def test_fine_tuning_without_occlusion_flags_keeps_the_visibility(make_pictures, face, cli, tmp_path):
    for path in make_pictures(tmp_path / "faces", 12).glob("*.png"):
        path.with_suffix(".pts").write_text(format_pts(edge_align.find_faces(read_image(path))[0].points))
    cli("train", "dsn-nano", "faces", "--start", "dsn-nano", "--effort", "0.004", "--batch", "16", "--out", "my.eam")
    before, after = (edge_align.load(each).measure(face.image, face.box).visibility for each in ("dsn-nano", "my.eam"))
    assert after.mean() > before.mean() - 0.05
