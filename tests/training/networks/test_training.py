import subprocess
import sys
from itertools import chain

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import edge_align
from edge_align.converters.network_file import read_network
from edge_align.data.faces import Tally
from edge_align.data.images import read_image
from edge_align.data.schemes import Scheme
from edge_align.runtime.binding import desktop_library
from edge_align.runtime.cropping import crop_by_kernel
from edge_align.runtime.frames import as_complex, as_points, box_frame
from edge_align.runtime.onnx_backend import OnnxAligner
from edge_align.runtime.pixels import describe_image
from edge_align.training.labelled_data import LabelledData
from edge_align.training.networks import dsn, fitting
from edge_align.training.networks.folding import unfold
from edge_align.training.networks.narrow_convolution import NarrowConv2d
from edge_align.training.networks.optimisers import Muon, Optimiser
from edge_align.training.networks.parts import distances
from edge_align.training.networks.settings import PUBLISHED_RECIPES, NetworkOptions
from edge_align.training.networks.training import build_network
from edge_align.training.networks.views import Variety, Viewer
from edge_align.training.shape_model import boxed_shapes
from edge_align.training.training import train_model


@pytest.fixture(scope="module")
def houses(draw_houses, tmp_path_factory):
    folder = tmp_path_factory.mktemp("houses")
    draw_houses(folder / "train", 200, 0), draw_houses(folder / "test", 20, 1)
    return folder


@pytest.fixture(scope="module")
def trained_dsn(houses):
    return train_model(
        "dsn", [houses / "train"], houses / "dsn.eam", 0.01, options=NetworkOptions(rate=0.004)
    ).checkpoint


def error(cli, model, houses):
    (score,) = cli("evaluate", model, houses / "test", "--json").json["sets"].values()
    return score["error"]["diagonal"]


def test_a_slim_network_learns_shapes_that_are_not_faces_and_goes_on_from_its_file(houses, cli):
    command = ["train", "dsn-slim", houses / "train", "--effort", "0.025"]
    assert cli(*command, "--width", "0.25", "--out", "first.eam").status == 0
    assert error(cli, "first.eam", houses) < 1.5  # The mean shape scores 6.
    assert cli("export", "first.eam", "--out", "first.tflite", "--data", houses / "test").status == 0
    assert error(cli, "first.tflite", houses) == pytest.approx(error(cli, "first.eam", houses), abs=0.05)
    assert cli(*command[:-1], "0.001", "--start", "first.eam", "--rate", "1e-4", "--out", "second.eam").status == 0
    assert error(cli, "second.eam", houses) < 1.5
    assert edge_align.load("second.eam").card.parent == edge_align.load("first.eam").identity


def test_a_scout_leaves_a_dan_one_run_and_passes_on_its_terms(houses, cli, refused, monkeypatch):
    small = [houses / "train", "--width", "0.06", "--effort", "0.0005"]
    assert cli("train", "dsn-slim", *small, "--terms", "The scout's.", "--out", "scout.eam").status == 0
    assert "name it with --scout" in refused("train", "dan", *small, "--scout", "dsn-slim", "--out", "dan.eam")
    assert cli("train", "dan", *small, "--scout", "scout.eam", "--out", "dan.eam").status == 0
    assert cli("export", "dan.eam", "--out", "alone.onnx").status == 0
    assert "The scout's." in edge_align.load("dan.eam").card.terms
    runs, answer = [], OnnxAligner.answer
    monkeypatch.setattr(OnnxAligner, "answer", lambda self, crop: runs.append(self.card.kind) or answer(self, crop))
    for name in ("dan.eam", "alone.onnx"):
        edge_align.load(name).align(read_image(houses / "test/0.png"), (30, 30, 68, 68))
    assert runs == ["dsn-slim", "dan", "dan", "dan"]


@pytest.mark.parametrize(
    ("kind", "options", "most"),
    [
        ("dsn-medium", "--width 0.06 --effort 0.008", 3.5),
        ("dan", "--width 0.06 --effort 0.008", 3.5),
        ("dsn", "--start START --effort 0.0002 --rate 1e-4", 4.5),
        ("dsn-stn", "--start START --effort 0.002", 4.5),
        ("dsn-cascade", "--start START --freeze regressor --effort 0.008 --rate 0.004", 4.5),
    ],
)
def test_every_kind_trains_and_then_teaches_without_pytorch(houses, trained_dsn, cli, tmp_path, kind, options, most):
    options = [trained_dsn if word == "START" else word for word in options.split()]
    assert cli("train", kind, houses / "train", *options, "--out", "model.eam").status == 0
    assert error(cli, "model.eam", houses) < most  # The mean shape scores 6.
    (tmp_path / "pictures").mkdir()
    (tmp_path / "pictures/0.png").write_bytes((houses / "test/0.png").read_bytes())
    (tmp_path / "pictures/boxes.csv").write_text("image,left,top,width,height\n0.png,30,30,68,68")
    program = "import sys; sys.modules['torch'] = None; from edge_align.cli.main import main; main()"
    subprocess.run(
        [sys.executable, "-c", program, "label", "pictures", "--out", "labels", "--teacher", "model.eam"], check=True
    )
    assert (tmp_path / "labels/0.pts").exists()
    if kind in PUBLISHED_RECIPES:
        cli("export", "model.eam", "--out", "model.onnx")
        image, box = read_image(houses / "test/0.png"), (30, 30, 68, 68)
        np.testing.assert_array_equal(
            *(edge_align.load(name).align(image, box) for name in ("model.eam", "model.onnx"))
        )


@pytest.mark.parametrize("optimiser", ["muon", "ranger"])
def test_a_resumed_run_is_the_unbroken_one(houses, cli, refused, monkeypatch, tmp_path, optimiser):
    command = ["train", "dsn-slim", houses / "train", "--width", "0.1", "--effort", "0.001", "--optimiser", optimiser]
    assert "no broken.checkpoint" in refused(*command, "--out", "broken.eam", "--resume")
    cli(*command, "--out", "whole.eam")
    step = Optimiser.step
    with monkeypatch.context() as patched:
        patched.setattr(fitting, "CHECKPOINT_SECONDS", 0)
        patched.setattr(
            Optimiser, "step", lambda self, rate, count: step(self, rate, count) if count < 4 else sys.exit(9)
        )
        assert cli(*command, "--out", "broken.eam").status == 9 and not (tmp_path / "broken.eam").exists()
    assert "Add --resume" in refused(*command, "--out", "broken.eam")
    assert "another run" in refused(*command, "--out", "broken.eam", "--resume", "--seed", "1")
    assert cli(*command, "--out", "broken.eam", "--resume").status == 0
    assert (tmp_path / "broken.eam").read_bytes() == (tmp_path / "whole.eam").read_bytes()


@pytest.mark.parametrize("shape", [(16, 48), (48, 16)])
def test_our_muon_steps_as_pytorchs_does(shape):
    torch.manual_seed(0)
    start = torch.randn(shape)
    ours, theirs = start.clone(), start.clone()
    optimisers = Muon([ours], 0.1), torch.optim.Muon([theirs], weight_decay=0.1, adjust_lr_fn="match_rms_adamw")
    for _ in range(5):
        ours.grad = theirs.grad = torch.randn(shape)
        for each in optimisers:
            each.param_groups[0]["lr"] = 0.1
            each.step()
    assert (ours - theirs).norm() < 0.03 * (theirs - start).norm()


def test_wrong_options_are_explained(houses, cli, refused, monkeypatch):
    command = ["train", "dsn-slim", houses / "train", "--out", "new.eam"]
    assert "no device" in refused(*command, "--device", "abacus")
    assert "no part 'tail'" in refused(*command, "--freeze", "tail")
    assert "custom-5" in refused(*command, "--start", "dsn-slim")
    assert cli("train", "ert", *command[2:], "--width", "1").status == 2
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "edge_align.training.networks.training")
    assert "pip install torch" in refused(*command)


@pytest.mark.parametrize("kind", ["dsn", "dsn-stn", "dsn-cascade"])
def test_each_published_kinds_loss_leads_to_its_answer(houses, kind):
    examples, scheme = LabelledData([houses / "test"], Tally()).examples, Scheme("custom-5")
    torch.manual_seed(0)
    network = build_network(kind, boxed_shapes(examples, scheme), scheme, 0.5)
    viewer = Viewer(examples, scheme, as_complex(network.mean.numpy()), network.side, network.context)
    drawn, optimiser = viewer.draw(4, Variety(roll=0.3), (0,)), Optimiser(network, "muon", 0)
    views, truth = torch.from_numpy(drawn.levels[:, None]), torch.from_numpy(as_points(drawn.points))
    before = distances(network.eval()(views), truth).mean()
    for step in range(60):
        network.train().zero_grad()
        network.loss(views, truth, None, step / 60).backward()
        optimiser.step(2e-3 * (1 - step / 60), step)
    assert distances(network.eval()(views), truth).mean() < before / 2


def test_the_dsn_has_the_published_shapes():
    shapes = as_complex(np.random.default_rng(0).normal(size=(40, 68, 2)))
    regressor, tensor, sizes = (
        dsn.Regressor(shapes, dsn.PUBLISHED.whole, 1.6, 0).eval().to("meta"),
        torch.empty(1, 1, 224, 224, device="meta"),
        [],
    )
    for layer in [*chain(*regressor.body), regressor.head]:
        tensor = layer(tensor)
        sizes += [tuple(tensor.shape[1:3])] if isinstance(layer, torch.nn.InstanceNorm2d) else []
    assert sizes == [(128, 106), (256, 47), (256, 20), (128, 6)] and tensor.shape == (1, 25 + 4, 1, 1)


def test_one_option_gives_the_published_recipe(houses, cli):
    command = ["train", "dsn", houses / "train", "--published", "--effort", "1e-5", "--out", "model.eam"]
    assert cli(*command, "--width", "0.125").status == 0
    assert "by ranger at a rate of 1e-05" in edge_align.load("model.eam").card.method
    assert fitting.read_tensors("model.checkpoint")[0]["regressor.body.0.0.weight"].shape == (8, 1, 7, 1)
    assert cli("train", "dan", *command[2:]).status == 2


@given(
    *[st.integers(1, 9)] * 2,
    st.tuples(st.integers(1, 7), st.integers(1, 7)),
    st.integers(1, 2),
    st.integers(0, 1),
    st.integers(7, 40),
)
def test_a_narrow_convolution_trains_as_a_plain_one(inputs, outputs, kernel, stride, padding, width):
    torch.manual_seed(width)
    layer, tensor = NarrowConv2d(inputs, outputs, kernel, stride, padding), torch.randn(2, inputs, 9, width)

    def result_and_gradients(training):
        result = layer.train(training)(tensor.requires_grad_())
        return result, *torch.autograd.grad(result.square().sum(), (tensor, *layer.parameters()))

    torch.testing.assert_close(result_and_gradients(True), result_and_gradients(False), atol=1e-3, rtol=1e-4)


def test_the_engine_computes_what_pytorch_trained(slim, face):
    network, (centre, turn) = unfold(read_network(slim.file)), box_frame(face.box)
    crop = crop_by_kernel(
        desktop_library(), describe_image(face.image, None), centre, turn * network.context, network.side
    )
    views = torch.from_numpy(crop)[None, None]
    for _ in range(2):
        with torch.no_grad():
            exact = as_points(centre + turn * as_complex(network(views)[0].numpy()))
        assert abs(exact - slim.align(face.image, face.box)).mean() < 0.25
        network.settle_norms(views + 20 * torch.randn(8, *views.shape[1:]))
