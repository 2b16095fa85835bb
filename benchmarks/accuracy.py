"""How far forecasts of real returns fall short of the exact ones, window by window.

Stochastic volatility is fitted to 1,000 days and scored on the next 250. The exact posterior is a
larger run of `refine` with other random numbers. `python -m benchmarks.accuracy` prints the table.
"""

import logging
import warnings
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from arch.data import nasdaq, sp500, wti

import pymc_abcfc as pma

FITTED, HELD_OUT = 1000, 250
SEEDS, EXACT_DRAWS = (1, 2, 3), 4000
# The series, the year in which the hold-out starts, and whether that is a crisis.
DESIGNED_ON = [
    ("S&P 500", 2008, True),
    ("NASDAQ", 2008, True),
    ("oil", 2008, True),
    ("S&P 500", 2013, False),
    ("S&P 500", 2018, False),
    ("NASDAQ", 2005, False),
    ("NASDAQ", 2016, False),
    ("oil", 1996, False),
    ("oil", 2004, False),
    ("oil", 2012, False),
]
UNSEEN = [
    ("oil", 1990, True),
    ("S&P 500", 2011, True),
    ("oil", 2015, True),
    ("S&P 500", 2004, False),
    ("S&P 500", 2015, False),
    ("NASDAQ", 2010, False),
    ("NASDAQ", 2013, False),
    ("NASDAQ", 2017, False),
    ("oil", 2000, False),
    ("oil", 2017, False),
]


def returns(series: str) -> pd.Series:
    data, column = {
        "S&P 500": (sp500, "Adj Close"),
        "NASDAQ": (nasdaq, "Adj Close"),
        "oil": (wti, "DCOILWTICO"),
    }[series]
    return 100 * np.log(data.load()[column].dropna()).diff().dropna()


def window(series: str, year: int) -> tuple[pd.Series, pd.Series]:
    values = returns(series)
    split = values.index.searchsorted(pd.Timestamp(year, 1, 1))
    return values.iloc[split - FITTED : split], values.iloc[split : split + HELD_OUT]


def volatility_model(observed: Any, sum_stat: Any = "auto") -> pm.Model:
    with pm.Model() as model:
        mu = pm.Uniform("mu", -3, 3)
        rho = pm.Uniform("rho", 0.5, 0.995)
        sigma = pm.Uniform("sigma", 0.02, 1)
        process = pma.StochasticVolatility(mu, rho, sigma)
        pma.ProcessSimulator("y", process, sum_stat, observed=observed)
    return model


def losses(series: str, year: int) -> np.ndarray:
    """The exact mean log score minus the default's and the refined one, for each seed."""
    past, future = window(series, year)

    def score(fit: Any, seed: int) -> float:
        # All the draws, since in a crisis a subset's noise would hide a loss of 0.005.
        draws = fit.posterior["mu"].size
        scores = pma.score_holdout(fit, future, draws=draws, random_seed=seed)
        return float(scores["log_score"].mean())

    def fits(seed: int, **size: int) -> tuple[Any, Any]:
        fit = pma.sample_smc_abc(**size, random_seed=seed, progressbar=False)
        return fit, pma.refine(fit, random_seed=seed, progressbar=False)

    with volatility_model(past):
        exact = score(fits(0, draws=EXACT_DRAWS)[1], 0)
        return exact - np.array([[score(fit, seed) for fit in fits(seed)] for seed in SEEDS]).T


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.getLogger("pymc").setLevel(logging.ERROR)
    print("| Hold-out | Limit | Default | Worst seed | Refined | Worst seed |")
    print("| --- " * 6 + "|")
    for series, year, is_crisis in DESIGNED_ON + UNSEEN:
        figures = " | ".join(f"{x.mean():.3f} | {x.max():.3f}" for x in losses(series, year))
        print(f"| {series}, {year} | {0.04 if is_crisis else 0.01} | {figures} |", flush=True)
