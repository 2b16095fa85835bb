"""A wide, cheap set of statistics, and the request to learn summaries from them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from pymc_abcfc.series import Series
from pymc_abcfc.summaries import bank_folds as folds
from pymc_abcfc.summaries.statistic import Statistic, Summary, complete_rows, label

# Pairs grow with the square of the number of series, so beyond this only neighbours are paired.
_MOST_PAIRED = 4
_LEAST_NOISE = 0.05


@dataclass(frozen=True)
class Learned:
    """Compare not the `statistics` themselves, but the estimates of the parameters that they give.

    The sampler regresses the parameters on the statistics, in simulations near the posterior. It
    lowers the weight of any statistic that the model can't reproduce on the observed data.

    Parameters
    ----------
    statistics
        A summary, a function of one data set, or a list of them. `"auto"` stands for the default
        bank, alone or in the list.
    """

    statistics: Any = "auto"


def is_auto(sum_stat: Any) -> bool:
    return isinstance(sum_stat, str) and sum_stat == "auto"


def is_learned(sum_stat: Any) -> bool:
    return is_auto(sum_stat) or isinstance(sum_stat, Learned)


def statistics_of(sum_stat: Any) -> tuple[bool, Any]:
    """Whether `sum_stat` asks for the bank, and what else it asks for, if anything."""
    if isinstance(sum_stat, Learned):
        sum_stat = sum_stat.statistics
        if isinstance(sum_stat, list | tuple) and any(map(is_auto, sum_stat)):
            return True, [entry for entry in sum_stat if not is_auto(entry)] or None
    return (True, None) if is_auto(sum_stat) else (False, sum_stat)


@dataclass(frozen=True)
class StatisticBank(Summary):
    """Level, scale, tails and memory of each series, and their links to each other.

    Attributes
    ----------
    covariates
        Given series, by name. They are read from the columns that follow the data's own.
    standardised
        Whether each data set comes centred and scaled, so that the observed values play no part.
    """

    covariates: Mapping[str, np.ndarray] = field(default_factory=dict)
    standardised: bool = False

    def bind(self, data: Series) -> list[Statistic]:
        own = range(data.values.shape[1])
        columns = [complete_rows(data, [k])[:, 0] for k in own]
        scales = [
            [0.0, 1.0, 0.0] if self.standardised else folds.standardisation(x) for x in columns
        ]
        statistics, alone = [], len(own) == 1 and not (self.covariates or self.standardised)
        for k, values in enumerate(columns):
            discrete = not self.standardised and _is_discrete(values)
            single = alone and _is_noisy(values)
            names = [label(data, k, name) for name in folds.own_names(discrete)]
            finish = partial(folds.own_statistics, len(values))
            if len(values):
                statistics.append(
                    Statistic(names, (k,), finish, folds.OwnSums(discrete, single), scales[k])
                )
        for a, b in combinations(own, 2):
            steps = len(complete_rows(data, (a, b)))
            if steps and (len(own) <= _MOST_PAIRED or b == a + 1):
                pair = " and ".join(str(data.names[k] if data.names else k) for k in (a, b))
                names = [f"{pair}: {name}" for name in folds.CROSS_PAIRS]
                finish, fold = partial(folds.correlations, steps), folds.CrossSums()
                statistics.append(Statistic(names, (a, b), finish, fold, scales[a] + scales[b]))
        if self.covariates:
            statistics += [
                self._with_covariates(data, k, scales[k]) for k in own if len(columns[k])
            ]
        return statistics

    def _with_covariates(self, data: Series, column: int, scales: list[float]) -> Statistic:
        present, first = ~np.isnan(data.values[:, column]), data.values.shape[1]
        return Statistic(
            [
                label(data, column, name.format(covariate))
                for covariate in self.covariates
                for name in folds.COVARIATE_NAMES
            ],
            (column, *range(first, first + len(self.covariates))),
            partial(np.multiply, 1 / present.sum()),
            folds.CovariateSums(),
            [*scales, *(x[present].mean() for x in self.covariates.values())],
        )


def _is_noisy(values: np.ndarray) -> bool:
    """Whether single precision will do. Faint noise shows only in differences of large sums."""
    if len(values) < 10 * folds.LAGS:
        return False
    *past, now = np.lib.stride_tricks.sliding_window_view(values - values.mean(), folds.LAGS + 1).T

    def unexplained(regressors: np.ndarray) -> float:
        return float(np.var(now - regressors @ np.linalg.lstsq(regressors, now)[0]))

    lags = np.column_stack([np.ones(len(now)), *past])
    return unexplained(lags) > max(_LEAST_NOISE * unexplained(lags[:, [0, -1]]), 1e-4 * now.var())


def _is_discrete(values: np.ndarray) -> bool:
    return bool((values == values.round()).all() or (values == 0).mean() > 0.2)
