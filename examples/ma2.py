"""The MA(2) model that the first two studies share: yₜ = eₜ + 0.8eₜ₋₁ + 0.6eₜ₋₂."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

import pymc_abcfc as pma

THETA = np.array([0.8, 0.6])
LAGS = (1, 2, 3, 4)


def draw_series(steps, rng):
    return np.convolve(rng.standard_normal(steps + 2), [1, *THETA], "valid")


def build_model(data, lags, known_sigma=True):
    """θ is uniform on the triangle where the model is invertible."""
    with pm.Model() as model:
        theta = pm.Uniform("theta", [-2, -1], [2, 1])
        pm.Potential("invertible", pt.switch(abs(theta[0]) < 1 + theta[1], 0, -np.inf))
        sigma = 1.0 if known_sigma else pm.Uniform("sigma", 0.1, 3)
        process = pma.MA(theta, sigma)
        pma.ProcessSimulator(
            "y", process, pma.Autocovariances(lags), observed=pm.Data("data", data)
        )
    return model


def sample_exact(model, draws, rng):
    return pm.sample(
        draws,
        tune=min(draws, 500),
        chains=2,
        cores=1,
        initvals={"theta": [0.0, 0.1]},
        model=pma.exact_model(model),
        random_seed=rng,
        progressbar=False,
        compute_convergence_checks=False,
    )
