"""Simulate a process from its start."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
import xarray as xr
from pytensor.graph.basic import Variable

from pymc_abcfc._bridge.seeds import RandomSeed, seed_sequence
from pymc_abcfc._kernels.memory import require_memory
from pymc_abcfc._kernels.pool import thread_map
from pymc_abcfc._kernels.scan import Carry, Scan
from pymc_abcfc.processes.equations import Equations, Graphs, fresh, pair, substitute
from pymc_abcfc.processes.inputs import covariate_values, draw_parameters
from pymc_abcfc.processes.process import Process, equations_of

_BLOCK = 256


@dataclass(frozen=True)
class Recursion:
    """The parts of a `Scan` that generates the series, and then the measures, as `columns`."""

    parameters: list[Variable]
    sequences: list[Variable]
    carries: list[Carry]
    columns: Graphs


def recursion(equations: Equations) -> Recursion:
    equations = equations.simulation_form or equations
    later = fresh(equations.covariates)
    moved = substitute(equations.transition, pair(equations.covariates, later))
    moved = substitute(moved, pair(equations.values, equations.observation))
    return Recursion(
        parameters=list(equations.parameters.values()),
        sequences=[*equations.covariates.values(), *later.values()],
        carries=[Carry(x, equations.initial[k], moved[k]) for k, x in equations.state.items()],
        columns=equations.observation | equations.measures,
    )


def covariate_sequences(covariates: Mapping[str, np.ndarray]) -> list[np.ndarray]:
    """Values for a `Recursion`'s sequences: each covariate now, and one step later."""
    return [*covariates.values(), *(np.roll(x, -1, axis=0) for x in covariates.values())]


@cache
def _path_scan(equations: Equations) -> Scan:
    parts = recursion(equations)
    return Scan(
        parameters=parts.parameters,
        sequences=parts.sequences,
        carries=parts.carries,
        outputs=list(parts.columns.values()),
    )


def simulate_paths(
    equations: Equations,
    parameters: Sequence[np.ndarray],
    covariates: Mapping[str, np.ndarray],
    shape: tuple[int, int],
    seed: np.random.SeedSequence,
    cores: int | None = None,
) -> dict[str, np.ndarray]:
    """An array of `shape` (draws, steps) for each series and measure, one row a parameter draw."""
    (draws, steps), scan = shape, _path_scan(equations)
    graphs = equations.observation | equations.measures
    require_memory(8 * draws * steps * len(graphs), f"{draws:,} paths of {steps:,} steps")
    paths = {
        name: np.empty(shape, "float64" if "float" in graph.dtype else "int64")
        for name, graph in graphs.items()
    }
    sequences, starts = covariate_sequences(covariates), range(0, draws, _BLOCK)

    def fill(task: tuple[int, np.random.SeedSequence]) -> None:
        rows = slice(task[0], min(task[0] + _BLOCK, draws))
        run = scan(
            rows.stop - rows.start,
            steps,
            parameters=[x[rows] for x in parameters],
            sequences=sequences,
            rng=np.random.default_rng(task[1]),
        )
        for path, block in zip(paths.values(), run.outputs, strict=True):
            if np.isnan(block).any():
                row = rows.start + np.isnan(block).any(axis=1).argmax()
                at = zip(equations.parameters, (x[row].tolist() for x in parameters), strict=True)
                raise ValueError(
                    f"{equations.name} gives NaN at {dict(at)}: some distribution's argument is "
                    "invalid, or the path explodes. Keep the parameters in the valid range."
                )
            path[rows] = block

    thread_map(fill, zip(starts, seed.spawn(len(starts)), strict=True), cores)
    return paths


def simulate(
    process: Process,
    steps: int,
    draws: int = 1,
    *,
    random_seed: RandomSeed = None,
    cores: int | None = None,
) -> xr.DataArray | xr.Dataset:
    """Simulate paths of a process.

    Parameters
    ----------
    process
        A parameter that is a prior is drawn anew for each path. Covariates must have `steps` rows.
    steps, draws
        The length and the number of the paths.
    random_seed, cores
        One seed gives the same paths on any number of cores.

    Returns
    -------
    A DataArray over (draw, time), or a Dataset of them for several series.
    """
    if steps < 1 or draws < 1:
        raise ValueError(f"`steps` is {steps} and `draws` is {draws}. Both must be at least 1.")
    equations = equations_of(process)
    prior_seed, path_seed = seed_sequence(random_seed).spawn(2)
    paths = simulate_paths(
        equations,
        list(draw_parameters(process, draws, prior_seed).values()),
        covariate_values(equations, process.covariates, pd.RangeIndex(steps)),
        (draws, steps),
        path_seed,
        cores,
    )
    coords = {"draw": np.arange(draws), "time": np.arange(steps)}
    if equations.series is None:
        return xr.DataArray(paths[""], coords, ("draw", "time"))
    return xr.Dataset({name: (("draw", "time"), path) for name, path in paths.items()}, coords)
