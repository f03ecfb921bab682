import io
import zipfile
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from edge_align import EdgeAlignError
from edge_align.converters.complete_faces import link_complete_faces
from edge_align.converters.npz_labels import link_labelled_folder
from edge_align.data import npz
from edge_align.data.annotations.coco import write_coco
from edge_align.data.annotations.records import Page
from edge_align.data.boxes import format_boxes
from edge_align.data.faces import OpenPicture
from edge_align.data.heads import MarkedFaces
from edge_align.data.images import write_image
from edge_align.data.pictures import find_pictures
from edge_align.data.pts import format_pts, parse_marked_pts
from edge_align.data.schemes import IBUG_68, recognise_scheme
from edge_align.evaluation.drawing import GREEN, draw_points

NAN = np.nan
MARKED = "{\n1.5 2.5 occluded\n11 21\nnan nan\nnan nan occluded\n5 6 unknown\n}\n"
TRIANGLE = np.array([[[10.0, 10], [50, 10], [30, 60]]])
PROFILE = [*range(9), *range(17, 22), *range(27, 34), *range(36, 42), *range(48, 52), *range(57, 63), 66, 67]


def only(points, kept):
    return np.where(np.isin(np.arange(len(points)), kept)[:, None], points, NAN)


def labels_in(folder):
    return OpenPicture(find_pictures(folder).pictures[0]).labels


@pytest.fixture
def points(ert, face, tmp_path):
    """The points of the face in `a.png`."""
    write_image(tmp_path / "a.png", face.image)
    return ert.align(face.image, face.box)


@given(arrays(bool, 9), st.none() | arrays(np.float32, 9, elements=st.sampled_from([0, 1, NAN])))
def test_missing_points_and_visibility_survive_writing_and_reading(missing, visibility):
    points = np.arange(18.0).reshape(9, 2)
    points[2:][missing[2:]] = NAN
    np.testing.assert_equal(parse_marked_pts(format_pts(points, visibility), "x"), (points, visibility))


@pytest.mark.parametrize(
    "text",
    [
        MARKED,
        MARKED.upper().replace("\n", " \r\n"),
        MARKED.strip("{}\n"),
        MARKED.replace(".", ","),
        *(MARKED.replace(" ", separator) for separator in ("\t", ",", ", ", ";")),
    ],
)
def test_marks_as_people_type_them(text):
    points = [[0.5, 1.5], [10, 20], [NAN, NAN], [NAN, NAN], [4, 5]]
    np.testing.assert_equal(parse_marked_pts(text, "x"), (np.array(points), np.array([0, 1, NAN, 0, NAN])))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (MARKED.replace("11 21", "11 21 0"), "line 3.*occluded"),
        (MARKED.replace("11 21", "11 21 invisible"), "line 3"),
        ("nan nan\n1 2\nnan nan", "fewer than 2 points"),
    ],
)
def test_bad_marks_are_not_guessed_at(text, cause):
    with pytest.raises(EdgeAlignError, match=cause):
        parse_marked_pts(text, "x")


@given(st.integers(0, len(MARKED)), st.integers(0, 5), st.text(max_size=6))
def test_edited_marks_are_read_or_refused(at, removed, inserted):
    with suppress(EdgeAlignError):
        points, visibility = parse_marked_pts(MARKED[:at] + inserted + MARKED[at + removed :], "x")
        assert (np.isfinite(points).all(1) | np.isnan(points).all(1)).all()
        assert visibility is None or len(visibility) == len(points)


def test_an_npz_gives_points_visibility_and_pose(points, tmp_path):
    points, hidden = only(points, PROFILE), np.arange(68) == 30
    stored = np.column_stack([points, np.ones(68)])[None].astype(np.float16)
    np.savez(tmp_path / "labels.npz", image=["a.png"], points=stored, hidden=[hidden], pose=[[70, 5, -2]])
    (label,) = labels_in(tmp_path)
    np.testing.assert_allclose(label.points, points, atol=0.13)
    assert np.flatnonzero(label.visibility).tolist() == [index for index in PROFILE if index != 30]
    assert label.pose == (70, 5, -2) and label.box is not None and not find_pictures(tmp_path).problems


def test_a_pts_replaces_its_own_faces_row_and_no_other(points, tmp_path):
    np.savez(tmp_path / "all.npz", image=[b"a.png", b"a.png", b"gone.png"], points=[points, points / 4, points])
    (tmp_path / "a.pts").write_text(format_pts(points + 1))
    link_labelled_folder(tmp_path / "all.npz", tmp_path, tmp_path / "../linked")
    corrected, other = labels_in(tmp_path / "../linked")
    np.testing.assert_allclose([corrected.points, other.points], [points + 1, points / 4], atol=1e-3)
    assert other.visibility is None and other.pose is None
    assert "row 2: 'gone.png' is not among" in find_pictures(tmp_path / "../linked").problems[0]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"image": None}, "no array `image`"),
        ({"image": np.array(["a.png"], object)}, "cannot be read.*pickle"),
        ({"image": ["a.png", "b.png"]}, r"`image` must hold strings of shape \(1,\)"),
        ({"points": TRIANGLE[0]}, "`points` must"),
        ({"points": TRIANGLE.astype(str)}, "`points` must"),
        ({"points": np.zeros((1, 1 << 17, 2))}, "limit of 1 MB"),
        ({"hidden": [[0, 1, 2]]}, "`hidden` must"),
        ({"pose": [[1, 2]]}, "`pose` must"),
    ],
)
def test_a_bad_npz_is_named_and_leaves_the_pictures_readable(points, monkeypatch, tmp_path, change, cause):
    monkeypatch.setattr(npz, "MAX_NPZ_MEGABYTES", 1)
    stored = {"image": ["a.png"], "points": TRIANGLE} | change
    np.savez_compressed(tmp_path / "labels.npz", **{name: each for name, each in stored.items() if each is not None})
    with pytest.raises(EdgeAlignError, match=rf"labels\.npz.*{cause}"):
        npz.read_npz(tmp_path / "labels.npz")
    assert labels_in(tmp_path) == [] and len(find_pictures(tmp_path).problems) == 1


@given(st.integers(0, 170), st.binary(min_size=1, max_size=4))
def test_a_damaged_array_is_read_or_refused(tmp_path_factory, at, junk):
    path, array = tmp_path_factory.getbasetemp() / "damaged.npz", io.BytesIO()
    np.savez(path, image=["a.png"])
    np.save(array, TRIANGLE)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("points.npy", array.getvalue()[:at] + junk + array.getvalue()[at + len(junk) :])
    with suppress(EdgeAlignError):
        assert not any(np.isinf(row.points()).any() for row in npz.read_npz(path))


def test_a_label_of_few_points_takes_the_box_that_it_lies_in(points, face, tmp_path):
    (tmp_path / "a.pts").write_text(format_pts(only(points, range(36, 48))))
    np.testing.assert_allclose([label.box for label in labels_in(tmp_path)], [face.box], atol=20)
    with pytest.raises(EdgeAlignError, match="too few points"):  # A detector is not scored against itself.
        MarkedFaces(data := find_pictures(tmp_path)).boxes(OpenPicture(data.pictures[0]))
    (tmp_path / "a.pts").write_text(format_pts(only(points, range(36, 48)) / 10))
    with pytest.raises(EdgeAlignError, match=r"a\.pts has too few points to place a box.*boxes\.csv"):
        labels_in(tmp_path)
    (tmp_path / "a.pts").write_text(format_pts(only(points, range(36, 48))))
    (tmp_path / "boxes.csv").write_text(f"image,x,y,w,h\na.png,0,0,30,30\na.png,{','.join(map(str, face.box))}")
    np.savez(tmp_path / "labels.npz", image=["a.png"], points=[points])  # The same face, so the `.pts` replaces it.
    data = find_pictures(tmp_path)
    np.testing.assert_allclose([label.box for label in labels_in(tmp_path)], [face.box])
    np.testing.assert_allclose(MarkedFaces(data).boxes(OpenPicture(data.pictures[0])), [face.box])


def test_an_npz_tells_an_unlabelled_point_from_one_that_has_turned_away(points, face, tmp_path):
    hidden = np.r_[np.nan, 0, 1, np.zeros(65)]
    np.savez(tmp_path / "labels.npz", image=["a.png"], points=[only(points, range(2, 68))], hidden=[hidden])
    np.testing.assert_array_equal(labels_in(tmp_path)[0].visibility[:4], [np.nan, 0, 0, 1])


def test_a_coco_box_that_only_bounds_a_few_points_is_not_the_faces(points, face, tmp_path):
    brows = only(points, range(17, 27))
    bounds = np.r_[np.nanmin(brows, 0), np.ptp(brows[17:27], axis=0)]
    for box, expected, tolerance in ((bounds, face.box, 20), (np.add(face.box, 9), np.add(face.box, 9), 0.01)):
        page = Page("a.png", face.image.shape[::-1], [(box, np.c_[brows, np.ones(68)])])
        (tmp_path / "coco.json").write_bytes(write_coco([page], 68))
        np.testing.assert_allclose([label.box for label in labels_in(tmp_path)], [expected], atol=tolerance)


def test_the_scheme_is_recognised_from_partial_labels(points):
    partial = only(points, [*PROFILE, *range(42, 48)])[None]
    assert recognise_scheme(partial) == IBUG_68
    assert recognise_scheme(partial[:, np.random.default_rng(0).permutation(68)]).mirror is None
    assert recognise_scheme(only(points, [36, 45])[None]).mirror is None


def test_nothing_is_drawn_to_a_missing_point(points):
    canvas = np.zeros((270, 320, 3), np.uint8)
    draw_points(canvas, only(points, PROFILE), IBUG_68, GREEN)
    drawn = np.argwhere(canvas.any(2))[:, ::-1]
    np.testing.assert_allclose([drawn.min(0), drawn.max(0)], np.percentile(points[PROFILE], (0, 100), 0), atol=4)


def test_a_mark_is_a_correction_and_distill_learns_from_a_partial_label(cli, make_pictures, tmp_path):
    make_pictures(tmp_path / "pictures", 11)
    label = ("label", "pictures", "--out", "labels", "--json", "--teacher")
    assert cli(*label, "dsn-slim").status == 0
    marked, partial = tmp_path / "labels/000.pts", tmp_path / "labels/001.pts"
    marked.write_text(marked.read_text().replace("\n}", " occluded\n}"))
    partial.write_text(format_pts(only(parse_marked_pts(partial.read_text(), "")[0], PROFILE)))
    assert cli(*label, "dsn-medium").json["own"] == 2 and "occluded" in marked.read_text()
    distill = ("distill", "labels", "--teacher", "dan", "--no-whole-network", "--out", "a.eam", "--json")
    assert cli(*distill).json["own_labels"] == 2


def test_complete_faces_are_linked_without_the_others(points, face, tmp_path):
    np.savez(tmp_path / "labels.npz", image=["a.png", "b.png"], points=[points, np.r_[[[np.nan] * 2], points[1:]]])
    (tmp_path / "b.png").symlink_to(tmp_path / "a.png")
    box = [str(round(side)) for side in face.box]
    (tmp_path / "boxes.csv").write_bytes(format_boxes([["a.png", *box], ["b.png", *box]]))
    link_complete_faces(tmp_path, out := tmp_path / "../complete")
    (label,), data = labels_in(out), find_pictures(out)
    assert len(data.pictures) == 1 and not data.problems and label.box.tolist() == list(map(int, box))
    np.testing.assert_allclose(label.points, points, atol=1e-3)
