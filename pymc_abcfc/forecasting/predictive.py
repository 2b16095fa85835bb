"""Draws from the approximate predictive distribution."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from pymc_abcfc._bridge.inference_data import Results, to_results
from pymc_abcfc._bridge.seeds import RandomSeed, seed_sequence
from pymc_abcfc._kernels.layout import Layout
from pymc_abcfc._kernels.memory import require_memory
from pymc_abcfc.distributions.process_op import observed_process
from pymc_abcfc.forecasting import black_box
from pymc_abcfc.forecasting.forecaster import Forecaster
from pymc_abcfc.forecasting.history import read_history, read_past
from pymc_abcfc.forecasting.posterior import evaluate_at, read_posterior, spread
from pymc_abcfc.forecasting.target import model_series, observed_variable, read_target
from pymc_abcfc.inference.budget import check_counts
from pymc_abcfc.processes.process import Process
from pymc_abcfc.series import Series, following_index, time_coordinate


def sample_approximate_predictive(
    idata: Any,
    steps: int = 1,
    *,
    observed: Any = None,
    covariates: Mapping[str, Any] | None = None,
    process: Process | None = None,
    predict: Callable[..., Any] | None = None,
    joint: bool | int = False,
    draws: int | None = None,
    particles: int | None = None,
    model: pm.Model | None = None,
    cores: int | None = None,
    random_seed: RandomSeed = None,
) -> Results:
    """Draw the next `steps` values from ∫ p(future | θ, y) p(θ | summaries) dθ.

    Each posterior draw of θ gets a filter of its own, so the state is conditioned on all the data
    and not only on their summaries. The process then runs on from a filtered state.

    Parameters
    ----------
    idata
        Posterior draws from any sampler.
    steps
        How far to forecast.
    observed
        Newer data to forecast from, without a refit: the whole series, or only the new rows if
        their labels follow those of the model's data.
    covariates
        Each covariate's values at the steps after the model's data.
    process
        For a black-box model, a process built from its priors that describes the same data.
    predict
        For a black-box model, `predict(rng, *params, observed, steps)`, which gets the simulator's
        parameters and returns one draw of the next `steps` values.
    joint
        Use no filter: at each draw, simulate 50 (or this many) series that run on past the data,
        and keep the one whose summaries are nearest. It conditions on the summaries alone, so it
        is inaccurate wherever the latest values say something of the next.
    draws
        Paths in each chain. By default there is one for each posterior draw, in the same order.
    particles
        In each filter. By default a pilot run chooses.
    model, cores, random_seed
        One seed gives the same draws on any number of cores.

    Returns
    -------
    Results whose `predictions` hold the series and the states over (chain, draw, time), and whose
    `observed_data` hold the values that they follow.
    """
    model, posterior, seed = (
        pm.modelcontext(model),
        read_posterior(idata),
        seed_sequence(random_seed),
    )
    chains, fitted = posterior.sizes["chain"], posterior.sizes["draw"]
    draws = fitted if draws is None else draws
    check_counts(steps=steps, draws=draws)
    _check_method(process, predict, joint, observed)
    # Several paths share a filter where there are more of them than posterior draws.
    keep, filters = -(-draws // fitted), min(draws, fitted)
    filter_rows = (fitted * np.arange(chains)[:, None] + spread(fitted, filters)).ravel()
    picks = (filters * keep * np.arange(chains)[:, None] + spread(filters * keep, draws)).ravel()
    rows = np.repeat(filter_rows, keep)[picks]
    candidates = black_box.CANDIDATES if joint is True else int(joint)
    states: dict[str, np.ndarray] = {}

    if predict is not None or (joint and observed_process(model) is None):
        if covariates:
            raise ValueError("`covariates` are for a process, and a black-box model has none.")
        name, past, values = _without_process(
            model, posterior, rows, steps, observed, predict, candidates, seed, cores
        )
    else:
        target = read_target(model, process)
        history, equations = read_history(target, observed, steps, covariates), target.equations
        size = Layout([*equations.state.values(), *equations.values.values()]).size
        require_memory(24 * len(rows) * steps * size, f"{len(rows):,} paths of {steps:,} steps")
        name, past = target.name, history.past
        if joint:
            arguments = list(evaluate_at(model, target.parameters, posterior, rows).values())
            values = black_box.continue_process(
                model, target, history, arguments, candidates, seed, cores
            )
        else:
            chosen = evaluate_at(model, target.parameters, posterior, filter_rows)
            paths = Forecaster(
                equations, chosen, past.values, history.covariates, len(filter_rows), keep, cores
            ).paths_after(range(len(past)), steps, particles, seed)
            values = paths.values[picks]
            states = {k: paths.state[k][picks].astype(x.dtype) for k, x in equations.state.items()}
        values = values.astype("int64" if all(equations.counts) else "float64", copy=False)
    return _label(name, past, values, states, posterior, draws)


def _check_method(process: Any, predict: Any, joint: bool | int, observed: Any) -> None:
    if (process is not None) + (predict is not None) + bool(joint) > 1:
        raise ValueError("`process`, `predict` and `joint` are ways to forecast. Give only one.")
    if joint:
        check_counts(joint=joint)
    if joint and observed is not None:
        raise ValueError(
            "`joint` matches the summaries of the model's data, so it can't start from "
            "`observed`. Refit on the newer data, or use `process=` or `predict=`."
        )


def _without_process(
    model: pm.Model,
    posterior: xr.Dataset,
    rows: np.ndarray,
    steps: int,
    observed: Any,
    predict: Callable[..., Any] | None,
    candidates: int,
    seed: np.random.SeedSequence,
    cores: int | None,
) -> tuple[str, Series, np.ndarray]:
    variable, own = observed_variable(model), observed_process(model)
    past = read_past(own.series if own else model_series(model, variable), observed)
    if own:
        arguments = list(evaluate_at(model, own.parameters, posterior, rows).values())
    else:
        arguments = black_box.simulator_arguments(model, variable, posterior, rows)
    if predict is not None:
        values = black_box.call_predict(predict, arguments, past, steps, seed)
    else:
        values = black_box.continue_black_box(
            model, variable, arguments, steps, candidates, seed, cores
        )
    return variable.name, past, values


def _label(
    name: str,
    past: Series,
    values: np.ndarray,
    states: dict[str, np.ndarray],
    posterior: xr.Dataset,
    draws: int,
) -> Results:
    steps, chains = values.shape[1], posterior.sizes["chain"]
    series = {"series": list(past.names)} if past.names else {}
    leading = ("chain", "draw", "time")
    coords = series | {
        "chain": posterior["chain"].to_numpy(),
        "draw": posterior["draw"].to_numpy() if draws == posterior.sizes["draw"] else range(draws),
        "time": time_coordinate(following_index(past.index, steps)),
        "step": ("time", np.arange(1, steps + 1)),
    }
    variables = {name: ((*leading, *series), values if series else values[..., 0])}
    for state, path in states.items():
        label = f"{state}_state" if state in (name, "series", *coords) else state
        variables[label] = ((*leading, *(f"{label}_dim_{i}" for i in range(path.ndim - 2))), path)
    predictions = xr.Dataset(
        {k: (dims, x.reshape(chains, draws, *x.shape[1:])) for k, (dims, x) in variables.items()},
        coords,
        {"inference_library": "pymc_abcfc", "observed_variable": name},
    )
    known = xr.Dataset(
        {name: (("time", *series), past.values if series else past.values[:, 0])},
        series | {"time": time_coordinate(past.index)},
    )
    return to_results({"predictions": predictions, "observed_data": known})
