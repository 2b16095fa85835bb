"""A fit and forecast of 2,000 S&P 500 returns, against NUTS on the exact model.

Each fit's time is scaled to 1,000 effective draws of its worst parameter, and the forecast from its
draws is added. NUTS pays for its tuning once. No side pays for compilation.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from statistics import mean
from typing import Any

import arviz as az
import pymc as pm

import pymc_abcfc as pma
from benchmarks.accuracy import returns, volatility_model
from benchmarks.timing import Row, best_time

STEPS, EFFECTIVE, TUNE, DRAWS, CHAINS = 2000, 1000, 500, 1000, 2
NAMES = ["mu", "rho", "sigma"]


def timed(run: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return run(), time.perf_counter() - start


def to_effective_size(idata: Any, seconds: float) -> float:
    """The time that this run would have needed. Tuning's share is its share of the steps."""
    sizes = az.ess(idata, var_names=NAMES)
    worst = min(float(sizes[name]) for name in NAMES)
    drawing = float(idata.sample_stats["n_steps"].sum())
    tuning = float(idata.warmup_sample_stats["n_steps"].sum())
    return seconds * (tuning + drawing * EFFECTIVE / worst) / (tuning + drawing)


def pymc_nuts(exact: pm.Model, tune: int, draws: int) -> float:
    idata = pm.sample(
        draws,
        tune=tune,
        chains=CHAINS,
        cores=CHAINS,
        nuts_sampler="pymc",
        var_names=NAMES,
        discard_tuned_samples=False,
        compute_convergence_checks=False,
        progressbar=False,
        random_seed=0,
        model=exact,
    )
    return to_effective_size(idata, idata.posterior.attrs["sampling_time"])


def nutpie_nuts(exact: pm.Model, tune: int, draws: int) -> float:
    import nutpie

    compiled = nutpie.compile_pymc_model(exact, var_names=NAMES)
    options = {"chains": CHAINS, "cores": CHAINS, "seed": 0, "progress_bar": False}
    idata, seconds = timed(lambda: nutpie.sample(compiled, tune=tune, draws=draws, **options))
    return to_effective_size(idata, seconds)


def rows(steps: int = STEPS, tune: int = TUNE, draws: int = DRAWS) -> Iterator[Row]:
    model = volatility_model(returns("S&P 500").iloc[-steps:])
    quiet: dict[str, Any] = {"model": model, "progressbar": False}

    def fit(seed: int) -> Any:
        return pma.sample_smc_abc(EFFECTIVE // CHAINS, chains=CHAINS, random_seed=seed, **quiet)

    idata = fit(0)
    forecast = best_time(lambda: pma.sample_approximate_predictive(idata, 10, model=model), 2)
    # The number of stages varies with the seed, so these are means.
    fits = [timed(partial(fit, seed)) for seed in range(1, 7)]
    default = mean(seconds for _, seconds in fits)
    pma.refine(idata, effective_draws=1, random_seed=0, **quiet)  # To compile the filter.
    refine = partial(pma.refine, effective_draws=EFFECTIVE, **quiet)
    refining = mean(timed(partial(refine, fits[k][0], random_seed=k))[1] for k in range(2))

    exact = pma.exact_model(model)
    peers = {"PyMC's NUTS": pymc_nuts, "nutpie": nutpie_nuts}
    for name, sample in peers.items():
        peer = sample(exact, tune, draws) + forecast
        work = f"Volatility, T = {steps:,}, fit and forecast"
        yield Row(work, name, default + forecast, peer, 60)
        yield Row(f"{work}, with `refine`", name, default + refining + forecast, peer, 5)
