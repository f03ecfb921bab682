from hypothesis import given
from hypothesis import strategies as st

from edge_align.adaptation.validation import validation_names


@given(st.lists(st.integers(8, 60), min_size=2, max_size=12), st.sampled_from(["", "night/"]))
def test_whole_subfolders_form_the_validation_set(sizes, prefix):
    names = [f"{prefix}{person}/{frame}.jpg" for person, size in enumerate(sizes) for frame in range(size)]
    chosen = validation_names(names)
    sides = [{name.rpartition("/")[0] for name in side} for side in (chosen, set(names) - chosen)]
    assert all(sides) and not sides[0] & sides[1]
    assert len(chosen) <= len(names) / 2


def test_a_stray_picture_is_never_the_whole_validation_set():
    names = ["stray.jpg", *(f"{person}/{frame}.jpg" for person in "abc" for frame in range(200))]
    assert len(validation_names(names)) >= 200
    assert len(validation_names(names[:201])) == 30


def test_one_folder_validates_on_its_last_frames():
    names = [f"{frame}.jpg" for frame in range(100)]
    assert validation_names(names) == set(names[85:])
    assert validation_names(names[:40]) == set(names[32:40])  # It takes 8 faces to claim a gain.
