from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from edge_align.adaptation.example_weights import weighted
from edge_align.adaptation.refitting.leaves import _missing_jitter
from edge_align.runtime.frames import box_around
from edge_align.training.examples import Example


def copies(chosen, faces):
    counts = Counter(map(id, chosen))
    return [counts[id(face)] for face in faces]


@pytest.fixture
def faces(face, ert):
    def make(offsets):
        points = ert.align(face.image, face.box)
        return [Example(face.image, np.array(face.box), points + offset) for offset in offsets]

    return make


def test_a_small_folder_is_not_drowned_by_a_large_one(faces):
    folders = [faces([0] * count) for count in (60, 30, 2, 0)]
    chosen = weighted(folders, [], None)
    assert [sum(copies(chosen, folder)) for folder in folders] == [240, 240, 24, 0]


def test_faces_that_the_student_gets_wrong_count_for_more_up_to_a_cap(faces, ert):
    folder = faces([1, 1, 1, 2, 100])
    *usual, worse, mislabelled = copies(weighted([folder], [], ert), folder)
    assert max(usual) < worse < mislabelled <= 5 * min(usual)


def test_a_few_new_faces_still_count_beside_much_base_data(faces):
    base, new = faces([0] * 100), faces([0] * 5)
    chosen = weighted([new], base, None)
    assert (set(copies(chosen, base)), sum(copies(chosen, new))) == ({4}, 60)


def test_exact_boxes_are_jittered_and_loose_ones_are_left(faces):
    (face,), random = faces([0]), np.random.default_rng(0)
    exact = np.array(box_around(face.points))
    loose = [replace(face, box=exact + exact[2] * random.normal(0, 0.12, 4)) for _ in range(50)]
    assert (_missing_jitter([replace(face, box=exact)] * 50) >= 0.05).all() and not _missing_jitter(loose).any()
