import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pymc_abcfc as pma
from pymc_abcfc.inference.synthetic import synthetic_log_likelihood
from tests.inference.known_answers import (
    QUIET,
    assert_follows,
    by_metropolis,
    normal_mean,
    normal_posterior,
)


@pytest.mark.parametrize("sample", [pma.sample_smc_abc, by_metropolis])
def test_normal_summaries_give_the_exact_posterior(sample):
    with normal_mean([0.5, 1.0, 1.5, 2.0, 2.5]):
        idata = sample(synthetic_likelihood=True, **QUIET)
    # Estimating the moments from 80 replicates changes a variance by a few parts in 80.
    assert_follows(idata, "mu", normal_posterior(1.5, 1 / 5), bias=0.03)


def test_with_many_replicates_it_is_the_normal_density():
    covariance = np.array([[1, 0.8, 0], [0.8, 2, -0.5], [0, -0.5, 1]])
    replicates = np.random.default_rng(0).multivariate_normal(np.zeros(3), covariance, (1, 400_000))
    observed, widths = np.array([1.0, 0.0, 1.0]), np.array([0.0, 0.0, 1.0])
    expected = stats.multivariate_normal.logpdf(observed, cov=covariance + np.diag(widths**2))
    found = synthetic_log_likelihood(replicates, observed, widths) - 1.5 * np.log(2 * np.pi)
    assert found == pytest.approx(expected, abs=0.02)


def test_shrinkage_copes_with_fewer_replicates_than_summaries():
    replicates = np.random.default_rng(0).normal(size=(50, 15, 20))
    replicates[..., 0] = 0
    replicates[..., 1] = replicates[..., 2]
    found = synthetic_log_likelihood(replicates, np.zeros(20), np.zeros(20))
    assert np.abs(found).max() < 8
    assert (synthetic_log_likelihood(replicates, np.ones(20), np.zeros(20)) == -np.inf).all()


def test_a_tolerance_or_too_many_summaries_are_refused():
    with pytest.raises(ValueError, match="has no `tolerance`"):
        pma.sample_smc_abc(synthetic_likelihood=True, tolerance=1, model=normal_mean(), **QUIET)
    with pm.Model(), pytest.raises(ValueError, match="limit is 100"):
        pma.sample_smc_abc(
            synthetic_likelihood=True, model=normal_mean(np.ones(101), sum_stat="sort")
        )


def test_a_fractional_number_of_replicates_is_refused():
    with pytest.raises(ValueError, match="whole number"):
        pma.sample_smc_abc(synthetic_likelihood=20.5, model=normal_mean())
