"""Summaries of a black-box simulator's output, which may have any shape."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pymc_abcfc.distributions.description import Description, FewValues
from pymc_abcfc.summaries import Summary, bind_summaries
from pymc_abcfc.summaries.bank import is_auto, is_learned, statistics_of

_MOST_VALUES = 20
_MOST_MATCHED = 3
"""So few values can all be matched closely, which loses nothing."""


@dataclass(frozen=True)
class DataSummaries:
    """`of_batch` maps data sets, stacked on a leading axis, to rows like `observed.ravel()`."""

    of_batch: Callable[[np.ndarray], np.ndarray]
    observed: np.ndarray
    names: list[str]
    are_values: bool = False
    loops: bool = False
    """Whether it calls Python for each data set."""
    learns: bool = False


def bind_data_summaries(sum_stat: Any, data: np.ndarray) -> DataSummaries:
    """Fix `sum_stat` for data sets shaped like `data`, and with gaps where it has NaN."""
    if is_auto(sum_stat) and np.isfinite(data).sum() <= _MOST_MATCHED:
        return _named("identity", data)
    if is_learned(sum_stat):
        return _to_learn_from(sum_stat, data)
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


def _to_learn_from(sum_stat: Any, data: np.ndarray) -> DataSummaries:
    has_bank, own = statistics_of(sum_stat)
    parts = [] if has_bank and own is None else [bind_data_summaries(own, data)]
    if has_bank:
        describe = (FewValues if np.isfinite(data).sum() <= _MOST_VALUES else Description)(data)
        parts.append(DataSummaries(describe, describe(data[None])[0], describe.names))
    return DataSummaries(
        lambda batch: np.hstack([x.of_batch(batch).reshape(len(batch), -1) for x in parts]),
        np.concatenate([x.observed.ravel() for x in parts]),
        [name for x in parts for name in x.names],
        loops=any(x.loops for x in parts),
        learns=True,
    )


def _named(name: str, data: np.ndarray) -> DataSummaries:
    present = ~np.isnan(data)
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
