import cv2
import numpy as np
import pytest

from edge_align.data import layout_300w
from edge_align.data.boxes import same_face
from edge_align.data.detection import Finder
from edge_align.data.faces import OpenPicture
from edge_align.data.images import write_image
from edge_align.data.pictures import find_pictures
from edge_align.data.pts import format_pts
from edge_align.data.schemes import IBUG_68, recognise_scheme


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def test_pictures_are_found_in_order_and_clutter_is_not(tmp_path):
    touch(
        tmp_path,
        "f10.JPG",
        "f9.png",
        "sub/a.jpeg",
        "._f9.png",
        ".git/x.png",
        "notes.txt",
        ".DS_Store",
        "Thumbs.db",
        "contact-sheet.jpg",
        "my.before-after.jpg",
        "x.heic",
    )
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    data = find_pictures(tmp_path)
    assert [picture.name for picture in data.pictures] == ["f9.png", "f10.JPG", "x.heic", "sub/a.jpeg"]
    assert len(data.problems) == 1 and "notes.txt" in data.problems[0]


def test_pictures_that_share_a_stem_do_not_share_labels(tmp_path):
    touch(tmp_path, "a.jpg", "a.png", "a.png.pts", "b.jpg", "b.png", "b.pts")
    data = find_pictures(tmp_path)
    assert [(each.name, len(each.pts_files)) for each in data.pictures] == [("a.jpg", 0), ("a.png", 1)]
    assert len(data.problems) == 2


def test_boxes_reach_subfolders_and_a_stray_row_is_reported(tmp_path):
    touch(tmp_path, "sub/a.jpg")
    (tmp_path / "Boxes.CSV").write_text("image,left,top,width,height\nSub\\A.JPG,1,2,3,4\ngone.jpg,1,2,3,4")
    data = find_pictures(tmp_path)
    assert data.pictures[0].rows[0].fields == ("1", "2", "3", "4")
    assert "gone.jpg" in data.problems[0]


def test_a_row_meets_its_picture_however_the_accent_is_stored(tmp_path):
    touch(tmp_path, "Zoe\u0308 1.jpg")
    (tmp_path / "boxes.csv").write_text("image,left,top,width,height\nZo\u00eb 1.jpg,1,2,3,4", "utf-8")
    assert len(find_pictures(tmp_path).pictures[0].rows) == 1


def test_several_faces_meet_their_own_boxes(tmp_path, ert, face):
    write_image(tmp_path / "two.png", np.hstack([face.image, face.image]))
    points, (left, *rest) = ert.align(face.image, face.box), face.box
    (tmp_path / "two.pts").write_text(format_pts(points + np.array([320, 0])))
    (tmp_path / "two.face2.pts").write_text(format_pts(points))
    rows = [",".join(map(str, ["two.png", left + shift, *rest])) for shift in (0, 320)]
    (tmp_path / "boxes.csv").write_text("\n".join(["image,left,top,width,height", *rows]))
    assert [label.box[0] for label in OpenPicture(find_pictures(tmp_path).pictures[0]).labels] == [left + 320, left]


def test_imglab_parts_are_in_numeric_order_and_ignored_boxes_left_out(tmp_path, face):
    write_image(tmp_path / "images/a.png", face.image)
    parts = "".join(f"<part name='{index}' x='{index}' y='7'/>" for index in sorted(range(12), key=str))
    boxes = f"<box top='2' left='1' width='30' height='40'>{parts}</box>"
    boxes += "<box top='0' left='0' width='9' height='9' ignore='1'><part name='ear' x='1' y='1'/></box>"
    (tmp_path / "set.xml").write_text(
        f"<dataset><images><image file='images\\a.png'>{boxes}</image></images></dataset>"
    )
    (label,) = OpenPicture(find_pictures(tmp_path / "set.xml").pictures[0]).labels
    assert (label.box.tolist(), label.points[:, 0].tolist()) == ([1, 2, 30, 40], list(range(12)))


def test_an_imglab_box_that_lacks_a_part_has_that_point_missing(tmp_path, face):
    def image(name, parts):
        write_image(tmp_path / name, face.image)
        parts = "".join(f"<part name='{part}' x='{int(part) * 5}' y='7'/>" for part in parts)
        return f"<image file='{name}'><box top='2' left='1' width='30' height='40'>{parts}</box></image>"

    (tmp_path / "set.xml").write_text(f"<dataset>{image('a.png', ['00', '01', '02'])}{image('b.png', '02')}</dataset>")
    whole, lacking = map(OpenPicture, find_pictures(tmp_path / "set.xml").pictures)
    assert whole.labels[0].points[:, 0].tolist() == [0, 5, 10]
    np.testing.assert_array_equal(lacking.labels[0].points, [[0, 7], [np.nan, np.nan], [10, 7]])


def test_300w_as_downloaded_is_split_into_training_and_test_faces(tmp_path):
    touch(
        tmp_path,
        "afw/1.jpg",
        "helen/trainset/2.jpg",
        "helen/testset/3.jpg",
        "lfpw/trainset/4.png",
        "lfpw/testset/5.png",
        "ibug/6 _01.jpg",
    )
    assert [each.path.stem for each in layout_300w.training_set(tmp_path).pictures] == ["1", "2", "4"]
    parts = {name: [each.path.stem for each in data.pictures] for name, data in layout_300w.test_sets(tmp_path).items()}
    assert parts == {f"{tmp_path} (common)": ["3", "5"], f"{tmp_path} (challenging)": ["6 _01"]}


@pytest.mark.parametrize("detector", ["detector", "viola-jones"])
def test_each_detector_finds_a_dark_face_in_a_large_frame_and_none_in_a_blank(face, detector):
    detect_faces = Finder(detector).find
    frame = cv2.copyMakeBorder(face.image, 300, 150, 700, 260, cv2.BORDER_REPLICATE)
    dark = np.random.default_rng(0).normal(frame * 0.06 + 4, 1.5).clip(0, 255).astype(np.uint8)
    assert same_face(face.box + np.array([700, 300, 0, 0]), detect_faces(dark)) is not None
    assert detect_faces(np.zeros((200, 200), np.uint8)) == detect_faces(np.zeros((1, 900), np.uint8)) == []


def test_68_points_in_another_order_are_not_taken_for_ibugs(ert, face):
    points = ert.align(face.image, face.box)[None]
    assert recognise_scheme(points) == IBUG_68
    assert recognise_scheme(points[:, np.random.default_rng(0).permutation(68)]).mirror is None
    assert [IBUG_68.mirror[index] for index in IBUG_68.mirror] == list(range(68))
