"""Unchanged `pm.Simulator` models under `pm.sample_smc` and under `sample_smc_abc`.

Effective draws are the posterior variance over the variance of the mean across independent
chains, averaged over the parameters. `python -m benchmarks.pm_simulator [RUNS]` also prints each
posterior.
"""

import logging
import sys
import time
from collections.abc import Iterator

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.integrate import odeint

import pymc_abcfc as pma
from benchmarks.timing import Row

DRAWS = 1000
SAMPLERS = {
    "ours": pma.sample_smc_abc,
    "pm.sample_smc": lambda **options: pm.sample_smc(compute_convergence_checks=False, **options),
}


def gaussian() -> pm.Model:
    data = np.random.default_rng(0).normal(0, 1, 1000)
    with pm.Model() as model:
        a, b = pm.Normal("a", 0, 5), pm.HalfNormal("b", 1)
        pm.Simulator(
            "y",
            lambda rng, a, b, size: rng.normal(a, b, size),
            a,
            b,
            sum_stat="sort",
            observed=data,
        )
    return model


def moving_average() -> pm.Model:
    def simulate(rng, first, second, size=None):
        e = rng.normal(size=502)
        return e[2:] + first * e[1:-1] + second * e[:-2]

    def autocovariances(y):
        y = np.asarray(y)
        return np.array([y @ y, y[1:] @ y[:-1], y[2:] @ y[:-2]]) / len(y)

    data = simulate(np.random.default_rng(0), 0.8, 0.6)
    with pm.Model() as model:
        first, second = pm.Uniform("first", -2, 2), pm.Uniform("second", -1, 1)
        pm.Potential("invertible", pt.switch(second > pt.abs(first) - 1, 0, -np.inf))
        pm.Simulator(
            "y", simulate, first, second, sum_stat=autocovariances, epsilon=0.05, observed=data
        )
    return model


def lotka_volterra() -> pm.Model:
    def rates(x, _, a, b):
        return [a * x[0] - b * x[0] * x[1], -1.5 * x[1] + 0.75 * b * x[0] * x[1]]

    def simulate(rng, a, b, size=None):
        return odeint(rates, [10.0, 5.0], np.linspace(0, 15, 100), (a.item(), b.item()), rtol=0.01)

    data = simulate(None, np.array(1.0), np.array(0.1)) + np.random.default_rng(0).normal(
        size=(100, 2)
    )
    with pm.Model() as model:
        a, b = pm.HalfNormal("a", 1), pm.HalfNormal("b", 1)
        pm.Simulator("y", simulate, a, b, epsilon=10, observed=data)
    return model


MODELS = {"Gaussian, sorted": gaussian, "MA(2)": moving_average, "Lotka-Volterra": lotka_volterra}


def repeat(sampler, model: pm.Model, runs: int) -> tuple[np.ndarray, float]:
    """Draws as (chain, draw, parameter) from runs of two chains, and the median seconds a chain."""
    chains, seconds = [], []
    for seed in range(runs):
        start = time.perf_counter()
        idata = sampler(
            draws=DRAWS, chains=2, cores=2, model=model, random_seed=seed, progressbar=False
        )
        seconds.append((time.perf_counter() - start) / 2)
        chains.append(np.dstack([idata.posterior[rv.name] for rv in model.free_RVs]))
    return np.concatenate(chains), float(np.median(seconds))


def effective_draws(chains: np.ndarray) -> float:
    return 1 / np.mean(chains.mean(axis=1).var(axis=0, ddof=1) / chains.var(axis=(0, 1)))


def rows(runs: int = 6, show: bool = False) -> Iterator[Row]:
    for name, build in MODELS.items():
        costs = []
        for label, sampler in SAMPLERS.items():
            chains, seconds = repeat(sampler, build(), runs)
            costs.append(1000 * seconds / effective_draws(chains))
            if show:
                print(
                    f"{name}, {label}: mean {chains.mean(axis=(0, 1)).round(4)}, "
                    f"sd {chains.std(axis=(0, 1)).round(4)}, {seconds:.2f} s and "
                    f"{effective_draws(chains):.0f} effective draws a chain",
                    flush=True,
                )
        yield Row(f"{name} as a `pm.Simulator`, 1,000 effective draws", "pm.sample_smc", *costs, 2)


if __name__ == "__main__":
    logging.getLogger("pymc").setLevel(logging.ERROR)
    for row in rows(*map(int, sys.argv[1:]), show=True):
        print(f"{row.work}: {row.peer / row.ours:.1f} times as fast", flush=True)
