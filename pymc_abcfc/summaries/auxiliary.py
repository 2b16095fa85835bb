"""An auxiliary model: a process with an exact likelihood, and what its fit needs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from pymc_abcfc._kernels.layout import Layout
from pymc_abcfc.processes.process import Process
from pymc_abcfc.series import Series
from pymc_abcfc.summaries.batched_maximum import maximise
from pymc_abcfc.summaries.binding import read_any_series
from pymc_abcfc.summaries.likelihood_fold import likelihood_scan
from pymc_abcfc.summaries.statistic import as_users_see, complete_rows, find_columns

Values = Mapping[str, Any]


@dataclass(frozen=True)
class AuxiliaryFit:
    """The maximum-likelihood estimates of the free parameters, and the maximum."""

    parameters: dict[str, np.ndarray]
    log_likelihood: float


@dataclass(frozen=True, eq=False)
class Auxiliary:
    """A model that is quick to fit, whose estimates or score summarise a series.

    `start`, `bounds` and `fixed` are dicts by parameter name, or functions of the observed data
    that return one. They are called once, with a vector for one series and a dict for several.

    Parameters
    ----------
    process
        A `Process` class whose state is determined by the data.
    start
        Where the search begins. Its keys are the parameters that are fitted. Given a list of
        starts, the fit to the observed data tries each.
    bounds
        (low, high) for any of them, with None for no bound.
    fixed
        The other fields of the process, such as the first variance.
    constraint
        A function of the dict of fitted parameters, giving a value or a list of values that must
        be true, or not negative. Only a number lets the fit slide along the edge. It gets arrays
        with one entry for each series being fitted, along the last axis.
    series
        The columns that it reads: by default the first, or those that the process names.
    """

    process: type[Process]
    _: KW_ONLY
    start: Values | Sequence[Values] | Callable[[Any], Values | Sequence[Values]]
    bounds: Values | Callable[[Any], Values] = field(default_factory=dict)
    fixed: Values | Callable[[Any], Values] = field(default_factory=dict)
    constraint: Callable[[Values], Any] | None = None
    series: str | Sequence[str] | None = None

    def fit(self, data: Any) -> AuxiliaryFit:
        """Fit one data set by maximum likelihood."""
        bound = self.bind(read_any_series(data))
        return AuxiliaryFit(bound.by_name(bound.estimate), bound.at_estimate[0].item())

    def bind(self, data: Series) -> "BoundAuxiliary":
        columns = find_columns(data, self.series, "The auxiliary model") if self.series else (0,)
        bound = self._bind(data, columns)
        wanted = bound.equations.series
        if not self.series and wanted and len(wanted) > 1:
            bound = self._bind(data, find_columns(data, wanted, bound.equations.name))
        if len(bound.columns) != len(bound.equations.values):
            raise ValueError(
                f"{bound.equations.name} describes {len(bound.equations.values)} series, but "
                f"`series` names {len(bound.columns)}. Name one column for each."
            )
        return bound

    def _bind(self, data: Series, columns: tuple[int, ...]) -> "BoundAuxiliary":
        values = complete_rows(data, columns)
        seen = as_users_see(values, data.names and [data.names[k] for k in columns])
        given: list[Any] = [self.start, self.bounds, self.fixed]
        start, bounds, fixed = (x(seen) if callable(x) else x for x in given)
        starts = [start] if isinstance(start, Mapping) else start
        process = self.process(**starts[0], **fixed)
        return BoundAuxiliary(process, starts, bounds, self.constraint, columns, values)


class BoundAuxiliary:
    """An auxiliary model with its observed data. A point holds the free parameters end to end."""

    def __init__(
        self,
        process: Process,
        starts: Sequence[Values],
        bounds: Values,
        constraint: Callable[[Values], Any] | None,
        columns: tuple[int, ...],
        values: np.ndarray,
    ) -> None:
        self.equations, self.free = process.equations, tuple(starts[0])
        if not self.equations.has_exact_likelihood or self.equations.covariates:
            raise ValueError(
                f"{self.equations.name} can't be an auxiliary model: it has a random state, no "
                "density, or covariates. Use a process whose state follows from the series alone."
            )
        if unknown := set(bounds) - set(self.free):
            raise ValueError(f"`bounds` names {sorted(unknown)}, which `start` doesn't. Add them.")
        self.columns, self.values, self._constraint = columns, values, constraint
        self._fixed = {
            name: x.data for name, x in process.parameters.items() if name not in self.free
        }
        self._layout = Layout(self.equations.parameters[name] for name in self.free)
        self._scan = likelihood_scan(self.equations, self.free)
        self._starts = np.array([self._layout.pack(x[name] for name in self.free) for x in starts])
        low, high = (
            self._layout.pack(bounds.get(name, (None, None))[side] for name in self.free)
            for side in (0, 1)
        )
        self._bounds = np.where(np.isnan(low), -np.inf, low), np.where(np.isnan(high), np.inf, high)

    @property
    def names(self) -> list[str]:
        return [
            name + (str(list(index)) if index else "")
            for name, shape in zip(self.free, self._layout.shapes, strict=True)
            for index in np.ndindex(shape)
        ]

    def by_name(self, points: np.ndarray) -> dict[str, np.ndarray]:
        return dict(zip(self.free, self._layout.unpack(points), strict=True))

    def all_parameters(self, points: np.ndarray) -> list[np.ndarray]:
        given = self._fixed | self.by_name(points)
        return [given[name] for name in self.equations.parameters]

    def evaluate(self, points: np.ndarray, paths: np.ndarray) -> tuple[np.ndarray, ...]:
        """The log-likelihood, the score and its outer product, for paths (n, steps, series)."""
        (count, size), steps = points.shape, paths.shape[1]
        (sums,) = self._scan(
            count, steps, parameters=self.all_parameters(points), paths=[paths]
        ).results
        outer, (rows, columns) = np.empty((count, size, size)), np.triu_indices(size)
        outer[:, rows, columns] = outer[:, columns, rows] = sums[:, 1 + size :]
        return sums[:, 0], sums[:, 1 : 1 + size], outer

    def maximise(self, starts: np.ndarray, paths: np.ndarray, tolerance: float) -> tuple:
        def evaluate(rows: np.ndarray, points: np.ndarray) -> Any:
            return self.evaluate(points, paths if len(rows) == len(paths) else paths[rows])

        with np.errstate(all="ignore"):
            starts = np.clip(starts, *self._bounds)
            return maximise(evaluate, starts, self._bounds, self._constrain, tolerance)

    @cached_property
    def estimate(self) -> np.ndarray:
        """The fit to the observed data."""
        paths = np.broadcast_to(self.values, (len(self._starts), *self.values.shape))
        points, maxima = self.maximise(self._starts, paths, 1e-10)
        if np.isnan(maxima).all():
            raise ValueError(
                f"The auxiliary model {self.equations.name} has no finite likelihood for the "
                f"observed data at its start, {self.by_name(self._starts[0])}. Choose another "
                "`start`, or a model that can give these values."
            )
        return points[np.nanargmax(maxima)]

    @cached_property
    def at_estimate(self) -> list[np.ndarray]:
        return [x[0] for x in self.evaluate(self.estimate[None], self.values[None])]

    def _margins(self, points: np.ndarray) -> np.ndarray:
        if self._constraint is None:
            return np.empty((len(points), 0))
        given = {name: np.moveaxis(x, 0, -1) for name, x in self.by_name(points).items()}
        return np.atleast_2d(self._constraint(given)).T

    def _constrain(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        margins, size = self._margins(points), points.shape[1]
        if margins.dtype == bool:
            return margins - 1.0, np.zeros((*margins.shape, size))
        steps = 1e-6 * np.maximum(np.abs(points), 1e-3)
        slopes = [
            (self._margins(points + steps * unit) - margins) / steps[:, [k]]
            for k, unit in enumerate(np.eye(size))
        ]
        return margins, np.stack(slopes, axis=-1)
