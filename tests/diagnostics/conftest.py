import warnings

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import pymc_abcfc as pma


def _mean_and_variance(rng, mu, size):
    """The two statistics of 100 draws of N(mu, 1), drawn from their own laws."""
    mean = rng.normal(mu[:, 0], 0.1)
    return np.column_stack([mean, rng.chisquare(99, len(mean)) / 99])


@pytest.fixture(scope="session")
def normal_model():
    """mu ~ N(0, 3²) for 100 values of unit variance. `pm.set_data` takes a mean and a variance."""

    def build(mean=1.0, variance=1.0):
        with pm.Model() as model:
            mu, data = pm.Normal("mu", 0, 3), pm.Data("data", [mean, variance])
            pma.Simulator(
                "y", _mean_and_variance, mu, sum_stat="identity", vectorized=True, observed=data
            )
        return model

    return build


@pytest.fixture(scope="session")
def ma2_model():
    def build(lags, steps=500, seed=0, scale=1.0):
        shocks = np.random.default_rng(seed).normal(0, scale, steps + 2)
        data = np.convolve(shocks, [1, 0.8, 0.6], "valid")
        with pm.Model() as model:
            theta = pm.Uniform("theta", [-2, -1], [2, 1])
            pm.Potential("invertible", pt.switch(abs(theta[0]) < 1 + theta[1], 0, -np.inf))
            pma.ProcessSimulator("y", pma.MA(theta), pma.Autocovariances(lags), observed=data)
        return model

    return build


@pytest.fixture(scope="session")
def fit():
    """A small SMC fit, whatever it warns of."""

    def sample(model, seed=0, simulations=20_000):
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return pma.sample_smc_abc(
                400,
                chains=1,
                cores=1,
                simulations=simulations,
                model=model,
                random_seed=seed,
                progressbar=False,
            )

    return sample
