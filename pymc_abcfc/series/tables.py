"""Every container that users keep a series in, as one table of floats in time order."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from pandas.api.types import is_numeric_dtype
from pytensor.compile import SharedVariable
from pytensor.graph.basic import Variable

from pymc_abcfc.series.dates import has_dates, parse_dates, read_index


def as_table(data: Any, *, name: str) -> pd.DataFrame:
    """`data` with one row a step, in time order. Its values are still unchecked."""
    return sort_rows(data, name, None)[0]


def sort_rows(
    data: Any, name: str, index: pd.Index | None
) -> tuple[pd.DataFrame, np.ndarray | None]:
    """The table in time order, and the input's rows in that order if it was in another."""
    table = _as_frame(data, name)
    if table.empty:
        raise ValueError(f"{name} is empty. Give at least one value.")
    if not has_dates(table.index):
        table = _index_by_date_column(table)
    if index is not None and table.index.equals(pd.RangeIndex(len(table))):
        if len(index) != len(table):
            raise ValueError(
                f"{name} has {len(table)} rows and {len(index)} labels. "
                "Give new `coords` together with new data."
            )
        table = table.set_axis(index)
    labels, order = read_index(table.index, name=name)
    return table.iloc[order].set_axis(labels), order if (np.diff(order) < 0).any() else None


def _as_frame(data: Any, name: str) -> pd.DataFrame:
    if isinstance(data, Variable):
        data = data.get_value() if isinstance(data, SharedVariable) else data.eval()
    if isinstance(data, xr.Dataset):
        data = data.to_dataarray("series")
    if isinstance(data, xr.DataArray):
        data = _time_first(data)
    if isinstance(data, pd.Series | pd.DataFrame | Mapping):
        return pd.DataFrame(data)
    values = data if isinstance(data, np.ndarray) else np.asarray(data)
    if values.ndim not in (1, 2):
        raise ValueError(
            f"{name} has shape {values.shape}. Give one value a step, "
            "or a table with one row a step and one column a series."
        )
    return pd.DataFrame(values)


def _time_first(data: xr.DataArray) -> Any:
    dated = [dim for dim, labels in data.indexes.items() if has_dates(labels)]
    time = dated or [dim for dim in data.dims if dim == "time"]
    data = data.squeeze([dim for dim in data.dims if data.sizes[dim] == 1 and dim not in time])
    return data.transpose(*time, ...).to_pandas() if data.ndim <= 2 else data.to_numpy()


def _index_by_date_column(table: pd.DataFrame) -> pd.DataFrame:
    """A table as read from a file keeps its dates in a column."""
    dated = [
        column
        for column, values in table.items()
        if not is_numeric_dtype(values)
        and not str(values.iloc[0]).isdigit()
        and not parse_dates(pd.Index(values.iloc[:1])).hasnans
    ]
    return table.set_index(dated[0]) if len(dated) == 1 and table.shape[1] > 1 else table


def as_floats(table: pd.DataFrame, *, name: str) -> np.ndarray:
    """The table's values, with NaN for each missing one. Text and infinity are refused."""
    values = np.empty(table.shape)
    for position, (_, column) in enumerate(table.items()):
        if column.dtype.kind in "mMc":
            raise ValueError(f"{name} holds values of type {column.dtype}. Give real numbers.")
        numbers = pd.to_numeric(column, errors="coerce")
        values[:, position] = numbers.to_numpy(dtype=float, na_value=np.nan)
    refuse_first(
        np.isnan(values) & table.notna().to_numpy(),
        table,
        name,
        "which is not a number. Read the file with na_values= or decimal=, "
        "or convert it with pd.to_numeric.",
    )
    refuse_first(
        np.isinf(values),
        table,
        name,
        "as the logarithm of a zero price would be. Correct it, or mark it as missing with NaN.",
    )
    return values


def refuse_first(wrong: np.ndarray, table: pd.DataFrame, name: str, cause: str) -> None:
    """Raise an error that names the first cell where `wrong` holds, if there is one."""
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        value = table.iloc[row, column]
        where = f"column {table.columns[column]!r} of {name}" if table.shape[1] > 1 else name
        shown = repr(value) if isinstance(value, str) else value
        raise ValueError(f"At row {table.index[row]}, {where} is {shown}, {cause}")
