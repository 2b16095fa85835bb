"""The bank of statistics for a black box, whose output may be a sample, a series or a curve.

Nothing in it depends on the observed values, so one table of simulations serves many data sets.
"""

from itertools import combinations

import numpy as np

from pymc_abcfc.summaries.bank import StatisticBank
from pymc_abcfc.summaries.binding import bind_summaries

_QUANTILES = (0, 0.02, 0.1, 0.25, 0.4, 0.5, 0.6, 0.75, 0.9, 0.98, 1)
_MOST_COLUMNS = 10
_FEWEST_ROWS = 11
_SEGMENTS, _SEGMENTS_IF_WIDE = 20, 100


class Description:
    """Each column's quantiles and spread, its means over segments, and its statistics as a series.

    Data with few rows or many columns are read as one column, one of theirs after another.
    """

    def __init__(self, data: np.ndarray) -> None:
        self._shape = len(data), data.size // len(data)
        self._is_wide = len(data) < _FEWEST_ROWS or self._shape[1] > _MOST_COLUMNS
        (series,) = self._series(data[None])
        present = ~np.isnan(series)
        self._counts = present.sum(axis=1)
        self._ranks = np.rint(np.outer(self._counts - 1, _QUANTILES)).astype(int)
        count = min(_SEGMENTS_IF_WIDE if self._is_wide else _SEGMENTS, series.shape[1])
        self._starts = np.arange(count) * series.shape[1] // count
        self._lengths = np.maximum(np.add.reduceat(present, self._starts, axis=1, dtype=int), 1)
        self._bank = bind_summaries(StatisticBank(standardised=True), series.T)
        # Of a standardised series, this one is rounding error.
        self._kept = [not name.endswith("log variance") for name in self._bank.names]
        each = [
            *("mean", "sd", "log sd", "zeros"),
            *(f"quantile {q}" for q in _QUANTILES),
            *(f"segment {k}" for k in range(count)),
        ]
        prefixes = [f"{k}: " for k in range(len(series))] if len(series) > 1 else [""]
        self.names = [prefix + name for prefix in prefixes for name in each]
        self.names += [f"standardised {name}" for name in np.array(self._bank.names)[self._kept]]

    def _series(self, batch: np.ndarray) -> np.ndarray:
        series = batch.reshape(-1, *self._shape).transpose(0, 2, 1).astype(float, order="C")
        return series.reshape(len(series), 1, -1) if self._is_wide else series

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        series = self._series(batch)
        has_gaps = (self._counts < series.shape[2]).any()
        quantiles = np.take_along_axis(np.sort(series), self._ranks[None], axis=2)
        median = quantiles[..., [_QUANTILES.index(0.5)]]
        centred = np.nan_to_num(series - median, copy=False) if has_gaps else series - median
        sums = np.add.reduceat(centred, self._starts, axis=2)
        mean = sums.sum(axis=2) / self._counts
        sd = np.sqrt((np.einsum("nkt,nkt->nk", centred, centred) / self._counts - mean**2).clip(0))
        unit = np.where(sd > 0, sd, 1)
        zeros = (series == 0).sum(axis=2) / self._counts
        each = [mean + median[..., 0], sd, np.log(unit), zeros, quantiles]
        each.append(sums / self._lengths + median)
        centred /= unit[..., None]
        as_series = self._bank.of_paths(centred.transpose(0, 2, 1))[:, self._kept]
        return np.hstack([np.dstack(each).reshape(len(series), -1), as_series])


class FewValues:
    """The values, and the means, spreads and correlations of the columns that they may form.

    A vector may be one sample, or the rows of a narrow table laid end to end.
    """

    def __init__(self, data: np.ndarray) -> None:
        self._present = ~np.isnan(data.ravel())
        widths = range(1, 4) if data.ndim == 1 else [data.size // len(data)]
        self._widths = [
            k for k in widths if data.size % k == 0 and data.size >= 3 * k and self._present.all()
        ]
        self.names = [f"value[{i}]" for i in np.flatnonzero(self._present)]
        for k in self._widths:
            columns = [f"[{i}::{k}]" if k > 1 else "" for i in range(k)]
            self.names += [f"{name}{column}" for name in ("mean", "log sd") for column in columns]
            self.names += [f"correlation{a}{b}" for a, b in combinations(columns, 2)]

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        values = batch.reshape(len(batch), -1).astype(float)
        parts = [values[:, self._present]]
        for k in self._widths:
            table = np.ascontiguousarray(values.T).reshape(-1, k, len(values))
            mean, sd = table.mean(axis=0), table.std(axis=0)
            unit = np.where(sd > 1e-12 * np.abs(mean), sd, 1)
            scaled, (first, second) = (table - mean) / unit, np.triu_indices(k, 1)
            correlations = (scaled[:, first] * scaled[:, second]).mean(axis=0)
            parts += [mean.T, np.log(unit).T, np.arctanh(0.999 * correlations).T]
        return np.hstack(parts)
