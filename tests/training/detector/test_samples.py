from types import SimpleNamespace

import numpy as np
import pytest

from edge_align.runtime.frames import as_complex, as_points, box_around
from edge_align.training.augmentation.photometric import Photometric
from edge_align.training.detector.samples import Regions, SceneSampler, tone_curve
from edge_align.training.detector.scenes import Crops, ScenePyramids, make_scene
from edge_align.training.detector.targets import IGNORED, POSITIVE, refinement_targets
from edge_align.training.detector.variants import with_variants


@pytest.fixture(scope="module")
def face(face, slim):
    return SimpleNamespace(image=face.image, points=slim.align(face.image, face.box))


def close_up(face, points):
    return make_scene(face.image, [np.array(box_around(face.points))], False, points)


def crop_of(scene, degrees):
    return Crops(
        np.zeros(1, int), scene.centres, scene.sizes / 28 * np.exp(1j * np.radians(degrees)), np.zeros(1, bool)
    )


@pytest.mark.parametrize(("degrees", "label"), [(-50, POSITIVE), (50, POSITIVE), (90, IGNORED)])
def test_a_rolled_face_is_boxed_as_its_rolled_points_would_be(face, degrees, label):
    scene = close_up(face, face.points)
    crops = crop_of(scene, degrees)
    centres, sizes = ScenePyramids([scene]).faces_in(crops)
    left, top, side, _ = box_around(as_points(crops.from_scene(scene.shape[None])[0]))
    assert abs(centres[0, 0] - complex(left + side / 2, top + side / 2)) < 0.08 * side
    assert refinement_targets(centres, sizes, crops)[1] == label


def test_a_face_of_a_few_pixels_is_neither_positive_nor_negative():
    scene = make_scene(np.zeros((99, 99), np.uint8), [np.array([40, 40, 10, 10])], True)
    crops = crop_of(scene, 0)
    assert refinement_targets(*ScenePyramids([scene]).faces_in(crops), crops)[1] == IGNORED


def test_other_pictures_surround_a_tight_crop():
    tight = make_scene(np.full((60, 60), 120, np.uint8), [np.array([5, 5, 50, 50])], False)
    noise = make_scene(np.random.default_rng(0).integers(256, size=(200, 200), dtype=np.uint8), [], True)
    none = Regions(np.zeros(0, int), np.zeros(0, complex), np.zeros(0, complex))
    batch = SceneSampler([tight, noise], Photometric(base_noise=0)).close_crops(none, 200, (0,))
    faces = batch.pixels[batch.labels[:, 0] == POSITIVE]
    assert np.median(faces[:, 20:28, 20:28]) == pytest.approx(tone_curve(np.float32(120)), abs=5)
    assert 0.6 < (faces[:, 0].std(1) > 1).mean() < 0.95  # The rest repeat their edge, as the kernels' crop does.


def test_faces_are_added_again_with_masks_and_sunglasses(face):
    scene = close_up(face, face.points)
    added = [each for each in with_variants([scene] * 100, 0) if each.image is not scene.image]
    columns, rows = as_points(scene.shape[[57, 37]]).round().astype(int).T
    masked, in_sunglasses = sum(each.image[rows, columns] != scene.image[rows, columns] for each in added)
    assert 20 < masked < 45 and 5 < in_sunglasses < 25
    centre, x_axis = added[0].tracked
    assert abs(centre - scene.centres[0]) + abs(x_axis - scene.sizes[0]) < 0.01 * scene.sizes[0]


def test_profiles_are_repeated_and_other_schemes_are_left_alone(face):
    partial = np.where(as_complex(face.points).real[:, None] > face.points[30, 0], np.nan, face.points)
    frontal, profile = close_up(face, face.points), close_up(face, partial)
    assert sum(each.image is profile.image for each in with_variants([frontal, profile], 0)) == 3
    for points in (None, face.points[:5], np.random.default_rng(0).permutation(face.points), partial):
        assert len(with_variants([close_up(face, points)] * 20, 0)) == 20
