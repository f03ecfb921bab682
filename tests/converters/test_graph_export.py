import io
import os
import re
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import edge_align
from edge_align.benchmarks.faces import FaceChoice, chosen_faces
from edge_align.converters.board_package import board_package
from edge_align.converters.c_library import export_c
from edge_align.converters.graph_export import export_graph
from edge_align.converters.network_file import read_network, write_network
from edge_align.converters.toolchain import find_toolchain
from edge_align.data.faces import Tally
from edge_align.files import write_atomically
from edge_align.kernels.layout import Tag
from edge_align.runtime.cropping import crop_by_numpy
from edge_align.runtime.loading import open_file
from edge_align.runtime.onnx_backend import open_session
from edge_align.runtime.pixels import describe_image
from edge_align.runtime.tflite_backend import TfliteGraph, open_interpreter

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    for kind in ("tflite", "onnx"):
        export_graph("dsn-slim", kind, folder / f"int8.{kind}")
        export_graph("dsn-slim", kind, folder / f"float.{kind}", int8=False)
    return folder


def example_with(word):
    (example,) = (
        each
        for each in re.findall(r"```python\n(.*?)```", (DOCS / "tflite-and-onnx.md").read_text(), re.DOTALL)
        if word in each
    )
    return example


def gap(points, expected):
    """In % of the eye distance."""
    return 100 * np.linalg.norm(points - expected, axis=1).mean() / np.linalg.norm(expected[36] - expected[45])


@pytest.mark.parametrize("name", ["int8.tflite", "float.tflite", "int8.onnx", "float.onnx"])
def test_load_runs_each_file_from_any_number_of_threads(exports, slim, face, cli, name):
    aligner, boxes = edge_align.load(exports / name), face.box + np.random.default_rng(0).normal(0, 3, (40, 4))
    alone = [aligner.align(face.colour, box) for box in boxes]
    assert np.mean([gap(points, slim.align(face.colour, box)) for points, box in zip(alone, boxes, strict=True)]) < 0.4
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(lambda box: aligner.align(face.colour, box), boxes)), alone)
    assert aligner.card == slim.card and cli("info", exports / name, "--json").json["kind"] == "dsn-slim"


def test_the_two_float_files_are_one_function(exports, face):
    assert (
        gap(*(edge_align.load(exports / f"float.{kind}").align(face.image, face.box) for kind in ("tflite", "onnx")))
        < 1e-3
    )


def test_the_tflite_graph_is_wholly_int8(exports):
    tensors = Interpreter(str(exports / "int8.tflite")).get_tensor_details()
    assert {tensor["dtype"] for tensor in tensors} == {np.int8, np.int32}


@pytest.mark.slow
def test_a_board_runs_tflite_with_our_package_and_by_the_docs_without_it(exports, board_python, face, tmp_path):
    expected, box = edge_align.load(exports / "int8.tflite").align(face.image, face.box), [*map(float, face.box)]
    np.save(tmp_path / "face.npy", face.image)
    (tmp_path / "face.tflite").write_bytes((exports / "int8.tflite").read_bytes())
    (tmp_path / "face.decoder.zip").write_bytes((exports / "int8.decoder.zip").read_bytes())

    def run(program):
        program = f"{program}\nimport numpy; numpy.save('points', align(numpy.load('face.npy'), {box}))"
        subprocess.run([*board_python, "-c", program], cwd=tmp_path, env={"PATH": os.environ["PATH"]}, check=True)
        return np.load(tmp_path / "points.npy")

    assert gap(run(example_with("tflite_runtime")), expected) < 0.6
    for name, content in board_package().items():
        write_atomically(tmp_path / "edge_align" / name, content)
    assert gap(run("import edge_align; align = edge_align.load('face.tflite').align"), expected) < 0.3
    export_c("ert", find_toolchain("cortex-a9", cc="zig"), tmp_path / "board")
    measure = "edge_align.load('face.tflite', 'board/libedge_align.so').measure"
    pose = run(f"import edge_align; align = lambda *arguments: {measure}(*arguments).pose")
    np.testing.assert_allclose(pose, edge_align.load(exports / "int8.tflite").measure(face.image, box).pose, atol=1)


@pytest.mark.parametrize("kind", ["tflite", "onnx"])
def test_an_export_that_loses_too_much_is_not_written(slim, cli, refused, tmp_path, kind):
    # Tensors that use only a few of their quantised values are what a bad calibration leaves.
    model = read_network(slim.file)
    coarse = model.calibrated([np.full(layer.channels, 127.0 * 30) for layer in model.layers])
    (tmp_path / "coarse.eam").write_bytes(write_network(coarse, slim.card))
    assert "over the limit of 0.6" in refused("export", "coarse.eam", "--out", f"new.{kind}")
    assert not (tmp_path / f"new.{kind}").exists()
    assert cli("export", "coarse.eam", "--format", kind, "--out", f"new.{kind}", "--precision", "float").status == 0


def test_what_cannot_be_exported_or_loaded_is_explained(
    exports, slim, make_pictures, cli, refused, monkeypatch, tmp_path
):
    assert "only to C" in refused("export", "ert", "--out", "new.onnx")
    assert "only to ONNX" in refused("export", "dan", "--out", "new.tflite")
    for option in (("--precision", "float"), ("--precision", "int8"), ("--max-drift", "1"), ("--data", ".")):
        assert "precision that it is stored in" in refused("export", "dan", "--out", "new.onnx", *option)
    assert "can only be run" in refused("export", exports / "int8.onnx", "--out", "new.tflite")
    assert "must end in .onnx" in refused("export", "dsn-slim", "--format", "onnx", "--out", "new.tflite")
    (tmp_path / "deployed.eam").write_bytes(slim.file.deployed())
    assert "without its float weights" in refused("export", "deployed.eam", "--out", "new.onnx")
    (tmp_path / "other.eam").write_bytes(write_network(read_network(slim.file), replace(slim.card, scheme="custom-68")))
    assert "--data" in refused("export", "other.eam", "--out", "new.onnx")
    assert (
        cli("export", "other.eam", "--out", "new.onnx", "--data", make_pictures(tmp_path / "own", 3), "--json").json[
            "faces"
        ]
        == 3
    )

    sound = (exports / "int8.tflite").read_bytes()
    for name, content in {
        "a.tflite": sound[:-9000],
        "b.tflite": sound[:99] + b"?" + sound[100:],
        "c.onnx": sound,
    }.items():
        (tmp_path / name).write_bytes(content)
        assert "export it again" in refused("info", name)
    monkeypatch.setitem(sys.modules, "ai_edge_litert.interpreter", None)
    assert "pip install ai-edge-litert" in refused("info", exports / "int8.tflite")


@pytest.mark.parametrize("name", ["int8.onnx", "float.onnx"])
def test_opencv_runs_the_onnx_file(exports, face, name):
    crop, network = cv2.resize(face.image, (64, 64)).astype(np.float32), cv2.dnn.readNet(str(exports / name))
    network.setInput(crop[None, None])
    np.testing.assert_allclose(
        network.forward()[0] @ [1, 1j], edge_align.load(exports / name).infer(crop).points, atol=0.02
    )


def test_the_docs_decode_a_graph_that_has_lost_its_attachments(exports, slim, face, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    start = zipfile.ZipFile(exports / "int8.tflite").infolist()[0].header_offset
    Path("face.tflite").write_bytes((exports / "int8.tflite").read_bytes()[:start])
    Path("face.decoder.zip").write_bytes((exports / "int8.decoder.zip").read_bytes())
    exec(example_with("tflite_runtime").replace("tflite_runtime", "ai_edge_litert"), names := {})
    assert gap(names["align"](face.image, face.box), slim.align(face.image, face.box)) < 0.8


def test_another_tflite_runtime_is_used_if_it_is_the_one_installed(tmp_path, monkeypatch):
    write_atomically(tmp_path / "tflite_runtime/interpreter.py", b"from unittest.mock import Mock as Interpreter")
    monkeypatch.syspath_prepend(tmp_path)
    with patch.dict(sys.modules, {"ai_edge_litert": None}):
        assert open_interpreter(b"graph").model_content == b"graph"


def test_the_exported_detector_finds_what_ours_does(face, cli, refused):
    for kind in ("onnx", "tflite"):
        assert f"detector.refinement.{kind}" in cli("export", "detector", "--out", f"detector.{kind}").out
        assert "use its .eam" in refused("info", f"detector.{kind}")
    exec(example_with("faces_in_tile"), names := {})
    found = names["faces_in_tile"](face.image, 130 + 110j, 120)  # A box for each proposal, where we refine only one.
    boxes = np.array([(centre.real - size / 2, centre.imag - size / 2, size, size) for _, centre, size in found])
    (ours,) = edge_align.load("detector").detect(face.image)
    gaps = abs(boxes - ours.box).max(1)
    assert gaps.min() < 6 and gaps.max() < 15

    crop = cv2.resize(face.image, (96, 96)).astype(np.float32)
    names["proposal"].setInput(crop[None, None])
    head = np.load(io.BytesIO(zipfile.ZipFile("detector.decoder.zip").read("head.npy")))
    cells = TfliteGraph(Path("detector.tflite").read_bytes()).run(crop)[0][0] @ head[:-1] + head[-1]
    assert abs(cells.transpose(2, 0, 1) - names["proposal"].forward()[0]).mean() < 0.1


@pytest.mark.parametrize("left", [False, True])
def test_the_exported_eye_network_finds_our_iris(slim, face, cli, left):
    assert cli("export", "eyes", "--out", "eyes.onnx", "--precision", "int8" if left else "float").status == 0
    session = open_session(Path("eyes.onnx").read_bytes())
    points, side = slim.align(face.image, face.box) @ [1, 1j], session.get_inputs()[0].shape[-1]
    centres = points[[36, 39]].mean(), points[[42, 45]].mean()
    across, down = centres[1] - centres[0], points[51] - np.mean(centres)
    x_axis = 0.375 * max(abs(across), abs(down)) * np.exp(1j * np.angle(across - 1j * down))
    crop = crop_by_numpy(describe_image(face.image, None), centres[left], x_axis, side)[:, :: -1 if left else 1]
    found, in_view = session.run(None, {"view": crop[None, None].copy()})
    iris = centres[left] + x_axis * (found[0, 6] @ [-1 if left else 1, 1j])
    assert abs(iris - slim.measure(face.image, face.box, eyes=True).irises[int(left)] @ [1, 1j]) < 0.5
    assert in_view > 0.5 > session.run(None, {"view": np.zeros_like(crop)[None, None]})[1]


def test_an_export_is_as_confident_of_profiles_as_its_model(shared_data, exports, slim):
    faces = chosen_faces(FaceChoice([shared_data / "aflw/test"], 150), Tally())
    profiles = [face[:2] for face in faces if abs(slim.measure(*face[:2]).pose.yaw) > 70]
    own, exported = (
        np.mean([each.measure(*face).confidence > 0.5 for face in profiles])
        for each in (slim, edge_align.load(exports / "float.onnx"))
    )
    assert len(profiles) > 10 and exported >= own - 0.1


@pytest.mark.parametrize("kind", ["onnx", "tflite"])
def test_a_models_pipeline_is_exported_beside_it(slim, cli, kind):
    carried = {Tag.DETECTOR: open_file("detector").to_bytes(), Tag.EYES: open_file("eyes").to_bytes()}
    Path("my.eam").write_bytes(slim.file.changed(carried | {Tag.CARD: replace(slim.card, rotation=90).to_bytes()}))
    assert "90 degrees" in cli("export", "my.eam", "--out", f"my.{kind}").out
    for name in ("detector", "eyes"):
        assert "90 degrees" not in cli("export", name, "--out", f"{name}.{kind}").out
    for name in ("detector", "detector.refinement", "eyes"):
        assert Path(f"my.{name}.{kind}").read_bytes() == Path(f"{name}.{kind}").read_bytes()
    assert "FDDB" in Path(f"my.{kind}.NOTICE").read_text("utf-8")


def test_a_carried_network_from_an_export_is_left_out(slim, cli):
    Path("my.eam").write_bytes(slim.file.changed({Tag.DETECTOR: open_file("detector").deployed()}))
    report = cli("export", "my.eam", "--precision", "float", "--out", "my.onnx", "--json").json
    assert (report["left_out"], report["beside"]) == (["detector"], ["my.onnx.NOTICE"])


def test_an_earlier_models_detector_beside_an_export_is_named_and_kept(cli):
    Path("my.detector.onnx").write_bytes(b"earlier")
    said = cli("export", "dsn-nano", "--precision", "float", "--out", "my.onnx").out
    assert "my.detector.onnx is not from this model" in said and "my.eyes" not in said
    assert Path("my.detector.onnx").read_bytes() == b"earlier"
