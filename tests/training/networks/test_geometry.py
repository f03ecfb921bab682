"""Each PyTorch twin is held to the runtime's own version."""

import cv2
import numpy as np
import torch

from edge_align.runtime import frames
from edge_align.runtime.binding import desktop_library
from edge_align.runtime.cropping import crop_by_kernel
from edge_align.runtime.frames import as_complex, as_points
from edge_align.runtime.pixels import describe_image
from edge_align.training.networks import geometry


def tensor(numbers):
    return torch.from_numpy(as_points(np.asarray(numbers)))


def test_the_similarity_fit_and_its_inverse_are_the_runtimes():
    mean, *shapes = as_complex(np.random.default_rng(0).normal(1, 1, (4, 9, 2)))
    shapes = np.array(shapes) + (2 - 1j) * mean
    fitted = geometry.fit_frame(tensor(mean), tensor(shapes))
    torch.testing.assert_close(fitted, tensor(np.transpose(frames.fit_frame(mean, shapes))).flatten(1))
    aligned = geometry.transform(geometry.invert(fitted), tensor(shapes))
    torch.testing.assert_close(aligned, tensor(frames.in_own_frames(mean, shapes)))


def test_the_crop_is_the_kernels():
    # The kernel averages whole pixels where PyTorch interpolates, so the image is smooth.
    image = cv2.resize(np.random.default_rng(0).integers(256, size=(8, 8), dtype=np.uint8), (200, 200))
    centre, x_axis = 90 + 110j, 60 + 25j
    expected = crop_by_kernel(desktop_library(), describe_image(image, None), centre, x_axis, 48)
    axes = geometry.as_axes(tensor([[(centre + 0.5 + 0.5j) / 100 - 1 - 1j, x_axis / 100]]).flatten(1))
    crop = geometry.resample(torch.from_numpy(image).float()[None, None], axes, 48)
    assert abs(crop[0, 0].numpy() - expected).mean() < 0.8  # Half a pixel's shift gives 1.5.


def test_the_crop_without_a_gradient_is_the_same_past_the_edges_too():
    torch.manual_seed(0)
    images, axes = torch.rand(3, 1, 40, 40), torch.tensor(geometry.IDENTITY_AXES) + 0.3 * torch.randn(3, 3, 2)
    crops = geometry.resample_without_gradient(images, axes, 24)
    torch.testing.assert_close(crops, geometry.resample(images, axes, 24), atol=1 / 32, rtol=0)
