import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from edge_align import EdgeAlignError
from edge_align.adaptation import labelling
from edge_align.adaptation.labelling import label_folder
from edge_align.adaptation.teacher import find_teacher
from edge_align.data import journal
from edge_align.data.faces import OpenPicture
from edge_align.data.images import read_image, write_image
from edge_align.data.pictures import find_pictures
from edge_align.data.pts import format_pts, read_pts
from edge_align.files import write_atomically
from edge_align.runtime.loading import DEFAULT_TEACHER


@pytest.fixture
def teacher(dan):
    return find_teacher(dan)


@pytest.fixture
def pictures(make_pictures, tmp_path):
    return make_pictures(tmp_path / "pictures", 4)


def labels_in(folder):
    return {picture.name: OpenPicture(picture).labels for picture in find_pictures(folder).pictures}


def correct(path):
    path.write_text(format_pts(read_pts(path) + 1.5))
    return path.read_bytes()


def test_something_that_is_no_face_is_uncertain_and_comes_first(pictures, teacher, tmp_path):
    write_image(pictures / "002.png", np.full((220, 220), 250, np.uint8))
    report = label_folder(pictures, tmp_path / "labels", teacher)
    assert (report.labelled_now, [Path(each).name for each in report.doubtful]) == (4, ["002.pts"])
    tiles = np.hsplit(read_image(tmp_path / "labels/contact-sheet.jpg"), 4)
    assert np.argmax([tile.mean() for tile in tiles]) == 0

    uncertain = tmp_path / "labels/002.pts"
    uncertain.write_bytes(uncertain.read_bytes().replace(b"\n", b"\r\n"))
    assert labels_in(tmp_path / "labels")["002.png"][0].uncertain
    correct(uncertain)
    assert not labels_in(tmp_path / "labels")["002.png"][0].uncertain


@pytest.mark.parametrize("out", ["labels", "pictures", "pictures/labels"])
def test_corrections_deletions_and_own_labels_outlast_another_teacher(pictures, teacher, ert, tmp_path, out):
    out = tmp_path / out
    own = format_pts(ert.align(read_image(pictures / "003.png"), (55, 55, 110, 110)))
    (pictures / "003.pts").write_text(own)
    label_folder(pictures, out, teacher)
    corrected, untouched = correct(out / "000.pts"), (out / "002.pts").read_bytes()
    (out / "001.pts").unlink()

    assert label_folder(pictures, out, teacher).labelled_now == 0
    report = label_folder(pictures, out, find_teacher(ert))
    assert (report.labelled_now, report.own, report.tally.no_face) == (1, 2, [])
    assert (out / "000.pts").read_bytes() == corrected and (pictures / "003.pts").read_text() == own
    assert (out / "002.pts").read_bytes() != untouched
    assert [[label.teacher for label in labels] for labels in labels_in(out).values()] == [
        [None],
        [],
        [ert.identity],
        [None],
    ]


def test_labelling_resumes_where_it_was_interrupted(pictures, teacher, tmp_path, monkeypatch):
    write = labelling.write_atomically

    def interrupted(path, content):
        if path.name == "002.pts":
            raise KeyboardInterrupt
        write(path, content)

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(labelling, "write_atomically", interrupted)
        label_folder(pictures, tmp_path / "labels", teacher)
    with (tmp_path / "labels/labels.jsonl").open("a") as journal:
        journal.write('\n{"picture": "003.p')
    report = label_folder(pictures, tmp_path / "labels", teacher)
    assert (report.labelled_before, report.labelled_now) == (2, 2)
    assert all(len(labels) == 1 for labels in labels_in(tmp_path / "labels").values())


def test_a_broken_correction_is_reported_and_kept(pictures, teacher, tmp_path):
    label_folder(pictures, tmp_path / "labels", teacher)
    (tmp_path / "labels/001.pts").write_text("half done")
    (problem,) = label_folder(pictures, tmp_path / "labels", teacher).tally.skipped
    assert "001.pts" in problem and (tmp_path / "labels/001.pts").read_text() == "half done"


def test_a_replaced_picture_is_labelled_again(pictures, teacher, tmp_path):
    label_folder(pictures, tmp_path / "labels", teacher)
    shutil.copy(pictures / "000.png", pictures / "001.png")
    assert labels_in(tmp_path / "labels")["001.png"] == []
    assert label_folder(pictures, tmp_path / "labels", teacher).labelled_now == 1


def test_labels_follow_moved_pictures_but_never_other_ones(pictures, make_pictures, teacher, tmp_path):
    label_folder(pictures, tmp_path / "labels", teacher)
    with pytest.raises(EdgeAlignError, match="holds the labels of"):
        label_folder(make_pictures(tmp_path / "other", 1), tmp_path / "labels", teacher)
    moved = pictures.rename(tmp_path / "moved")
    with pytest.raises(EdgeAlignError, match="gone"):
        find_pictures(tmp_path / "labels")
    assert label_folder(moved, tmp_path / "labels", teacher).labelled_before == 4


def test_a_teacher_can_be_plugged_in_by_name(pictures, cli, tmp_path, monkeypatch):
    (tmp_path / "my_teacher.py").write_text(
        "class Corners:\n def align(self, image, box):\n  return [box[:2], (box[0] + box[2], box[1])]\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    report = cli("label", pictures, "--out", "labels", "--teacher", "my_teacher:Corners", "--json").json
    assert read_pts(tmp_path / "labels/000.pts").shape == (2, 2)
    assert len(report["doubtful"]) == 4  # It only follows the box.


def test_a_format_1_label_folder_still_opens(tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("labels-format-1"), tmp_path / "labels")
    found = [(label.teacher, label.uncertain) for labels in labels_in(folder).values() for label in labels]
    assert found == [("Corners", True), (None, False)]


def test_a_teachers_files_beside_the_pictures_are_never_taken_for_the_users(make_pictures, teacher, ert, tmp_path):
    make_pictures(tmp_path / "pictures/real", 2)
    (tmp_path / "pictures/linked").symlink_to(make_pictures(tmp_path / "elsewhere", 1))
    assert label_folder(tmp_path / "pictures", tmp_path / "pictures", teacher).labelled_now == 3
    correct(tmp_path / "pictures/real/001.pts")
    assert [labels[0].teacher for labels in labels_in(tmp_path / "pictures/real").values()] == [teacher.identity, None]
    report = label_folder(tmp_path / "pictures", tmp_path / "second", find_teacher(ert))
    assert (report.labelled_now, report.own) == (2, 1)


def test_a_correction_outlasts_a_tag_edit_but_never_passes_to_another_picture(pictures, teacher, tmp_path):
    label_folder(pictures, tmp_path / "labels", teacher)
    corrected = [correct(tmp_path / f"labels/00{index}.pts") for index in (0, 1)]
    (pictures / "000.png").write_bytes((pictures / "000.png").read_bytes() + b"tag")
    shutil.copy(pictures / "002.png", pictures / "001.png")
    shutil.copy(pictures / "003.png", pictures / "003.bmp")
    report = label_folder(pictures, tmp_path / "labels", teacher)
    assert (report.own, report.labelled_now) == (1, 0)
    assert ["003.pts" in problem for problem in report.tally.skipped] == [True, True, False]
    assert "earlier picture" in report.tally.skipped[2]
    assert [(tmp_path / f"labels/00{index}.pts").read_bytes() for index in (0, 1)] == corrected


def test_a_teacher_that_fails_on_one_picture_spoils_only_that_one(pictures, dan, tmp_path):
    class Fussy:
        def align(self, image, box):
            return dan.align(image, box) if image.any() else 1 / 0

    write_image(pictures / "001.png", np.zeros((220, 220), np.uint8))
    report = label_folder(pictures, tmp_path / "labels", find_teacher(Fussy()))
    assert report.labelled_now == 3 and "001.png: the teacher failed" in report.tally.skipped[0]


def edited_labels(pictures, out, teacher):
    """Corrects the first picture's label and rejects the second's. Returns the correction."""
    label_folder(pictures, out, teacher)
    (out / "001.pts").unlink()
    return correct(out / "000.pts")


def rename_all(folder, names, suffix):
    held = {new: (folder / f"00{old}{suffix}") for old, new in enumerate(names)}
    contents = {new: path.read_bytes() for new, path in held.items() if path.exists()}
    for path in held.values():
        path.unlink(missing_ok=True)
    for new, content in contents.items():
        write_atomically(folder / f"{new}{suffix}", content)


@pytest.mark.parametrize(
    "names", [("ann/000", "ann/001", "bob/002", "003"), ("w", "x", "y", "z"), ("001", "002", "003", "000")]
)
@pytest.mark.parametrize("labels_too", [False, True])
@pytest.mark.parametrize("out", ["labels", "pictures"])
def test_corrections_and_rejections_follow_a_renamed_picture(pictures, ert, tmp_path, out, labels_too, names):
    out, teacher = tmp_path / out, find_teacher(ert)
    corrected = edited_labels(pictures, out, teacher)
    (pictures / "boxes.csv").unlink()
    rename_all(pictures, names, ".png")
    if labels_too:
        rename_all(out, names, ".pts")

    def authors():
        return [[label.teacher for label in labels_in(out)[f"{name}.png"]] for name in names]

    assert authors() == [[None], [], [ert.identity], [ert.identity]]
    report = label_folder(pictures, out, teacher)
    assert authors() == [[None], [], [ert.identity], [ert.identity]] and report.tally.skipped == []
    assert (out / f"{names[0]}.pts").read_bytes() == corrected
    assert set(out.rglob("*.pts")) == {out / f"{names[index]}.pts" for index in (0, 2, 3)}


def test_labels_follow_a_picture_that_was_tagged_as_it_was_sorted(pictures, ert, tmp_path):
    corrected = edited_labels(pictures, tmp_path / "labels", find_teacher(ert))
    write_atomically(pictures / "ann/a.png", (pictures / "000.png").read_bytes() + b"tag")
    shutil.copy(pictures / "002.png", pictures / "000.png")
    label_folder(pictures, tmp_path / "labels", find_teacher(ert))
    assert (tmp_path / "labels/ann/a.pts").read_bytes() == corrected
    assert [label.teacher for label in labels_in(tmp_path / "labels")["000.png"]] == [ert.identity]


@pytest.mark.parametrize("fate", ["deleted", "replaced"])
def test_a_correction_whose_picture_is_gone_is_named_and_kept_for_its_return(pictures, ert, tmp_path, fate):
    out, teacher, picture = tmp_path / "labels", find_teacher(ert), (pictures / "000.png").read_bytes()
    corrected = edited_labels(pictures, out, teacher)
    (pictures / "000.png").unlink() if fate == "deleted" else (pictures / "003.png").replace(pictures / "000.png")
    assert any("000.pts was corrected for" in line for line in label_folder(pictures, out, teacher).tally.skipped)
    (pictures / "back.png").write_bytes(picture)
    label_folder(pictures, out, teacher)
    assert (out / "back.pts").read_bytes() == corrected


def test_renaming_labels_resumes_where_it_was_interrupted(pictures, ert, monkeypatch, tmp_path):
    out, teacher = tmp_path / "labels", find_teacher(ert)
    corrected = edited_labels(pictures, out, teacher)
    rename_all(pictures, ("001", "000"), ".png")
    with monkeypatch.context() as patched, pytest.raises(SystemExit):
        patched.setattr(
            journal,
            "write_atomically",
            lambda path, content: sys.exit() if path.suffix == ".pts" else write_atomically(path, content),
        )
        label_folder(pictures, out, teacher)
    with pytest.raises(EdgeAlignError, match="Run it again"):
        labels_in(out)
    label_folder(pictures, out, teacher)
    assert (out / "001.pts").read_bytes() == corrected and not (out / "000.pts").exists()


def test_renumbered_videos_keep_their_frames_corrections(make_clip, ert, tmp_path):
    (camera := tmp_path / "camera").mkdir()
    clips, out = [make_clip(camera / f"{number}.avi", 7 + number) for number in (1, 2)], tmp_path / "labels"
    first = label_folder(camera, out, find_teacher(ert))
    correct(next(out.glob("*/2.avi.*/*/*.pts")))
    clips[1].rename(camera / "3.avi"), clips[0].rename(camera / "2.avi")
    again = label_folder(camera, out, find_teacher(ert))
    assert (again.own, again.labelled_now, again.labelled_before) == (1, 0, first.labelled_now - 1)


@pytest.mark.parametrize("labels_too", [False, True])
@pytest.mark.parametrize(
    "names", [("001", "002", "003", "004"), ("001", "000", "003", "002")], ids=["shifted", "swapped"]
)
def test_corrections_follow_where_no_untouched_label_shows_the_way(stage, ert, tmp_path, names, labels_too):
    for index in range(4):
        write_image(tmp_path / f"00{index}.png", stage((150 + 240j + 100 * index, 130, 0)))
    label_folder(tmp_path, tmp_path, find_teacher(ert))
    corrected = [correct(tmp_path / f"00{index}.pts") for index in range(4)]
    for suffix in (".png", ".pts")[: 1 + labels_too]:
        rename_all(tmp_path, names, suffix)
    assert label_folder(tmp_path, tmp_path, find_teacher(ert)).own == 4
    assert [(tmp_path / f"{name}.pts").read_bytes() for name in names] == corrected


def test_a_swap_that_nothing_can_decide_is_refused(stage, ert, tmp_path):
    for index in range(2):
        write_image(tmp_path / f"00{index}.png", stage((320 + 240j, 130, 0)) + index)
    label_folder(tmp_path, tmp_path, find_teacher(ert))
    corrected = [correct(tmp_path / f"00{index}.pts") for index in range(2)]
    rename_all(tmp_path, ("001", "000"), ".png")
    with pytest.raises(EdgeAlignError, match="exchanged names"):
        label_folder(tmp_path, tmp_path, find_teacher(ert))
    assert [(tmp_path / f"00{index}.pts").read_bytes() for index in range(2)] == corrected


def test_profiles_are_not_labelled_as_half_turned(shared_data, dan):
    folder = shared_data / "aflw/test"
    pictures = [each for each in find_pictures(folder).pictures if abs(each.npz_rows[0].pose().yaw) > 60]
    default, alone, errors = find_teacher(DEFAULT_TEACHER), find_teacher(dan), []
    for opened in map(OpenPicture, pictures[::8]):
        (truth,) = opened.labels
        found = (each.label(opened.image, truth.box).points for each in (default, alone))
        errors.append([np.nanmean(np.linalg.norm(each - truth.points, axis=1)) for each in found])
    assert np.divide(*np.mean(errors, 0)) < 0.7
    assert set(default.terms) > set(alone.terms)
