import numpy as np
import pytest

from edge_align.benchmarks import published
from edge_align.benchmarks.faces import Sample
from edge_align.benchmarks.published import errors_at_roll, make_splits
from edge_align.data.pictures import find_pictures


def test_the_validation_faces_share_no_photographer_with_the_training_faces(shared_data, tmp_path):
    make_splits(shared_data, tmp_path / "data")
    train, validation = (find_pictures(tmp_path / "data" / part).pictures for part in ("300w-train", "validation"))
    assert len(train) + len(validation) == 2012 and 100 < len(validation) < 250
    assert all(each.rows and each.pts_files for each in train + validation)
    albums = [{each.name.split("_")[1] for each in part if "lfpw" not in each.name} for part in (train, validation)]
    assert not albums[0] & albums[1]


def test_legs_double_until_they_stop_gaining_and_the_best_is_kept_across_a_stop(monkeypatch, tmp_path):
    errors, efforts = iter([5.0, 4.5, None, 4.2, 4.3]), []

    def leg(kind, effort, out):
        efforts.append(effort)
        (out / f"{kind}.eam").write_text(str(effort))
        return next(errors) or pytest.fail("stopped")

    monkeypatch.setattr(published, "FIRST_EFFORTS", {"dsn": 1})
    monkeypatch.setattr(published, "_train_leg", leg)
    (tmp_path / "data").mkdir()
    with pytest.raises(pytest.fail.Exception):
        published.train(tmp_path, tmp_path)
    published.train(tmp_path, tmp_path)
    assert efforts == [1, 2, 4, 4, 8] and (tmp_path / "best/dsn.eam").read_text() == "4"


def test_predictions_on_a_rolled_picture_are_rolled_back(slim, face):
    faces = [Sample(face.image, np.array(face.box), slim.align(face.image, face.box))] * 2
    upright, leaning, sideways = (errors_at_roll(slim, faces, degrees) for degrees in (0, 15, 90))
    assert upright.max() < 1e-3 and leaning.max() < 3 and sideways.min() > 20
