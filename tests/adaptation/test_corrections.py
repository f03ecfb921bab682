import numpy as np
import pytest

from edge_align.adaptation.comparison import change_interval
from edge_align.adaptation.corrections import systematic_offsets
from edge_align.adaptation.upright import Upright
from edge_align.data.video.frame import upright


def test_only_what_most_corrections_share_is_systematic():
    random = np.random.default_rng(0)
    gaps = random.normal(0, 0.02, (20, 5)) + 1j * random.normal(0, 0.02, (20, 5))
    gaps[:, 1] += 0.1j  # Another convention.
    gaps[:3, 2] += 2  # Three faces that the teacher had lost.
    gaps[:, 3:], gaps[5:, 3], gaps[2:, 4] = 0.1, np.nan, np.nan  # Labelled on five faces, and on two.
    np.testing.assert_allclose(systematic_offsets(gaps), [0, 0.1j, 0, 0.1, 0], atol=0.015)
    assert systematic_offsets(gaps)[[0, 2, 4]].tolist() == [0, 0, 0]


def test_the_interval_covers_the_true_change():
    random, covered = np.random.default_rng(0), 0
    for _ in range(30):
        before = random.gamma(4, 1, 60)
        low, high = change_interval(before, 0.8 * before * random.gamma(20, 1 / 20, 60))
        covered += low < -20 < high and high - low < 20
    assert covered >= 25 and change_interval(before[:7], before[:7]) is None


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_points_and_boxes_follow_their_pixels(rotation):
    image = np.zeros((30, 50), np.uint8)
    image[4:10, 20:41] = 1
    view, (rows, columns) = Upright(rotation, image.shape), upright(image, rotation).nonzero()
    box = view.box(np.array([20.0, 4, 20, 5]))
    np.testing.assert_allclose(box, [columns.min(), rows.min(), np.ptp(columns), np.ptp(rows)], atol=1e-5)
    np.testing.assert_allclose(view.back(view.points(np.array([[3.0, 7]]))), [[3, 7]], atol=1e-5)
