"""The accuracy that the docs state, on the face data."""

from functools import cache

import pytest

import edge_align
from edge_align.adaptation.labelling import label_folder
from edge_align.adaptation.teacher import find_teacher
from edge_align.converters.graph_export import export_graph
from edge_align.evaluation.evaluating import evaluate_model
from edge_align.runtime.loading import BUNDLED, open_file


@cache
def error(model, folder):
    (score,) = evaluate_model(edge_align.load(model), [folder]).sets.values()
    return score.error["inter-ocular"]


def full_error(model, data):
    return (554 * error(model, data / "300w/common") + 135 * error(model, data / "300w/challenging")) / 689


def test_sizes(ert, slim):
    assert len(open_file("lbf").deployed()) <= 1.5e6
    assert len(ert.file.deployed()) <= 3e6 and len(slim.file.deployed()) <= 0.5e6
    assert len(open_file("detector").deployed()) < 0.3e6
    assert max(ert.workspace_size, slim.workspace_size) < 64_000
    limits = {"ert": 4, "lbf": 2.5, "dsn-slim": 1.5, "dsn-trees": 3, "dsn-medium": 4, "dan": 11, "detector": 1}
    for name, megabytes in limits.items():
        assert open_file(name).size <= megabytes * 1e6 and "non-commercial" in open_file(name).card.terms[0]
    assert sum(path.stat().st_size for path in BUNDLED.glob("*.eam")) <= 24e6


@pytest.mark.parametrize(
    ("model", "common", "challenging"),
    [("ert", 3.8, 9.5), ("lbf", 4, 10.5), ("dsn-trees", 3.25, 6.1), ("dsn-slim", 3.66, 6.74), ("dsn-medium", 3.3, 5.9)],
)
def test_the_students_errors(shared_data, model, common, challenging):
    assert error(model, shared_data / "300w/common") <= common
    assert error(model, shared_data / "300w/challenging") <= challenging


def test_the_most_accurate_student_reaches_the_published_cascade(shared_data):
    assert full_error("dsn-medium", shared_data) <= 3.58


def test_the_teacher_is_the_most_accurate(shared_data):
    assert full_error("dan", shared_data) <= min(3.59, full_error("dsn-medium", shared_data))


@pytest.mark.parametrize("model", ["dsn-slim", "dsn-medium"])
def test_int8_costs_little_on_each_back_end(shared_data, tmp_path, model):
    for name in ("float.onnx", "int8.onnx", "int8.tflite"):
        export_graph(model, name.partition(".")[2], tmp_path / name, int8=name.startswith("int8"))
    for quantised in (model, tmp_path / "int8.onnx", tmp_path / "int8.tflite"):
        assert full_error(quantised, shared_data) <= full_error(tmp_path / "float.onnx", shared_data) + 0.05


@pytest.fixture(scope="module")
def shadow_labels(shared_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shadow")
    label_folder(shared_data / "domains/shadow/unlabelled", folder, find_teacher("dan"))
    return folder


@pytest.mark.parametrize(
    ("student", "whole", "share_of_gap"),
    [
        ("ert", False, 0.85),
        ("lbf", False, 0.85),
        ("dsn-trees", False, 0.5),
        ("dsn-slim", False, 0.3),
        ("dsn-slim", True, 0.5),
    ],
)
def test_adapting_to_shadow_gains_and_does_not_forget(
    shared_data, shadow_labels, tmp_path, student, whole, share_of_gap
):
    adapted, shadow = tmp_path / "shadow.eam", shared_data / "domains/shadow/test"
    edge_align.distill(shadow_labels, student, out=adapted, whole_network=whole)
    assert error(student, shadow) - error(adapted, shadow) >= share_of_gap * (
        error(student, shadow) - error("dan", shadow)
    )
    assert error(adapted, shared_data / "300w/common") <= 1.03 * error(student, shared_data / "300w/common")
    assert full_error(adapted, shared_data) <= 1.045 * full_error(student, shared_data)
