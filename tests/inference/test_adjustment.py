import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import pymc_abcfc as pma
from tests.inference.known_answers import (
    QUIET,
    add_noise,
    assert_follows,
    draws_of,
    normal_mean,
    normal_posterior,
    on_grid,
)

pytestmark = pytest.mark.filterwarnings("ignore:The budget ended")


@pytest.mark.parametrize("method", ["linear", "ridge", "nonlinear"])
def test_a_wide_tolerance_is_corrected(method):
    with normal_mean([1.0, 1.5, 2.0]):
        plain = pma.sample_rejection_abc(quantile=0.5, **QUIET)
        before = draws_of(plain, "mu").copy()
        adjusted = pma.regression_adjust(plain, method)
    exact = normal_posterior(1.5, 1 / 3)
    assert before.std() > 1.5 * exact.std()
    np.testing.assert_array_equal(draws_of(plain, "mu"), before)
    # The fit at one point is less certain than a mean, and most so for the network.
    assert_follows(adjusted, "mu", exact, bias=0.1 if method == "nonlinear" else 0.02)


def test_the_nonlinear_method_corrects_a_spread_that_depends_on_the_summary():
    with pm.Model():
        mu = pm.Normal("mu", 0, 1)
        pma.Simulator(
            "y",
            lambda rng, mu, size: np.logaddexp(0, 2 * mu) + 0.3 * rng.normal(size=size),
            mu,
            vectorized=True,
            observed=2.5,
        )
        plain = pma.sample_rejection_abc(2000, quantile=1, **QUIET)
        linear, nonlinear = (pma.regression_adjust(plain, m) for m in ("linear", "nonlinear"))
    grid = np.linspace(-4, 4, 800)
    exact = on_grid(
        grid, stats.norm.pdf(grid) * stats.norm.pdf(2.5, np.logaddexp(0, 2 * grid), 0.3)
    )
    assert draws_of(linear, "mu").std() > 2.5 * exact.std()
    assert draws_of(nonlinear, "mu").mean() == pytest.approx(exact.mean(), abs=0.3 * exact.std())
    assert draws_of(nonlinear, "mu").std() == pytest.approx(exact.std(), rel=0.25)


def test_many_summaries_need_the_ridge_and_do_not_shrink_the_spread():
    with pm.Model():
        mu = pm.Normal("mu", 0, 2)
        pma.Simulator(
            "y",
            lambda rng, mu, size: (
                np.arange(100) + mu * (np.arange(100) == 0) + rng.normal(size=size)
            ),
            mu,
            sum_stat="identity",
            vectorized=True,
            observed=np.arange(100.0),
        )
        plain = pma.sample_rejection_abc(200, quantile=0.5, **QUIET)
        with pytest.raises(ValueError, match="too few for a regression on 100"):
            pma.regression_adjust(plain)
        spread = draws_of(pma.regression_adjust(plain, "ridge"), "mu").std()
    assert normal_posterior().std() < spread < 0.75 * draws_of(plain, "mu").std()


def test_constraints_and_deterministics_hold_after_adjustment():
    with pm.Model():
        shares, k = pm.Dirichlet("shares", np.ones(3)), pm.Poisson("k", 2)
        pm.Potential("cap", pt.switch(shares[0] < 0.6, 0, -np.inf))
        pma.Simulator(
            "y",
            add_noise,
            pm.Deterministic("level", 5 * shares + k),
            vectorized=True,
            observed=[5.0, 2, 2],
        )
        plain = pma.sample_rejection_abc(quantile=0.2, **QUIET)
        adjusted = pma.regression_adjust(plain)
    shares, k = draws_of(adjusted, "shares"), draws_of(adjusted, "k")
    assert not np.allclose(shares, draws_of(plain, "shares"))
    assert shares[:, 0].max() < 0.6
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    np.testing.assert_array_equal(k, draws_of(plain, "k"))
    np.testing.assert_allclose(draws_of(adjusted, "level"), 5 * shares + k[:, None])


def test_extrapolation_warns_and_a_second_adjustment_is_refused():
    with normal_mean(30.0):
        plain = pma.sample_rejection_abc(quantile=0.1, **QUIET)
        with pytest.warns(UserWarning, match="extrapolates"):
            adjusted = pma.regression_adjust(plain)
        with pytest.raises(ValueError, match="adjusted already"):
            pma.regression_adjust(adjusted)


def test_bare_draws_in_place_of_results_are_refused():
    with pm.Model(), pytest.raises(TypeError, match="Got ndarray in place of a sampler's results"):
        pma.regression_adjust(np.zeros(3))
