import csv
import math
import subprocess
import sys

import cv2
import numpy as np
import pytest

import edge_align
from edge_align.data.faces import Tally
from edge_align.data.schemes import IBUG_68, recognise_scheme
from edge_align.errors import EdgeAlignError
from edge_align.training.labelled_data import LabelledData
from edge_align.training.rendering import props
from edge_align.training.rendering.face import new_face, rotation_matrix
from edge_align.training.rendering.folder import Renderer, write_renders
from edge_align.training.rendering.portrait import person_from
from edge_align.training.rendering.rasteriser import sheet, vertex_normals
from edge_align.training.rendering.scene import render, with_neighbour


@pytest.fixture(scope="module")
def renderer(shared_data):
    return Renderer(shared_data / "open")


@pytest.fixture(scope="module")
def posed(renderer):
    def posed(pose, seed):
        path, points = renderer.portraits[100 * seed]
        person, scene = person_from(renderer.head, cv2.imread(str(path), 0), points), np.full((64, 64), 90, np.uint8)
        return render(renderer.head, person, scene, np.array(pose, float), 220, np.random.default_rng(seed))

    return posed


@pytest.mark.parametrize("pose", [(20, 0, 0), (0, 20, 0), (0, 0, 20), (-15, -15, -15)])
def test_pose_and_points_agree_with_find_faces(posed, pose):
    renders = [posed(pose, seed) for seed in range(7)]
    pairs = [(each.labels, face) for each in renders for face in edge_align.find_faces(each.image)[:1]]
    assert len(pairs) >= 5
    np.testing.assert_allclose(np.median([face.pose for _, face in pairs], 0), pose, atol=8)
    assert np.median([np.linalg.norm(face.points - labels.points, axis=1).mean() for labels, face in pairs]) < 4


@pytest.mark.parametrize("pitch", [-40, 0, 40])
def test_the_jaw_is_continuous_in_yaw(renderer, pitch):
    head = renderer.head
    normals, rotations = (
        vertex_normals(head.neutral, head.triangles),
        [rotation_matrix(y, pitch, 0) for y in range(100)],
    )
    points = [head.points(head.neutral, normals, 100 * each[:, 2]) @ each[:, :2] for each in rotations]
    assert np.linalg.norm(np.diff(points, axis=0), axis=2).max() < 0.4  # Rotation alone moves the nose 0.23 cm.


def test_a_profile_hides_the_far_side(posed):
    labels = [posed((85, 0, 0), seed).labels for seed in range(10)]
    hidden = np.mean([each.hidden for each in labels], 0)
    assert hidden[[14, 15, 26, 45]].min() == 1 and hidden[[6, 30, 36, 48]].max() < 0.5
    corners = [each.hidden[54] for each in labels if math.dist(*each.points[[62, 66]]) < 15]
    assert len(corners) > 5 and all(corners)  # The far corner shows only through a wide-open mouth.
    assert all(np.isnan(each.closure[1]) and np.isnan(each.irises[1]).all() for each in labels)


def test_an_occluder_hides_points_and_eyes(posed, monkeypatch):
    board = sheet(np.array([[(-30, 30, 15), (30, 30, 15)], [(-30, 0, 15), (30, 0, 15)]]))
    monkeypatch.setattr(props, "hair", lambda *_: [board])
    covered = [each for seed in range(6) if (each := posed((0, 0, 0), seed).labels).hidden[17:28].all()]
    assert len(covered) > 3 and all(np.isnan([*each.closure, *each.gaze]).all() for each in covered)
    assert np.mean([each.hidden[48:] for each in covered]) < 0.3


def test_a_child_has_a_shorter_face_and_larger_eyes(renderer):
    head, (path, points) = renderer.head, renderer.portraits[0]
    person = person_from(head, cv2.imread(str(path), 0), points)
    adult, baby = (
        new_face(head, person, youth, np.random.default_rng(0)).skin.vertices[head.landmarks] for youth in (0, 1)
    )
    assert math.dist(*baby[[27, 8]]) < 0.85 * math.dist(*adult[[27, 8]])
    assert math.dist(*baby[[36, 39]]) > 1.05 * math.dist(*adult[[36, 39]])


def test_a_neighbour_lies_beside_the_face(renderer):
    (path, picks), scene = renderer.portraits[0], np.zeros((200, 200), np.uint8)
    for seed in range(5):
        columns = with_neighbour(scene, cv2.imread(str(path), 0), picks, np.random.default_rng(seed)).sum(0)
        assert abs(np.average(np.arange(200), weights=columns) - 100) > 45


def test_eye_labels_match_the_points_and_the_pixels(posed):
    renders = [posed((0, 0, 0), seed) for seed in range(40)]
    eyes = np.array([each.labels.points[36:48] for each in renders]).reshape(-1, 6, 2)
    _, _, _, irises, closure, gaze = map(np.array, zip(*(each.labels for each in renders), strict=True))
    aspect = eyes[..., 1] @ (0, -0.5, -0.5, 0, 0.5, 0.5) / (eyes[:, 3, 0] - eyes[:, 0, 0])
    shut, wide = closure.ravel() > 0.95, closure.ravel() < 0.1
    assert shut.any() and abs(aspect[shut]).max() < 0.04 and aspect[wide].min() > 0.2
    assert np.isnan(irises.reshape(-1, 2)[shut]).all()
    offsets = (irises.reshape(-1, 2) - eyes[:, [0, 3]].mean(1))[wide]
    assert np.corrcoef(offsets[:, 0], gaze[:, 0].repeat(2)[wide])[0, 1] > 0.8
    pupils = [
        cv2.getRectSubPix(each.image, (1, 1), iris.tolist())[0, 0] / each.image[90:130, 90:130].mean()
        for each in renders
        for iris in each.labels.irises[each.labels.closure < 0.1]
    ]
    assert np.median(pupils) < 0.5


def test_renders_of_any_yaw_are_recognised_as_ibugs_points(posed):
    shapes = np.array([posed((yaw, 0, 0), seed).labels.points for seed, yaw in enumerate((0, 15, 60, 75, 90))])
    assert recognise_scheme(shapes) == IBUG_68
    assert recognise_scheme(np.roll(shapes, 1, axis=1)) != IBUG_68


def test_validation_portraits_are_held_out(renderer, shared_data):
    held_out = {path for path, _ in Renderer(shared_data / "open", validation=True).portraits}
    assert held_out and held_out.isdisjoint(path for path, _ in renderer.portraits)


def test_the_command_writes_a_labelled_folder(shared_data, tmp_path):
    arguments = [shared_data / "open", tmp_path / "out", "--count", "3", "--size", "48"]
    subprocess.run([sys.executable, "-m", "edge_align.training.rendering", *arguments], check=True)
    labels, rows = np.load(tmp_path / "out/labels.npz"), (tmp_path / "out/boxes.csv").read_text().splitlines()
    assert [row["image"] for row in csv.DictReader(rows)] == labels["image"].tolist()
    assert cv2.imread(str(tmp_path / "out" / labels["image"][2]), cv2.IMREAD_UNCHANGED).shape == (96, 96)
    assert labels["hidden"].dtype == bool and np.isfinite(labels["points"]).all()
    shapes = {"points": (68, 2), "hidden": (68,), "pose": (3,), "irises": (2, 2), "closure": (2,), "gaze": (2,)}
    assert {name: labels[name].shape[1:] for name in shapes} == shapes


def test_portraits_are_labelled_as_renders_are(shared_data, tmp_path):
    renderer = Renderer(shared_data / "open", validation=True)
    del renderer.portraits[12:]
    assert write_renders(renderer.photographs(0), tmp_path / "out", 0, 95) == 12
    data = LabelledData([tmp_path / "out"], Tally())
    assert not data.terms  # No detector had to find a box.
    ours, given = np.load(tmp_path / "out/labels.npz")["points"], np.array([each for _, each in renderer.portraits])
    assert np.linalg.norm(ours - given[:, :68, :2], axis=2)[:, [*range(30, 37), 39, 42, 45]].mean() < 0.3
    across = (ours[:, [37, 38, 41, 40], 0] - ours[:, [36], 0]) / (ours[:, [39], 0] - ours[:, [36], 0])
    np.testing.assert_allclose(across.mean(0), [1 / 3, 2 / 3, 1 / 3, 2 / 3], atol=0.04)
    # The given jaw starts well below the eyes, and iBUG's level with them.
    below = [(each[:, [0, 16], 1] - each[:, [36, 45], 1]).mean() for each in (ours, given)]
    assert abs(below[0]) < 0.6 * below[1]


def test_renders_do_not_depend_on_the_number_of_threads(renderer, monkeypatch):
    def images(threads):
        monkeypatch.setenv("NUMBA_NUM_THREADS", threads)
        return [each.image for each in renderer.renders(4, 7)]

    np.testing.assert_array_equal(images("1"), images("3"))


def test_a_failure_leaves_no_folder(renderer, monkeypatch, tmp_path):
    (tmp_path / "broken.jpg").write_text("text")
    monkeypatch.setattr(renderer, "scenes", [tmp_path / "broken.jpg"])
    with pytest.raises(EdgeAlignError, match=r"broken\.jpg is not a picture"):
        write_renders(renderer.renders(2, 0), tmp_path / "out", 0, 90)
    assert [path.name for path in tmp_path.iterdir()] == ["broken.jpg"]
    with pytest.raises(EdgeAlignError, match="already exists"):
        write_renders(renderer.renders(2, 0), tmp_path, 0, 90)


def test_a_folder_without_the_head_is_refused(tmp_path):
    with pytest.raises(EdgeAlignError, match=r"head\.npz"):
        Renderer(tmp_path)
