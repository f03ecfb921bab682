from dataclasses import replace

import cv2
import numpy as np
import pytest

from edge_align.data.schemes import IBUG_68, Scheme
from edge_align.runtime.binding import desktop_library
from edge_align.runtime.cropping import crop_by_kernel
from edge_align.runtime.frames import as_complex, box_frame
from edge_align.runtime.pixels import describe_image
from edge_align.training.augmentation.faces import Augmentation, CropFormat, FaceSampler
from edge_align.training.augmentation.geometric import Geometric
from edge_align.training.augmentation.photometric import Photometric
from edge_align.training.examples import Example
from edge_align.training.networks.settings import GEOMETRIC

CLEAN = Photometric(base_noise=0)


def sampler_of(image, box, points, crop, scheme=None):
    centre, x_axis = box_frame(box)
    example, mean = Example(image, np.array(box), points), (as_complex(points) - centre) / x_axis
    return FaceSampler([example], scheme or Scheme("custom"), mean, crop)


@pytest.mark.parametrize(("dtype", "nearest"), [(np.float32, False), (np.uint8, False), (np.uint8, True)])
def test_points_follow_their_pixels(dtype, nearest):
    points, image = np.array([[75, 80], [125, 80], [100, 130]]), np.zeros((200, 200), np.uint8)
    for point in points.tolist():
        cv2.circle(image, point, 5, 255, -1)
    sampler = sampler_of(image, (50, 40, 100, 100), points, CropFormat(128, 1.5, dtype, 17))
    batch = sampler.draw(Augmentation(replace(GEOMETRIC, warped=1, tight=0), CLEAN, nearest), 20, (0,))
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
