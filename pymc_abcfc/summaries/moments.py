"""Sample moments."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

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

_NAMES = ("mean", "variance", "skewness", "kurtosis")


@dataclass(frozen=True)
class Moments(Summary):
    """The first `order` of the mean, variance, skewness and kurtosis, for each of the `series`."""

    order: int = 2
    series: str | Sequence[str] | None = None

    def __post_init__(self) -> None:
        if self.order not in (1, 2, 3, 4):
            raise ValueError(f"`order` is {self.order!r}. Give 1, 2, 3 or 4.")

    def bind(self, data: Series) -> list[Statistic]:
        statistics = []
        for column in find_columns(data, self.series, "Moments"):
            values = complete_rows(data, [column])
            names = [label(data, column, name) for name in _NAMES[: self.order]]
            finish = partial(_standardised, len(values), values.mean())
            fold = _PowerSums(self.order)
            statistics.append(Statistic(names, (column,), finish, fold, [values.mean()]))
        return statistics


@dataclass(frozen=True)
class _PowerSums:
    order: int

    def graph(self, values: Sequence[Variable], seen: Variable) -> FoldGraph:
        centre, sums = pt.dscalar(), pt.tensor(dtype="float64", shape=(self.order,))
        update = sums + (values[0] - centre) ** np.arange(1, self.order + 1)
        return FoldGraph([centre], [Carry(sums, pt.zeros(self.order), update)], sums)


def _standardised(steps: int, centre: float, sums: np.ndarray) -> np.ndarray:
    m, m2, m3, m4 = np.pad(sums / steps, [(0, 0), (0, 4 - sums.shape[1])]).T
    variance = m2 - m * m
    third, fourth = m3 - m * (3 * m2 - 2 * m * m), m4 - m * (4 * m3 - m * (6 * m2 - 3 * m * m))
    moments = [m + centre, variance, third / variance**1.5, fourth / variance**2]
    return np.column_stack(moments[: sums.shape[1]])
