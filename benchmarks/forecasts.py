"""The cost of scoring and of backtests, and what warm refits lose, on the S&P 500 in 2008."""

import time
from collections.abc import Iterator

import numpy as np
import pandas as pd
import pymc as pm

import pymc_abcfc as pma
from benchmarks.accuracy import volatility_model, window
from benchmarks.timing import Row, best_time
from pymc_abcfc.filtering import run_filter
from pymc_abcfc.forecasting.forecaster import DRAWS

FITTED, EVERY = 1000, 10


def fit_from_prior(model: pm.Model, last: object = None, seed: object = 0) -> object:
    return pma.sample_smc_abc(model=model, random_seed=seed, progressbar=False)


def scoring(returns: pd.Series) -> Row:
    model = volatility_model(returns[:FITTED])
    idata = fit_from_prior(model)

    def score() -> object:
        return pma.score_holdout(idata, returns[FITTED:], model=model, random_seed=0)

    process, particles = pma.StochasticVolatility(0, 0.9, 0.2), score().particles
    draws = {name: idata.posterior[name].values.ravel()[:DRAWS] for name in ("mu", "rho", "sigma")}

    def one_pass() -> None:
        run_filter(
            process.equations,
            {name: x.data for name, x in process.parameters.items()} | draws,
            returns.to_numpy()[:, None],
            {},
            draws=DRAWS,
            particles=particles,
            start=np.random.SeedSequence(0),
        )

    work = f"Four scores for {len(returns) - FITTED} days"
    return Row(
        work, "one filter pass over all the data", best_time(score), best_time(one_pass), 0.5
    )


def backtests(returns: pd.Series, repeats: int) -> Iterator[Row]:
    """Refits from the prior are slow, so scores are compared on every tenth day."""
    model = volatility_model(returns)

    def timed(seed: int, **options: object) -> tuple[float, np.ndarray]:
        start = time.perf_counter()
        scores = pma.backtest(
            FITTED, window=FITTED, model=model, random_seed=seed, progressbar=False, **options
        )
        return time.perf_counter() - start, scores["log_score"].to_numpy()[::EVERY, 0]

    def fit_and_forecast() -> None:
        with volatility_model(returns[:FITTED]) as first:
            pma.sample_approximate_predictive(fit_from_prior(first), random_seed=0)

    single = best_time(fit_and_forecast, 3)
    seconds, warm = zip(*(timed(seed) for seed in range(repeats)), strict=True)
    work = f"Backtest with {len(returns) - FITTED} daily refits"
    yield Row(work, "25 fits and forecasts", np.mean(seconds), 25 * single, 1)

    cold = [timed(seed, refit_every=EVERY, fit=fit_from_prior)[1] for seed in range(repeats)]
    loss, never = np.mean(cold) - np.mean(warm), timed(0, refit_every=None)[1]
    # Each day's fit has noise of its own, so the days give the spread of one run's mean.
    spread = np.sqrt(np.var(cold, axis=0, ddof=1).mean() / len(never))
    work = f"Mean log score of daily refits ({np.mean(warm):.4f})"
    against = f"that of refits from the prior ({np.mean(cold):.4f}); twice their spread"
    yield Row(work, against, abs(loss), 2 * spread, 1, "nats")
    yield Row(
        work, "what never refitting loses", abs(loss), np.mean(cold) - never.mean(), 1, "nats"
    )


def rows(repeats: int = 3) -> Iterator[Row]:
    returns = pd.concat(window("S&P 500", 2008))
    yield scoring(returns)
    yield from backtests(returns, repeats)
