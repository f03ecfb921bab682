from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import expit

from edge_align import EdgeAlignError
from edge_align.converters import onnx_graph, tflite
from edge_align.converters.network import Filters
from edge_align.converters.network_file import read_network, write_network
from edge_align.kernels import layout
from edge_align.kernels.file_records import HeadEntry
from edge_align.runtime.aligner import KernelAligner
from edge_align.runtime.binding import desktop_library
from edge_align.runtime.card import Card
from edge_align.runtime.cropping import crop_by_kernel
from edge_align.runtime.frames import as_points, box_frame
from edge_align.runtime.model_file import ModelFile, pack_model
from edge_align.runtime.pixels import describe_image
from edge_align.training.networks.deployed import run_layers

networks = st.fixed_dictionaries(
    {
        "seed": st.integers(0, 1000),
        "side": st.sampled_from([16, 32, 48, 64]),
        "landmarks": st.integers(2, 40),
        "width": st.sampled_from([16, 48]),
        "kernel": st.sampled_from([(2, 2), (3, 3), (4, 2), (3, 4)]),
    }
)


def opened(model):
    return ModelFile(write_network(model, Card("", "", "")), desktop_library())


def plain_layers(model, crop):
    """In NumPy's integers, as the format describes them."""
    tensors = [crop.astype(int)[..., None] - layout.INPUT_ZERO_POINT]
    for layer, filters in zip(model.layers, model.filters, strict=True):
        scales, weights, biases = filters.quantised()
        padded = np.pad(tensors[layer.source], [(each, each) for each in (*layer.padding, 0)])
        windows = sliding_window_view(padded, weights.shape[1:])[:: layer.stride, :: layer.stride, 0]
        sums = np.tensordot(windows, weights.astype(int), ((2, 3, 4), (1, 2, 3))) + biases + np.round(0.5 / scales)
        if layer.skip:
            times = layer.side // len(tensors[layer.skip])
            sums += tensors[layer.skip].repeat(times, 0).repeat(times, 1) * np.round(filters.skip_gain / scales)
        tensors.append((sums.astype(np.float32) * scales).astype(int).clip(0, layout.MAX_ACTIVATION))
    return tensors[-1], tensors[model.summary].ravel()


def assert_exact(model, seed):
    # Pixels as far above their mean as below it, so that standardising them is exact too.
    random = np.random.default_rng(seed)
    signs = random.permutation(np.arange(model.side**2) % 2 * 2 - 1).reshape(model.side, -1)
    steps = round(99 / (99 + 1) * layout.INPUT_STEPS_PER_SIGMA)
    last, summary = run_layers(opened(model), layout.Tag.NETWORK, [-1, model.summary], 128 + 99.0 * signs[None])
    expected = plain_layers(model, layout.INPUT_ZERO_POINT + steps * signs)
    assert last.max() > 20
    np.testing.assert_array_equal(last[0], expected[0])
    np.testing.assert_array_equal(summary[0, 0, 0], expected[1])


@settings(max_examples=25)
@given(networks)
def test_the_convolutions_are_exact(random_network, shape):
    assert_exact(random_network(**shape), shape["seed"])


@pytest.fixture(params=["bounded", "as first released"])
def near_overflow(request, random_network, monkeypatch):
    """A network with inputs of 127 to large weights of one sign, in each pattern that a 16-bit sum can meet."""
    if request.param != "bounded":
        monkeypatch.setattr(layout, "BOUNDED_WEIGHTS", 0)
        monkeypatch.setattr("edge_align.converters.network.MAX_WEIGHT_SUM", 10_000)
    model = random_network(0)
    first, second, *others = model.filters
    runs = [np.resize(each, 16) for each in ([1, 0], [0, 1], [1, 1, 0, 0], [0, 0, 1, 1], [-1, 0], [0, 0, -1, -1])]
    weights = second.weights / 50 + np.resize(runs, (16, 16))[:, None, None] / 10
    saturated = replace(first, biases=first.biases + 140)
    second = replace(second, weights=weights, biases=60 - 125 * weights.sum((1, 2, 3)))
    return replace(model, filters=(saturated, second, *others))


def test_no_16_bit_sum_overflows(near_overflow):
    assert_exact(near_overflow, 0)


@pytest.mark.parametrize(("target", "emulator"), [("cortex-a9", "qemu-arm"), ("aarch64", "qemu-aarch64")])
def test_no_16_bit_sum_overflows_on_arm(need, cli, near_overflow, tmp_path, target, emulator):
    need(emulator)
    (tmp_path / "my.eam").write_bytes(write_network(near_overflow, Card("", "", "")))
    (run,) = cli("bench", "my.eam", "--target", target, "--no-dlib", "--limit", "2", "--json").json["runs"]
    assert run["rows"][0]["desktop_difference_px"] == 0


@settings(max_examples=25)
@given(networks)
def test_the_kernels_decode_as_numpy_does(random_network, face, shape):
    written = random_network(**shape)
    file = opened(written)
    model, box = read_network(file), (90, 60, 140, 150)
    centre, x_axis = box_frame(box)
    crop = crop_by_kernel(
        file.library, describe_image(face.image, None), centre, x_axis * model.decoder.context, model.side
    )
    tensors = run_layers(file, layout.Tag.NETWORK, [-1, model.summary], crop[None])
    # Those read back may round to another scale than the file's.
    scales, weights, _ = Filters(written.decoder.heatmaps.T[:, None, None], np.zeros(file.landmarks)).quantised()
    decoder = replace(model.decoder, heatmaps=weights[:, 0, 0].T * scales)
    expected = as_points(centre + x_axis * decoder.points(*tensors)[0])
    np.testing.assert_allclose(KernelAligner(file).align(face.image, box), expected, atol=0.05)


@settings(max_examples=15)
@given(networks)
def test_a_file_gives_back_its_float_network(random_network, shape):
    model = random_network(**shape)
    again = read_network(opened(model))
    assert (again.layers, again.summary, again.side) == (model.layers, model.summary, model.side)
    for read, written in zip(again.filters, model.filters, strict=True):
        np.testing.assert_allclose(read.weights, written.weights, atol=abs(written.weights).max() / 10_000)
        np.testing.assert_allclose(read.biases, written.biases, atol=0.02)
        assert read.skip_gain == pytest.approx(written.skip_gain)
    for name in ("mean", "heatmaps", "dense", "basis"):
        np.testing.assert_allclose(getattr(again.decoder, name), getattr(model.decoder, name), atol=1e-5)


def with_heads(model, *entries):
    """Output 12 of the dense layer is then always -6, and the last is always 1."""
    dense = model.decoder.dense.copy()
    dense[:, [12, -1]], dense[-1, [12, -1]] = 0, (-6, 1)
    file, table = opened(replace(model, decoder=replace(model.decoder, dense=dense))), b"".join(map(bytes, entries))
    return ModelFile(pack_model(file.engine, file.landmarks, file.sections() | {layout.Tag.HEADS: table}), file.library)


def test_a_head_is_found_by_its_name_and_not_its_position(random_network, face):
    default, named = with_heads(random_network(0)), with_heads(random_network(0), HeadEntry(12, 1, 0))
    confidences = [KernelAligner(each).measure(face.image, face.box).confidence for each in (default, named)]
    assert confidences == pytest.approx([0, 1], abs=1e-3)
    assert read_network(named).decoder.heads == {"shape": slice(0, 12), "log_error": slice(12, 13)}


def test_each_point_gets_its_own_visibility_and_other_models_give_nan(slim, ert, face):
    model = read_network(slim.file)
    outputs, logits = len(model.decoder.basis), np.linspace(-4, 4, 48)
    dense = model.decoder.dense.copy()
    dense[:, -49:-1], dense[-1, -49:-1] = 0, logits
    heads = {"visibility": slice(outputs - 49, outputs - 1), "log_error": slice(outputs - 1, outputs)}
    decoder = replace(model.decoder, dense=dense, basis=0 * model.decoder.basis, heads=heads)
    whole = ModelFile(write_network(replace(model, decoder=decoder), slim.card), slim.file.library)
    expected = expit(logits)[list(layout.VISIBILITY_OUTPUTS)]
    np.testing.assert_allclose(KernelAligner(whole).measure(face.image, face.box).visibility, expected, atol=1e-3)
    cut = ModelFile(whole.deployed({layout.Tag.SUBSET: np.uint16([54, 3]).tobytes()}), whole.library)
    np.testing.assert_allclose(
        KernelAligner(cut).measure(face.image, face.box).visibility, expected[[54, 3]], atol=1e-3
    )
    without = ert.measure(face.image, face.box).visibility
    assert without.shape == (68,) and without.dtype == np.float32 and np.isnan(without).all()


def test_the_table_of_heads_is_written_only_where_it_is_not_the_default(random_network):
    model = read_network(opened(random_network(0)))
    other = replace(model.decoder, heads={"shape": slice(0, 10), "log_error": slice(15, 16)})
    assert layout.Tag.HEADS not in opened(model).sections()
    assert opened(replace(model, decoder=other)).section(layout.Tag.HEADS) == bytes(HeadEntry(15, 1, 0))


@pytest.mark.parametrize("entry", [(12, 2, 0), (12, 0, 0), (12, 1, 400), (16, 1, 0), (2**32 - 1, 1, 0)])
def test_a_table_that_does_not_name_the_error_is_corrupt(random_network, entry):
    with pytest.raises(EdgeAlignError, match="corrupt"):
        with_heads(random_network(0), HeadEntry(*entry))


def test_a_later_releases_head_is_passed_over_in_running_and_never_dropped_in_rewriting(random_network, face):
    later = with_heads(random_network(0), HeadEntry(12, 1, 0), HeadEntry(13, 3, 4000))
    assert KernelAligner(later).measure(face.image, face.box).confidence > 0.99
    with pytest.raises(EdgeAlignError, match="Upgrade"):
        read_network(later)


def test_every_back_end_has_every_opcode_and_no_other_opens(random_network):
    assert onnx_graph.OPERATIONS.keys() == tflite.OPERATIONS.keys() == set(layout.Opcode)
    model = random_network(0)
    with pytest.raises(EdgeAlignError, match="corrupt"):
        opened(replace(model, layers=(model.layers[0]._replace(opcode=len(layout.Opcode)), *model.layers[1:])))
