import numpy as np
import pytest
import scoringrules
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

from pymc_abcfc.forecasting.marginal import from_density, from_draws
from pymc_abcfc.inference.particles import log_mean_exp

LEVELS = np.array([0.01, 0.05, 0.5, 0.99])


def forecast_of(law, counts=False):
    draws = law.rvs(2000, random_state=1)
    return from_density(law.logpmf if counts else law.logpdf, draws, counts=counts)


def normal_mixture(means, sigmas, seen=None):
    def log_density(points):
        if seen is not None:
            seen.append(len(points) * len(means))
        return log_mean_exp(stats.norm.logpdf(points[:, None], means, sigmas).T)

    draws = np.random.default_rng(1).normal(np.resize(means, 2000), np.resize(sigmas, 2000))
    return from_density(log_density, draws, counts=False)


@pytest.mark.parametrize("z", [-40, -2.5, 0, 0.3, 40])
@pytest.mark.parametrize(("mean", "sigma"), [(0, 1), (1e6, 1e3), (0, 1e-6)])
def test_normal_scores_match_closed_forms(z, mean, sigma):
    forecast, value = forecast_of(stats.norm(mean, sigma)), mean + sigma * z
    crps = z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - 1 / np.sqrt(np.pi)
    assert forecast.cdf.crps(value) / sigma == pytest.approx(crps, abs=1e-4)
    assert forecast.squared_density * sigma == pytest.approx(0.5 / np.sqrt(np.pi), abs=1e-4)
    assert forecast.cdf.pit(value, 0.5) == pytest.approx(stats.norm.cdf(z), abs=1e-4)


@pytest.mark.parametrize(
    "law",
    [
        stats.t(3),
        stats.laplace(),
        stats.expon(),
        stats.gamma(0.8),
        stats.lognorm(1),
        stats.uniform(),
    ],
    ids=lambda law: law.dist.name,
)
def test_tails_kinks_and_edges_match_direct_integrals(law):
    forecast, (lower, upper), value = forecast_of(law), law.support(), 0.7
    crps = integrate.quad(lambda y: law.cdf(y) ** 2, lower, value)[0]
    crps += integrate.quad(lambda y: law.sf(y) ** 2, value, upper)[0]
    tail_means = [integrate.quad(law.ppf, 0, level)[0] / level for level in LEVELS]
    assert forecast.cdf.crps(value) == pytest.approx(crps, abs=1e-4)
    assert forecast.squared_density == pytest.approx(law.expect(law.pdf), rel=2e-3)
    np.testing.assert_allclose(law.cdf(forecast.cdf.quantile(LEVELS)), LEVELS, atol=1e-4)
    np.testing.assert_allclose(forecast.cdf.tail_mean(LEVELS), tail_means, rtol=2e-3, atol=1e-4)


@given(
    st.lists(st.tuples(st.floats(-5, 5), st.floats(0.1, 3)), min_size=1, max_size=6),
    st.floats(-8, 8),
)
@settings(derandomize=True, deadline=None, max_examples=60)
def test_normal_mixtures_match_sums_over_pairs(components, value):
    means, sigmas = np.array(components).T
    forecast = normal_mixture(means, sigmas)
    pairs = stats.norm.pdf(means[:, None], means, np.hypot(sigmas[:, None], sigmas))
    weights = np.full(len(means), 1 / len(means))
    crps = scoringrules.crps_mixnorm(value, means, sigmas, weights)
    assert forecast.cdf.crps(value) == pytest.approx(crps, abs=1e-4)
    assert forecast.squared_density == pytest.approx(pairs.mean(), abs=1e-4)


def test_the_work_is_linear_in_the_components():
    work = {}
    for size in (200, 20_000):
        rng, work[size] = np.random.default_rng(0), []
        normal_mixture(rng.normal(0, 0.2, size), rng.lognormal(0, 0.3, size), work[size])
    assert sum(work[20_000]) <= 1.5 * 100 * sum(work[200])


def test_a_row_of_spikes_is_smoothed():
    forecast = normal_mixture(np.random.default_rng(0).normal(size=2000), np.full(2000, 1e-4))
    # A kernel estimate from 2,000 draws has a relative error near 0.05 here.
    assert forecast.log_density(np.array([0.5]))[0] == pytest.approx(
        stats.norm.logpdf(0.5), abs=0.2
    )


@pytest.mark.parametrize(
    ("law", "value"),
    [
        (stats.poisson(200), 190),
        (stats.poisson(200), 766),
        (stats.poisson(0.01), 0),
        (stats.nbinom(0.5, 0.05), 3),
    ],
)
def test_count_scores_match_direct_sums(law, value):
    forecast, k = forecast_of(law, counts=True), np.arange(3000)
    assert forecast.cdf.crps(value) == pytest.approx(
        ((law.cdf(k) - (k >= value)) ** 2).sum(), abs=1e-4
    )
    assert forecast.squared_density == pytest.approx((law.pmf(k) ** 2).sum(), abs=1e-6)
    assert forecast.cdf.pit(value, 0.25) == pytest.approx(law.cdf(value) - 0.75 * law.pmf(value))
    np.testing.assert_array_equal(forecast.cdf.quantile(LEVELS), law.ppf(LEVELS))


def test_counts_too_wide_to_list_keep_their_exact_mass():
    law = stats.poisson(1e8)
    forecast = forecast_of(law, counts=True)
    assert forecast.log_density(np.array([1e8]))[0] == law.logpmf(1e8)
    assert forecast.squared_density == pytest.approx(0.5e-4 / np.sqrt(np.pi), rel=0.08)


@pytest.mark.parametrize("law", [stats.norm(), stats.cauchy()])
def test_draws_match_scoringrules_and_a_kernel_sum(law):
    draws = law.rvs(1001, random_state=2)
    forecast = from_draws(draws, counts=False)
    spread = min(draws.std(), stats.iqr(draws) / 1.34)
    kernel = stats.gaussian_kde(draws, 0.9 * spread * 1001**-0.2 / draws.std(ddof=1))
    crps = scoringrules.crps_ensemble(0.4, draws, estimator="nrg")
    assert forecast.cdf.crps(0.4) == pytest.approx(crps)
    spare, points = stats.cauchy(np.median(draws), 4 * spread), np.array([0.4, 40])
    density = (1001 * kernel(points) + spare.pdf(points)) / 1002
    np.testing.assert_allclose(forecast.log_density(points), np.log(density))
    squared = (1001**2 * kernel.integrate_kde(kernel) + 2002 * spare.pdf(draws).mean()) / 1002**2
    assert forecast.squared_density == pytest.approx(squared, abs=1e-4)


def test_frequencies_sum_to_one_and_leave_no_count_impossible():
    forecast = from_draws(np.array([0, 0, 1, 3] * 250), counts=True)
    masses = np.exp(forecast.log_density(np.arange(-200.0, 200)))
    assert masses.min() > 0
    assert masses.sum() == pytest.approx(1)
    np.testing.assert_allclose(masses[200:204], [0.5, 0.25, 0, 0.25], atol=1e-3)
