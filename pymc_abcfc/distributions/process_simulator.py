"""A process as the observed variable of a PyMC model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Constant, Variable
from pytensor.tensor import TensorVariable

from pymc_abcfc._bridge.graphs import evaluate
from pymc_abcfc._bridge.models import without_observed
from pymc_abcfc._bridge.seeds import seed_sequence
from pymc_abcfc._kernels.lowering import random_variables
from pymc_abcfc.distributions.base import Distance, SimulatorOp, SummarySimulator
from pymc_abcfc.processes.equations import Equations
from pymc_abcfc.processes.inputs import covariate_values, first_observed
from pymc_abcfc.processes.process import Process
from pymc_abcfc.processes.simulation import simulate_paths
from pymc_abcfc.series import Series, has_dates, read_series, time_coordinate
from pymc_abcfc.summaries import Autocovariances, AuxiliaryScore, Moments
from pymc_abcfc.summaries.binding import FusedSimulator, bind_summaries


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


class _ProcessSummaries(SummarySimulator):
    def __init__(self, simulator: FusedSimulator, parameters: int) -> None:
        self._simulator, self._parameters = simulator, parameters
        self.observed, self.names = simulator.summaries.observed, simulator.summaries.names
        self.releases_gil = not simulator.summaries.holds_gil

    def __call__(self, parameters: Sequence[np.ndarray], rng: np.random.Generator) -> np.ndarray:
        # The data come last, and give the number of draws even if the process has no parameters.
        return self._simulator(len(parameters[-1]), parameters[: self._parameters], rng)


class ProcessOp(SimulatorOp):
    """Its inputs are the parameters, the covariates, and the data, which give it its shape."""

    process: Process
    columns: tuple[str, ...] | None
    index: pd.Index | None
    """The labels of data that can't change. Those of `pm.Data` come from its dimension."""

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
        count, index = len(equations.parameters), self.index
        if index is None:
            index = _labels(model, model.named_vars_to_dims.get(name))
        table = _read_table(equations, evaluate(data), self.columns, name, index)
        covariates = {
            field: pd.DataFrame(evaluate(x), index) if _is_dated(index, x) else evaluate(x)
            for field, x in zip(equations.covariates, inputs[count:], strict=True)
        }
        parameters = dict(zip(equations.parameters, inputs, strict=False))
        values = covariate_values(equations, covariates, table.index)
        return ObservedProcess(name, equations, parameters, table, values)

    def summary_simulator(self, model: pm.Model, variable: TensorVariable) -> SummarySimulator:
        observed, sum_stat = self.read(model, variable), self.sum_stat
        start = first_observed(observed.series.values)
        if isinstance(sum_stat, str) and sum_stat == "auto":
            sum_stat = [Moments(1), Autocovariances(4), AuxiliaryScore("garch")]
        simulator = bind_summaries(sum_stat, observed.table[start:]).fuse(
            observed.equations, {name: x[start:] for name, x in observed.covariates.items()}
        )
        return _ProcessSummaries(simulator, len(observed.parameters))


def ProcessSimulator(
    name: str,
    process: Process,
    sum_stat: Any = "auto",
    *,
    observed: Any,
    distance: Distance = None,
    epsilon: Any = None,
    dims: str | Sequence[str] | None = None,
) -> TensorVariable:
    """Add to the model an observed series that comes from a process.

    Prior and posterior predictive sampling work on it. It has no density: fit it with
    `sample_smc_abc`, `sample_rejection_abc` or `ABCMetropolis`, or through `exact_model`.

    Parameters
    ----------
    name, process
        The variable's name, and the model of the series, whose parameters may be priors.
    sum_stat
        "auto", a summary, a function of one data set, or a list of summaries and functions.
    observed
        A list, array, pandas or xarray object, or `pm.Data`. For several series, a table with a
        column for each. NaN marks a gap.
    distance, epsilon
        As in `Simulator`. Without `epsilon`, the sampler chooses the scales and the tolerance.
    dims
        The model's dimension for time, and then for the series if there are several. Its
        coordinates date data that carry no dates.
    """
    if not isinstance(process, Process):
        raise TypeError(f"`process` is {process!r}. Give an instance, such as `pma.MA(theta)`.")
    model, equations = pm.modelcontext(None), process.equations
    is_tensor = isinstance(observed, Variable)
    if dims is None and is_tensor:
        dims = model.named_vars_to_dims.get(observed.name)
    dims = (dims,) if isinstance(dims, str) else dims and tuple(dims)

    given = evaluate(observed) if is_tensor else observed
    labels, names = _labels(model, dims), _labels(model, dims and dims[1:])
    if is_tensor and names is not None and equations.series:
        columns = tuple(names)
        if columns != _columns(equations, pd.DataFrame(given, columns=names)):
            raise ValueError(
                f"`{observed.name}` has the columns {list(columns)}. Give {list(equations.series)}, "
                "in that order, followed by any of the process's measures."
            )
    columns = _columns(equations, given)
    table = _read_table(equations, given, columns, name, labels)
    if not (isinstance(sum_stat, str) and sum_stat == "auto"):
        bind_summaries(sum_stat, table[first_observed(table.values) :])  # To refuse bad ones now.

    whole = all(_counts(equations, columns)) and not np.isnan(table.values).any()
    dtype = "int64" if whole and (not is_tensor or "int" in observed.dtype) else "float64"
    values = table.values if columns else table.values[:, 0]
    # Given as an array, NaN would make PyMC add a free variable.
    data = observed if is_tensor else pt.constant(values.astype(dtype))
    covariates = _covariate_tensors(process, table)
    inputs = [*process.parameters.values(), *covariates, data]
    cores = [",".join(f"x{i}_{axis}" for axis in range(x.ndim)) for i, x in enumerate(inputs)]
    op = ProcessOp.create(
        sum_stat=sum_stat,
        distance=distance,
        epsilon=epsilon,
        name="process",
        signature=",".join(f"({core})" for core in cores) + f"->({cores[-1]})",
        dtype=dtype,
        _print_name=(equations.name, "\\operatorname{Process}"),
        process=process,
        columns=columns,
        index=None if is_tensor else table.index,
    )
    if dims and not is_tensor:
        dims = _add_coordinates(model, (*dims, "series")[: data.ndim], table)
    return model.register_rv(op(*inputs), name, observed=data, dims=dims)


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


def with_observed(
    model: pm.Model,
    name: str,
    observed: Any,
    covariates: Mapping[str, Any],
    sum_stat: Any = None,
) -> pm.Model:
    """A copy of the model whose process has other data, and other summaries if they are given."""
    copy, variable = without_observed(model, name)
    op = variable.owner.op
    fields = dict(zip(op.process.parameters, op.dist_params(variable.owner), strict=False))
    with copy:
        ProcessSimulator(
            name,
            replace(op.process, **fields, **covariates),
            op.sum_stat if sum_stat is None else sum_stat,
            observed=observed,
            distance=op.distance,
            epsilon=op.epsilon,
        )
    return copy


def _labels(model: pm.Model, dims: Sequence[str] | None) -> pd.Index | None:
    coordinates = model.coords.get(dims[0]) if dims else None
    return None if coordinates is None else pd.Index(coordinates)


def _is_dated(index: pd.Index | None, covariate: Variable) -> bool:
    """Whether the covariate is `pm.Data` along the same dates, and so is sorted with them."""
    is_data = not isinstance(covariate, Constant)
    return (
        is_data
        and index is not None
        and has_dates(index)
        and len(index) == len(evaluate(covariate))
    )


def _columns(equations: Equations, data: Any) -> tuple[str, ...] | None:
    """The series, and the measures that the data hold by name or by position."""
    if equations.series is None:
        return None
    measures = tuple(equations.measures)
    if isinstance(data, np.ndarray | list):
        return equations.series + measures[: max(np.shape(data)[-1] - len(equations.series), 0)]
    keys = (
        data.names if isinstance(data, Series) else getattr(data, "indexes", {}).get("series", data)
    )
    return equations.series + tuple(name for name in measures if name in keys)


def _counts(equations: Equations, columns: tuple[str, ...] | None) -> tuple[bool, ...]:
    return equations.counts + (False,) * (len(columns or [""]) - len(equations.counts))


def _read_table(
    equations: Equations, data: Any, columns: tuple[str, ...] | None, name: str, index: Any
) -> Series:
    counts = _counts(equations, columns)
    table = read_series(
        data, name=name, columns=columns, counts=counts, index=index, allow_constant=True
    )
    # A measure may be constant, as jump variation is in a calm year. A series may not.
    read_series(table.values[:, : len(equations.values)], name=name, columns=equations.series)
    return table


def _covariate_tensors(process: Process, table: Series) -> list[Variable]:
    given = process.covariates
    if priors := [k for k, x in given.items() if isinstance(x, Variable) and random_variables([x])]:
        raise ValueError(f"The covariates {priors} are random. A covariate must be data.")
    numbers = {k: evaluate(x) if isinstance(x, Variable) else x for k, x in given.items()}
    values = covariate_values(process.equations, numbers, table.index)
    return [x if isinstance(x, Variable) else pt.constant(values[k]) for k, x in given.items()]


def _add_coordinates(model: pm.Model, dims: tuple[str, ...], table: Series) -> tuple | None:
    """Label the dimensions. None if the model's own labels are in another order than the table."""
    for dim, labels in zip(dims, (table.index, table.names), strict=False):
        if dim not in model.coords:
            model.add_coord(
                dim, time_coordinate(labels).values if labels is table.index else labels
            )
    labels = _labels(model, dims)
    return dims if labels is None or labels.is_monotonic_increasing else None
