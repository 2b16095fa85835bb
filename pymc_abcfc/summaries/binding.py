"""A user's `sum_stat`, joined to the observed data and applied to simulations."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from pymc_abcfc._kernels.lanes import LANES
from pymc_abcfc._kernels.phases import handover
from pymc_abcfc._kernels.scan import Scan
from pymc_abcfc.processes.equations import Equations
from pymc_abcfc.processes.simulation import Recursion, covariate_sequences, recursion
from pymc_abcfc.series import Series, read_series
from pymc_abcfc.series.tables import as_table
from pymc_abcfc.summaries.statistic import Fold, Statistic, Summary, as_users_see, complete_rows

SumStat = Summary | Callable[[Any], Any] | Sequence[Summary | Callable[[Any], Any]]

# The most numbers of whole paths held at once, for summaries that can't be folded.
_PATH_BLOCK = 2**19

# For each fold: itself, the columns that it reads, and whether they have gaps.
_Plan = tuple[tuple[Fold, tuple[int, ...], bool], ...]


@dataclass(frozen=True)
class _Function(Summary):
    """A user's function of one data set."""

    function: Callable[[Any], Any]

    def bind(self, data: Series) -> list[Statistic]:
        columns, name = tuple(range(data.values.shape[1])), getattr(self.function, "__name__", "f")

        def evaluate(path: np.ndarray) -> np.ndarray:
            value = self.function(as_users_see(path.copy(), data.names))
            return np.array(value, dtype=float).ravel()

        size = evaluate(complete_rows(data, columns)).size

        def finish(paths: np.ndarray) -> np.ndarray:
            results = np.full((len(paths), size), np.nan)
            for row in np.flatnonzero(np.isfinite(paths).all(axis=(1, 2))):
                if (value := evaluate(paths[row])).size != size:
                    raise ValueError(
                        f"The summary `{name}` gave {size} values for the observed data and "
                        f"{value.size} for a simulation. Return the same number each time."
                    )
                results[row] = value
            return results

        names = [name] if size == 1 else [f"{name}[{i}]" for i in range(size)]
        return [Statistic(names, columns, finish, holds_gil=True)]


def _scan(source: Recursion, plan: _Plan, paths: Sequence[Variable], record: Sequence) -> Scan:
    """The source's steps with every fold's update beside them."""
    columns = [handover(x.astype("float64")) for x in source.columns.values()]
    parameters, sequences, carries = [*source.parameters], [*source.sequences], [*source.carries]
    results = []
    for fold, read, has_gaps in plan:
        seen, present = pt.dscalars(2)
        graph = fold.graph([columns[k] for k in read], seen)
        parameters += graph.constants
        sequences += [seen, present]
        for carry in graph.carries:
            skipping = replace(carry, next=pt.switch(present, carry.next, carry.variable))
            carries.append(skipping if has_gaps else carry)
        results.append(graph.result)
    return Scan(
        parameters=parameters,
        sequences=sequences,
        paths=paths,
        carries=carries,
        outputs=record,
        results=results,
    )


@cache
def _scan_over_paths(plan: _Plan, width: int) -> Scan:
    columns = {str(k): pt.dscalar() for k in range(width)}
    return _scan(Recursion([], [], [], columns), plan, list(columns.values()), [])


@cache
def _fused_scan(plan: _Plan, equations: Equations, names: tuple[str, ...], record: bool) -> Scan:
    source = recursion(equations)
    source = replace(source, columns={name: source.columns[name] for name in names})
    return _scan(source, plan, [], list(source.columns.values()) if record else [])


@dataclass(frozen=True, eq=False)
class BoundSummaries:
    """Summaries of data sets that have the observed one's length and gaps."""

    statistics: Sequence[Statistic]
    data: Series

    @cached_property
    def names(self) -> tuple[str, ...]:
        names, seen = [], Counter[str]()
        for name in (name for statistic in self.statistics for name in statistic.names):
            seen[name] += 1
            names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
        return tuple(names)

    @cached_property
    def observed(self) -> np.ndarray:
        values = self.of_paths(self.data.values[None])[0]
        if bad := [self.names[i] for i in np.flatnonzero(~np.isfinite(values))]:
            raise ValueError(
                f"The summaries {bad} are not finite for the observed data, so nothing can be "
                "compared with them. Use other summaries, or a longer series."
            )
        return values

    @property
    def holds_gil(self) -> bool:
        return any(statistic.holds_gil for statistic in self.statistics)

    @cached_property
    def _present(self) -> list[np.ndarray]:
        return [~np.isnan(self.data.values[:, x.columns]).any(axis=1) for x in self.statistics]

    @cached_property
    def _folding(self) -> tuple[_Plan, list[Any], list[np.ndarray]]:
        """The plan, and the values of the constants and sequences that it adds to a scan."""
        plan, sequences = [], []
        constants: list[Any] = []
        for statistic, present in zip(self.statistics, self._present, strict=True):
            if statistic.fold is not None:
                plan.append((statistic.fold, statistic.columns, not present.all()))
                constants += statistic.constants
                sequences += [np.cumsum(present) - present, present]
        return tuple(plan), constants, sequences

    def _finish(self, folded: list[np.ndarray], paths: Sequence[np.ndarray]) -> np.ndarray:
        results, parts = iter(folded), []
        with np.errstate(all="ignore"):
            for statistic, present in zip(self.statistics, self._present, strict=True):
                if statistic.fold is None:
                    read = np.stack([paths[k] for k in statistic.columns], axis=-1)
                    parts.append(statistic.finish(read if present.all() else read[:, present]))
                else:
                    parts.append(statistic.finish(next(results)))
        return np.hstack(parts)

    def of_paths(self, paths: np.ndarray) -> np.ndarray:
        """(draws, names) for data sets of shape (draws, steps, series)."""
        (plan, constants, sequences), columns = self._folding, list(np.moveaxis(paths, 2, 0))
        folded = []
        if plan:
            folded = _scan_over_paths(plan, len(columns))(
                *paths.shape[:2], parameters=constants, sequences=sequences, paths=columns
            ).results
        return self._finish(folded, columns)

    def fuse(self, equations: Equations, covariates: Mapping[str, np.ndarray]) -> "FusedSimulator":
        needs_paths = any(statistic.fold is None for statistic in self.statistics)
        scan = _fused_scan(self._folding[0], equations, self.data.names or ("",), needs_paths)
        return FusedSimulator(self, scan, covariate_sequences(covariates), needs_paths)


@dataclass(frozen=True, eq=False)
class FusedSimulator:
    """Simulates a process and summarises it in the same loop."""

    summaries: BoundSummaries
    scan: Scan
    covariates: list[np.ndarray]
    needs_paths: bool

    def __call__(
        self, draws: int, parameters: Sequence[np.ndarray], rng: np.random.Generator
    ) -> np.ndarray:
        """(draws, names), for one array (draws, ...) a parameter. A failed draw gives NaN."""
        values, (_, constants, sequences) = self.summaries.data.values, self.summaries._folding
        parts = []
        block = max(_PATH_BLOCK // values.size // LANES, 1) * LANES if self.needs_paths else draws
        for first in range(0, max(draws, 1), max(block, 1)):
            run = self.scan(
                min(block, draws - first),
                len(values),
                parameters=[*(x[first : first + block] for x in parameters), *constants],
                sequences=[*self.covariates, *sequences],
                rng=rng,
            )
            parts.append(self.summaries._finish(run.results, run.outputs))
        return np.concatenate(parts)


def bind_summaries(sum_stat: SumStat, data: Series | np.ndarray) -> BoundSummaries:
    """Join summaries to the observed data, a `Series` or an array (steps, series)."""
    if not isinstance(data, Series):
        data = Series(data, None, pd.RangeIndex(len(data)))
    entries = list(sum_stat) if isinstance(sum_stat, list | tuple) else [sum_stat]
    if not entries or any(isinstance(entry, type) or not callable(entry) for entry in entries):
        raise TypeError(
            f'`sum_stat` is {sum_stat!r}. Give "auto", a summary such as `Autocovariances(2)`, a '
            "function of the data, or a list of summaries and functions."
        )
    summaries = (x if isinstance(x, Summary) else _Function(x) for x in entries)  # type: ignore[arg-type]
    return BoundSummaries([part for summary in summaries for part in summary.bind(data)], data)


def read_any_series(data: Any) -> Series:
    """Every series in the data, under its own name if there are several."""
    columns = tuple(as_table(data, name="data").columns)
    return read_series(data, name="data", columns=columns if len(columns) > 1 else None)


def summarise(summary: Summary, data: Any) -> np.ndarray:
    return bind_summaries(summary, read_any_series(data)).observed
