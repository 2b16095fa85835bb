"""The parts of a `pm.Simulator`, and the hooks that make our own simulators PyMC variables."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import simulator
from pymc.distributions.distribution import _support_point
from pymc.logprob.abstract import _logprob
from pytensor.tensor import TensorVariable

from pymc_abcfc._bridge.graphs import Graph, evaluate


def register_logp(op_type: type, logp: Callable[..., TensorVariable]) -> None:
    """Make `logp(value, *parameters)` the log density of variables of `op_type`."""
    _logprob.register(op_type)(
        lambda op, values, rng, size, *parameters, **_: logp(*values, *parameters)
    )


def register_support_point(op_type: type) -> None:
    """Let PyMC find an initial point in a model with unobserved variables of `op_type`."""
    _support_point.register(op_type)(lambda op, variable, *_: pt.zeros(variable.shape))


def observed_values(model: pm.Model, variable: TensorVariable) -> np.ndarray:
    """The data that `variable` has now."""
    return evaluate(model.rvs_to_values[variable])


def is_pymc_simulator(op: Any) -> bool:
    return isinstance(op, simulator.SimulatorRV)


def has_missing_simulated_data(model: pm.Model) -> str | None:
    """The name of a `pm.Simulator` that PyMC has split because its data contain NaN."""
    for rv in model.observed_RVs:
        name = rv.name.removesuffix("_observed")
        if model.named_vars.get(f"{name}_unobserved") in model.free_RVs and any(
            is_pymc_simulator(x.owner.op) for x in [rv, *rv.owner.inputs] if x.owner
        ):
            return name
    return None


@dataclass(frozen=True)
class PyMCSimulator:
    """What a user gave to `pm.Simulator`, as names and as functions of arrays."""

    function: Callable[..., Any]
    parameter_ndims: tuple[int, ...]
    size: tuple[int, ...] | None
    sum_stat: str | Callable[[np.ndarray], np.ndarray]
    distance: str | Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
    epsilon: TensorVariable


def _log_kernel(
    graph: Graph, epsilon: np.ndarray, observed: np.ndarray, simulated: np.ndarray
) -> np.ndarray:
    return graph.first(epsilon, observed, simulated)


def read_pymc_simulator(variable: TensorVariable, data: np.ndarray) -> PyMCSimulator:
    op = variable.owner.op
    parts = type(op)
    value = pt.tensor(dtype=variable.dtype, shape=data.shape)
    summary = pt.as_tensor(parts._sum_stat(value))

    sum_stats = {simulator.identity: "identity", pt.sort: "sort", pt.mean: "mean"}
    sum_stat = sum_stats.get(parts._sum_stat) or Graph([value], [summary]).first

    distances = {simulator.gaussian: "gaussian", simulator.laplace: "laplace"}
    distance: Any = distances.get(parts._distance)
    if distance is None:
        inputs = [op.epsilon.type(), summary.type(), summary.type()]
        distance = partial(_log_kernel, Graph(inputs, [pt.as_tensor(parts._distance(*inputs))]))

    has_size = isinstance(op.size_param(variable.owner), TensorVariable)
    return PyMCSimulator(
        function=parts.fn,
        parameter_ndims=tuple(p.ndim for p in op.dist_params(variable.owner)),
        size=data.shape[: data.ndim - op.ndim_supp] if has_size else None,
        sum_stat=sum_stat,
        distance=distance,
        epsilon=op.epsilon,
    )
