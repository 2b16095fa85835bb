"""Forecasts that use no filter: a user's own function, or simulating on past the data."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pytensor.tensor import TensorVariable

from pymc_abcfc._bridge.seeds import substream
from pymc_abcfc._kernels.pool import thread_map
from pymc_abcfc.distributions.base import SimulationError
from pymc_abcfc.distributions.user_functions import UserFunction
from pymc_abcfc.forecasting.history import History
from pymc_abcfc.forecasting.posterior import evaluate_at
from pymc_abcfc.forecasting.target import Target
from pymc_abcfc.inference.comparisons import read_comparison
from pymc_abcfc.inference.problem import find_simulators
from pymc_abcfc.processes.inputs import first_observed
from pymc_abcfc.processes.simulation import simulate_paths
from pymc_abcfc.series import Series

CANDIDATES = 50
_VALUES_AT_ONCE = 2**20

Simulate = Callable[[Sequence[np.ndarray], np.random.SeedSequence], np.ndarray]
"""From a batch of parameters to data sets of shape (draws, steps, series)."""


def simulator_arguments(
    model: pm.Model, variable: TensorVariable, posterior: xr.Dataset, rows: np.ndarray
) -> list[np.ndarray]:
    """A black box's parameters at these posterior draws, in the shapes that its function gets."""
    if variable not in find_simulators(model):
        raise ValueError(f"`{variable.name}` is not a simulator. Forecast it with `process=`.")
    inputs = {str(i): x for i, x in enumerate(variable.owner.op.dist_params(variable.owner))}
    values = evaluate_at(model, inputs, posterior, rows).values()
    ndims = _summary_simulator(model, variable).function.ndims
    return [x.reshape(len(x), *x.shape[x.ndim - n :]) for x, n in zip(values, ndims, strict=True)]


def _summary_simulator(model: pm.Model, variable: TensorVariable) -> Any:
    return read_comparison(model, variable, False).simulator


def call_predict(
    predict: Callable[..., Any],
    parameters: Sequence[np.ndarray],
    past: Series,
    steps: int,
    seed: np.random.SeedSequence,
) -> np.ndarray:
    """(draws, steps, series), from `predict(rng, *parameters, observed, steps)` at each draw."""
    data = past.values if past.names else past.values[:, 0]
    function = UserFunction(
        lambda rng, *arguments: predict(rng, *arguments[:-1], data.copy(), steps),
        ndims=tuple(x.ndim - 1 for x in parameters),
        shape=(steps, past.values.shape[1]),
        size=None,
    )
    rng = np.random.default_rng(seed)
    try:
        with replace(function, function=predict).seeded(rng):
            paths = function(parameters, rng)
    except SimulationError as error:
        at = "" if error.row is None else f", at {[x[error.row].tolist() for x in parameters]},"
        raise SimulationError(f"`predict`{at} {error}") from error.__cause__
    if failed := (~np.isfinite(paths)).any(axis=(1, 2)).sum():
        raise ValueError(
            f"`predict` gave NaN or infinity for {failed} of {len(paths)} draws. "
            "Make it return finite values, also where the data have gaps."
        )
    return paths


def continue_black_box(
    model: pm.Model,
    variable: TensorVariable,
    parameters: Sequence[np.ndarray],
    steps: int,
    candidates: int,
    seed: np.random.SeedSequence,
    cores: int | None,
) -> np.ndarray:
    """(draws, steps, series): the ends of longer runs of the simulator."""
    simulator = _summary_simulator(model, variable)
    function, (known, *rest) = simulator.function, simulator.function.shape
    size = (known + steps, *(function.size or ())[1:])
    longer = replace(function, shape=(known + steps, *rest), size=size)

    def simulate(batch: Sequence[np.ndarray], stream: np.random.SeedSequence) -> np.ndarray:
        rng = np.random.default_rng(stream)
        with longer.seeded(rng), np.errstate(all="ignore"):
            return longer(batch, rng)

    cores = cores if simulator.releases_gil else 1
    ends = _nearest_ends(simulate, simulator, parameters, known, candidates, seed, cores)
    return ends.reshape(len(ends), steps, -1)


def continue_process(
    model: pm.Model,
    target: Target,
    history: History,
    parameters: Sequence[np.ndarray],
    candidates: int,
    seed: np.random.SeedSequence,
    cores: int | None,
) -> np.ndarray:
    """(draws, steps, series): the ends of longer simulations of the process."""
    start, equations = first_observed(target.series.values), target.equations
    known = len(target.series) - start
    covariates = {name: x[start:] for name, x in history.covariates.items()}

    def simulate(batch: Sequence[np.ndarray], stream: np.random.SeedSequence) -> np.ndarray:
        shape = (len(batch[0]), known + len(history.later))
        paths = simulate_paths(equations, batch, covariates, shape, stream, 1)
        return np.stack([paths[name] for name in target.table.names or [""]], -1, dtype=float)

    simulator = _summary_simulator(model, model[target.name])
    ends = _nearest_ends(simulate, simulator, parameters, known, candidates, seed, cores)
    return ends[..., : len(equations.values)]


def _nearest_ends(
    simulate: Simulate,
    simulator: Any,
    parameters: Sequence[np.ndarray],
    known: int,
    candidates: int,
    seed: np.random.SeedSequence,
    cores: int | None,
) -> np.ndarray:
    """For each draw, the end of the candidate whose start has the summaries nearest the data's.

    Each draw keeps one. Choosing among all draws at once would weight them by the data again.
    """
    block = max(1, _VALUES_AT_ONCE // (known * candidates))

    def choose(first: int) -> np.ndarray:
        batch = [np.repeat(x[first : first + block], candidates, axis=0) for x in parameters]
        paths = simulate(batch, substream(seed, first))
        errors = simulator.summarise(paths[:, :known]) - simulator.observed
        ends = paths[:, known:].reshape(-1, candidates, *paths[0, known:].shape)
        valid = np.isfinite(errors).all(axis=1).reshape(-1, candidates)
        valid &= np.isfinite(ends).reshape(*valid.shape, -1).all(axis=2)
        if not valid.any(axis=1).all():
            raise ValueError(
                f"All {candidates} longer simulations gave NaN or infinity for some posterior "
                "draw. Give `joint` a larger number, or use `process=` or `predict=`."
            )
        scale = np.median(np.abs(errors[valid.ravel()]), axis=0)
        scale = np.where(scale > 0, scale, np.abs(errors[valid.ravel()]).mean(axis=0))
        distance = ((errors / np.where(scale > 0, scale, 1)) ** 2).sum(axis=1).reshape(valid.shape)
        return ends[np.arange(len(ends)), np.where(valid, distance, np.inf).argmin(axis=1)]

    return np.concatenate(thread_map(choose, range(0, len(parameters[0]), block), cores))
