"""Other tools' label files, as data sets."""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_align import EdgeAlignError
from edge_align.data.annotations.formats import FORMATS, parse_annotations
from edge_align.data.annotations.locating import landmark_names
from edge_align.data.annotations.records import Page
from edge_align.data.faces import OpenPicture
from edge_align.data.images import write_image
from edge_align.data.pictures import find_pictures
from edge_align.data.pts import format_pts

NAN = np.nan
BOX = np.array([1.0, 2, 30, 30])
MARKS = np.array([[3, 4, 0], [NAN, NAN, 0], [20, 9, 1], [8, 25, 0]])
WFLW = " ".join(map(str, [*np.linspace(2, 38, 196).round(3), 1, 2, 31, 37, 0, 1, 0, 0, 0, 0, "0--Parade/a b.png"]))
SAMPLES = {each.file or "a.json": each.write([Page("a.png", (40, 40), [(BOX, MARKS)])], 4) for each in FORMATS.values()}
SAMPLES["list.txt"] = WFLW.encode()


def faces_in(content, name, names=None):
    document = parse_annotations(content, Path(name))
    images = document.images if document else {}
    return {
        image: [replace(face, names=names or landmark_names([document])).marks() for face in faces]
        for image, faces in images.items()
    }


def labels_in(source):
    data = find_pictures(source)
    assert data.problems == []
    return [label for picture in data.pictures for label in OpenPicture(picture).unboxed_labels]


def picture(path):
    write_image(path, np.zeros((40, 40), np.uint8))


def labelme(path, *shapes, **more):
    keys = "label", "points", "group_id", "shape_type", "description"
    shapes = [dict(zip(keys, shape, strict=False)) for shape in shapes]
    picture(path.with_suffix(".png"))
    path.write_text(json.dumps({"shapes": shapes, "imagePath": f"C:\\photos\\{path.stem}.png"} | more))


place = st.integers(-500, 5000)
mark = st.tuples(place, place, st.integers(0, 1)) | st.just((NAN, NAN, 0))
some_faces = st.lists(st.lists(mark, min_size=2, max_size=2).map(lambda rows: np.vstack([rows, MARKS])), max_size=3)


@pytest.mark.parametrize("format", FORMATS.values(), ids=FORMATS)
@settings(max_examples=20)
@given(st.text(st.characters(exclude_categories=("Cc", "Cs", "Cn"), exclude_characters="\\")), some_faces)
def test_what_is_written_is_read(format, name, faces):
    content = format.write([Page(name, (40, 40), [(BOX, each) for each in faces])], 6)
    np.testing.assert_equal(faces_in(content, format.file or "a.json", tuple("012345")), {name: faces})


@pytest.mark.parametrize("name", SAMPLES)
@settings(max_examples=40)
@given(st.data())
def test_damage_gives_labels_or_our_error(name, data):
    content = SAMPLES[name]
    start = data.draw(st.sampled_from([at + 1 for at, byte in enumerate(content) if byte in b' ["']))
    junk = data.draw(
        st.sampled_from([b"", b"null", b"[]", b"{}", b'"x"', b"1e999", b"9" * 400, b"\xff", b"-", b"[[1]]"])
    )
    end = next((at for at in range(start, len(content)) if content[at] in b' ,]"'), len(content))
    with suppress(EdgeAlignError):
        for faces in faces_in(content[:start] + junk + content[end:], name).values():
            assert not any(np.isinf(each).any() for each in faces)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", b"[" * 100_000, "recursion"),
        ("a.json", b'{"name": "my settings"}', "nor COCO"),
        ("a.json", b'{"images": [], "annotations": [{"image_id": 7, "keypoints": [1, 1, 2]}]}', "id '7'"),
        ("a.json", b'{"shapes": [{"label": "car", "shape_type": "polygon"}], "imagePath": "a.png"}', "marks no face"),
        ("a.xml", '<!DOCTYPE d [<!ENTITY e "x">]><dataset/>'.encode("utf-16"), "entities"),
        ("a.xml", b"<annotations><track/></annotations>", "CVAT for images"),
        ("a.txt", f"{WFLW}\n\n{WFLW[9:]}".encode(), "line 3"),
        ("a.txt", WFLW.encode(), "no folder near it"),
    ],
    ids=range(8),
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(EdgeAlignError, match=cause):
        find_pictures(tmp_path / name)


def test_wflw_as_downloaded_is_read_one_list_at_a_time(tmp_path):
    picture(tmp_path / "WFLW_images/0--Parade/a b.png")
    (lists := tmp_path / "WFLW_annotations/list_98pt_rect_attr_train_test").mkdir(parents=True)
    (lists / "train.txt").write_text(f"{WFLW}\n")
    (lists / "test.txt").write_text(f"{WFLW}\n\n{WFLW}\n", "utf-8-sig", newline="\r\n")
    label, _ = labels_in(lists / "test.txt")
    assert (label.box.tolist(), label.points.shape, label.points[-1, 1]) == ([1, 2, 30, 35], (98, 2), 38)
    whole = find_pictures(tmp_path)
    assert not whole.pictures[0].has_labels and ["one of several" in each for each in whole.problems] == [True] * 2


def test_cocos_pictures_are_found_and_its_boxes_do_not_leak_the_points(tmp_path):
    picture(tmp_path / "train/a.png"), picture(tmp_path / "val/a.png")
    (path := tmp_path / "annotations/keypoints_val.json").parent.mkdir()
    path.write_bytes(SAMPLES["annotations.json"])
    assert find_pictures(path).pictures[0].path == tmp_path / "val/a.png"
    (label,) = labels_in(tmp_path)
    np.testing.assert_array_equal(np.c_[label.points, label.visibility], np.c_[MARKS[:, :2], [1, NAN, 0, 1]])
    assert label.box is None
    with pytest.raises(EdgeAlignError, match="is in both"):
        find_pictures(path.rename(path.with_name("keypoints.json")))


def test_labelme_files_beside_the_pictures_share_one_order_of_points(tmp_path):
    eye, nose, chin = [[5.5, 5.5]], [[9.5, 9.5]], [[9.5, 20.5]]
    box = ("Face", [[30.5, 32.5], [1.5, 2.5]], None, "rectangle")
    labelme(tmp_path / "a.json", ("nose", nose, 4, "point"), ("eye", eye, None, "point", "Occluded"), box)
    labelme(tmp_path / "b.json", ("chin", chin, None, "point"), ("nose", nose, None, "point"), ("car", *box[1:]))
    first, second = labels_in(tmp_path)
    np.testing.assert_array_equal(
        [first.points, second.points], [[[NAN] * 2, [5, 5], [9, 9]], [[9, 20], [NAN] * 2, [9, 9]]]
    )
    assert (first.box.tolist(), first.visibility[1:].tolist(), second.box) == ([1, 2, 29, 30], [0, 1], None)
    (tmp_path / "b.pts").write_text(format_pts(second.points + 1))
    assert [label.file for label in labels_in(tmp_path)] == [None, tmp_path / "b.pts"]


def test_a_few_numbered_points_are_ibugs_and_a_resized_picture_is_refused(tmp_path):
    shapes = ("36", [[5, 5]], None, "point"), ("45", [[25, 5]], None, "point")
    labelme(tmp_path / "a.json", *shapes)
    assert np.flatnonzero(labels_in(tmp_path)[0].points[:, 0] > 0).tolist() == [36, 45]
    labelme(tmp_path / "a.json", *shapes, imageWidth=80, imageHeight=80)
    with pytest.raises(EdgeAlignError, match="80 x 80, not 40 x 40"):
        labels_in(tmp_path)


def test_cvats_plain_points_are_a_face(tmp_path):
    picture(tmp_path / "images/a.png")
    shapes = '<points label="marks" points="1.5,2.5;9.5,7.5" group_id="2"/>'
    shapes += '<box label="head" xtl="0.5" ytl="0.5" xbr="20.5" ybr="30.5" group_id="2"/>'
    (tmp_path / "annotations.xml").write_text(f'<annotations><image name="a.png">{shapes}</image></annotations>')
    (label,) = labels_in(tmp_path)
    assert (label.points.tolist(), label.box.tolist()) == ([[1, 2], [9, 7]], [0, 0, 20, 30])


def cvat(folder, *images):
    (folder / "annotations.xml").write_text(f"<annotations>{''.join(images)}</annotations>")


def test_a_missing_picture_does_not_move_labels_to_another_folder(tmp_path):
    for name in ("train/0", "train/1", "train/2", "val/0", "val/1"):
        picture(tmp_path / f"{name}.png")
    pages = [Page(f"{index}.png", (40, 40), [(BOX, MARKS)]) for index in range(3)]
    (path := tmp_path / "val.json").write_bytes(FORMATS["coco"].write(pages, 4))
    assert {each.path.parent.name for each in find_pictures(path).pictures} == {"val"}
    with pytest.raises(EdgeAlignError, match="is in both"):
        find_pictures(path.rename(tmp_path / "interval.json"))


def test_labelme_files_that_were_renumbered_go_to_no_neighbours_picture(tmp_path):
    for number in (1, 2, 3):
        labelme(tmp_path / f"{number}.json", ("", [[number, 5], [9, 9]], 1, "points"), imagePath=f"{number - 1}.png")
    data = find_pictures(tmp_path)
    assert [[face.marks()[0, 0] for face in each.annotations] for each in data.pictures] == [[0.5], [], []]
    assert len(data.problems) == 2 and "names 1.png, but may be for 2.png" in data.problems[0]


@pytest.mark.parametrize("odd", [range(68), [*range(67), 76]])
def test_one_face_does_not_change_the_others_landmarks(tmp_path, odd):
    usual = range(1, 68) if 67 in odd else range(68)
    for name, numbers in (("a", usual), ("b", usual), ("c", odd)):
        labelme(tmp_path / f"{name}.json", *((str(at), [[at + 0.5, at]], None, "point") for at in numbers))
    (face,) = find_pictures(tmp_path).pictures[0].annotations
    assert face.marks()[1:, 0].tolist() == list(range(1, 68))


@pytest.mark.parametrize("count", [7, 9])
def test_a_list_with_a_point_too_few_or_too_many_spoils_only_its_own_picture(tmp_path, count):
    for name, points in (("a", 8), ("b", count), ("c", 8)):
        labelme(tmp_path / f"{name}.json", ("face", [[at, 2 * at] for at in range(points)], None, "points"))
    first, bad, last = map(OpenPicture, find_pictures(tmp_path).pictures)
    assert len(first.unboxed_labels[0].points) == len(last.unboxed_labels[0].points) == 8
    with pytest.raises(EdgeAlignError, match=rf"b\.json has a list of {count} points, not 8"):
        bad.boxed_labels(search=False)


def test_numbers_within_names_sort_by_value(tmp_path):
    labelme(tmp_path / "a.json", *((f"p{at}", [[at + 0.5, at]], None, "point") for at in range(12)))
    assert labels_in(tmp_path)[0].points[:, 0].tolist() == list(range(12))


def test_a_coco_file_with_no_point_in_view_does_not_mark_occlusion():
    content = json.loads(SAMPLES["annotations.json"])
    content["annotations"][0]["keypoints"][2::3] = [1, 0, 1, 1]
    np.testing.assert_array_equal(faces_in(json.dumps(content).encode(), "a.json")["a.png"], [MARKS * (1, 1, 0)])


def test_a_cvat_projects_subsets_and_a_videos_frames_find_their_pictures(tmp_path):
    picture(tmp_path / "images/Train/frame_0.PNG"), picture(tmp_path / "images/Test/frame_0.PNG")
    image = '<image name="frame_0" subset="{}"><points points="{},2;9,7"/></image>'
    cvat(tmp_path, image.format("Train", 1.5), image.format("Test", 2.5))
    assert [label.points[0, 0] for label in labels_in(tmp_path)] == [2, 1]


def test_every_subset_of_a_cvat_project_is_read_when_no_name_repeats(tmp_path):
    places = ("Train", "a.png"), ("Train", "b.png"), ("Train", "c.png"), ("Test", "d.png")
    for subset, name in places:
        picture(tmp_path / "images" / subset / name)
    cvat(
        tmp_path, *('<image subset="{}" name="{}"><points points="1,2;9,7"/></image>'.format(*each) for each in places)
    )
    assert len(labels_in(tmp_path)) == 4


def test_cvats_other_skeletons_are_not_faces(tmp_path):
    picture(tmp_path / "a.png")
    points = '<points label="0" points="1,2"/><points label="1" points="9,7"/>'
    skeletons = (f'<skeleton label="{label}">{points}</skeleton>' for label in ("hand", "Face"))
    cvat(tmp_path, '<image name="a.png">', *skeletons, "</image>")
    assert len(labels_in(tmp_path)) == 1


def test_a_lone_label_does_not_take_another_faces_box(tmp_path):
    marks, box = ("", [[2, 2], [8, 8]], 1, "points"), ("face", [[25, 25], [35, 35]], 2, "rectangle")
    labelme(tmp_path / "a.json", marks, box)
    (label,) = OpenPicture(*find_pictures(tmp_path).pictures).boxed_labels(search=False)
    assert label.box is None
