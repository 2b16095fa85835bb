"""Checked series, their continuations and their covariates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pymc_abcfc.series.dates import check_follows, following_index, has_dates, in_calendar_of
from pymc_abcfc.series.tables import as_floats, as_table, refuse_first, sort_rows

# So many equal values in a row, not all the same, are a copy and no coincidence.
_SHORTEST_COPY = 30


@dataclass(frozen=True, eq=False)
class Series:
    """One or more series over the same steps."""

    values: np.ndarray
    """Shape (steps, series), in time order, with NaN for gaps."""
    names: tuple[str, ...] | None
    """None for one unnamed series."""
    index: pd.Index
    """Dates, periods or rising integers."""
    order: np.ndarray | None = None
    """The input's rows in time order, if they came in another."""

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, steps: slice) -> "Series":
        return Series(self.values[steps], self.names, self.index[steps])

    def to_pandas(self) -> pd.Series | pd.DataFrame:
        if self.names is None:
            return pd.Series(self.values[:, 0], self.index)
        return pd.DataFrame(self.values, self.index, list(self.names))


def read_series(
    data: Any,
    *,
    name: str,
    columns: tuple[str, ...] | None = None,
    counts: Sequence[bool] = (),
    index: pd.Index | None = None,
    allow_constant: bool = False,
) -> Series:
    """Check `data` and put it in time order.

    Parameters
    ----------
    data
        A list, array, pandas or xarray object, dict of series, or `pm.Data`.
    name
        What errors call the data.
    columns
        The series to read, or None for a single one. An array gives them by position.
    counts
        For each column, whether it must hold non-negative integers.
    index
        Labels for data that have none.
    allow_constant
        Whether a series may lack variation, as a short hold-out may.
    """
    table, order = sort_rows(data.to_pandas() if isinstance(data, Series) else data, name, index)
    table = _select(table, columns, name)
    values = as_floats(table, name=name)
    known = ~np.isnan(values)
    if not known.any():
        raise ValueError(f"{name} is empty: every value is missing. Give at least one value.")
    if any(counts):
        refuse_first(
            known & np.asarray(counts) & ((values < 0) | (values != np.round(values))),
            table,
            name,
            "but the process gives counts. Give whole numbers from 0 up, with NaN for gaps.",
        )
    if not allow_constant:
        for position, column in enumerate(values.T):
            if len(np.unique(column[known[:, position]])) < 2:
                where = f"Column {columns[position]!r} of {name}" if columns else name
                raise ValueError(
                    f"{where} is constant, so it says nothing of how the series moves. "
                    "Give data with at least two different values."
                )
    return Series(values, columns, table.index, order)


def _select(table: pd.DataFrame, columns: tuple[str, ...] | None, name: str) -> pd.DataFrame:
    wanted = len(columns) if columns else 1
    found = list(table.columns)
    if columns and all(found.count(column) == 1 for column in columns):
        return table[list(columns)]
    if len(found) == wanted and (wanted == 1 or found == list(range(wanted))):
        return table.set_axis(list(columns), axis=1) if columns else table
    need = f"one column for each of {list(columns)}" if columns else "one series"
    raise ValueError(
        f"{name} has {len(found)} columns, {found[:8]}, but the process needs {need}. "
        "Select or rename the columns, and keep one row a step."
    )


def read_continuation(data: Any, past: Series, *, name: str, counts: Sequence[bool] = ()) -> Series:
    """Check values that come straight after `past`, and label them if they have no labels."""
    later = read_series(data, name=name, columns=past.names, counts=counts, allow_constant=True)
    if has_dates(past.index) and has_dates(later.index):
        later = replace(later, index=in_calendar_of(past.index, later.index, name=name))
        check_follows(past.index, later.index, name=name)
        return later
    _refuse_copy(past, later, name)
    if has_dates(later.index):
        return later
    if has_dates(past.index) or later.index[0] == 0:
        return replace(later, index=following_index(past.index, len(later)))
    check_follows(past.index, later.index, name=name)
    return later


def _refuse_copy(past: Series, later: Series, name: str) -> None:
    """Without dates, an overlap shows as the last fitted values turning up again."""
    tail = past.values[-_SHORTEST_COPY:]
    if min(len(past), len(later)) < _SHORTEST_COPY or len(np.unique(tail)) < _SHORTEST_COPY // 6:
        return
    windows = np.lib.stride_tricks.sliding_window_view(later.values, tail.shape)[:, 0]
    copies = ((windows == tail) | (np.isnan(windows) & np.isnan(tail))).all(axis=(1, 2))
    if copies.any():
        raise ValueError(
            f"The first {copies.argmax() + len(tail)} rows of {name} overlap the fitted data. "
            "Scores of values that the fit has seen would flatter it. Pass only the later rows."
        )


def read_covariate(
    data: Any, *, name: str, index: pd.Index, order: np.ndarray | None = None
) -> np.ndarray:
    """A covariate's values at the steps of `index`, of shape (steps,) or (steps, columns).

    They are matched by date where both have dates, and by position otherwise. Rows without dates
    are then sorted as the series' were, by its `order`.
    """
    table = as_table(data, name=name)
    if has_dates(index) and has_dates(table.index):
        if isinstance(table.index, pd.PeriodIndex):
            own, wanted = table.index, in_calendar_of(table.index, index, name=name)
        else:
            own, wanted = in_calendar_of(index, table.index, name=name), index
        if own.has_duplicates:
            raise ValueError(
                f"{name} has several rows for {own[own.duplicated()][0]}. "
                "Resample it to the frequency of the series."
            )
        rows = own.get_indexer(wanted)
        if (rows < 0).any():
            raise ValueError(
                f"{name} has no row for {index[rows.argmin()]}. "
                "A covariate needs a value at every step: extend it, or for steps after the data "
                "give them as `covariates=`."
            )
        table = table.iloc[rows]
    elif len(table) != len(index):
        raise ValueError(
            f"{name} has {len(table)} rows, but {len(index)} steps need one each. "
            "Give one row a step, or give both the series and the covariate dates."
        )
    elif order is not None:
        table = table.iloc[order]
    values = as_floats(table, name=name)
    refuse_first(np.isnan(values), table, name, "but a covariate can have no gaps. Fill it in.")
    return values[:, 0] if values.shape[1] == 1 else values


def rows_before(series: Series, later: Any, *, name: str, otherwise: int | None = None) -> Series:
    """The rows of `series` before `later`; if labels can't tell, the first `otherwise` rows."""
    index = as_table(later, name=name).index
    if has_dates(series.index) and has_dates(index):
        index = in_calendar_of(series.index, index, name=name)
    elif has_dates(series.index) or has_dates(index) or index[0] == 0:
        return series[:otherwise]
    if index[0] <= series.index[0]:
        raise ValueError(
            f"{name} starts at {index[0]}, and nothing is known before {series.index[0]}. "
            "Give data that start before the hold-out."
        )
    return series[: series.index.searchsorted(index[0])]
