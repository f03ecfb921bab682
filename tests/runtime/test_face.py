import ctypes
import dataclasses
import pickle

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import edge_align
from edge_align import Camera, EdgeAlignError, find_faces
from edge_align.converters.network_file import read_network, write_network
from edge_align.data.images import read_image
from edge_align.kernels.landmarks.pose import AVERAGE_HEAD
from edge_align.kernels.records import Face
from edge_align.runtime.binding import desktop_library
from edge_align.runtime.model_file import ModelFile
from edge_align.runtime.settings import Settings

WIDE = Camera.from_field_of_view(110, 1280, 720)


def pose_of(angles, place, camera=None):
    """Of the average head at that place, in millimetres, seen through a wide lens."""
    yaw, pitch, roll = np.radians(angles)
    head = np.zeros((68, 3))
    head[list(AVERAGE_HEAD)] = list(AVERAGE_HEAD.values())
    for rotation in ((-pitch, 0, 0), (0, -yaw, 0), (0, 0, roll)):
        head = head @ cv2.Rodrigues(np.array(rotation, float))[0].T
    seen = head + place
    points, face = (seen[:, :2] / seen[:, 2:] * WIDE.fx + WIDE[2:]).astype(np.float32), Face()
    desktop_library().ea_describe(
        points.ctypes.data, 1, (ctypes.c_float * 4)(0, 0, 1, 0), 0, 1, Settings(camera=camera).record, face
    )
    return face.yaw, face.pitch, face.roll


@given(
    st.tuples(st.floats(-75, 75), st.floats(-30, 30), st.floats(-175, 175)), st.floats(-500, 500), st.floats(-250, 250)
)
def test_with_intrinsics_the_pose_is_right_anywhere_in_a_wide_lens(angles, x, y):
    np.testing.assert_allclose(pose_of(angles, (x, y, 500), WIDE), angles, atol=1)


def test_without_them_a_face_at_the_edge_seems_turned():
    assert abs(pose_of((0, 0, 0), (400, 0, 500))[0]) > 20
    np.testing.assert_allclose(pose_of((20, -10, 5), (0, 0, 3000)), (20, -10, 5), atol=1)


def test_the_axes_are_as_documented(slim, face):
    upright, ys, xs = slim.measure(face.image, face.box), *np.mgrid[:270, :320].astype(np.float32)
    x, y = upright.points[30]
    bump = 11 * np.exp(-((xs - x) ** 2 + (ys - y) ** 2) / 45**2)
    nose_right, nose_up = (
        cv2.remap(face.image, *maps, cv2.INTER_LINEAR) for maps in ((xs - bump, ys), (xs, ys + bump))
    )
    clockwise = cv2.warpAffine(face.image, cv2.getRotationMatrix2D((float(x), float(y)), -15, 1), (320, 270))
    changes = [
        np.subtract(slim.measure(image, face.box).pose, upright.pose) for image in (nose_right, nose_up, clockwise)
    ]
    assert (np.diagonal(changes) > 4).all() and np.abs(changes).argmax(1).tolist() == [0, 1, 2]


@pytest.mark.parametrize("model", ["ert", "dsn-slim", "dsn-medium", "dan"])
def test_every_kind_is_sure_of_a_face_and_not_of_a_wall(model, face, stage):
    aligner = edge_align.load(model)
    measured = aligner.measure(face.image, face.box)
    np.testing.assert_array_equal(measured.points, aligner.align(face.image, face.box))
    assert measured.confidence > 0.9
    for wall in (
        stage(),
        np.zeros((300, 300), np.uint8),
        np.random.default_rng(0).integers(256, size=(300, 300), dtype=np.uint8),
    ):
        assert 0 <= aligner.measure(wall, (80, 80, 140, 140)).confidence < 0.5


@pytest.mark.parametrize("model", ["ert", "dsn-slim", "dan"])
def test_find_faces_gives_each_face_largest_first_and_takes_a_rotation(stage, model):
    frame = stage((470 + 300j, 90, 0), (170 + 200j, 160, -10))
    faces = find_faces(frame, model)
    assert [face.id for face in faces] == [1, 2]
    np.testing.assert_allclose([face.points[27:48].mean(0) for face in faces], [(170, 200), (470, 300)], atol=16)
    rotated = find_faces(np.rot90(frame, 2), model, rotation=180, most_faces=1)
    assert len(rotated) == 1 and abs((639, 479) - rotated[0].points - faces[0].points).mean() < 2.5
    assert find_faces(stage(), model) == []


def test_a_face_can_go_to_another_process(slim, face):
    found = slim.measure(face.image, face.box)
    sent = pickle.loads(pickle.dumps(found))
    np.testing.assert_array_equal(sent.crop(face.image), found.crop(face.image))
    np.testing.assert_array_equal(sent.group("nose"), dataclasses.asdict(found)["points"][27:36])


def test_groups_are_the_persons_own_left_and_right(slim, face):
    found = slim.measure(face.image, face.box)
    assert (
        found.group("right_eye")[:, 0].max() < found.group("left_eye")[:, 0].min() and len(found.group("mouth")) == 20
    )
    with pytest.raises(EdgeAlignError, match="left_brow"):
        found.group("ear")


def test_the_crop_is_level_and_keeps_the_images_colours(slim, face):
    leaning = cv2.warpAffine(face.colour, cv2.getRotationMatrix2D((160, 135), 25, 1), (320, 270))
    (found,) = find_faces(leaning)
    crop = found.crop(leaning)
    eyes = slim.align(crop, (10, 12, 92, 92))[36:48].reshape(2, 6, 2).mean(1)
    np.testing.assert_allclose(eyes, [(38.3, 51.7), (73.5, 51.5)], atol=3)
    np.testing.assert_array_equal(found.crop(leaning[..., ::-1], pixel_format="rgb"), crop[..., ::-1])
    np.testing.assert_array_equal(found.crop(np.ascontiguousarray(leaning[..., 1])), crop[..., 1])


def test_a_named_framing_gives_the_usual_answer(ert, face):
    points = ert.align(face.image, face.box)
    tight = np.concatenate([points.min(0), np.ptp(points, axis=0)])
    assert abs(ert.align(face.image, tight, framing="tight") - points).mean() < 2
    rotated_box = [tight[1], 319 - tight[0] - tight[2], tight[3], tight[2]]
    rotated = ert.measure(np.rot90(face.image), rotated_box, framing="tight", rotation=90).points
    assert abs(np.column_stack([319 - rotated[:, 1], rotated[:, 0]]) - points).mean() < 2
    with pytest.raises(EdgeAlignError, match="dlib, yunet"):
        ert.align(face.image, tight, framing="loose")


@pytest.mark.parametrize("out", ["board", "cut.tflite", "cut.onnx"])
def test_a_cut_student_gives_just_its_landmarks_and_still_a_pose(cli, refused, slim, face, out):
    assert "names no landmarks" in refused("export", "dsn-slim", "--landmarks", "eyes,68", "--out", out)
    assert cli("export", "dsn-slim", "--landmarks", "30, Left-Eye,47-49", "--out", out).status == 0
    cut, kept = edge_align.load("board/model.eam" if out == "board" else out), [30, *range(42, 50)]
    some, whole = cut.measure(face.image, face.box), slim.measure(face.image, face.box)
    np.testing.assert_allclose(cut.align(face.image, face.box), whole.points[kept], atol=0 if out == "board" else 1)
    np.testing.assert_allclose(some.pose, whole.pose, atol=1)
    np.testing.assert_array_equal(some.group("left_eye"), some.points[1:7])
    if out == "board":
        (tracked,), (expected,) = (edge_align.Tracker(each, interval=1).update(face.image) for each in (cut, slim))
        np.testing.assert_array_equal(tracked.points, expected.points[kept])


def test_a_turned_faces_crop_is_the_least_squares_fit_of_its_points_to_the_template(shared_data):
    template = np.array([[38.3, 51.7], [73.5, 51.5], [56.0, 71.7], [41.5, 92.4], [70.7, 92.2]])
    found = (find_faces(read_image(path)) for path in sorted(shared_data.glob("aflw/train/*.jpg"))[:60])
    face = max((each for faces in found for each in faces), key=lambda face: abs(face.pose.yaw))
    five = [face.points[[36, 39]].mean(0), face.points[[42, 45]].mean(0), *face.points[[30, 48, 54]]]
    design = np.column_stack([np.ones(5), np.array(five) @ (1, 1j)])
    shift, x_axis = np.linalg.lstsq(design, template @ (1, 1j), rcond=None)[0]
    centre, to_edge = np.reshape(face.crop_frame, (2, 2)) @ (1, 1j)
    assert abs(face.pose.yaw) > 30
    np.testing.assert_allclose([shift + x_axis * centre, x_axis * to_edge], [55.5 + 55.5j, 56], atol=0.02)


@settings(max_examples=20)
@given(st.floats(-60, 60), st.booleans())
def test_a_steep_cameras_mean_shape_is_known_for_ibugs(slim, pitch, renumbered):
    stored, head = read_network(slim.file), np.zeros((68, 3))
    head[list(AVERAGE_HEAD)] = list(AVERAGE_HEAD.values())
    mean = (head @ cv2.Rodrigues(np.radians([pitch, 0, 0]))[0].T)[:: -1 if renumbered else 1, :2] / 75
    content = write_network(
        dataclasses.replace(stored, decoder=dataclasses.replace(stored.decoder, mean=mean)), slim.card
    )
    assert ModelFile(content, desktop_library()).handle.is_ibug != renumbered
