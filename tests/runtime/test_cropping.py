import cmath

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_align.runtime.binding import desktop_library
from edge_align.runtime.cropping import crop_by_kernel, crop_by_numpy
from edge_align.runtime.pixels import describe_image

centres = st.complex_numbers(max_magnitude=100).map(lambda near: near + 150.3 + 130.6j)
reaches = st.builds(
    cmath.rect, st.floats(5, 300).filter(lambda size: min(abs(size - 80), abs(size - 192)) > 0.01), st.floats(0.05, 6.2)
)


def crop(image, centre, x_axis, side=32):
    return crop_by_kernel(desktop_library(), describe_image(image, None), centre, x_axis, side)


@given(centres, reaches, st.sampled_from([("grey", 1), ("uyvy", 2), ("rgb", 3), ("bgra", 4)]))
def test_numpy_takes_the_kernels_taps(face, centre, x_axis, kind):
    pixels = describe_image(np.dstack([face.colour, face.image])[..., : kind[1]].copy(), kind[0])
    gaps = abs(
        crop_by_kernel(desktop_library(), pixels, centre, x_axis, 32) - crop_by_numpy(pixels, centre, x_axis, 32)
    )
    assert (gaps > 0.05).mean() < 0.05 and gaps.mean() < 0.2  # A tap on the line between two pixels may fall to either.


@pytest.mark.parametrize("size", [4, 11, 23, 48, 70])
def test_a_ramp_shows_that_the_crop_lies_on_its_frame(size):
    ramp, ticks = np.tile(np.arange(256, dtype=np.uint8), (256, 1)), (np.arange(32) + 0.5) / 16 - 1
    for x_axis in size * np.exp(0.25j * np.arange(26)):
        places = 128.3 + 120.6j + x_axis * (ticks + 1j * ticks[:, None])
        for image, along in ((ramp, places.real), (ramp.T.copy(), places.imag)):
            gaps = crop(image, 128.3 + 120.6j, x_axis) - along
            assert abs(gaps.mean()) < 0.07 and abs(gaps).max() < 0.5  # Each tap is rounded to the nearest pixel.


@pytest.mark.parametrize(("x_axis", "taps"), [(64, 8), (160, 16), (600, 32)])
def test_a_large_faces_noise_is_averaged(x_axis, taps):
    noise = np.random.default_rng(0).normal(128, 30, (1300, 1300)).astype(np.uint8)
    assert crop(noise, 650 + 650j, x_axis).std() < 1.15 * 30 / taps**0.5


def test_it_is_close_to_averaging_by_area(face):
    by_area = cv2.resize(face.image[40:232, 60:252].astype(np.float32), (64, 64), interpolation=cv2.INTER_AREA)
    assert abs(crop(face.image, 155.5 + 135.5j, 96, 64) - by_area).mean() < 1.5
