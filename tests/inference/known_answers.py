"""Models whose posteriors are known, and a comparison that allows for Monte Carlo error."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pymc_abcfc as pma

QUIET = {"progressbar": False, "cores": 1, "random_seed": 1}
TOLERANCE_BIAS = 0.1
"""The samplers stop once the tolerance costs about this much, in standard deviations."""

both_samplers = pytest.mark.parametrize(
    "sample", [pma.sample_rejection_abc, pma.sample_smc_abc], ids=["rejection", "smc"]
)


def by_metropolis(draws=300, **options):
    options.pop("progressbar")
    seed = options.pop("random_seed")
    step = pma.ABCMetropolis(**options)
    return pm.sample(
        draws,
        tune=20,
        chains=2,
        step=step,
        cores=1,
        random_seed=seed,
        progressbar=False,
        compute_convergence_checks=False,
    )


every_sampler = pytest.mark.parametrize(
    "sample",
    [
        pma.sample_rejection_abc,
        pma.sample_smc_abc,
        pytest.param(by_metropolis, marks=pytest.mark.slow),
    ],
    ids=["rejection", "smc", "metropolis"],
)


def add_noise(rng, mu, size):
    return mu + rng.normal(size=size)


def normal_mean(observed=1.5, **options):
    """μ ~ N(0, 2²) and y ~ N(μ, 1)."""
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 2)
        y = pm.Data("data", np.atleast_1d(observed))
        pma.Simulator("y", add_noise, mu, observed=y, **{"vectorized": True} | options)
    return model


def normal_posterior(observed=1.5, variance=1.0):
    """The posterior of μ ~ N(0, 2²) after one value with this variance."""
    precision = 1 / 4 + 1 / variance
    return stats.norm(observed / variance / precision, precision**-0.5)


def on_grid(grid, density):
    return stats.rv_histogram(((density[1:] + density[:-1]) / 2, grid), density=False)


def draws_of(idata, name):
    values = idata.posterior[name].to_numpy()
    return values.reshape(-1, *values.shape[2:])


def effective_draws(idata, draws):
    """Resampling adds its own error to that of the weights."""
    if weighted := idata.posterior.attrs.get("effective_draws"):
        return 1 / (1 / len(draws) + 1 / weighted)
    return float(az.ess(draws.reshape(idata.posterior.sizes["chain"], -1), method="mean"))


def assert_follows(idata, variable, exact, bias=0.0):
    """Mean and variance agree within four standard errors, plus `bias` standard deviations."""
    draws = draws_of(idata, variable) if isinstance(variable, str) else variable
    z = (draws - exact.mean()) / exact.std()
    for power, expected, allowed in [(1, 0, bias), (2, 1, (1 + bias) ** 2 - 1)]:
        size = effective_draws(idata, z**power)
        assert size > 60
        error = (z**power).std() / size**0.5
        np.testing.assert_allclose((z**power).mean(), expected, atol=4 * error + allowed)
