import numpy as np
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import pymc_abcfc as pma
from pymc_abcfc.inference.wasserstein import wasserstein
from tests.inference.known_answers import (
    QUIET,
    TOLERANCE_BIAS,
    assert_follows,
    both_samplers,
    draws_of,
    every_sampler,
    normal_mean,
    normal_posterior,
    on_grid,
)


@every_sampler
def test_units_of_parameters_and_summaries_do_not_matter(sample):
    units = np.array([1e-6, 1e6])

    def simulator(rng, small, large, size):
        return np.hstack([small, large]) + units * rng.normal(size=size)

    with pm.Model():
        small, large = pm.Normal("small", 0, 2e-6), pm.Normal("large", 0, 2e6)
        pma.Simulator("y", simulator, small, large, vectorized=True, observed=1.5 * units)
        idata = sample(**QUIET)
    for name, unit in zip(["small", "large"], units, strict=True):
        assert_follows(idata, draws_of(idata, name) / unit, normal_posterior(), TOLERANCE_BIAS)


@both_samplers
@pytest.mark.parametrize("distance", ["euclidean", "mahalanobis"])
def test_constant_and_repeated_summaries_do_no_harm(sample, distance, caplog):
    def simulator(rng, mu, size):
        y = mu + rng.normal(size=mu.shape)
        return np.hstack([y, y, np.full_like(y, 3), np.zeros_like(y)])

    with pm.Model():
        mu = pm.Normal("mu", 0, 2)
        pma.Simulator(
            "y", simulator, mu, distance=distance, vectorized=True, observed=[1.5, 1.5, 3, 9]
        )
        idata = sample(**QUIET)
    assert_follows(idata, "mu", normal_posterior(), TOLERANCE_BIAS)
    assert "['value[3]'] are constant" in caplog.text


def test_mahalanobis_resolves_a_narrow_direction_that_euclidean_misses():
    def simulator(rng, mu, size):
        shared = 100 * rng.normal(size=mu.shape)
        return np.hstack([shared, shared + mu + rng.normal(size=mu.shape)])

    fits = {}
    for distance in ("mahalanobis", "euclidean"):
        with pm.Model():
            mu = pm.Normal("mu", 0, 2)
            pma.Simulator("y", simulator, mu, distance=distance, vectorized=True, observed=[0, 1.5])
            fits[distance] = pma.sample_rejection_abc(quantile=0.01, **QUIET)
    assert_follows(fits["mahalanobis"], "mu", normal_posterior(), TOLERANCE_BIAS)
    assert draws_of(fits["euclidean"], "mu").std() > 1.5 * normal_posterior().std()


@every_sampler
@pytest.mark.parametrize(
    ("kernel", "shape"),
    [
        ("indicator", lambda u: 1.0 * (np.abs(u) <= 1)),
        ("gaussian", lambda u: np.exp(-0.5 * u**2)),
        ("epanechnikov", lambda u: np.maximum(1 - u**2, 0)),
    ],
)
def test_each_kernel_gives_its_own_smoothed_posterior(sample, kernel, shape):
    with normal_mean(distance=lambda observed, simulated: abs(observed - simulated).sum()):
        idata = sample(tolerance=2.0, kernel=kernel, **QUIET)
    mu, y = np.linspace(-10, 10, 400), np.linspace(-15, 15, 3000)
    likelihood = stats.norm.pdf(y, mu[:, None]) @ shape((y - 1.5) / 2)
    assert_follows(idata, "mu", on_grid(mu, stats.norm.pdf(mu, 0, 2) * likelihood))


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
def test_smooth_kernels_find_their_own_tolerance(kernel):
    idata = pma.sample_smc_abc(kernel=kernel, model=normal_mean(), **QUIET)
    assert idata.posterior.attrs["stop_reason"] == "converged"
    assert_follows(idata, "mu", normal_posterior(), TOLERANCE_BIAS)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(0, 10**6), st.integers(1, 40))
def test_wasserstein_agrees_with_scipy(seed, length):
    observed, *simulated = np.random.default_rng(seed).standard_t(3, size=(4, length))
    expected = [stats.wasserstein_distance(observed, sample) for sample in simulated]
    np.testing.assert_allclose(wasserstein(observed, np.array(simulated)), expected)


def test_sliced_wasserstein_sees_dependence_and_not_order():
    rng = np.random.default_rng(0)
    points = rng.multivariate_normal([0, 0], [[1, 0.95], [0.95, 1]], 400)
    unpaired = np.column_stack([points[:, 0], rng.permutation(points[:, 1])])
    shuffled, broken = wasserstein(points, np.array([rng.permutation(points), unpaired]))
    assert shuffled == pytest.approx(0, abs=1e-12)
    assert broken > 0.1


def test_wasserstein_recovers_a_mean_without_summaries():
    data = 1.5 + stats.norm.ppf((np.arange(40) + 0.5) / 40)
    idata = pma.sample_smc_abc(model=normal_mean(data, distance="wasserstein"), **QUIET)
    # The distance is not a function of the sufficient mean alone, which costs a little more.
    assert_follows(idata, "mu", normal_posterior(1.5, 1 / 40), 2 * TOLERANCE_BIAS)


def test_a_negative_distance_is_refused():
    with pytest.raises(ValueError, match="must return a distance"):
        pma.sample_smc_abc(model=normal_mean(distance=lambda a, b: -abs(a - b)), **QUIET)
