"""The built-in call against the general way, which it must never contradict."""

import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_align import Aligner, EdgeAlignError
from edge_align.runtime.pixels import FORMAT_TABLES

PIXELS = np.random.default_rng(0).integers(256, size=(60, 60, 6), dtype=np.uint8)
steps = st.sampled_from([1, 1, 1, -1, 2])
numbers = st.one_of(st.integers(1, 20), st.floats(1, 20), st.floats(), st.sampled_from([None, "1", 10**400]))
boxes = st.one_of(
    st.sampled_from([(2, 3, 20, 20), [2.5, 3, 9, 9], np.array([1, 1, 30, 30]), np.ones((4, 2)), None, "abcd"]),
    st.lists(numbers, min_size=3, max_size=5),
)


def outcome(align, *arguments):
    try:
        return align(*arguments).tobytes()
    except EdgeAlignError as error:
        return str(error)


@settings(max_examples=1000)
@given(
    st.tuples(st.integers(0, 60), st.integers(0, 60), st.integers(0, 6)),
    st.tuples(steps, steps, steps),
    st.sampled_from([*FORMAT_TABLES, None, None, "Gray", "hsv", 3]),
    boxes,
)
def test_any_array_and_box_fare_as_they_do_the_general_way(ert, size, step, pixel_format, box):
    rows, columns, channels = size
    whole = PIXELS[..., :channels].copy()[..., :: step[2]] if channels else PIXELS[..., 0].copy()
    arguments = whole[:rows, :columns][:: step[0], :: step[1]], box, pixel_format
    assert outcome(ert.align, *arguments) == outcome(Aligner.align, ert, *arguments)


@pytest.mark.parametrize(
    ("name", "channels"), [(None, 1), (None, 3), (None, 4), ("nv21", 1), ("uyvy", 2), ("rgb", 3), ("rgba", 4)]
)
def test_padded_frames_take_the_built_in_and_it_keeps_no_reference(ert, monkeypatch, name, channels):
    image, box = PIXELS[..., :channels].copy()[:, :50], [2.5, 3.5, 30.5, 30.5]
    expected = Aligner.align(ert, image, box, name)
    monkeypatch.delattr(Aligner, "align")
    before = [sys.getrefcount(each) for each in (image, box, *box)]
    np.testing.assert_array_equal(ert.align(image, box, name), expected)
    assert [sys.getrefcount(each) for each in (image, box, *box)] == before
