import numpy as np
import pytest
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


def test_a_prior_that_is_updated_holds_both_sets_of_samples():
    random = np.random.default_rng(0)
    # Four trees of 16 leaves. The two sets reach different halves of each.
    first, second = (
        LeafDesign((random.integers(8, size=(4000, 4)) + np.arange(half, 64, 16)).astype("u2"), np.ones(4000, "f4"), 64)
        for half in (0, 8)
    )
    earlier = estimate_prior(first, random).penalty(0.75, 0)
    updated = estimate_prior(second, random, earlier, share=0.25).penalty(1, 0)
    for design, share in ((first, 0.75), (second, 0.25)):
        moved = (design.diagonal() > 0).astype("f4")[:, None]  # It moves each sample of this set by 4, and no other.
        assert (moved * updated.times(moved)).sum() == pytest.approx(share * 4**2, rel=0.25)
