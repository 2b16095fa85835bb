"""What is known at a forecast's origin: the series so far, and covariates that run past it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pymc_abcfc.forecasting.target import Target
from pymc_abcfc.series import (
    Series,
    as_table,
    following_index,
    has_dates,
    in_calendar_of,
    read_continuation,
    read_covariate,
    read_series,
)


@dataclass(frozen=True)
class History:
    """The `past`, the labels of the steps that come `later`, and covariates over both."""

    past: Series
    later: pd.Index
    covariates: dict[str, np.ndarray]


def read_history(
    target: Target, observed: Any, steps: int, covariates: Mapping[str, Any] | None
) -> History:
    """The model's data, or the newer data in `observed`, ready to forecast `steps` steps."""
    past = read_past(target.series, observed, target.equations.counts)
    return history_before(target, past, following_index(past.index, steps), covariates)


def read_past(fitted: Series, observed: Any, counts: Sequence[bool] = ()) -> Series:
    """`observed` replaces the model's data, unless its labels show that it continues them."""
    if observed is None:
        return fitted
    newer = read_series(
        observed, name="`observed`", columns=fitted.names, counts=counts, allow_constant=True
    )
    if has_dates(newer.index) != has_dates(fitted.index):
        return newer
    first = newer.index[:1]
    if has_dates(first):
        first = in_calendar_of(fitted.index, first, name="`observed`")
    if first[0] <= fitted.index[-1]:
        return newer
    try:
        newer = read_continuation(observed, fitted, name="`observed`")
    except ValueError:  # A stretch is missing between them, so the older data say little.
        return newer
    values = np.concatenate([fitted.values, newer.values])
    order = (
        None if newer.order is None else np.append(range(len(fitted)), len(fitted) + newer.order)
    )
    return Series(values, fitted.names, fitted.index.append(newer.index), order)


def history_before(
    target: Target,
    past: Series,
    later: pd.Index,
    covariates: Mapping[str, Any] | None,
    order: np.ndarray | None = None,
) -> History:
    """Join the model's covariates to those given for the steps that its data don't cover.

    `order` is that of the series at the `later` steps, by which rows without dates are sorted.
    """
    given, own, fitted = dict(covariates or {}), target.sources, target.series
    if unknown := [name for name in given if name not in own]:
        raise ValueError(
            f"`covariates` has {unknown}, but the covariates of the process are {list(own)}."
        )
    extends = np.array_equal(past.values[: len(fitted)], fitted.values, equal_nan=True)
    known, joined = len(fitted) if extends else 0, {}
    for name, values in target.covariates.items():
        label = f"Covariate `{name}`"
        table = as_table(given.get(name, own[name]), name=label)
        if has_dates(table.index) and has_dates(past.index):
            rest = _by_date(table, past.index, known, later, label)
        elif name not in given:
            raise ValueError(
                f"{label} is needed for the {len(past) - known + len(later)} steps after the "
                f"model's data. Give them as `covariates={{{name!r}: values}}`."
            )
        else:
            rest = _by_position(table, past, known, len(later), order, label)
        if rest[0].size != values[0].size:
            raise ValueError(
                f"{label} has {rest[0].size} columns, and the model's has {values[0].size}."
            )
        rest = _in_column_order(rest, table, own[name], label)
        joined[name] = np.concatenate([values[:known], rest.reshape(-1, *values.shape[1:])])
    return History(past, later, joined)


def _by_date(
    table: pd.DataFrame, past: pd.Index, known: int, later: pd.Index, label: str
) -> np.ndarray:
    if has_dates(later):
        return read_covariate(table, name=label, index=past[known:].append(later))
    # The calendar is unknown, so the covariate's own next rows are the steps to come.
    ahead = table[in_calendar_of(past, table.index, name=label) > past[-1]].iloc[: len(later)]
    return np.concatenate(
        [
            read_covariate(table, name=label, index=past[known:]),
            read_covariate(ahead, name=f"{label}, after {past[-1]},", index=later),
        ]
    )


def _by_position(
    table: pd.DataFrame, past: Series, known: int, steps: int, order: np.ndarray | None, label: str
) -> np.ndarray:
    total = len(past) + steps
    if len(table) != steps and not (order is None and past.order is None):
        raise ValueError(
            f"{label} has {len(table)} rows without dates, and the data came out of time order, "
            "so it is unclear which belong together. Give it dates, or sort the data first."
        )
    table = table.iloc[known:] if len(table) == total else table
    return read_covariate(table, name=label, index=pd.RangeIndex(total - known), order=order)


def _in_column_order(values: np.ndarray, table: pd.DataFrame, own: Any, label: str) -> np.ndarray:
    """Named columns follow the order of the model's, on which the coefficients rely."""
    found, wanted = table.columns, as_table(own, name=label).columns
    if len(found) == 1 or any(isinstance(x, pd.RangeIndex) for x in (found, wanted)):
        return values
    if set(found) != set(wanted):
        raise ValueError(f"{label} has the columns {list(found)}, and needs {list(wanted)}.")
    return values[:, found.get_indexer(wanted)]
