import numpy as np
import pytest

from edge_align.data.schemes import IBUG_68, Scheme
from edge_align.evaluation.metrics import Score, face_errors


def test_both_normalisations_failures_and_auc():
    truth = np.zeros((2, 68, 2))
    truth[:, 36:42, 0], truth[:, 42:48, 0] = [0, 10, 10, 20, 10, 10], [80, 90, 90, 100, 90, 90]
    score = Score.of(face_errors(truth + np.array([[[0, 2]], [[4.2, 5.6]]]), truth, IBUG_68))
    assert score.error == pytest.approx({"inter-ocular": 4.5, "inter-pupil": 5.625})
    assert score.auc == pytest.approx({"inter-ocular": (6 + 1) / 16, "inter-pupil": 5.5 / 16})
    assert (score.failure_rate, score.failure_rule) == (50, "inter-pupil error over 8")


def test_other_schemes_use_the_shapes_diagonal():
    truth = np.array([[[0, 0], [30, 40]]])
    assert face_errors(truth + np.array([1, 0]), truth, Scheme("custom-2")) == {"diagonal": pytest.approx([2])}
