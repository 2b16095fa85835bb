"""Whole fits, whose forecasts are set against exact ones."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import pymc_abcfc as pma
from pymc_abcfc.distributions.process_simulator import with_observed

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:The budget ended")]


def exact_ma_score(values, known_sigma):
    """The mean log score of the last 500 values under the exact posterior, on a grid.

    The innovations algorithm gives each step's error and variance, and σ has a grid of its own.
    """
    first, second = np.meshgrid(np.arange(0.5, 1.1, 0.01), np.arange(0.3, 0.9, 0.01))
    first, second = first.ravel(), second.ravel()
    gamma = 1 + first**2 + second**2, first * (1 + second), second
    errors, variances, lag_one = [0, 0], [np.inf, np.inf], 0
    for value in values:
        lag_two = gamma[2] / variances[-2]
        lag_one = (gamma[1] - lag_one * gamma[2]) / variances[-1]
        errors.append(value - lag_one * errors[-1] - lag_two * errors[-2])
        explained = lag_one * np.nan_to_num(variances[-1], posinf=0) * lag_one + lag_two * gamma[2]
        variances.append(gamma[0] - explained)
    squares, logs = (
        np.array(errors[2:]) ** 2 / variances[2:],
        np.log(2 * np.pi * np.array(variances[2:])),
    )
    sigmas = np.array([1.0] if known_sigma else np.arange(0.8, 1.25, 0.02))[:, None]

    def log_likelihood(rows):
        steps = len(squares[rows])
        return -0.5 * (logs[rows].sum(0) + squares[rows].sum(0) / sigmas**2) - steps * np.log(
            sigmas
        )

    weights = special.softmax(log_likelihood(slice(500)))
    steps = [log_likelihood(slice(t, t + 1)) for t in range(500, 1000)]
    return np.mean([np.log((weights * np.exp(step)).sum()) for step in steps])


def abc_ma_score(values, lags, known_sigma, seed):
    with pm.Model():
        first, second = pm.Uniform("first", -2, 2), pm.Uniform("second", -1, 1)
        pm.Potential("invertible", pt.switch(second > abs(first) - 1, 0, -np.inf))
        sigma = 1 if known_sigma else pm.Uniform("sigma", 0.1, 3)
        process = pma.MA([first, second], sigma)
        pma.ProcessSimulator(
            "y", process, sum_stat=pma.Autocovariances(lags), observed=values[:500]
        )
        idata = pma.sample_smc_abc(random_seed=seed, progressbar=False)
        return pma.score_holdout(idata, values[500:], random_seed=seed)["log_score"].mean().item()


@pytest.mark.parametrize("known_sigma", [True, False])
def test_ma2_forecasts_are_nearly_exact_from_lag_two_on(known_sigma):
    """Run with -s to see the table."""
    data = pma.simulate(pma.MA([0.8, 0.6]), 1000, 20 if known_sigma else 10, random_seed=1)
    losses = []
    for seed, values in enumerate(data.to_numpy()):
        exact = exact_ma_score(values, known_sigma)
        losses.append(
            [exact - abc_ma_score(values, lags, known_sigma, seed) for lags in (1, 2, 3, 4)]
        )
    mean, error = np.mean(losses, axis=0), np.std(losses, axis=0, ddof=1) / np.sqrt(len(losses))
    print(f"\nσ known: {known_sigma}. Loss for lags 1 to 4: {mean.round(4)} ± {error.round(4)}")
    assert (mean > -3 * error).all()
    assert (mean[1:] < (0.02 if known_sigma else mean[0] / 2)).all()


def test_leaving_out_the_filter_scores_clearly_worse():
    """One outcome is too noisy a judge, so each forecast meets 30 quantiles of the true law."""

    class Revealed(pma.StochasticVolatility):
        def observation(self, state):
            return {"y": super().observation(state), "h": state["h"]}

    paths = pma.simulate(Revealed(0, 0.95, 0.45), 700, 3, random_seed=1)
    outcomes = np.exp(paths["h"].values[..., None] / 2) * stats.norm.ppf(np.arange(0.5, 30) / 30)
    gains = []
    for seed, values in enumerate(paths["y"].to_numpy()):
        with pm.Model():
            process = pma.StochasticVolatility(
                pm.Uniform("mu", -3, 3), pm.Uniform("rho", 0.5, 0.995), pm.Uniform("sigma", 0.02, 1)
            )
            pma.ProcessSimulator("y", process, pma.AuxiliaryScore("garch"), observed=values[:500])
            idata = pma.sample_smc_abc(random_seed=seed, progressbar=False)
            for origin in range(500, 700, 5):
                past = values[origin - 500 : origin]
                gains.append(gain_from_filter(idata, past, outcomes[seed, origin], origin))
    mean, error = np.mean(gains), np.std(gains, ddof=1) / np.sqrt(len(gains))
    print(f"\nThe filter gains {mean:.3f} ± {error:.3f} in log score")
    assert mean > 2 * error


def gain_from_filter(idata, past, outcomes, seed):
    scores = []
    with with_observed(pm.modelcontext(None), "y", past, {}):
        for joint in (False, 20):
            forecast = pma.sample_approximate_predictive(
                idata, joint=joint, draws=250, random_seed=seed
            )
            draws = np.tile(forecast.predictions["y"].values.reshape(-1, 1), len(outcomes))
            scores.append(pma.score_forecast(draws, outcomes)["log_score"].mean().item())
    return scores[0] - scores[1]
