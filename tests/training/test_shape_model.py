import numpy as np
import pytest

from edge_align.errors import EdgeAlignError
from edge_align.runtime.frames import as_complex, fit_frame
from edge_align.training.shape_model import impute


def test_an_imputed_profile_is_framed_as_its_whole_shape_would_be(face, slim):
    flat, random = as_complex(slim.align(face.image, face.box)), np.random.default_rng(0)
    flat = (flat - flat.mean()) / np.ptp(flat.real) * 2
    yaws = random.uniform(-1.3, 1.3, (400, 1))
    whole = flat.real * np.cos(yaws) + (1 - flat.real**2) * np.sin(yaws) + 1j * flat.imag
    whole = (whole + as_complex(random.normal(0, 0.01, (400, 68, 2)))) * np.exp(1j * random.normal(0, 0.2, (400, 1)))
    missing = flat.real * np.sign(yaws) > 1.7 - 1.3 * abs(yaws)
    filled, profiles = impute(np.where(missing, np.nan, whole)), missing.sum(1) > 20
    assert profiles.any() and np.array_equal(filled[~missing], whole[~missing])
    (centres, x_axes), (true_centres, true_axes) = fit_frame(flat, filled[profiles]), fit_frame(flat, whole[profiles])
    assert abs(centres - true_centres).mean() < 0.04 and abs(x_axes / true_axes - 1).mean() < 0.06


def test_a_point_that_no_face_has_is_refused():
    with pytest.raises(EdgeAlignError, match="point 2"):
        impute(np.array([[0, 1j, np.nan, 1]] * 10))
