import numpy as np
import pytest

from edge_align.data.schemes import IBUG_68, Scheme
from edge_align.evaluation.metrics import Score, face_errors, usual_errors


def test_both_normalisations_failures_and_auc():
    truth = np.zeros((2, 68, 2))
    truth[:, 36:42, 0], truth[:, 42:48, 0] = [0, 10, 10, 20, 10, 10], [80, 90, 90, 100, 90, 90]
    score = Score.of(face_errors(truth + np.array([[[0, 2]], [[4.2, 5.6]]]), truth, IBUG_68))
    assert score.error == pytest.approx({"inter-ocular": 4.5, "inter-pupil": 5.625, "box": 45})
    assert score.auc == pytest.approx({"inter-ocular": (6 + 1) / 16, "inter-pupil": 5.5 / 16, "box": 0})
    assert (score.failure_rate, score.failure_rule) == (50, "inter-pupil error over 8")


def test_other_schemes_use_the_shapes_diagonal():
    truth = np.array([[[0, 0], [30, 40]]])
    errors = face_errors(truth + np.array([1, 0]), truth, Scheme("custom-2"))
    assert errors == {"diagonal": pytest.approx([2]), "box": pytest.approx([100 / 1200**0.5])}


def test_errors_are_over_labelled_points_and_eye_errors_over_faces_that_have_the_eyes():
    truth = np.full((2, 68, 2), np.nan)
    truth[:, 36], truth[:, 8], truth[0, 45] = (0, 0), (100, 400), (50, 0)
    predicted = np.nan_to_num(truth + np.array([3, 4]), nan=999)
    score = Score.of(face_errors(predicted, truth, IBUG_68))
    assert (score.faces, score.measured) == (2, {"inter-ocular": 1, "inter-pupil": 0, "box": 2})
    assert (score.error, score.failure_rate) == ({"inter-ocular": 10, "inter-pupil": None, "box": 2.5}, None)
    assert [usual_errors(predicted[:count], truth[:count], IBUG_68)[0] for count in (1, 2)] == ["inter-ocular", "box"]
