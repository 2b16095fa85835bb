"""Summaries of volatility and jumps, from measures that are built on intraday prices."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from scipy.special import ndtri

from pymc_abcfc._kernels.scan import Carry
from pymc_abcfc.series import Series, read_series
from pymc_abcfc.summaries.autocovariances import Autocovariances
from pymc_abcfc.summaries.moments import Moments
from pymc_abcfc.summaries.statistic import (
    FoldGraph,
    Statistic,
    Summary,
    complete_rows,
    find_columns,
)


@dataclass(frozen=True)
class RealizedMeasures(Summary):
    """Statistics of the series `returns`, `log_bv` and `jump_variation` (JV).

    They are the mean, variance, skewness, kurtosis and first autocorrelation of `log_bv`. With
    `jumps`, they add the mean of sign(r)√JV, and the variance and first autocorrelation of JV.
    """

    jumps: bool = True

    def bind(self, data: Series) -> list[Statistic]:
        statistics = [*Moments(4, "log_bv").bind(data), _autocorrelation(data, "log_bv", first=1)]
        if self.jumps:
            columns = find_columns(data, ["returns", "jump_variation"], "RealizedMeasures")
            finish = partial(np.multiply, 1 / len(complete_rows(data, columns)))
            statistics += [
                Statistic(["jump_variation: signed root"], columns, finish, _SignedRoots()),
                _autocorrelation(data, "jump_variation", first=0),
            ]
        return statistics


def _autocorrelation(data: Series, series: str, first: int) -> Statistic:
    """The variance and the autocorrelation, from entry `first` on. A constant's are zero."""
    (covariances,) = Autocovariances(1, series).bind(data)
    floor = 1e-12 * covariances.constants[0] ** 2

    def finish(sums: np.ndarray) -> np.ndarray:
        variance, covariance = covariances.finish(sums).T
        ratio = np.where(variance <= floor, 0, covariance / variance)
        return np.column_stack([variance, ratio][first:])

    names = [f"{series}: {name}" for name in ("variance", "autocorrelation")][first:]
    return replace(covariances, names=names, finish=finish)


@dataclass(frozen=True)
class _SignedRoots:
    def graph(self, values: Sequence[Variable], seen: Variable) -> FoldGraph:
        total = pt.dscalar()
        update = total + pt.sign(values[0]) * pt.sqrt(values[1])
        return FoldGraph([], [Carry(total, pt.zeros(()), update)], total[None])


def realized_series(
    close: pd.Series, rv: pd.Series, bv: pd.Series, *, intervals: int = 78, level: float = 0.001
) -> pd.DataFrame:
    """The table that `JumpStochasticVolatility` reads, from daily measures in natural units.

    Parameters
    ----------
    close, rv, bv
        Closing prices, and the realised variance and bipower variation of log prices.
    intervals
        The intraday returns behind each measure: 78 for five minutes in a 6.5-hour day.
    level
        Noise alone makes RV exceed BV on most days, so the difference counts as a jump only where
        1 − BV/RV exceeds z(1 − level) √((π²/4 + π − 5) / intervals).

    Returns
    -------
    `returns` = 100 Δ ln(close), `log_bv` = ln(10⁴ BV) and `jump_variation` = 10⁴ (RV − BV) or 0.
    """
    given = {"close": close, "rv": rv, "bv": bv}
    table = read_series(given, name="The measures", columns=tuple(given)).to_pandas()
    if (wrong := (table <= 0).any(axis=1)).any():
        raise ValueError(
            f"The measures at {wrong.idxmax()} are not all positive. Give prices and variances, "
            "with NaN for a day that has none."
        )
    threshold = -ndtri(level) * np.sqrt((np.pi**2 / 4 + np.pi - 5) / intervals)
    is_noise = 1 - table["bv"] / table["rv"] <= threshold
    columns = {
        "returns": 100 * np.log(table["close"]).diff(),
        "log_bv": np.log(1e4 * table["bv"]),
        "jump_variation": (1e4 * (table["rv"] - table["bv"])).mask(is_noise, 0),
    }
    return pd.DataFrame(columns).iloc[1:]
