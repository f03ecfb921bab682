import numpy as np
import pytest

import edge_align
from edge_align.data.faces import Tally
from edge_align.training.labelled_data import LabelledData


@pytest.fixture(scope="session")
def houses(draw_houses, tmp_path_factory):
    folder = tmp_path_factory.mktemp("houses")
    draw_houses(folder / "train", 200, 0), draw_houses(folder / "test", 20, 1)
    return folder


@pytest.fixture(scope="session")
def unseen_houses(houses):
    return LabelledData([houses / "test"], Tally()).examples


@pytest.fixture(scope="session")
def error_left(unseen_houses):
    """A model's error on unseen houses, as a share of the mean shape's. A model that has not learnt leaves 1."""
    truth = np.array([each.points for each in unseen_houses])

    def measure(path):
        model = edge_align.load(path)
        found = np.array([model.align(each.patch, each.box) for each in unseen_houses])
        return np.linalg.norm(found - truth, axis=2).mean() / np.linalg.norm(truth.mean(0) - truth, axis=2).mean()

    return measure
