"""INAR forecasts from three moments against the exact ones, from a posterior on a grid."""

import itertools

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import pymc_abcfc as pma


def exact_score(counts, fitted, most_arrivals=3, points=80):
    grid = (np.arange(points) + 0.5) / points
    rho, lam = (x.reshape(-1, 1) for x in np.meshgrid(grid, most_arrivals * grid))

    def log_mass(last, value):
        survivors = np.arange(min(last, value) + 1)
        ways = stats.binom.pmf(survivors, last, rho) * stats.poisson.pmf(value - survivors, lam)
        return np.log(ways.sum(axis=1))

    steps = list(itertools.pairwise(counts))
    known = {step: log_mass(*step) for step in set(steps)}
    terms = np.array([known[step] for step in steps])
    first = stats.poisson.logpmf(counts[0], lam / (1 - rho))[:, 0]
    posterior = special.log_softmax(first + terms[: fitted - 1].sum(axis=0))
    return special.logsumexp(posterior + terms[fitted - 1 :], axis=1).mean()


def abc_score(counts, fitted):
    with pm.Model():
        process = pma.INAR(pm.Uniform("rho", 0, 1), pm.Uniform("lam", 0, 3))
        summaries = [np.mean, pma.Autocovariances(1)]
        pma.ProcessSimulator("y", process, sum_stat=summaries, observed=counts[:fitted])
        idata = pma.sample_smc_abc(draws=200, chains=2, simulations=30_000, random_seed=0)
        return pma.score_holdout(idata, counts[fitted:], random_seed=0)["log_score"].mean().item()


@pytest.mark.filterwarnings("ignore:The budget ended")
def test_forecasts_are_nearly_exact():
    counts = pma.simulate(pma.INAR(0.5, 1), 500, random_seed=0).values[0]
    assert abc_score(counts, 400) == pytest.approx(exact_score(counts, 400), abs=0.02)
