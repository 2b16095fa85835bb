"""Summaries of a black-box simulator's output, which may have any shape."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pymc_abcfc.summaries import Summary, bind_summaries

_MOST_VALUES = 20
_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
_LAGS = (1, 2, 3)
_MOST_COLUMNS = 10


@dataclass(frozen=True)
class DataSummaries:
    """`of_batch` maps data sets, stacked on a leading axis, to rows like `observed.ravel()`."""

    of_batch: Callable[[np.ndarray], np.ndarray]
    observed: np.ndarray
    names: list[str]
    are_values: bool = False
    loops: bool = False
    """Whether it calls Python for each data set."""


def bind_data_summaries(sum_stat: Any, data: np.ndarray) -> DataSummaries:
    """Fix `sum_stat` for data sets shaped like `data`, and with gaps where it has NaN."""
    if isinstance(sum_stat, str):
        return _named(sum_stat, data)
    if callable(sum_stat) and not isinstance(sum_stat, Summary) and not np.isnan(data).any():
        observed = np.asarray(sum_stat(data.copy()), dtype=float)
        label = getattr(sum_stat, "__name__", "summary").strip("<>")
        of_batch = partial(_each, sum_stat, observed.size)
        return DataSummaries(of_batch, observed, _numbered(label, observed.size), loops=True)
    table = np.atleast_1d(data).reshape(len(np.atleast_1d(data)), -1).astype(float)
    bound = bind_summaries(sum_stat, table)
    return DataSummaries(
        lambda batch: bound.of_paths(batch.reshape(-1, *table.shape).astype(float, copy=False)),
        bound.observed,
        list(bound.names),
        loops=bound.holds_gil,
    )


def _named(name: str, data: np.ndarray) -> DataSummaries:
    present = ~np.isnan(data)
    if name == "auto":
        if present.sum() > _MOST_VALUES:
            columns = data.reshape(len(data), -1).shape[1]
            if len(data) <= _MOST_VALUES // 2 or columns > _MOST_COLUMNS:
                return _named("identity", data)
            return DataSummaries(_describe, _describe(data[None])[0], _description_names(columns))
        name = "identity"
    functions: dict[str, Callable[[np.ndarray], np.ndarray]] = {
        "identity": np.asarray,
        "sort": np.sort,
        "mean": lambda batch: batch.reshape(len(batch), -1).mean(axis=1),
        "median": lambda batch: np.median(batch.reshape(len(batch), -1), axis=1),
    }
    if name not in functions:
        raise ValueError(f"`sum_stat` is {name!r}. The names are {['auto', *functions]}.")
    function = functions[name]
    of_batch = function if present.all() else lambda batch: function(batch[:, present])
    observed = np.asarray(of_batch(data[None])[0], dtype=float)
    label = {"identity": "value", "sort": "sorted"}.get(name, name)
    return DataSummaries(of_batch, observed, _numbered(label, observed.size), name == "identity")


def _each(function: Callable[[np.ndarray], Any], size: int, batch: np.ndarray) -> np.ndarray:
    summaries = np.empty((len(batch), size))
    for row, data in enumerate(batch):
        summary = np.ravel(function(data))
        if summary.size != size:
            raise ValueError(
                f"`sum_stat` gave {summary.size} values for simulated data and {size} for the "
                "observed data. Make it return the same number for every data set."
            )
        summaries[row] = summary
    return summaries


def _numbered(label: str, count: int) -> list[str]:
    return [label] if count == 1 else [f"{label}[{i}]" for i in range(count)]


def _describe(batch: np.ndarray) -> np.ndarray:
    """Each column's moments, quantiles and autocorrelations, and the columns' correlations."""
    series = np.moveaxis(batch.reshape(*batch.shape[:2], -1), 1, 2).astype(float)
    present = ~np.isnan(series[0])
    counts = present.sum(axis=1)
    mean = np.where(present, series, 0).sum(axis=2) / counts
    centred = np.where(present, series - mean[..., None], 0)
    sd = np.sqrt(np.einsum("nkt,nkt->nk", centred, centred) / counts)
    unit = centred / np.where(sd > 0, sd * np.sqrt(counts), 1)[..., None]
    ranks = np.rint(np.outer(counts - 1, _QUANTILES)).astype(int)
    quantiles = np.take_along_axis(np.sort(series), ranks[None], axis=2)
    memory = [np.einsum("nkt,nkt->nk", unit[..., lag:], unit[..., :-lag]) for lag in _LAGS]
    each = np.dstack([mean, sd, quantiles, *memory]).reshape(len(batch), -1)
    first, second = np.triu_indices(len(counts), 1)
    return np.hstack([each, np.einsum("nkt,nkt->nk", unit[:, first], unit[:, second])])


def _description_names(columns: int) -> list[str]:
    each = [
        "mean",
        "sd",
        *(f"quantile {q}" for q in _QUANTILES),
        *(f"autocorrelation {lag}" for lag in _LAGS),
    ]
    if columns == 1:
        return each
    pairs = zip(*np.triu_indices(columns, 1), strict=True)
    return [f"{name} [{column}]" for column in range(columns) for name in each] + [
        f"correlation [{i}, {j}]" for i, j in pairs
    ]
