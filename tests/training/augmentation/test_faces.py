from dataclasses import replace

import cv2
import numpy as np
import pytest

from edge_align.data.schemes import IBUG_68, Scheme
from edge_align.runtime.binding import desktop_library
from edge_align.runtime.cropping import crop_by_kernel
from edge_align.runtime.frames import as_complex, box_frame
from edge_align.runtime.pixels import describe_image
from edge_align.training.augmentation.accessories import Accessories
from edge_align.training.augmentation.faces import Augmentation, CropFormat, FaceSampler
from edge_align.training.augmentation.geometric import Geometric, random_frames
from edge_align.training.augmentation.photometric import Photometric
from edge_align.training.augmentation.sensors import Sensors
from edge_align.training.examples import Example
from edge_align.training.networks.settings import GEOMETRIC

CLEAN = Photometric(base_noise=0)
PLAIN = Augmentation(GEOMETRIC, CLEAN)


def sampler_of(image, box, points, crop, scheme=None, visibility=None):
    centre, x_axis = box_frame(box)
    example, mean = Example(image, np.array(box), points, visibility), (as_complex(points) - centre) / x_axis
    return FaceSampler([example], scheme or Scheme("custom"), mean, crop)


@pytest.mark.parametrize(("dtype", "nearest"), [(np.float32, False), (np.uint8, False), (np.uint8, True)])
def test_points_follow_their_pixels(dtype, nearest):
    points, image = np.array([[75, 80], [125, 80], [100, 130]]), np.zeros((200, 200), np.uint8)
    for point in points.tolist():
        cv2.circle(image, point, 5, 255, -1)
    sampler = sampler_of(image, (50, 40, 100, 100), points, CropFormat(128, 1.5, dtype, 17))
    batch = sampler.draw(Augmentation(replace(GEOMETRIC, warped=1, tight=0, cropped=0.5), CLEAN, nearest), 20, (0,))
    for pixels, found in zip(batch.pixels, (batch.points / 1.5 + 1) * 64 - 0.5, strict=True):
        centres = cv2.connectedComponentsWithStats((pixels > 127).astype(np.uint8))[3][1:]
        assert np.linalg.norm(found[:, None] - centres, axis=2).min(1).max() < 0.6


def test_mirrored_samples_swap_left_and_right_landmarks(face, slim):
    sampler = sampler_of(face.image, face.box, slim.align(face.image, face.box), CropFormat(32, 1.3), IBUG_68)
    batch = sampler.draw(Augmentation(Geometric(), CLEAN), 20, (0,))
    assert len(np.unique(batch.points, axis=0)) == 2 and (batch.points[:, 0, 0] < batch.points[:, 16, 0]).all()


def test_a_plain_sample_is_the_kernels_crop(face):
    sampler, (centre, x_axis) = sampler_of(face.image, face.box, np.eye(2), CropFormat(64, 1.3)), box_frame(face.box)
    (sample,) = sampler.draw(Augmentation(Geometric(), CLEAN), 1, (0,)).pixels
    crop = crop_by_kernel(desktop_library(), describe_image(face.image, None), centre, 1.3 * x_axis, 64)
    assert abs(sample - crop).mean() < 0.3 * abs(sample - np.roll(crop, 1, 1)).mean()


@pytest.mark.parametrize("effect", ["occluded", "unevenly_lit", "shadowed", "blurred", "noisy", "gamma"])
def test_each_photometric_effect_changes_the_pixels_alone(face, effect):
    sampler = sampler_of(face.image, face.box, np.eye(2), CropFormat(64, 1.3))
    plain, changed = (
        sampler.draw(Augmentation(GEOMETRIC, each), 8, (0,)) for each in (CLEAN, replace(CLEAN, **{effect: 1}))
    )
    assert abs(plain.pixels - changed.pixels).mean() > 1 and np.array_equal(plain.points, changed.points)


@pytest.fixture(scope="module")
def in_view(face, slim):
    return sampler_of(face.image, face.box, slim.align(face.image, face.box), CropFormat(96, 1.6), IBUG_68, np.ones(68))


def test_missing_points_and_visibility_are_mirrored_with_the_face(face, slim):
    points, visibility = slim.align(face.image, face.box), np.ones(68)
    partial, visibility[36] = np.where(np.arange(68)[:, None] < 4, np.nan, points), 0
    examples = [Example(face.image, np.array(face.box), *each) for each in ((points, None), (partial, visibility))]
    sampler = FaceSampler(examples, IBUG_68, as_complex(points - points.mean(0)) / 70, CropFormat(32, 1.3))
    how = Augmentation(Geometric(tracked=0.5, tight=0.3, warped=0.5), CLEAN)
    whole, batch = (sampler.draw(how, 20, (0,), np.full(20, index)) for index in range(2))
    found = {
        (*np.flatnonzero(np.isnan(each[:, 0])), seen.argmin())
        for each, seen in zip(batch.points, batch.visibility, strict=True)
    }
    assert found == {(0, 1, 2, 3, 36), (13, 14, 15, 16, 45)} and np.isnan(whole.visibility).all()
    np.testing.assert_allclose(batch.imputed_points, whole.points, atol=0.05)


@pytest.mark.parametrize(
    ("change", "hidden", "visible"),
    [
        ({"accessories": Accessories(masks=1)}, np.r_[7:10, 48:68], np.r_[17:27, 36:48]),
        ({"accessories": Accessories(sunglasses=1)}, np.r_[36:48], np.r_[4:13, 48:68]),
        ({"accessories": Accessories(glasses=1)}, [], np.r_[:68]),
        ({"photometric": replace(CLEAN, occluded=1)}, [], []),
    ],
)
def test_covered_points_are_marked_as_occluded(in_view, change, hidden, visible):
    plain, batch = (in_view.draw(how, 30, (0,)) for how in (PLAIN, replace(PLAIN, **change)))
    assert np.array_equal(plain.points, batch.points) and (plain.visibility == 1).all()
    assert not batch.visibility[:, hidden].any() and batch.visibility[:, visible].all()
    x, y = np.rint((batch.points / 1.6 + 1) * 48 - 0.5).astype(int).clip(0, 95).transpose(2, 0, 1)
    changed = (plain.pixels != batch.pixels)[np.arange(30)[:, None], y, x]
    assert changed.any() and (changed < (batch.visibility == 0)).mean() < 0.005
    if "photometric" in change:
        assert (changed == (batch.visibility == 0)).mean() > 0.99


@pytest.mark.parametrize("sensor", vars(Sensors()))
def test_each_sensor_changes_its_share_of_the_pixels_alone(in_view, sensor):
    how = replace(PLAIN, sensors=Sensors(**{sensor: 0.5}))
    plain, batch, again = (in_view.draw(each, 60, (0,)) for each in (PLAIN, how, how))
    assert 20 < (abs(plain.pixels - batch.pixels).mean((1, 2)) > 3).sum() < 40
    assert batch.pixels.min() >= 0 and batch.pixels.max() < 255.01
    assert np.array_equal(plain.points, batch.points) and np.array_equal(batch.pixels, again.pixels)


def test_other_schemes_get_nothing_that_needs_face_parts(face):
    sampler = sampler_of(face.image, face.box, np.eye(2), CropFormat(32, 1.3))
    how = replace(PLAIN, accessories=Accessories(1, 0.5, 0.5), sensors=Sensors(infrared=0.5, thermal=0.5))
    assert np.array_equal(sampler.draw(how, 8, (0,)).pixels, sampler.draw(PLAIN, 8, (0,)).pixels)


@pytest.mark.parametrize("margin", [10, 100])
def test_streaks_are_as_common_for_tight_pictures_as_for_wide_ones(margin):
    image = np.random.default_rng(0).integers(0, 255, (60 + 2 * margin,) * 2, np.uint8)
    sampler = sampler_of(image, (margin, margin, 60, 60), margin + 60 * np.eye(2), CropFormat(64, 2.4))
    pixels = sampler.draw(Augmentation(Geometric(cropped=0.5, reflected=1), CLEAN), 200, (0,)).pixels
    assert 0.17 < (abs(pixels[:, :, 0] - pixels[:, :, 1]) < 0.1).all(1).mean() < 0.33


def test_a_roll_about_the_box_leaves_the_boxs_centre_in_place():
    points, (origin, x_axis) = np.tile([-1, 1, 1j], (50, 1)), box_frame((0, 0, 2, 2))
    centre, turn, _ = random_frames(points, points[0], Geometric(roll=1, about_box=1), np.random.default_rng(0))
    middle = (1 + 1j - origin) / x_axis
    np.testing.assert_allclose(centre + turn * middle, middle, atol=1e-9)
