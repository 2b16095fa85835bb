"""A process as the observed variable of a PyMC model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.tensor import TensorVariable

from pymc_abcfc._bridge.graphs import evaluate
from pymc_abcfc._bridge.models import without_observed
from pymc_abcfc._kernels.lowering import random_variables
from pymc_abcfc.distributions.base import Distance
from pymc_abcfc.distributions.process_op import (
    ProcessOp,
    column_counts,
    dimension_labels,
    read_table,
)
from pymc_abcfc.processes.equations import Equations
from pymc_abcfc.processes.inputs import covariate_values, first_observed
from pymc_abcfc.processes.process import Process, equations_of
from pymc_abcfc.series import Series, time_coordinate
from pymc_abcfc.summaries.bank import statistics_of
from pymc_abcfc.summaries.binding import bind_summaries


class _Distribution(pm.Distribution):
    rv_type = ProcessOp

    @classmethod
    def rv_op(cls, *inputs: Variable, op: ProcessOp, **options: Any) -> TensorVariable:
        return op(*inputs, **options)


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
        "auto" learns summaries from a bank of statistics. Or give a summary, a function of one data
        set, a list of summaries and functions, or `Learned` of such a list.
    observed
        A list, array, pandas or xarray object, or `pm.Data`. For several series, a table with a
        column for each. NaN marks a gap.
    distance, epsilon
        As in `Simulator`. Without `epsilon`, the sampler chooses the scales and the tolerance.
    dims
        The model's dimension for time, and then for the series if there are several. Its
        coordinates date data that carry no dates.
    """
    equations, model = equations_of(process), pm.modelcontext(None)
    is_tensor = isinstance(observed, Variable)
    if dims is None and is_tensor:
        dims = model.named_vars_to_dims.get(observed.name)
    dims = (dims,) if isinstance(dims, str) else dims and tuple(dims)

    given = evaluate(observed) if is_tensor else observed
    labels, names = dimension_labels(model, dims), dimension_labels(model, dims and dims[1:])
    columns = _columns(equations, given)
    if is_tensor and columns and names is not None and tuple(names) != columns:
        raise ValueError(
            f"`{observed.name}` has the columns {list(names)}. Give {list(columns)}, in that order."
        )
    table = read_table(equations, given, columns, name, labels)
    has_bank, own = statistics_of(sum_stat)
    if own is not None or not has_bank:
        bind_summaries(own, table[first_observed(table.values) :])  # To refuse bad ones now.

    whole = all(column_counts(equations, columns)) and not np.isnan(table.values).any()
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
        table=None if is_tensor else table,
    )
    if dims and not is_tensor:
        dims = _add_coordinates(model, (*dims, "series")[: data.ndim], table)
    return model.register_rv(_Distribution.dist(inputs, op=op), name, observed=data, dims=dims)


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


def _columns(equations: Equations, data: Any) -> tuple[str, ...] | None:
    """The series, and the measures that the data hold by name or by position."""
    if equations.series is None:
        return None
    measures = tuple(equations.measures)
    if isinstance(data, np.ndarray | list):
        return equations.series + measures[: max(np.shape(data)[-1] - len(equations.series), 0)]
    keys: Any = (
        data.names if isinstance(data, Series) else getattr(data, "indexes", {}).get("series", data)
    )
    return equations.series + tuple(name for name in measures if name in keys)


def _covariate_tensors(process: Process, table: Series) -> list[Variable]:
    given = process.covariates
    if priors := [k for k, x in given.items() if isinstance(x, Variable) and random_variables([x])]:
        raise ValueError(f"The covariates {priors} are random. A covariate must be data.")
    numbers = {k: evaluate(x) if isinstance(x, Variable) else x for k, x in given.items()}
    values = covariate_values(process.equations, numbers, table.index, table.order)
    return [x if isinstance(x, Variable) else pt.constant(values[k]) for k, x in given.items()]


def _add_coordinates(model: pm.Model, dims: tuple[str, ...], table: Series) -> tuple | None:
    """Label the dimensions. None if the model's own labels are in another order than the table."""
    for dim, labels in zip(dims, (table.index, table.names), strict=False):
        if dim not in model.coords:
            model.add_coord(
                dim, time_coordinate(labels).values if labels is table.index else labels
            )
    labels = dimension_labels(model, dims)
    return dims if labels is None or labels.is_monotonic_increasing else None
