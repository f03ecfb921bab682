"""The commands and `find_faces` share one search."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import edge_align
from edge_align import find_faces
from edge_align.data.images import read_image, write_image
from edge_align.data.journal import Journal
from edge_align.runtime.detector import Detection
from edge_align.runtime.finding import search
from edge_align.runtime.pixels import describe_image
from edge_align.runtime.settings import Settings

LARGE, SMALL, OTHER_SMALL = (200 + 240j, 150, 0), (480 + 200j, 30, 0), (100 + 100j, 32, 5)


def assert_align_agrees(cli, path):
    """Returns how many faces both found."""
    ours, theirs = find_faces(read_image(path)), cli("align", path, "--eyes", "eyes", "--json").json["faces"]
    assert len(ours) == len(theirs)
    for face, printed in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(printed["box"], face.box, atol=1e-3)
        np.testing.assert_allclose(printed["points"], face.points, atol=1e-3)
    return len(ours)


@pytest.mark.parametrize(
    ("faces", "in_one_search", "in_all"), [([SMALL], 0, 1), ([SMALL, OTHER_SMALL], 0, 2), ([LARGE], 1, 1), ([], 0, 0)]
)
def test_align_and_the_api_find_the_same_faces(stage, cli, tmp_path, faces, in_one_search, in_all):
    write_image(tmp_path / "a.png", stage(*faces))
    assert len(edge_align.load("detector").detect(stage(*faces))) == in_one_search
    assert assert_align_agrees(cli, tmp_path / "a.png") == in_all


def test_they_agree_on_real_faces_that_one_search_misses(shared_data, cli, tmp_path):
    detector, paths = edge_align.load("detector"), sorted(shared_data.glob("aflw/train/*.jpg"))[:600]
    missed = [Path(shutil.copy(path, tmp_path)) for path in paths if not detector.detect(read_image(path))]
    assert sum(assert_align_agrees(cli, path) for path in missed) > 0


def test_label_starts_from_the_same_boxes(stage, cli, tmp_path):
    write_image(tmp_path / "in/a.png", frame := stage(SMALL, OTHER_SMALL))
    cli("label", "in", "--out", "labels", "--teacher", "dsn-slim")
    labelled = Journal.read(tmp_path / "labels").done["a.png"].faces
    assert [tuple(face.box) for face in labelled] == [face.box for face in find_faces(frame)]


def test_a_named_smallest_face_is_kept_to(stage, cli, tmp_path):
    write_image(tmp_path / "a.png", stage(SMALL))
    assert find_faces(stage(SMALL), smallest_face=60) == []
    assert cli("align", "a.png", "--smallest-face", "60", "--json").json["faces"] == []


@pytest.mark.parametrize(
    ("logit", "accept_weak", "searches", "found"), [(1, True, 1, 2), (-1, False, 2, 0), (-1, True, 3, 1)]
)
def test_further_searches_run_only_while_nothing_is_found(logit, accept_weak, searches, found):
    asked, faces = [], [Detection((0, 0, 9, 9), 0.2), Detection((9, 9, 8, 8), 0.3)]

    class Counting:
        def detect_in(self, image, settings):
            asked.append(settings)
            return faces if logit > settings.strictness else []

    image, settings = describe_image(np.zeros((99, 99), np.uint8), None), Settings(rotation=90, region=(1, 2, 50, 50))
    assert search(Counting(), image, settings, accept_weak) == faces[2 - found :]
    assert [(each.rotation, each.region) for each in asked] == [(90, (1, 2, 50, 50))] * searches
