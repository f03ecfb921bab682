import numpy as np
import pytest

from edge_align import EdgeAlignError
from edge_align.training.checkpoint import Checkpoint


def test_arrays_and_the_step_come_back(tmp_path):
    checkpoint = Checkpoint(tmp_path / "saved", "run", strict=True)
    assert checkpoint.load() == ({}, 0) and not checkpoint.due
    checkpoint.save({"weights": np.eye(2)}, 7)
    arrays, step = checkpoint.load()
    assert (arrays["weights"].tolist(), step) == ([[1, 0], [0, 1]], 7)


@pytest.mark.parametrize(
    ("run", "kept_bytes", "message"), [("other", None, "another run"), ("run", 30, "cannot be read")]
)
def test_an_unusable_file_is_ignored_unless_strict(tmp_path, run, kept_bytes, message):
    path = tmp_path / "saved"
    Checkpoint(path, "run").save({"weights": np.eye(2)}, 7)
    path.write_bytes(path.read_bytes()[:kept_bytes])
    assert Checkpoint(path, run).load() == ({}, 0)
    with pytest.raises(EdgeAlignError, match=message):
        Checkpoint(path, run, strict=True).load()
