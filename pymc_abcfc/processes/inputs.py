"""The numbers behind a process's fields and data."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from pytensor.compile.mode import Mode
from pytensor.graph.basic import Constant

from pymc_abcfc._kernels.lowering import random_variables
from pymc_abcfc.processes.equations import Equations
from pymc_abcfc.processes.process import Process
from pymc_abcfc.series import Series, read_covariate, read_series


def draw_parameters(
    process: Process, draws: int, seed: np.random.SeedSequence
) -> dict[str, np.ndarray]:
    """Each parameter with a leading axis of `draws`. Priors are drawn jointly."""
    graphs = process.parameters
    values = {name: x.data for name, x in graphs.items() if isinstance(x, Constant)}
    if rest := [name for name in graphs if name not in values]:
        count = draws if random_variables(graphs.values()) else 1
        rng, mode = np.random.default_rng(seed), Mode("py", None)
        drawn = pm.draw([graphs[name] for name in rest], count, random_seed=rng, mode=mode)
        values |= dict(zip(rest, drawn, strict=True))
    return {
        name: np.broadcast_to(values[name], (draws, *x.type.shape))
        for name, x in process.equations.parameters.items()
    }


def covariate_values(
    equations: Equations, given: Mapping[str, Any], index: pd.Index, order: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """Each covariate's values at the steps in `index`. Undated ones are sorted by `order`."""
    return {
        name: read_covariate(series, name=name, index=index, order=order).reshape(
            len(index), *equations.covariates[name].type.shape
        )
        for name, series in given.items()
    }


def read_observed(
    equations: Equations, data: Any, *, name: str, index: pd.Index | None = None
) -> Series:
    """The series that the process generates, checked."""
    return read_series(
        data, name=name, columns=equations.series, counts=equations.counts, index=index
    )


def first_observed(values: np.ndarray) -> int:
    """Where the process starts: rows before the first value, as `diff()` leaves, are skipped."""
    return int(np.isnan(values).all(axis=1).argmin())
