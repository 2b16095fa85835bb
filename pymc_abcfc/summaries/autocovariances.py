"""Sample autocovariances."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from pymc_abcfc._kernels.scan import Carry
from pymc_abcfc.series import Series
from pymc_abcfc.summaries.statistic import (
    FoldGraph,
    Statistic,
    Summary,
    complete_rows,
    find_columns,
    label,
)

# The lags are unrolled, so compilation grows with their number.
MOST_LAGS = 100


@dataclass(frozen=True)
class Autocovariances(Summary):
    """γₖ = Σ(yₜ − ȳ)(yₜ₋ₖ − ȳ) / T, for k up to `lags`, in each of the `series` (default all)."""

    lags: int
    series: str | Sequence[str] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.lags, int | np.integer) or not 0 <= self.lags <= MOST_LAGS:
            raise ValueError(f"`lags` is {self.lags!r}. Give the last lag, from 0 to {MOST_LAGS}.")

    def bind(self, data: Series) -> list[Statistic]:
        statistics = []
        for column in find_columns(data, self.series, "Autocovariances"):
            values = complete_rows(data, [column])
            if len(values) <= self.lags:
                raise ValueError(
                    f"{len(values)} values are too few for lag {self.lags}. Use fewer."
                )
            names = [label(data, column, f"autocovariance {k}") for k in range(self.lags + 1)]
            fold, constants = _LaggedProducts(self.lags), [values.mean(), 1 / len(values)]
            statistics.append(Statistic(names, (column,), np.asarray, fold, constants))
        return statistics


@dataclass(frozen=True)
class _LaggedProducts:
    """Sums about the observed mean, so that a series far from zero loses no digits."""

    lags: int

    def graph(self, values: Sequence[Variable], seen: Variable) -> FoldGraph:
        centre, share, total = pt.dscalars(3)
        latest, early = (pt.tensor(dtype="float64", shape=(self.lags,)) for _ in range(2))
        products = pt.tensor(dtype="float64", shape=(self.lags + 1,))
        y = values[0] - centre
        window = pt.concatenate([y[None], latest])
        lags = np.arange(self.lags + 1)
        updates = {total: total + y, products: products + y * window, latest: window[:-1]}
        carries = [Carry(x, pt.zeros(x.type.shape), update) for x, update in updates.items()]
        placed = early + y * pt.eq(seen, lags[:-1])
        carries.append(Carry(early, pt.zeros(self.lags), placed, only_if=seen < self.lags))
        mean, ends = total * share, pt.concatenate([[0.0], pt.cumsum(early + latest)])
        about_mean = (products + mean * (ends - total - mean * lags)) * share
        return FoldGraph([centre, share], carries, about_mean)
