"""Simulation-based calibration, with one table as both the data sets and the simulations."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pymc as pm

from pymc_abcfc._bridge.seeds import RandomSeed, seed_sequence
from pymc_abcfc._kernels.pool import one_blas_thread, thread_map
from pymc_abcfc.diagnostics.draws import Accepted, parameters_at
from pymc_abcfc.inference.budget import check_counts
from pymc_abcfc.inference.distances import fit_metric
from pymc_abcfc.inference.particles import Particles, relative_weights
from pymc_abcfc.inference.problem import read_problem
from pymc_abcfc.inference.stages import sample_size
from pymc_abcfc.inference.table import SimulationTable, simulate_table

_INTERVALS = (0.5, 0.8, 0.9, 0.95)
_DRAWS, _FEWEST_DRAWS = 100, 20


@dataclass(frozen=True, eq=False)
class Calibration:
    """What `check_calibration` found.

    Attributes
    ----------
    calibrated
        Whether `p_value` is above the level.
    p_value
        For all parameters together.
    ranks
        For each data set and parameter, the share of the posterior below the true value.
    coverage
        For each parameter: how often each central interval held the true value, its own `p_value`,
        and `width`, the posterior's typical standard deviation as a share of the prior's.
    """

    calibrated: bool
    p_value: float
    ranks: pd.DataFrame
    coverage: pd.DataFrame

    def __bool__(self) -> bool:
        return self.calibrated

    def __repr__(self) -> str:
        verdict = "Calibrated" if self.calibrated else "Not calibrated"
        return f"{verdict} (p = {self.p_value:.2g})\n{self.coverage.round(3).to_string()}"


def check_calibration(
    table: SimulationTable | None = None,
    *,
    datasets: int = 300,
    quantile: float | None = None,
    summaries: Sequence[str] | None = None,
    adjust: bool = False,
    level: float = 0.01,
    cores: int | None = None,
    executor: Executor | None = None,
    random_seed: RandomSeed = None,
    model: pm.Model | None = None,
) -> Calibration:
    """Treat rows of a table as data, fit each from the other rows, and rank the true values.

    If the posteriors are right, the ranks u are uniform. Kolmogorov-Smirnov tests of u and of
    abs(2u − 1) look for bias and a wrong spread. The prior itself is calibrated, so read `width`
    too: summaries that say nothing pass, with a width of 1.

    Parameters
    ----------
    table
        From `simulate_table`. By default one of 100,000 simulations is made.
    datasets
        The number of rows to treat as data.
    quantile, summaries
        As in `sample_rejection_abc`. By default each fit keeps the nearest 100 rows.
    adjust
        Check the draws after a linear regression adjustment.
    level
        The p-value at or below which the posteriors are said not to be calibrated.
    """
    from scipy.stats import kstest

    model, rng = pm.modelcontext(model), np.random.default_rng(seed_sequence(random_seed))
    check_counts(datasets=datasets)
    whole = read_problem(model, use_epsilon=False)
    if own := [c.name for c in whole.comparisons if c.has_own_distance]:
        raise ValueError(
            f"The `distance` of `{own[0]}` is tied to the observed data, so it can't compare rows "
            "of a table. Check a copy of the model with the default distance."
        )
    problem = whole if summaries is None else whole.restrict(summaries)
    if table is None:
        table = simulate_table(
            cores=cores, executor=executor, random_seed=rng, progressbar=False, model=model
        )
    table.check_serves(whole)
    # Thinning by the potentials leaves draws from the prior that they weight.
    rows = rng.random(len(table)) < relative_weights(whole.space.log_factor(table.position))
    position = table.position[rows]
    simulated = table.summaries.to_numpy()[rows][
        :, np.isin(whole.summary_names, problem.summary_names)
    ]
    kept = _DRAWS if quantile is None else round(quantile * (len(position) - 1))
    if not _FEWEST_DRAWS <= kept < len(position) * 0.75 or datasets > len(position) * 0.75:
        raise ValueError(
            f"The table's {len(position):,} rows can't give {datasets} `datasets` with {kept} "
            f"draws each. Give a larger table, or a `quantile` that keeps {_FEWEST_DRAWS} or more."
        )
    zeros, split = np.zeros(len(position)), min(sample_size(problem), len(position) // 4)
    sample = Particles.unmeasured(position, zeros, zeros, simulated)[-split:]
    shared = None if problem.learned.any() else fit_metric(problem, sample)
    parameters = parameters_at(model, problem.space, position, problem.space.names)
    truths, tie_breaks = parameters.to_numpy(), rng.random((datasets, parameters.shape[1]))

    def fit(row: int) -> tuple[np.ndarray, np.ndarray]:
        # A metric reads only s − s_obs, so a shift puts this row in the place of the data.
        shift = problem.observed - simulated[row]
        metric = shared or fit_metric(problem, replace(sample, summaries=sample.summaries + shift))
        # A regression flatters the rows that it was fitted to, so those are left out.
        distance = metric(simulated[: None if shared else -split] + shift)
        distance[row] = np.inf
        near = np.argpartition(distance, kept - 1)[:kept]
        compared = problem.compared(simulated[[row, *near]] + shift, metric.projection)
        offsets = compared[1:] - compared[0]
        accepted = Accepted(parameters.iloc[near], offsets, distance[near], np.ones(kept))
        draws = accepted.adjusted() if adjust else truths[near]
        below, ties = (draws < truths[row]).sum(axis=0), (draws == truths[row]).sum(axis=0)
        return (below + tie_breaks[row] * (ties + 1)) / (kept + 1), draws.std(axis=0)

    with one_blas_thread():
        ranks, sd = map(np.array, zip(*thread_map(fit, range(datasets), cores), strict=True))
    off_centre = np.abs(2 * ranks - 1)
    tests = [kstest(u, "uniform", axis=0).pvalue for u in (ranks, off_centre)]
    p_values = np.minimum(2 * np.minimum(*tests), 1)
    coverage = {f"{share:.0%}": (off_centre <= share).mean(axis=0) for share in _INTERVALS}
    coverage |= {"p_value": p_values, "width": np.median(sd, 0) / truths.std(0).clip(1e-300)}
    p_value = float(min(len(p_values) * p_values.min(), 1))
    return Calibration(
        calibrated=p_value > level,
        p_value=p_value,
        ranks=pd.DataFrame(ranks, columns=parameters.columns),
        coverage=pd.DataFrame(coverage, parameters.columns),
    )
