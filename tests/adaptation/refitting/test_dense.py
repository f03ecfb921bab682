import numpy as np

from edge_align.adaptation.refitting.dense import solve_dense


def test_a_prior_acts_as_samples_whose_outputs_must_not_change():
    random = np.random.default_rng(0)
    old, new, targets = random.normal(size=(50, 6)), random.normal(size=(30, 6)), random.normal(size=(30, 2))
    expected = np.linalg.lstsq(np.vstack([old, 2 * new]), np.vstack([np.zeros((50, 2)), 2 * targets]))[0]
    np.testing.assert_allclose(solve_dense(new, targets, np.full(30, 4), old.T @ old), expected, atol=1e-3)
