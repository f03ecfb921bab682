import numpy as np
import pytest

from edge_align.adaptation.label_cache import label_cache


def test_a_stopped_run_keeps_its_answers_for_the_same_model_alone(face, slim, ert, monkeypatch, tmp_path):
    with pytest.raises(KeyboardInterrupt), label_cache(slim, tmp_path / "cache") as cached:
        points = cached.align(face.image, face.box)
        raise KeyboardInterrupt
    monkeypatch.setattr(type(slim), "align", lambda *_: np.zeros((68, 2), np.float32))
    with label_cache(slim, tmp_path / "cache") as cached:
        assert np.array_equal(cached.align(face.image, face.box), points)
        assert not cached.align(255 - face.image, face.box).any()
    with label_cache(ert, tmp_path / "cache") as cached:
        assert not cached.align(face.image, face.box).any()
