"""The bundled models against the figures in the docs, which are read from there so that neither side can drift."""

import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import edge_align
from edge_align.adaptation.instructions import estimate_instructions
from edge_align.adaptation.labelling import label_folder
from edge_align.adaptation.teacher import find_teacher
from edge_align.benchmarks.faces import labelled
from edge_align.benchmarks.pipeline import given_errors
from edge_align.benchmarks.published import errors_at_roll
from edge_align.benchmarks.subjects import STUDENTS
from edge_align.converters.graph_export import export_graph
from edge_align.evaluation.evaluating import evaluate_model
from edge_align.runtime.loading import BUNDLED, bundled_names, open_file

ROOT, TOLERANCE = Path(__file__).parents[1], 0.02
FOLDERS = {
    "common": ["300w/common"],
    "challenging": ["300w/challenging"],
    "300W full": ["300w/common", "300w/challenging"],
    "shadow": ["domains/shadow/test"],
    "steep pitch": ["domains/pitch/test-steep"],
    "lowlight": ["domains/lowlight/test"],
}
SLOW_MODELS = "dan", "dsn-cascade"
LANDMARK_MODELS = [name for name in bundled_names() if name not in ("detector", "eyes")]


@cache
def documented(page, column):
    """That column, by model, of the page's first table that has it."""
    for table in re.findall(r"(?m)(?:^\|.*\n)+", (ROOT / page).read_text()):
        heading, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines())
        if column in heading:
            return {name[1]: float(row[heading.index(column)]) for row in rows if (name := re.match("`(.+?)`", row[0]))}
    pytest.fail(f"{page} has no table with the column {column}")


@cache
def errors_in(model, folder):
    return given_errors(edge_align.load(model), labelled(folder))


def error(model, data, column="300W full"):
    return np.concatenate([errors_in(model, data / folder) for folder in FOLDERS[column]]).mean()


def test_sizes(ert, slim):
    assert len(open_file("lbf").deployed()) <= 1.5e6
    assert len(ert.file.deployed()) <= 3e6 and len(slim.file.deployed()) <= 0.6e6
    assert len(open_file("detector").deployed()) < 0.3e6 and len(open_file("dsn-nano").deployed()) <= 0.25e6
    assert max(ert.workspace_size, slim.workspace_size) < 64_000
    limits = {
        "ert": 4,
        "lbf": 2.5,
        "dsn-slim": 1.5,
        "dsn-trees": 3,
        "dsn-medium": 4,
        "dan": 11,
        "detector": 1,
        "dsn-nano": 0.5,
        "dsn": 1,
        "dsn-stn": 1.5,
        "dsn-cascade": 3.5,
    }
    for name, megabytes in limits.items():
        assert open_file(name).size <= megabytes * 1e6 and "non-commercial" in open_file(name).card.terms[0]
    assert sum(path.stat().st_size for path in BUNDLED.glob("*.eam")) <= 29.5e6


@pytest.mark.parametrize(
    ("model", "column"),
    [
        pytest.param(model, column, marks=[pytest.mark.slow] * (model in SLOW_MODELS))
        for model in LANDMARK_MODELS
        for column in FOLDERS
    ],
)
def test_each_error_is_as_documented(shared_data, model, column):
    stated = documented("docs/performance.md", column)[model]
    assert error(model, shared_data, column) == pytest.approx(stated, rel=TOLERANCE)


@pytest.mark.parametrize("model", LANDMARK_MODELS)
def test_each_size_is_as_documented(model):
    stated = documented("docs/performance.md", "Deployed MB")[model]
    assert len(open_file(model).deployed()) / 1e6 == pytest.approx(stated, rel=TOLERANCE)


def test_the_detector_is_as_documented(shared_data, cli):
    paragraphs = (ROOT / "docs/performance.md").read_text().split("\n\n")
    stated = next(each for each in paragraphs if "evaluate detector" in each)
    recall, false_positives = (float(re.search(each, stated)[1]) for each in (r"([\d.]+)%", r"([\d.]+)\s+false"))
    (score,) = cli("evaluate", "detector", shared_data / "frames/test", "--json").json["sets"].values()
    assert score["faces"] == 832
    assert (score["recall"], score["false_finds"]) == pytest.approx((recall, false_positives), rel=TOLERANCE)


def test_the_readme_repeats_the_documented_errors():
    repeated = documented("README.md", "Error on 300W full")
    assert repeated and repeated.items() <= documented("docs/performance.md", "300W full").items()


def test_evaluate_measures_what_these_tests_do(shared_data, slim):
    (score,) = evaluate_model(slim, [shared_data / "300w/challenging"]).sets.values()
    assert score.error["inter-ocular"] == pytest.approx(error("dsn-slim", shared_data, "challenging"))


@pytest.mark.parametrize(
    ("model", "published"),
    [("dsn", 4.26), ("dsn-stn", 4.01), pytest.param("dsn-cascade", 3.58, marks=pytest.mark.slow)],
)
def test_a_published_network_reaches_its_published_error(shared_data, model, published):
    assert error(model, shared_data) <= published


def test_the_transformer_removes_a_roll_of_90_degrees(shared_data):
    aligner, faces = edge_align.load("dsn-stn"), labelled(shared_data / "300w/common")[::10]
    assert errors_at_roll(aligner, faces, 90).mean() < 1.35 * errors_at_roll(aligner, faces, 0).mean()


def test_the_most_accurate_student_reaches_the_published_cascade(shared_data):
    assert error("dsn-medium", shared_data) <= 3.58


@pytest.mark.slow
def test_the_teacher_is_the_most_accurate(shared_data):
    assert error("dan", shared_data) <= min(3.59, error("dsn-medium", shared_data))


@pytest.mark.parametrize("model", ["dsn-nano", "dsn-slim", pytest.param("dsn-medium", marks=pytest.mark.slow)])
def test_int8_costs_little_on_each_back_end(shared_data, tmp_path, model):
    for name in ("float.onnx", "int8.onnx", "int8.tflite"):
        export_graph(model, name.partition(".")[2], tmp_path / name, int8=name.startswith("int8"))
    for quantised in (model, tmp_path / "int8.onnx", tmp_path / "int8.tflite"):
        assert error(quantised, shared_data) <= error(tmp_path / "float.onnx", shared_data) + 0.05


@pytest.fixture(scope="module")
def shadow_labels(shared_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shadow")
    label_folder(shared_data / "domains/shadow/unlabelled", folder, find_teacher("dan"))
    return folder


@pytest.mark.slow
@pytest.mark.parametrize(
    ("student", "whole", "share_of_gap"),
    [
        ("ert", None, 0.85),
        ("lbf", None, 0.85),
        ("dsn-trees", False, 0.5),
        ("dsn-slim", False, 0.3),
        ("dsn-slim", None, 0.5),
    ],
)
def test_adapting_to_shadow_gains_and_does_not_forget(
    shared_data, shadow_labels, tmp_path, student, whole, share_of_gap
):
    adapted = tmp_path / "shadow.eam"
    edge_align.distill(shadow_labels, student, out=adapted, whole_network=whole)
    before, after, teacher = (error(model, shared_data, "shadow") for model in (student, adapted, "dan"))
    assert before - after >= share_of_gap * (before - teacher)
    assert error(adapted, shared_data, "common") <= 1.03 * error(student, shared_data, "common")
    assert error(adapted, shared_data) <= 1.045 * error(student, shared_data)


@pytest.mark.parametrize("model", STUDENTS)
def test_the_estimate_of_instructions_is_near_the_documented_count(model):
    table = (ROOT / "docs/performance.md").read_text().partition("| Model | `cortex-a9` |")[2]
    number, millions = re.search(rf"\| `{model}` \| ([\d.,]+)( M)?", table).groups()
    counted = float(number.replace(",", "")) * (1e6 if millions else 1)
    assert estimate_instructions(open_file(model)) == pytest.approx(counted, rel=0.06)
