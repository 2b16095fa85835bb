"""What is to be forecast: a model's observed series, and the process that moves it on."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
import pymc as pm
from pytensor.tensor import TensorVariable

from pymc_abcfc._bridge.simulators import observed_values
from pymc_abcfc.distributions.process_op import ObservedProcess, dimension_labels, observed_process
from pymc_abcfc.inference.problem import find_simulators
from pymc_abcfc.processes.inputs import covariate_values
from pymc_abcfc.processes.process import Process, equations_of
from pymc_abcfc.series import Series, read_series


@dataclass(frozen=True, eq=False)
class Target(ObservedProcess):
    sources: dict[str, Any]
    """The covariates as they were given, whose dates may run past the data."""


def read_target(model: pm.Model, process: Process | None = None) -> Target:
    """The model's own process, or else `process` on the model's data."""
    own = observed_process(model)
    if process is None:
        if own is None:
            raise ValueError(
                "The model has no `ProcessSimulator`, so nothing says how its data go on. Give "
                "`process=`, or for `sample_approximate_predictive` also `predict=` or "
                "`joint=True`. For draws from `exact_model(model)`, give the original `model`."
            )
        return Target(**vars(own), sources=model[own.name].owner.op.process.covariates)
    equations, variable = equations_of(process), observed_variable(model)
    data = own.table if own else model_series(model, variable)
    series = read_series(
        data,
        name=f"`{variable.name}`",
        columns=equations.series,
        counts=equations.counts,
    )
    covariates = covariate_values(equations, process.covariates, series.index, data.order)
    return Target(
        variable.name, equations, process.parameters, series, covariates, process.covariates
    )


def observed_variable(model: pm.Model) -> TensorVariable:
    """The model's one simulator, or its one observed variable."""
    found = find_simulators(model) or model.observed_RVs
    if len(found) != 1:
        raise ValueError(
            f"The model observes {[x.name for x in found]}, and a forecast needs one series or "
            "table. Give a model with the same priors and only that variable observed."
        )
    return found[0]


def model_series(model: pm.Model, variable: TensorVariable) -> Series:
    """A variable's data, whose first axis is time, under the labels of its dimensions."""
    values = observed_values(model, variable)
    dims = model.named_vars_to_dims.get(variable.name) or ()
    table = (
        pd.DataFrame(values, columns=dimension_labels(model, dims[1:]))
        if values.ndim == 2
        else values
    )
    return read_series(
        table,
        name=f"`{variable.name}`",
        columns=tuple(table.columns) if isinstance(table, pd.DataFrame) else None,
        index=dimension_labels(model, dims),
        allow_constant=True,
    )
