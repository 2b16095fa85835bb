"""Quantiles, intervals, value at risk and expected shortfall, as a table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pymc_abcfc.forecasting.cdf import Cdf
from pymc_abcfc.forecasting.draws import read_draws
from pymc_abcfc.forecasting.scores import read_levels


def percent(level: float) -> str:
    return f"{100 * level:.6g}%"


def forecast_table(
    forecast: Any,
    *,
    quantiles: Sequence[float] = (0.5,),
    intervals: Sequence[float] = (0.9,),
    risks: Sequence[float] = (0.01, 0.05),
    cumulative: bool = False,
    var_name: str | None = None,
) -> pd.DataFrame:
    """Quantiles, central intervals, value at risk and expected shortfall, one row a forecast.

    Risks are losses, so they are positive when the low quantiles are negative. With q the
    quantile function, VaR(α) = −q(α), and ES(α) is the mean of −q(u) over u < α.
    For a backtest, the column `time` is the one forecast.

    Parameters
    ----------
    forecast
        Draws in any form that `score_forecast` takes, or scores that kept their `quantiles`.
    quantiles, intervals, risks
        The levels of the quantiles, the masses of the intervals, and the values of α.
    cumulative
        Describe the sum up to each step, such as a ten-day log return.
    var_name
        The variable to describe, if the result has several.
    """
    columns = {percent(p): ("quantiles", p, 1) for p in read_levels(quantiles, "quantiles")}
    for mass in read_levels(intervals, "intervals"):
        columns[f"lower {percent(mass)}"] = ("quantiles", (1 - mass) / 2, 1)
        columns[f"upper {percent(mass)}"] = ("quantiles", (1 + mass) / 2, 1)
    for risk in read_levels(risks, "risks"):
        columns[f"VaR {percent(risk)}"] = ("quantiles", risk, -1)
        columns[f"ES {percent(risk)}"] = ("tail_mean", risk, -1)
    levels = np.unique(np.round([level for _, level, _ in columns.values()], 12))

    if isinstance(forecast, xr.Dataset) and "pit" in forecast:
        _check_kept(forecast, levels, cumulative)
        tails, known = forecast, {"observed": forecast["observed"]}
    else:
        draws = read_draws(forecast, var_name, cumulative=cumulative)
        tails, known = _tails_of(draws, levels), {"mean": draws.mean("sample")}
    # A backtest is indexed by its origins, which are not the days at risk.
    time = ["time"] if "origin" in tails.dims else []
    table = known | {
        name: sign * tails[variable].sel(level=level, method="nearest", drop=True)
        for name, (variable, level, sign) in columns.items()
    }
    return xr.Dataset(table).to_dataframe(next(iter(known.values())).dims)[[*time, *table]]


def _check_kept(scores: xr.Dataset, levels: np.ndarray, cumulative: bool) -> None:
    kept = np.round(np.asarray(scores.coords.get("level", [])), 12)
    if not np.isin(levels, kept).all():
        raise ValueError(
            f"The table needs the quantiles at {levels.tolist()}, and the scores kept "
            f"{kept.tolist()}. Score again with `quantiles={levels.tolist()}`."
        )
    if cumulative and not scores.attrs.get("cumulative"):
        raise ValueError(
            "These scores are of single steps, whose quantiles don't add up. "
            "Score again with `cumulative=True`."
        )


def _tails_of(draws: xr.DataArray, levels: np.ndarray) -> xr.Dataset:
    def describe(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        cdf = Cdf.of_masses(np.sort(values), np.ones(len(values)))
        return cdf.quantile(levels), cdf.tail_mean(levels)

    quantiles, tail_mean = xr.apply_ufunc(
        describe,
        draws,
        input_core_dims=[["sample"]],
        output_core_dims=[["level"], ["level"]],
        vectorize=True,
    )
    return xr.Dataset({"quantiles": quantiles, "tail_mean": tail_mean}, {"level": levels})
