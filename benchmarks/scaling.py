"""Cores, clusters, start-up, and ten times the work."""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Iterator

import numpy as np
import pymc as pm

import pymc_abcfc as pma
from benchmarks.accuracy import volatility_model
from benchmarks.timing import Row, best_time

QUIET = {"random_seed": 0, "progressbar": False}
RETURNS = pma.simulate(pma.StochasticVolatility(0, 0.95, 0.25), 25_000, random_seed=0).values[0]

FIRST_FIT = """
import numpy as np, pymc as pm, pymc_abcfc as pma
rng = np.random.default_rng(0)
h = np.convolve(rng.normal(0, 0.25, 1099), 0.95 ** np.arange(100), "valid")
with pm.Model():
    priors = pm.Uniform("mu", -3, 3), pm.Uniform("rho", 0.5, 0.995), pm.Uniform("sigma", 0.02, 1)
    process = pma.StochasticVolatility(*priors)
    pma.ProcessSimulator("y", process, observed=rng.normal(0, np.exp(h / 2)))
    idata = pma.sample_smc_abc(random_seed=0, progressbar=False)
    pma.sample_approximate_predictive(idata, steps=10)
"""


def volatility(steps, sum_stat="auto"):
    return volatility_model(RETURNS[:steps], sum_stat)


def core_rows() -> Iterator[Row]:
    for steps in (2000, 20_000):
        yield from two_cores(steps)


def two_cores(steps: int) -> Iterator[Row]:
    model = volatility(steps)
    idata = pma.sample_smc_abc(model=model, **QUIET)
    jobs = {
        "SMC": lambda n: pma.sample_smc_abc(model=model, cores=n, **QUIET),
        "Rejection": lambda n: pma.sample_rejection_abc(
            simulations=2e5, model=model, cores=n, **QUIET
        ),
        "Forecast": lambda n: pma.sample_approximate_predictive(idata, 10, model=model, cores=n),
    }
    for name, job in jobs.items():
        two, one = (best_time(lambda n=n: job(n), 3) for n in (2, 1))
        yield Row(f"{name} on two cores, T = {steps:,}", "one core", two, one, 1.8)


def slow_simulator(rng, mu, size):
    end = time.process_time() + 0.01
    while time.process_time() < end:
        pass
    return rng.normal(mu, 1, size)


def cluster_rows() -> Iterator[Row]:
    from distributed import Client, LocalCluster

    with pm.Model() as model:
        pma.Simulator("y", slow_simulator, pm.Normal("mu"), sum_stat=np.mean, observed=RETURNS[:20])

    def fit(**where):
        return pma.sample_rejection_abc(50, simulations=1500, model=model, **where, **QUIET)

    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        ours = best_time(lambda: fit(executor=client.get_executor()), 1)
    yield Row(
        "A 10 ms simulator on two Dask workers",
        "one process",
        ours,
        best_time(lambda: fit(cores=1), 1),
        1.8,
    )


def start_rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as cache:

        def launch(code):
            start = time.perf_counter()
            subprocess.run(
                [sys.executable, "-c", code],
                env=os.environ | {"PYMC_ABCFC_CACHE": cache},
                check=True,
            )
            return time.perf_counter() - start

        bare, cold = min(launch("import pymc") for _ in range(3)), launch(FIRST_FIT)
        warm = min(launch(FIRST_FIT) for _ in range(3))
    yield Row(
        "First fit and forecast beyond `import pymc`, empty cache", "the limit", cold - bare, 15, 1
    )
    yield Row("The same with a warm cache", "the limit", warm - bare, 2, 1)


def peak_megabytes(job):
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def growth_rows() -> Iterator[Row]:
    model = volatility(1000)
    idata = pma.sample_smc_abc(model=model, **QUIET)

    def fit_and_forecast(steps, draws=1000):
        with volatility(steps):
            return pma.sample_approximate_predictive(pma.sample_smc_abc(draws, **QUIET), 10)

    jobs = {
        "length": lambda k: fit_and_forecast(1000 * k),
        "draws": lambda k: fit_and_forecast(1000, 1000 * k),
        "simulations": lambda k: pma.sample_rejection_abc(
            simulations=2e5 * k, model=model, **QUIET
        ),
        "hold-out": lambda k: pma.score_holdout(idata, RETURNS[1000 : 1000 + 250 * k], model=model),
    }
    for name, job in jobs.items():
        large, usual = (best_time(lambda k=k: job(k), 2) for k in (10, 1))
        memory = " to ".join(f"{peak_megabytes(lambda k=k: job(k)):.0f}" for k in (1, 10))
        yield Row(
            f"Ten times the {name} (peak {memory} MB)", "11 times the usual", large, 11 * usual, 1
        )


def memory_rows() -> Iterator[Row]:
    model = volatility(5000, pma.AuxiliaryScore("garch"))
    peak = peak_megabytes(lambda: pma.sample_rejection_abc(simulations=1e6, model=model, **QUIET))
    yield Row("Memory for a million simulations, T = 5,000", "the limit", peak, 200, 1, "MB")


def rows() -> Iterator[Row]:
    for group in (core_rows, cluster_rows, start_rows, growth_rows, memory_rows):
        yield from group()
