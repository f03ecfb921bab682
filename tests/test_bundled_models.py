"""The accuracy that the docs state, on the face data."""

import pytest

import edge_align
from edge_align.evaluation.evaluating import evaluate_model
from edge_align.runtime.loading import BUNDLED


def error(aligner, folder):
    (score,) = evaluate_model(aligner, [folder]).sets.values()
    return score.error["inter-ocular"]


def test_sizes(ert, dan):
    assert len(ert.file.deployed()) <= 3e6 and ert.file.size <= 4e6 and ert.workspace_size < 64_000
    assert dan.file.size <= 10.5e6
    assert sum(path.stat().st_size for path in BUNDLED.glob("*.eam")) <= 24e6


def test_the_students_error(ert, shared_data):
    assert error(ert, shared_data / "300w/common") <= 3.8
    assert error(ert, shared_data / "300w/challenging") <= 9.5


def test_the_teacher_keeps_the_accuracy_of_its_float_weights(dan, shared_data):
    assert error(dan, shared_data / "300w/common") == pytest.approx(3.21, abs=0.05)


def test_adapting_to_shadow_gains_and_does_not_forget(ert, dan, shared_data, tmp_path):
    edge_align.distill(shared_data / "domains/shadow/unlabelled", "ert", out=tmp_path / "shadow.eam")
    adapted, shadow = edge_align.load(tmp_path / "shadow.eam"), shared_data / "domains/shadow/test"
    assert error(adapted, shadow) <= max(0.55 * error(ert, shadow), 1.25 * error(dan, shadow))
    for name, allowed in (("common", 1.03), ("challenging", 1.05)):
        assert error(adapted, shared_data / "300w" / name) <= allowed * error(ert, shared_data / "300w" / name)
