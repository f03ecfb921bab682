import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from edge_align.training.trees.gram_prior import estimate_prior
from edge_align.training.trees.ridge import LeafDesign, Penalty, solve_ridge


def random_design(random, samples, trees=8, width=4):
    hidden = random.normal(size=(samples, 2)) @ random.normal(size=(2, trees)) + random.normal(0, 0.5, (samples, trees))
    leaves = (np.digitize(hidden, np.linspace(-1, 1, width - 1)) + width * np.arange(trees)).astype(np.uint16)
    matrix = np.zeros((samples, trees * width))
    np.put_along_axis(matrix, leaves, 1, 1)
    return LeafDesign(leaves, random.uniform(0.2, 1, samples).astype(np.float32), trees * width), matrix


@given(st.integers(0, 999), st.sampled_from([5, 300, 9000]), st.sampled_from([16, 32]), st.integers(0, 3))
def test_the_solver_reaches_the_exact_answer(seed, samples, components, rank):
    random = np.random.default_rng(seed)
    design, matrix = random_design(random, samples)
    targets = random.normal(size=(samples, components)).astype(np.float32)
    prior = Penalty(random.uniform(5, 9, 32).astype(np.float32), random.normal(0, 3, (32, rank)).astype(np.float32))
    weighted = matrix.T * design.weights
    exact = np.linalg.solve(
        weighted @ matrix + np.diag(prior.diagonal) + prior.factor @ prior.factor.T, weighted @ targets
    )
    np.testing.assert_allclose(solve_ridge(design, targets, prior, 60), exact, atol=2e-3)


def test_the_gram_prior_is_nearer_the_gram_matrix_than_its_diagonal_is():
    random = np.random.default_rng(0)
    design, matrix = random_design(random, 4000, trees=64, width=8)
    gram = matrix.T * design.weights @ matrix / design.weights.sum()
    prior = estimate_prior(design, random).penalty(1, 0)
    estimate = np.diag(prior.diagonal) + prior.factor @ prior.factor.T
    assert np.linalg.norm(estimate - gram) < 0.2 * np.linalg.norm(np.diag(np.diag(gram)) - gram)
