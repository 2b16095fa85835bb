"""The filter at one value of the parameters, with labelled results."""

from typing import Any

import numpy as np
import xarray as xr

from pymc_abcfc._bridge.seeds import RandomSeed, seed_sequence
from pymc_abcfc._kernels.lowering import random_variables
from pymc_abcfc.filtering.many_draws import FilterRun, run_filter
from pymc_abcfc.processes.inputs import (
    covariate_values,
    draw_parameters,
    first_observed,
    read_observed,
)
from pymc_abcfc.processes.process import Process, equations_of
from pymc_abcfc.series import time_coordinate

_FEWEST_PARTICLES, _MOST_PARTICLES = 1024, 2**16
_REPLICATES, _NOISE_WANTED = 8, 1.0


def particle_filter(
    process: Process,
    observed: Any,
    particles: int | None = None,
    *,
    replicates: int | None = None,
    paths: int = 0,
    random_seed: RandomSeed = None,
    cores: int | None = None,
) -> xr.Dataset:
    """Filter a series through a process whose parameters are numbers.

    Where the data determine the state, as in GARCH and ARMA, the result is exact. Where the
    observation has no density, a kernel about simulated values stands in for it.

    Parameters
    ----------
    process, observed
        The model and its data. Gaps are skipped.
    particles
        Rounded up to a multiple of 16. By default it starts at 1,024 and grows, up to 65,536,
        until the log-likelihood's standard deviation is at most 1.
    replicates
        Independent runs that measure that standard deviation: by default 8, or one if
        `particles` is given. The first run is the one reported.
    paths
        The number of smoothed state paths to draw, each from a filter of its own.

    Returns
    -------
    A Dataset over time of `log_likelihood` (each step's term), `ess`, each state's filtered mean
    under its own name, and its paths as `<name>_smoothed`. The attributes are `particles`,
    `log_likelihood_sd` (NaN after a single run), and a kernel's `bandwidth`.
    """
    equations = equations_of(process)
    if priors := [name for name, x in process.parameters.items() if random_variables([x])]:
        raise ValueError(
            f"{priors} of {equations.name} are random, and the filter needs one value for each. "
            "Give numbers, or use `sample_approximate_predictive` to filter posterior draws."
        )
    if taken := {"log_likelihood", "ess", "time"} & set(equations.state):
        raise ValueError(f"The filter's results use the name {taken.pop()!r}. Rename that state.")
    series = read_observed(equations, observed, name="observed")
    covariates = covariate_values(equations, process.covariates, series.index, series.order)
    lead = first_observed(series.values)
    seed = seed_sequence(random_seed)
    parameters = draw_parameters(process, 1, seed)

    def run(rows: slice, particles: int, draws: int = 1, smooth: bool = False) -> FilterRun:
        return run_filter(
            equations,
            parameters,
            series.values[rows],
            {name: x[rows] for name, x in covariates.items()},
            draws=draws,
            particles=particles,
            start=seed.spawn(1)[0],
            means=not smooth,
            smooth=smooth,
            cores=cores,
        )

    count = _FEWEST_PARTICLES if particles is None else particles
    replicates = replicates or (_REPLICATES if particles is None else 1)
    while True:
        found = run(slice(lead, None), count, replicates)
        noise = _noise(found)
        if particles is not None or not noise > _NOISE_WANTED or count == _MOST_PARTICLES:
            break
        count = min(count * 4 ** int(np.ceil(np.log2(min(noise, 8)))), _MOST_PARTICLES)
    if not found.ess.any():
        raise ValueError(
            f"{equations.name} gives no value any probability at "
            f"{ {name: x[0].tolist() for name, x in parameters.items()} }. Check that the "
            "parameters are in their valid range."
        )

    pieces = [run(slice(lead), count), found] if lead else [found]
    variables = {
        "log_likelihood": np.concatenate([x.log_likelihood[0] for x in pieces]),
        "ess": np.concatenate([x.ess[0] for x in pieces]),
        **{name: np.concatenate([x.means[name][0] for x in pieces]) for name in equations.state},
    }
    variables["log_likelihood"][:lead] = 0
    result = xr.Dataset(
        {name: (("time", *_axes(name, x.ndim - 1)), x) for name, x in variables.items()},
        coords={"time": time_coordinate(series.index)},
        attrs={"particles": found.particles, "log_likelihood_sd": noise},
    )
    if found.end.kernel.size:
        result.attrs["bandwidth"] = found.end.kernel[:, 2]
    if paths:
        runs = [
            run(rows, count, paths, smooth=True)
            for rows in (slice(lead), slice(lead, None))[not lead :]
        ]
        for name, x in equations.state.items():
            path = np.concatenate([r.smoothed.state[name] for r in runs if r.smoothed], axis=1)
            result[f"{name}_smoothed"] = (
                ("path", "time", *_axes(name, x.ndim)),
                path.astype(x.dtype),
            )
    return result


def _noise(run: FilterRun) -> float:
    if run.is_exact:
        return 0.0
    finite = np.isfinite(run.total)
    if len(finite) == 1 or not finite.any():
        return np.nan
    return float(run.total.std(ddof=1)) if finite.all() else np.inf


def _axes(name: str, count: int) -> list[str]:
    return [f"{name}_dim_{axis}" for axis in range(count)]
