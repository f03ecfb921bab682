"""The round trip through each editor's format. The stand-ins for the editors use none of our readers or writers."""

import json
import shutil
from xml.etree import ElementTree

import dlib
import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

from edge_align import EdgeAlignError
from edge_align.adaptation import editor_files
from edge_align.adaptation.labelling import label_folder
from edge_align.adaptation.teacher import find_teacher
from edge_align.data.faces import OpenPicture
from edge_align.data.images import write_image
from edge_align.data.pictures import find_pictures
from edge_align.data.pts import format_pts, read_pts

FORMATS = ("coco", "cvat", "labelme", "imglab")

# Each editor calls `change(picture's file name, faces)`, where a face is {index: [x, y, occluded]}, and saves all.


def edit_coco(folder, change):
    path = folder / "annotations.json"
    coco, annotations = COCO(path), []
    for image in coco.imgs.values():
        triples = [np.reshape(each["keypoints"], (-1, 3)).tolist() for each in coco.imgToAnns[image["id"]]]
        faces = [{at: [x, y, v == 1] for at, (x, y, v) in enumerate(each) if v} for each in triples]
        change(image["file_name"].split("/")[-1], faces)
        image["id"] += 100
        for face in faces:
            rows = [(*np.round(face[at][:2]), 2 - face[at][2]) if at in face else (0, 0, 0) for at in range(68)]
            annotations.insert(0, {"image_id": image["id"], "category_id": 1, "keypoints": np.ravel(rows).tolist()})
    path.write_text(json.dumps(coco.dataset | {"annotations": annotations, "note": "mine"}, indent=1))


def edit_cvat(folder, change):
    tree = ElementTree.parse(folder / "annotations.xml")
    for image in tree.iter("image"):
        faces = [
            {
                int(each.get("label")): [*map(float, each.get("points").split(",")), each.get("occluded") == "1"]
                for each in skeleton
                if each.get("outside") == "0"
            }
            for skeleton in image
        ]
        change(image.get("name").split("/")[-1], faces)
        image[:] = []
        image.set("name", "upload/" + image.get("name").removeprefix("upload/"))
        for face in reversed(faces):
            skeleton = ElementTree.SubElement(image, "skeleton", label="face", source="file")
            for at in sorted(range(68), key=str):
                x, y, occluded = face.get(at, (5, 5, False))
                flags = {"outside": f"{at not in face:d}", "occluded": f"{occluded:d}"}
                ElementTree.SubElement(skeleton, "points", flags, label=str(at), points=f"{x:.1f},{y:.1f}")
            ElementTree.SubElement(skeleton, "attribute", name="checked").text = "true"
    tree.write(folder / "annotations.xml")


def edit_labelme(folder, change):
    for path in folder.rglob("*.json"):
        content, groups = json.loads(path.read_text()), {}
        for shape in content["shapes"]:
            point = [*shape["points"][0], shape["flags"]["occluded"]]
            groups.setdefault(shape["group_id"], {})[int(shape["label"])] = point
        change(content["imagePath"].replace("\\", "/").split("/")[-1], faces := list(groups.values()))
        shapes = [
            {
                "label": str(at),
                "points": [[x, y]],
                "group_id": group,
                "shape_type": "point",
                "flags": {"occluded": flag},
            }
            for group, face in enumerate(faces)
            for at, (x, y, flag) in face.items()
        ]
        content |= {"shapes": shapes[::-1], "imagePath": content["imagePath"].replace("/", "\\")}
        path.write_text(json.dumps(content, indent=2), newline="\r\n")


def edit_imglab(folder, change):
    metadata, path = dlib.image_dataset_metadata, str(folder / "imglab.xml")
    data = metadata.load_image_dataset_metadata(path)
    images = data.images
    for image in images:
        faces = [
            {int(name): [at.x, at.y, str(int(name)) in box.label.split()] for name, at in box.parts.items()}
            for box in image.boxes
        ]
        change(image.filename.split("/")[-1], faces)
        image.boxes.clear()
        for face in faces:
            box, occluded = metadata.box(), [str(at) for at in face if face[at][2]]
            box.rect, box.label = dlib.rectangle(1, 1, 99, 99), " ".join(["occluded", *occluded]) if occluded else ""
            for at, (x, y, _) in face.items():
                box.parts[f"{at:02}"] = dlib.point(round(x), round(y))
            image.boxes.append(box)
    data.images = images
    metadata.save_image_dataset_metadata(data, path)


def edit(format, folder, **changes):
    """`changes` are functions of a picture's faces, by "p" and the picture's stem."""
    editor = {"coco": edit_coco, "cvat": edit_cvat, "labelme": edit_labelme, "imglab": edit_imglab}[format]
    editor(folder, lambda name, faces: changes.get("p" + name.split(".")[0], id)(faces))


def nudge(faces):
    faces[0][30][0] += 3


def occlude(faces):
    faces[0][8][2] = not faces[0][8][2]


def cut_down(faces):
    faces[0] = {at: faces[0][at] for at in (36, 39, 45)}


def labels_in(folder):
    data = find_pictures(folder)
    assert data.problems == []
    return {picture.name: OpenPicture(picture).labels for picture in data.pictures}


def authors(folder):
    return ["".join("t" if each.teacher else "u" for each in labels) for labels in labels_in(folder).values()]


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.suffix != ".jpg"}


@pytest.fixture(scope="module")
def teacher(ert):
    return find_teacher(ert)


@pytest.fixture(scope="module")
def five_pictures(make_pictures, tmp_path_factory):
    return make_pictures(tmp_path_factory.mktemp("five"), 5, boxes=False)


@pytest.fixture
def pictures(five_pictures, tmp_path):
    return shutil.copytree(five_pictures, tmp_path / "pictures")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "labels"


@pytest.mark.parametrize(
    ("format", "place"),
    [("coco", "pictures/labels"), ("cvat", "labels"), ("labelme", "labels"), ("imglab", "pictures")],
)
def test_edits_are_known_at_once_and_outlast_another_teacher(pictures, teacher, slim, tmp_path, format, place):
    label_folder(pictures, out := tmp_path / place, teacher, format=format)
    first = read_pts(out / "000.pts")
    edit(format, out, p000=nudge, p001=list.clear, p002=occlude, p003=cut_down)

    def check():
        assert authors(out) == ["u", "", "u", "u", "t"]
        (nudged,), _, (occluded,), (few,), _ = labels_in(out).values()
        np.testing.assert_array_equal(np.delete(nudged.points, 30, 0), np.delete(first, 30, 0))
        np.testing.assert_allclose(nudged.points[30] - first[30], (3, 0), atol=0.51)
        assert np.flatnonzero(occluded.visibility == 0).tolist() == [8] and nudged.visibility is None
        assert np.flatnonzero(~np.isnan(few.points[:, 0])).tolist() == [36, 39, 45] and few.box[2] > 80

    before = snapshot(tmp_path)
    check()
    assert snapshot(tmp_path) == before
    report = label_folder(pictures, out, find_teacher(slim))
    assert (report.format, report.own, report.labelled_now, report.tally.skipped) == (format, 3, 1, [])
    check()
    edit(format, out)
    check()


@pytest.mark.parametrize("format", FORMATS)
def test_partial_labels_reach_a_copy_of_the_files(pictures, teacher, ert, out, tmp_path, format):
    label_folder(pictures, out, teacher)
    points, visibility = read_pts(out / "000.pts"), np.ones(68)
    points[:4], visibility[50:52] = np.nan, 0
    (out / "000.pts").write_text(format_pts(points, visibility))
    files = label_folder(pictures, out, teacher, format=format).editor_files
    copies = [shutil.copy(each, pictures) for each in files]
    for source in (pictures, type(out)(copies[0])):
        (label,) = next(iter(labels_in(source).values()))
        np.testing.assert_allclose(label.points, points, atol=0.506 if format == "imglab" else 0.006)
        assert np.flatnonzero(label.visibility == 0).tolist() == [50, 51]


@pytest.mark.parametrize("format", FORMATS)
def test_faces_are_added_and_deleted_among_others(stage, teacher, out, tmp_path, format):
    write_image(tmp_path / "in/sub/0.png", stage((170 + 240j, 130, 0), (470 + 240j, 130, 0)))
    label_folder(tmp_path / "in", out, teacher, format=format)

    def replace_the_left_face(faces):
        faces.sort(key=lambda face: face[0][0])
        faces[0] = {at: [x + 100, y - 150, False] for at, (x, y, _) in faces[0].items()}

    edit(format, out, p0=replace_the_left_face)
    for _ in range(2):
        ((new, old),) = labels_in(out).values()
        assert (new.teacher, new.file.name, old.points[0, 0] > 320) == (None, "0.face3.pts", True) and old.teacher
        label_folder(tmp_path / "in", out, teacher)


@pytest.mark.parametrize("format", ("coco", "labelme"))
def test_an_old_copy_neither_undoes_a_correction_nor_passes_for_one(pictures, teacher, slim, out, tmp_path, format):
    label_folder(pictures, out, teacher, format=format)
    old = shutil.copytree(out, tmp_path / "old", ignore=shutil.ignore_patterns("*.pts", "labels.*"))
    edit(format, out, p000=nudge)
    label_folder(pictures, out, find_teacher(slim))
    edit(format, old, p001=nudge)
    shutil.copytree(old, out, dirs_exist_ok=True)
    assert authors(out) == ["u", "u", "t", "t", "t"]


def test_a_mark_can_be_undone_and_a_pts_file_edited_too(pictures, teacher, out):
    label_folder(pictures, out, teacher, format="cvat")
    edit("cvat", out, p000=occlude)
    label_folder(pictures, out, teacher)
    points = read_pts(out / "001.pts")
    points[0] += 4
    (out / "001.pts").write_text(format_pts(points))
    edit("cvat", out, p000=occlude, p001=nudge)
    assert authors(out) == ["t", "u", "t", "t", "t"]
    points[30, 0] += 3
    np.testing.assert_allclose(labels_in(out)["001.png"][0].points, points, atol=0.06)


@pytest.mark.parametrize("format", ("cvat", "labelme"))
def test_edits_follow_pictures_that_exchange_names(pictures, teacher, out, format):
    label_folder(pictures, out, teacher, format=format)
    edit(format, out, p000=nudge, p001=list.clear)
    for number in (4, 3, 2, 1, 0):
        (pictures / f"00{number}.png").rename(pictures / f"00{number + 1}.png")
    assert authors(out) == ["u", "", "t", "t", "t"]
    label_folder(pictures, out, teacher)
    edit(format, out, p005=nudge)
    assert authors(out) == ["u", "", "t", "t", "u"]


def test_labelme_files_can_be_deleted_or_moved_with_their_pictures(pictures, teacher):
    label_folder(pictures, pictures, teacher, format="labelme")
    edit("labelme", pictures, p003=nudge)
    (pictures / "000.json").unlink()
    (pictures / "ann").mkdir()
    for name in ("003.png", "003.json", "004.png", "004.json"):
        (pictures / name).rename(pictures / "ann" / name.replace("004", "x"))
    assert authors(pictures) == ["", "t", "t", "u", "t"]
    assert label_folder(pictures, pictures, teacher).tally.skipped == []
    for path in pictures.rglob("*.json"):
        path.unlink()
    assert authors(pictures) == ["", "t", "t", "u", "t"]


def test_changing_format_takes_the_edits_and_keeps_the_editors_file(pictures, teacher, out):
    label_folder(pictures, out, teacher, format="coco")
    edit("coco", out, p000=nudge)
    saved = (out / "annotations.json").read_bytes()
    label_folder(pictures, out, teacher)
    assert (out / "annotations.json").read_bytes() == saved
    for format in ("labelme", "pts"):
        label_folder(pictures, out, teacher, format=format)
        assert authors(out) == ["u", "t", "t", "t", "t"]
    assert not list(out.glob("*.json")) and saved in snapshot(out / ".replaced").values()


def test_an_export_under_another_name_and_format_is_read(pictures, teacher, out, tmp_path):
    label_folder(pictures, tmp_path / "other", teacher, format="coco")
    content = json.loads((tmp_path / "other/annotations.json").read_text())
    for each in content["annotations"]:  # CVAT converts without moving the origin.
        each["keypoints"] = (np.reshape(each["keypoints"], (-1, 3)) + np.array([0.5, 0.5, 0])).ravel().tolist()
    content["annotations"][1]["keypoints"][0] += 2
    label_folder(pictures, out, teacher, format="cvat")
    (out / "person_keypoints_default.json").write_text(json.dumps(content))
    assert authors(out) == authors(out / "annotations.xml") == ["t", "u", "t", "t", "t"]


def test_a_bad_face_or_file_is_named_and_never_overwritten(pictures, teacher, slim, out):
    label_folder(pictures, out, teacher, format="cvat")
    edit("cvat", out, p000=nudge, p001=lambda faces: faces.__setitem__(0, {3: faces[0][3]}))
    saved = (out / "annotations.xml").read_bytes()
    report = label_folder(pictures, out, find_teacher(slim))
    assert "001.png has fewer than 2 points" in report.tally.skipped[0] and report.own == 1
    assert (out / "annotations.xml").read_bytes() == saved
    (out / "annotations.xml").write_bytes(saved[:-99])
    for read in (lambda: find_pictures(out), lambda: label_folder(pictures, out, teacher)):
        with pytest.raises(EdgeAlignError, match=r"annotations\.xml cannot be read"):
            read()
    assert (out / "annotations.xml").read_bytes() == saved[:-99]


@pytest.mark.parametrize("writes", (1, 2, 5))
def test_an_interrupted_run_loses_and_invents_no_correction(pictures, teacher, slim, out, monkeypatch, writes):
    label_folder(pictures, out, teacher, format="labelme")
    edit("labelme", out, p000=nudge, p001=list.clear)
    left, write, save = iter(range(writes)), editor_files.write_atomically, editor_files.Ledger.save
    with monkeypatch.context() as patched, pytest.raises(StopIteration):
        patched.setattr(editor_files, "write_atomically", lambda *given: (next(left), write(*given)))
        patched.setattr(editor_files.Ledger, "save", lambda *given: (next(left), save(*given)))
        label_folder(pictures, out, find_teacher(slim))
    assert authors(out) == ["u", "", "t", "t", "t"]
    assert label_folder(pictures, out, find_teacher(slim)).tally.skipped == []
    assert authors(out) == ["u", "", "t", "t", "t"]


def test_the_users_own_label_file_is_not_replaced(pictures, teacher, out):
    label_folder(pictures, out, teacher, format="coco")
    content = json.loads((out / "annotations.json").read_text())
    (pictures / "annotations.json").write_text(own := json.dumps(content | {"annotations": content["annotations"][:2]}))
    for _ in range(2):
        report = label_folder(pictures, pictures, teacher, format="coco")
        assert report.own == 2 and "is yours" in report.tally.skipped[0]
    assert (pictures / "annotations.json").read_text() == own


@pytest.mark.parametrize("format", FORMATS)
def test_names_stay_text_or_are_named(pictures, teacher, out, format):
    names = ["<a> & 'b\".png", "bell\a.png", "Zoë 1.png"]
    for number, name in enumerate(names):
        (pictures / f"00{number}.png").rename(pictures / name)
    exif = Image.Exif()
    exif[0x112] = 3
    Image.open(pictures / "003.png").rotate(180).save(pictures / "rotated.jpg", exif=exif)
    skipped = label_folder(pictures, out, teacher, format=format).tally.skipped
    assert len(skipped) == {"cvat": 1, "imglab": 3}.get(format, 0) and all("only .pts" in each for each in skipped)
    edit(format, out, **{"pZoë 1": nudge})
    assert sorted(authors(out)) == ["t"] * 5 + ["u"]


def test_dlib_trains_on_our_imglab_file(pictures, teacher, out):
    label_folder(pictures, out, teacher, format="imglab")
    options = dlib.shape_predictor_training_options()
    options.cascade_depth, options.num_trees_per_cascade_level, options.oversampling_amount, options.nu = 3, 20, 2, 0.5
    dlib.train_shape_predictor(str(out / "imglab.xml"), str(out / "dlib.dat"), options)
    (label,), image = labels_in(out)["000.png"], dlib.load_rgb_image(str(pictures / "000.png"))
    box = dlib.rectangle(*(round(each) for each in (*label.box[:2], *label.box[:2] + label.box[2:] - 1)))
    points = [(each.x, each.y) for each in dlib.shape_predictor(str(out / "dlib.dat"))(image, box).parts()]
    assert abs(points - label.points).mean() < 2


def test_the_commands_read_edits_to_a_videos_frames(make_clip, cli, tmp_path):
    make_clip(tmp_path / "clip.avi", 8)
    done = cli("label", "clip.avi", "--out", "labels", "--teacher", "ert", "--format", "coco")
    assert "video-frames/annotations.json" in done.out and "most worth correcting" in done.out
    edit_coco(tmp_path / "labels/video-frames", lambda _, faces: occlude(faces))
    assert cli("evaluate", "ert", "labels", "--json").json["scored_against_model"] == 0
