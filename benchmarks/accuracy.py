"""How far forecasts of real returns fall short of the exact ones, window by window.

Stochastic volatility is fitted to 1,000 days and scored on the next 250. The exact posterior is a
second run of `refine` with other random numbers. `python -m benchmarks.accuracy` prints the table.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from arch.data import nasdaq, sp500, wti

import pymc_abcfc as pma
from benchmarks.timing import Row

FITTED, HELD_OUT = 1000, 250
# The series, the year in which the hold-out starts, and whether that is a crisis.
WINDOWS = [
    ("S&P 500", 2008, True),
    ("S&P 500", 2018, False),
    ("NASDAQ", 2005, False),
    ("oil", 2012, False),
    ("NASDAQ", 2008, True),
    ("oil", 2008, True),
    ("S&P 500", 2013, False),
    ("NASDAQ", 2016, False),
    ("oil", 1996, False),
    ("oil", 2004, False),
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
    quiet: dict[str, Any] = {"progressbar": False}
    with volatility_model(past, pma.AuxiliaryScore("garch")):
        fits = {"GARCH score": pma.sample_smc_abc(random_seed=1, **quiet)}
    with volatility_model(past):
        fits["default"] = pma.sample_smc_abc(random_seed=1, **quiet)
        fits["refined"] = pma.refine(fits["default"], random_seed=2, **quiet)
        fits["exact"] = pma.refine(fits["refined"], random_seed=3, **quiet)
        scores = {
            name: float(pma.score_holdout(fit, future, random_seed=seed)["log_score"].mean())
            for seed, (name, fit) in enumerate(fits.items())
        }
    exact = scores.pop("exact")
    return {name: exact - score for name, score in scores.items()}


def rows() -> Iterator[Row]:
    for series, year, is_crisis in WINDOWS:
        found = losses(series, year)
        for method, most in {"default": 0.04 if is_crisis else 0.01, "refined": 0.005}.items():
            # A forecast that beats the exact one has lost nothing.
            loss = max(found[method], 1e-4)
            yield Row(f"{series} {year}, {method} loss", "the most allowed", loss, most, 1, "nats")


if __name__ == "__main__":
    table = {f"{series} {year}": losses(series, year) for series, year, _ in WINDOWS}
    print(pd.DataFrame(table).T.round(4))
