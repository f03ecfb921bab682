from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_align.adaptation.comparison import change_interval
from edge_align.adaptation.corrections import mends_extremes, read_offsets, systematic_offsets
from edge_align.adaptation.upright import Upright
from edge_align.data.video.frame import upright
from edge_align.errors import EdgeAlignError
from edge_align.kernels.layout import Tag
from edge_align.runtime.frames import as_complex
from edge_align.runtime.model_file import ModelFile


def test_only_what_most_corrections_share_is_systematic():
    random = np.random.default_rng(0)
    gaps = random.normal(0, 0.02, (20, 5)) + 1j * random.normal(0, 0.02, (20, 5))
    gaps[:, 1] += 0.1j  # Another convention.
    gaps[:3, 2] += 2  # Three faces that the teacher had lost.
    gaps[:, 3:], gaps[8:, 3], gaps[7:, 4] = 0.1, np.nan, np.nan  # Labelled on eight faces, and on seven.
    np.testing.assert_allclose(systematic_offsets(gaps), [0, 0.1j, 0, 0.1, 0], atol=0.015)
    assert systematic_offsets(gaps)[[0, 2, 4]].tolist() == [0, 0, 0]


@pytest.mark.parametrize("labels", [8, 20])
def test_a_shaky_hand_is_seldom_taken_for_a_correction(labels):
    gaps = as_complex(np.random.default_rng(0).normal(0, 0.05, (labels, 2000, 2)))
    assert (systematic_offsets(gaps) != 0).mean() < 0.025


def test_mended_yawns_are_told_from_another_convention(slim, face):
    random, points = np.random.default_rng(0), slim.align(face.image, face.box)
    shapes, lower_lip = points + random.normal(0, 1, (100, 68, 2)), np.isin(range(68), range(55, 60))
    offsets, mean = 0.1j * lower_lip, as_complex(points)
    assert not mends_extremes(offsets, shapes[:8], shapes[8:], mean)
    shapes[:8, lower_lip, 1] += 3
    assert mends_extremes(offsets, shapes[:8], shapes[8:], mean)


@given(st.binary(min_size=1, max_size=600) | st.binary(min_size=544, max_size=544))
def test_stored_offsets_are_sound_or_refused(slim, content):
    file = ModelFile(slim.file.deployed({Tag.OFFSETS: content}), slim.library)
    with suppress(EdgeAlignError):
        assert (offsets := read_offsets(file)).shape == (68,) and abs(offsets).max() < 150
    assert file.deployed() == slim.file.deployed()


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
