"""Tests that value at risk, expected shortfall and intervals hold as often as they claim."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
import scipy
import xarray as xr

from pymc_abcfc.forecasting.risk import percent
from pymc_abcfc.forecasting.scores import overlap, read_levels, split_scores, stack_tables


def check_coverage(
    scores: xr.Dataset,
    *,
    risks: Sequence[float] = (0.01, 0.05),
    intervals: Sequence[float] = (0.9,),
) -> pd.DataFrame:
    """Count the values that fell beyond each value at risk and outside each central interval.

    A value is a miss when its PIT lies in the tail, which keeps the tests valid for counts.
    Forecasts h steps ahead overlap, so each test runs on the h subsets that don't, and reports h
    times the least p-value. The steps of one path all overlap.

    Parameters
    ----------
    scores
        From `score_holdout`, `score_forecast` or `backtest`.
    risks, intervals
        The levels of value at risk, and the masses of the intervals.

    Returns
    -------
    A table with `forecasts`, `misses`, their `rate` and the `expected` rate, and three p-values.
    `p_coverage` is the exact binomial test of the rate. `p_independence` is Fisher's exact test
    that a miss makes a miss at the next step no likelier. `p_shortfall` is small if the sum of
    (α − PIT)/α over the misses is too large, as it is when expected shortfall is understated.
    """
    tables = {}
    for (series, horizon), table in split_scores(scores).items():
        if table.empty:
            raise ValueError(f"No value was scored at horizon {horizon}. Give a longer hold-out.")
        pit, steps, rows = table["pit"].to_numpy(), overlap(table, horizon), {}
        for risk in read_levels(risks, "risks"):
            rows[f"VaR {percent(risk)}"] = _test_misses(pit < risk, risk, steps) | {
                "p_shortfall": _without_overlap(_shortfall, pit, risk, steps)
            }
        for mass in read_levels(intervals, "intervals"):
            outside = np.abs(2 * pit - 1) > mass
            rows[f"interval {percent(mass)}"] = _test_misses(outside, 1 - mass, steps)
        tables[series, horizon] = pd.DataFrame.from_dict(rows, orient="index")
    return stack_tables(tables)


def _test_misses(misses: np.ndarray, rate: float, horizon: int) -> dict[str, float]:
    return {
        "forecasts": len(misses),
        "misses": misses.sum(),
        "rate": misses.mean(),
        "expected": rate,
        "p_coverage": _without_overlap(_coverage, misses, rate, horizon),
        "p_independence": _without_overlap(lambda m, _: _independence(m), misses, rate, horizon),
    }


def _without_overlap(
    test: Callable[[np.ndarray, float], float], values: np.ndarray, rate: float, horizon: int
) -> float:
    subsets = [values[first::horizon] for first in range(min(horizon, len(values)))]
    return min(1.0, len(subsets) * min(test(subset, rate) for subset in subsets))


def _coverage(misses: np.ndarray, rate: float) -> float:
    return scipy.stats.binomtest(int(misses.sum()), len(misses), rate).pvalue


def _independence(misses: np.ndarray) -> float:
    transitions = np.bincount(2 * misses[:-1] + misses[1:], minlength=4).reshape(2, 2)
    return scipy.stats.fisher_exact(transitions, alternative="greater").pvalue


def _shortfall(pit: np.ndarray, risk: float) -> float:
    """Under a right forecast the sum has a binomial number k of uniform terms."""
    depth = np.maximum(1 - pit / risk, 0).sum()
    if depth == 0:
        return 1.0
    k = np.arange(1, len(pit) + 1)
    return scipy.stats.binom.pmf(k, len(pit), risk) @ scipy.stats.norm.sf(
        depth, k / 2, np.sqrt(k / 12)
    )
