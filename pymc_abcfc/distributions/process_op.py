"""The random variable behind `ProcessSimulator`, and the process and data that it holds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from pytensor.graph.basic import Constant, Variable
from pytensor.tensor import TensorVariable

from pymc_abcfc._bridge.graphs import evaluate
from pymc_abcfc._bridge.seeds import seed_sequence
from pymc_abcfc.distributions.base import SimulatorOp, SummarySimulator
from pymc_abcfc.processes.equations import Equations
from pymc_abcfc.processes.inputs import covariate_values, first_observed
from pymc_abcfc.processes.process import Process
from pymc_abcfc.processes.simulation import simulate_paths
from pymc_abcfc.series import Series, read_series
from pymc_abcfc.summaries.bank import StatisticBank, is_learned, statistics_of
from pymc_abcfc.summaries.binding import BoundSummaries, bind_summaries


@dataclass(frozen=True, eq=False)
class ObservedProcess:
    """A model's process, with its data as they are now.

    Attributes
    ----------
    parameters
        Each parameter as an expression of the model's variables.
    table
        The series, followed by those of the process's measures that the data hold.
    covariates
        Each covariate's values at the steps of the table.
    """

    name: str
    equations: Equations
    parameters: dict[str, Variable]
    table: Series
    covariates: dict[str, np.ndarray]

    @property
    def series(self) -> Series:
        """The series that are filtered and scored."""
        values = self.table.values[:, : len(self.equations.values)]
        return Series(values, self.equations.series, self.table.index)


@cache
def _showing_covariates(equations: Equations) -> tuple[Equations, tuple[str, ...]]:
    """The equations with each entry of each covariate as one more measure, and their names."""
    form = equations.simulation_form or equations
    entries = {
        f"`{name}{list(index) or ''}`": x[index]
        for name, x in form.covariates.items()
        for index in np.ndindex(x.type.shape)
    }
    return replace(form, measures=form.measures | entries), tuple(entries)


class _ProcessSummaries(SummarySimulator):
    def __init__(self, observed: ObservedProcess, sum_stat: Any) -> None:
        start, equations = first_observed(observed.series.values), observed.equations
        table, (has_bank, own) = observed.table[start:], statistics_of(sum_stat)
        covariates = {name: x[start:] for name, x in observed.covariates.items()}
        self.learns, self._parameters = is_learned(sum_stat), len(observed.parameters)
        self._given = np.empty((len(table), 0))
        statistics = [] if has_bank and own is None else [*bind_summaries(own, table).statistics]
        if has_bank:
            equations, names = _showing_covariates(equations)
            self._given = np.column_stack(
                [self._given, *(x.reshape(len(x), -1) for x in covariates.values())]
            )
            statistics += StatisticBank(dict(zip(names, self._given.T, strict=True))).bind(table)
            columns = (*(table.names or [""]), *names)
            table = Series(np.hstack([table.values, self._given]), columns, table.index)
        summaries = BoundSummaries(statistics, table)
        self._simulator = summaries.fuse(equations, covariates)
        self.observed, self.names = summaries.observed, summaries.names
        self.releases_gil = not summaries.holds_gil
        self.repeats_noise, self.steps = self._simulator.scan.in_step, len(table)

    def __call__(self, parameters: Sequence[np.ndarray], rng: np.random.Generator) -> np.ndarray:
        # The data come last, and give the number of draws even if the process has no parameters.
        return self._simulator(len(parameters[-1]), parameters[: self._parameters], rng)

    def summarise(self, paths: np.ndarray) -> np.ndarray:
        """The summaries of tables (draws, steps, columns) that start at the first observed step."""
        given = np.broadcast_to(self._given, (len(paths), *self._given.shape))
        return self._simulator.summaries.of_paths(np.concatenate([paths, given], axis=2))


class ProcessOp(SimulatorOp):
    """Its inputs are the parameters, the covariates, and the data, which give it its shape."""

    process: Process
    columns: tuple[str, ...] | None
    table: Series | None
    """The data, unless they are `pm.Data` and so may change."""

    def rng_fn(self, rng: np.random.Generator, *inputs: Any) -> np.ndarray:
        *inputs, size = inputs  # type: ignore[assignment]
        equations, count = self.process.equations, len(self.process.parameters)
        splits = [x.ndim - rank for x, rank in zip(inputs, self.ndims_params, strict=True)]
        batch = np.broadcast_shapes(
            size or (), *(x.shape[:n] for x, n in zip(inputs, splits, strict=True))
        )
        draws = int(np.prod(batch))
        parameters = [
            np.broadcast_to(x, batch + x.shape[n:]).reshape(draws, *x.shape[n:])
            for x, n in zip(inputs[:count], splits, strict=False)
        ]
        *covariates, data = (
            x[(0,) * n] for x, n in zip(inputs[count:], splits[count:], strict=True)
        )
        paths = simulate_paths(
            equations,
            parameters,
            dict(zip(equations.covariates, covariates, strict=True)),
            (draws, len(data)),
            seed_sequence(rng),
        )
        stacked = np.stack([paths[name] for name in self.columns or [""]], axis=-1)
        return stacked.reshape(batch + data.shape)

    def read(self, model: pm.Model, variable: TensorVariable) -> ObservedProcess:
        equations, name = self.process.equations, variable.name
        *inputs, data = self.dist_params(variable.owner)
        table = self.table
        if table is None:
            index = dimension_labels(model, model.named_vars_to_dims.get(name))
            table = read_table(equations, evaluate(data), self.columns, name, index)
        parameters = dict(zip(equations.parameters, inputs, strict=False))
        covariates: dict[str, np.ndarray] = {}
        for field, x in zip(equations.covariates, inputs[len(parameters) :], strict=True):
            order = None if isinstance(x, Constant) else table.order  # Constants are sorted.
            covariates |= covariate_values(equations, {field: evaluate(x)}, table.index, order)
        return ObservedProcess(name, equations, parameters, table, covariates)

    def summary_simulator(self, model: pm.Model, variable: TensorVariable) -> SummarySimulator:
        return _ProcessSummaries(self.read(model, variable), self.sum_stat)


def observed_process(model: pm.Model | None = None) -> ObservedProcess | None:
    """The model's process and its data, or None if it has no `ProcessSimulator`."""
    model = pm.modelcontext(model)
    found = [x for x in model.observed_RVs if isinstance(x.owner.op, ProcessOp)]
    if len(found) > 1:
        raise ValueError(
            f"The model has several processes, {[x.name for x in found]}, and this needs one. "
            "Write them as one process whose `observation` returns a dict of series."
        )
    return found[0].owner.op.read(model, found[0]) if found else None


def dimension_labels(model: pm.Model, dims: Sequence[str] | None) -> pd.Index | None:
    coordinates = model.coords.get(dims[0]) if dims else None
    return None if coordinates is None else pd.Index(coordinates)


def column_counts(equations: Equations, columns: tuple[str, ...] | None) -> tuple[bool, ...]:
    return equations.counts + (False,) * (len(columns or [""]) - len(equations.counts))


def read_table(
    equations: Equations, data: Any, columns: tuple[str, ...] | None, name: str, index: Any
) -> Series:
    counts = column_counts(equations, columns)
    table = read_series(
        data, name=name, columns=columns, counts=counts, index=index, allow_constant=True
    )
    # A measure may be constant, as jump variation is in a calm year. A series may not.
    read_series(table.values[:, : len(equations.values)], name=name, columns=equations.series)
    return table
