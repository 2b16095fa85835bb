import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from pymc_abcfc.inference.mixtures import StudentMixture, fit_clusters
from pymc_abcfc.inference.particles import resample, roulette

seeded = settings(derandomize=True, deadline=None, max_examples=25)


@seeded
@given(st.integers(0, 10**6), st.integers(1, 4))
def test_the_mixture_density_is_scipys(seed, dimension):
    rng = np.random.default_rng(seed)
    shares, means, roots = (
        rng.dirichlet([2, 2]),
        rng.normal(size=(2, dimension)),
        rng.normal(size=(2, dimension, 9)),
    )
    scales, degrees = roots @ roots.transpose(0, 2, 1), np.array([3.0, 11.0])
    mixture = StudentMixture(shares, means, scales, degrees)
    points = mixture.draw(20, rng)
    laws = map(stats.multivariate_t, means, scales, degrees)
    expected = shares @ [law.pdf(points) for law in laws]
    np.testing.assert_allclose(mixture.log_density(points), np.log(expected))


@pytest.mark.parametrize(
    ("centres", "count"), [([[0, 0]], 1), ([[5, 5], [5, -5], [-5, 5], [-5, -5]], 4)]
)
def test_clusters_are_as_many_as_the_modes(centres, count):
    rng = np.random.default_rng(0)
    points = rng.choice(centres, 600) + 0.3 * rng.normal(size=(600, 2))
    assert len(fit_clusters(points, rng.uniform(0.5, 1, 600), rng).shares) == count


@seeded
@given(
    st.lists(st.floats(0, 1), min_size=1, max_size=30).filter(lambda w: sum(w) > 0.01),
    st.integers(1, 200),
)
def test_resampling_is_within_one_of_each_expected_count(weights, count):
    weights = np.array(weights)
    counts = np.bincount(resample(weights, count, np.random.default_rng(0)), minlength=len(weights))
    assert np.abs(counts - count * weights / weights.sum()).max() < 1 + 1e-9


def test_roulette_keeps_the_expected_weight():
    log_weights = np.repeat([-3.0, -1.0, 2.0], 100_000)
    rows, correction = roulette(log_weights, 0.0, np.random.default_rng(0))
    totals = np.bincount(rows // 100_000, np.exp(log_weights[rows] + correction))
    np.testing.assert_allclose(totals / 100_000, np.exp([-3, -1, 2]), atol=4 * 0.5 / 100_000**0.5)
