"""How far forecasts of real returns fall short of the exact ones, window by window.

Stochastic volatility is fitted to 1,000 days and scored on the next 250. The exact posterior is a
second run of `refine` with other random numbers. `python -m benchmarks.accuracy` prints the table.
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
SCORED_DRAWS = 1000
"""More than the default, since in a crisis the score's own noise would hide a loss of 0.005."""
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


def losses(series: str, year: int) -> dict[str, float]:
    """The exact mean log score minus that of each method, in nats a day."""
    past, future = window(series, year)
    with volatility_model(past):
        fits = [pma.sample_smc_abc(random_seed=seed, progressbar=False) for seed in (1, 2, 3)]
        refined = pma.refine(fits[0], random_seed=4, progressbar=False)
        exact = pma.refine(refined, random_seed=5, progressbar=False)
        scores = [
            pma.score_holdout(fit, future, draws=SCORED_DRAWS, random_seed=seed)["log_score"].mean()
            for seed, fit in enumerate([exact, refined, *fits])
        ]
    found = float(scores[0]) - np.array(scores[1:])
    return {"default": found[1:].mean(), "worst seed": found[1:].max(), "refined": found[0]}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.getLogger("pymc").setLevel(logging.ERROR)
    print("| Hold-out | Default | Its worst seed | Limit | Refined |\n" + "| --- " * 5 + "|")
    for series, year, is_crisis in DESIGNED_ON + UNSEEN:
        default, worst, refined = losses(series, year).values()
        limit = 0.04 if is_crisis else 0.01
        print(
            f"| {series}, {year} | {default:.3f} | {worst:.3f} | {limit} | {refined:.3f} |",
            flush=True,
        )
