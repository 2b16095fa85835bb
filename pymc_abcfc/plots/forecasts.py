"""Pictures of forecasts and of their scores.

Where results have several series or horizons, `series` and `horizon` choose: by default the first.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pymc_abcfc._bridge.inference_data import Results, groups_of
from pymc_abcfc.forecasting.scores import check_score, read_levels
from pymc_abcfc.plots.canvas import Axes, add_legend, by_label, label_time, one_panel, select
from pymc_abcfc.series import has_dates, read_series, time_coordinate


def plot_predictive_densities(
    densities: Mapping[str, xr.Dataset] | xr.Dataset,
    *,
    series: str | None = None,
    horizon: int | None = None,
    ax: Axes = None,
) -> Axes:
    """Overlay results of `predictive_density`, given by name."""
    ax = one_panel(ax)
    for order, (label, predictive) in enumerate(by_label(densities).items()):
        density = select(predictive["density"], series, horizon)
        # Good forecasts all but coincide, and dashes let the lower ones show.
        ax.plot(density["value"], density, ["-", "--", "-.", ":"][order % 4], label=label)
    ax.set(xlabel=series or "value", ylabel="predictive density", ylim=(0, None))
    add_legend(ax)
    return ax


def plot_forecast(
    forecast: Results,
    future: Any = None,
    *,
    intervals: Sequence[float] = (0.5, 0.8, 0.95),
    history: int | None = None,
    series: str | None = None,
    ax: Axes = None,
) -> Axes:
    """A fan of central `intervals` from `sample_approximate_predictive`, after the latest data.

    `history` is the number of past values to show, and `future` holds the values that came. Where
    the calendar is unknown, the dates come from `future`, or else the axis counts steps.
    """
    groups = {} if isinstance(forecast, xr.Dataset) else groups_of(forecast)
    if "observed_variable" not in groups.get("predictions", xr.Dataset()).attrs:
        raise ValueError(
            "`forecast` must be a result of `sample_approximate_predictive`. For scores, use "
            "`plot_pit` or `forecast_table`."
        )
    name = groups["predictions"].attrs["observed_variable"]
    draws, past = (select(groups[x][name], series) for x in ("predictions", "observed_data"))
    steps = draws.sizes["time"]
    past = past[max(len(past) - (max(40, 3 * steps) if history is None else history), 0) :]
    before, after = past["time"].to_numpy(), draws["time"].to_numpy()
    came = None
    if future is not None:
        columns = (draws["series"].item(),) if "series" in draws.coords else None
        came = read_series(future, name="`future`", columns=columns, allow_constant=True)
        if before.dtype.kind != after.dtype.kind and has_dates(came.index) and len(came) >= steps:
            after = time_coordinate(came.index).to_numpy()[:steps]
    in_steps = before.dtype.kind != after.dtype.kind
    if in_steps:
        before, after = np.arange(1 - len(past), 1), draws["step"].to_numpy()

    ax = one_panel(ax)
    ax.plot(before, past, color="black", linewidth=1, label="observed")
    for order, share in enumerate(read_levels(intervals, "intervals")[::-1]):
        ends = draws.quantile([0.5 - share / 2, 0.5 + share / 2], ("chain", "draw")).to_numpy()
        style = {"color": "C0", "alpha": min(0.15 + 0.12 * order, 1), "label": f"{share:.0%}"}
        if steps == 1:
            ax.vlines(after, *ends, linewidth=8, **style)
        else:
            ax.fill_between(after, *ends, linewidth=0, **style)
    ax.plot(after, draws.median(("chain", "draw")), ".-" if steps == 1 else "-", label="median")
    if came is not None:
        dated = has_dates(came.index) and after.dtype.kind == "M"
        time = time_coordinate(came.index).to_numpy() if dated else after[: len(came)]
        shown = np.flatnonzero(time <= after[-1])
        ax.plot(time[shown], came.values[shown, 0], ".", color="C3", label="outcome")
    label_time(ax, after)
    if in_steps:
        ax.set_xlabel("steps after the last value")
    ax.set_ylabel(draws["series"].item() if "series" in draws.coords else name)
    ax.legend(frameon=False, fontsize="small", ncols=6, loc="lower left", bbox_to_anchor=(0, 1))
    return ax


def _from_log_variance(h: np.ndarray) -> np.ndarray:
    return np.exp(h / 2)


def plot_volatility(
    filtered: xr.Dataset,
    returns: Any = None,
    *,
    state: str = "h",
    transform: Callable[[np.ndarray], np.ndarray] | None = None,
    ax: Axes = None,
) -> Axes:
    """Volatility from `particle_filter`, over the size of the `returns`.

    `transform` turns the filtered mean of `state` into a standard deviation: by default exp(h/2)
    for `h`, and the square root for any other state. Smoothed paths, if any, add a 90% band.
    """
    if state not in filtered:
        raise ValueError(f"`state` is {state!r}, and the filter's results have {list(filtered)}.")
    to_sd = transform or (_from_log_variance if state == "h" else np.sqrt)
    ax, time = one_panel(ax), filtered["time"].to_numpy()
    if returns is not None:
        sizes = np.abs(read_series(returns, name="`returns`").values[:, 0])
        if len(sizes) != len(time):
            raise ValueError(f"`returns` has {len(sizes)} values, and the filter read {len(time)}.")
        ax.vlines(time, 0, sizes, color="0.8", linewidth=0.7, label="|return|")
    if (paths := filtered.get(f"{state}_smoothed")) is not None:
        band = np.quantile(to_sd(paths.to_numpy()), [0.05, 0.95], axis=0)
        ax.fill_between(time, *band, alpha=0.3, linewidth=0, zorder=2, label="smoothed, 90%")
    ax.plot(time, to_sd(filtered[state].to_numpy()), linewidth=1.2, label="filtered")
    ax.set(ylabel="volatility", ylim=(0, None))
    label_time(ax, time)
    add_legend(ax)
    return ax


def plot_pit(
    scores: Mapping[str, xr.Dataset] | xr.Dataset,
    *,
    series: str | None = None,
    horizon: int | None = None,
    ax: Axes = None,
) -> Axes:
    """The empirical cdf of the PIT values, less the uniform cdf, for scores given by name.

    Calibrated one-step forecasts stay wholly inside the band 95% of the time. A curve that is above
    and then below zero means forecasts that are too narrow, and the reverse means too wide.
    """
    from scipy.stats import kstwo

    ax, sizes = one_panel(ax), []
    for label, table in by_label(scores).items():
        pit = np.sort(_over_time(table, "pit", series, horizon).to_numpy())
        sizes.append(len(pit))
        excess = (np.arange(len(pit)) + 0.5) / len(pit) - pit
        ax.plot([0, *pit, 1], [0, *excess, 0], label=label)
    reach = kstwo.ppf(0.95, min(sizes))
    ax.axhspan(-reach, reach, color="0.9", zorder=0, label="95% if calibrated")
    ax.set(xlabel="PIT", ylabel="empirical cdf − uniform cdf", xlim=(0, 1))
    add_legend(ax)
    return ax


def plot_score_differences(
    scores: Mapping[str, xr.Dataset],
    reference: str | None = None,
    *,
    score: str = "log_score",
    series: str | None = None,
    horizon: int | None = None,
    ax: Axes = None,
) -> Axes:
    """The running sum of each forecast's score less that of the `reference`, by default the first.

    A curve rises while its forecast does better. A jump shows that one date decides the matter.
    """
    check_score(score)
    tables = {k: _over_time(x, score, series, horizon) for k, x in by_label(scores).items()}
    reference = next(iter(tables)) if reference is None else reference
    if reference not in tables or len(tables) < 2:
        raise ValueError(
            f"`scores` has {list(tables)}. Give two or more, and `reference` among them."
        )
    ax, base = one_panel(ax), tables.pop(reference)
    for label, values in tables.items():
        if not values.index.equals(base.index):
            raise ValueError(
                f"{label!r} and {reference!r} were scored on different dates. Use one hold-out."
            )
        ax.plot(base.index.to_numpy(), (values - base).cumsum().to_numpy(), label=label)
    ax.axhline(0, color="black", linewidth=0.8)
    ax.set_ylabel(f"summed {score.replace('_', ' ')} − {reference}")
    label_time(ax, base.index.to_numpy())
    add_legend(ax)
    return ax


def _over_time(scores: xr.Dataset, name: str, series: str | None, horizon: int | None) -> pd.Series:
    values = select(scores[name], series, horizon)
    return pd.Series(values.to_numpy(), values["time"].to_numpy()).dropna()
