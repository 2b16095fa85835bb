"""Proper scores of a forecast, and the labelled arrays that hold them."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pymc_abcfc._bridge.seeds import RandomSeed, seed_sequence
from pymc_abcfc.forecasting.draws import read_draws
from pymc_abcfc.forecasting.marginal import Marginal, from_draws
from pymc_abcfc.series import Series, has_dates, read_series, time_coordinate

SCORES = ("log_score", "quadratic_score", "crps")
_NUMBERS = (*SCORES, "pit", "observed")


def check_score(score: str) -> None:
    if score not in SCORES:
        raise ValueError(f"`score` is {score!r}. Choose one of {SCORES}.")


def read_levels(levels: Sequence[float] | float, name: str) -> np.ndarray:
    """Distinct probabilities, in rising order."""
    checked = np.unique(np.asarray(levels, dtype=float))
    if not ((checked > 0) & (checked < 1)).all():
        raise ValueError(f"`{name}` is {levels}. Give probabilities between 0 and 1, such as 0.05.")
    return checked


def read_horizons(horizon: int | Sequence[int], held_out: float = np.inf) -> np.ndarray:
    """Distinct numbers of steps ahead, in rising order."""
    horizons = np.unique(horizon)
    if not len(horizons) or horizons.dtype.kind not in "iu" or horizons[0] < 1:
        raise ValueError(f"`horizon` is {horizon}. Give whole numbers of steps, from 1 up.")
    if horizons[-1] > held_out:
        raise ValueError(
            f"`horizon` reaches {horizons[-1]} steps ahead, and only {held_out} are held out. "
            "Give a shorter horizon or more data."
        )
    return horizons.astype(int)


def blank_scores(shape: tuple[int, ...], levels: np.ndarray) -> np.ndarray:
    """Room for what `assess` returns, for each forecast in an array of this shape."""
    return np.full((*shape, len(_NUMBERS) + 2 * len(levels)), np.nan)


def assess(
    forecast: Marginal,
    value: float,
    levels: np.ndarray,
    rng: np.random.Generator,
    log_score: float | None = None,
) -> np.ndarray:
    """The scores and PIT of `value`, then `value`, the quantiles and the tail means."""
    row = blank_scores((), levels)
    uniform = rng.random()
    if not np.isnan(value):
        if log_score is None:
            log_score = forecast.log_density(np.array([value]))[0]
        row[: len(_NUMBERS)] = (
            log_score,
            2 * np.exp(log_score) - forecast.squared_density,
            -forecast.cdf.crps(value),
            forecast.cdf.pit(value, uniform),
            value,
        )
    if len(levels):
        row[len(_NUMBERS) :] = *forecast.cdf.quantile(levels), *forecast.cdf.tail_mean(levels)
    return row


def label_scores(
    rows: np.ndarray, coords: dict[str, Any], names: tuple[str, ...] | None, levels: np.ndarray
) -> xr.Dataset:
    """Rows from `assess`, whose axes are those of `coords` and then the series, as a Dataset."""
    if impossible := np.isneginf(rows[..., 0]).sum():
        warnings.warn(
            f"{impossible} log scores are −∞: no particle could give those values, and the filter "
            "read each as a gap. Raise `particles`, or give the observation a wider support.",
            stacklevel=4,
        )
    if names is None:
        rows = rows[..., 0, :]
    else:
        coords = coords | {"series": list(names)}
    dims = tuple(coords)
    scores = xr.Dataset({name: (dims, rows[..., i]) for i, name in enumerate(_NUMBERS)}, coords)
    if not len(levels):
        return scores
    quantiles, tail_mean = np.split(rows[..., len(_NUMBERS) :], 2, axis=-1)
    dims = (*dims, "level")
    return scores.assign(quantiles=(dims, quantiles), tail_mean=(dims, tail_mean), level=levels)


def label_holdout(
    rows: np.ndarray, future: Series, horizon: int | Sequence[int], levels: np.ndarray
) -> xr.Dataset:
    """Rows over (origin, horizon, series), labelled by the time that each one forecasts."""
    horizons = read_horizons(horizon, len(future))
    moved = np.full_like(rows, np.nan)
    for column, steps in enumerate(horizons):
        moved[steps - 1 :, column] = rows[: len(rows) - steps + 1, column]
    coords = {"time": time_coordinate(future.index), "horizon": horizons}
    scores = label_scores(moved, coords, future.names, levels)
    return scores if np.ndim(horizon) else scores.squeeze("horizon")


def split_scores(scores: xr.Dataset) -> dict[tuple[str | None, int], pd.DataFrame]:
    """For each series and horizon, a table of the scored values by the time that was forecast."""
    if not isinstance(scores, xr.Dataset) or not set(_NUMBERS) <= set(scores):
        raise TypeError(
            f"Scores must be the whole Dataset from `score_holdout`, `score_forecast` or "
            f"`backtest`, with {', '.join(_NUMBERS)}. This is a {type(scores).__name__} without."
        )
    scores = scores[list(_NUMBERS)]
    scores = scores.assign_coords({"horizon": 1} if "horizon" not in scores.coords else {})
    scores = scores if "horizon" in scores.dims else scores.expand_dims("horizon")
    parts: dict[str | None, xr.Dataset] = {None: scores}
    if "series" in scores.dims:
        parts = {name: scores.sel(series=name) for name in scores["series"].to_numpy().tolist()}
    tables = {}
    for series, part in parts.items():
        for horizon in scores["horizon"].to_numpy().tolist():
            table = part.sel(horizon=horizon).to_dataframe().reset_index().set_index("time")
            tables[series, horizon] = table[table["observed"].notna()]
    return tables


def overlap(table: pd.DataFrame, horizon: int) -> int:
    """How many scores in a row may share their errors: all the steps of a path do."""
    return int(table["step"].max()) if "step" in table else horizon


def stack_tables(tables: dict[tuple[str | None, int], pd.DataFrame]) -> pd.DataFrame:
    """One table, with an index level for the series and the horizon wherever they vary."""
    varying = [level for level in (0, 1) if len({key[level] for key in tables}) > 1]
    stacked = pd.concat(
        {(str(series), horizon): table for (series, horizon), table in tables.items()},
        names=["series", "horizon"],
    )
    return stacked.droplevel([level for level in (0, 1) if level not in varying])


def score_forecast(
    forecast: Any,
    future: Any,
    *,
    var_name: str | None = None,
    quantiles: Sequence[float] = (),
    cumulative: bool = False,
    random_seed: RandomSeed = None,
) -> xr.Dataset:
    """Score draws from any source against the values that came.

    The CRPS, PIT and quantiles are those of the draws' empirical distribution. The log and
    quadratic scores use a normal kernel with Silverman's bandwidth, or frequencies if all draws
    are whole numbers. `score_holdout` is more exact in the tails, since it smooths nothing.

    Parameters
    ----------
    forecast
        A result with a `predictions` or `posterior_predictive` group, a DataArray with a `draw` or
        `sample` dimension, or an array with time as its last axis.
    future
        The values that came. They are matched by date where both have dates, else by position.
    var_name
        The variable to score, if the result has several.
    quantiles
        Levels at which to keep the quantiles and the means of the tails below them.
    cumulative
        Score the sum up to each step.
    random_seed
        Seeds the PIT of counts.

    Returns
    -------
    `log_score`, `quadratic_score`, `crps`, `pit` and `observed` over time. Higher is better. If the
    draws are known to be paths from one origin, the coordinate `step` counts along them.
    """
    levels = read_levels(quantiles, "quantiles")
    draws = read_draws(forecast, var_name, cumulative=cumulative)
    names = tuple(draws["series"].to_numpy().tolist()) if "series" in draws.dims else None
    series = read_series(future, name="`future`", columns=names, allow_constant=True)
    time, values = time_coordinate(series.index), series.values
    if has_dates(draws.get_index("time")) and has_dates(series.index):
        rows = time.to_index().get_indexer(draws.get_index("time"))
        if (rows < 0).any():
            raise ValueError(
                f"`future` has no row for {draws.get_index('time')[rows.argmin()]}, which is "
                "forecast. Add it, as NaN if it is unknown, or pass an array to match by position."
            )
        time, values = time[rows], values[rows]
    elif draws.sizes["time"] != len(series):
        raise ValueError(
            f"`forecast` has {draws.sizes['time']} steps and `future` has {len(series)}. "
            "Give one value for each step, and put time on the last axis of an array of draws."
        )
    values = values.cumsum(axis=0) if cumulative else values
    paths = draws.to_numpy().reshape(draws.sizes["sample"], *values.shape)
    counts = (paths == np.round(paths)).all(axis=(0, 1)) & ~(values % 1 > 0).any(axis=0)
    rng = np.random.default_rng(seed_sequence(random_seed))
    rows = blank_scores(values.shape, levels)
    for step, column in np.ndindex(values.shape):
        marginal = from_draws(paths[:, step, column], counts=counts[column])
        rows[step, column] = assess(marginal, float(values[step, column]), levels, rng)
    scores = label_scores(rows, {"time": time}, names, levels)
    if "step" in draws.coords:
        scores = scores.assign_coords(step=("time", draws["step"].to_numpy()))
    return scores.assign_attrs(cumulative=int(cumulative))
