"""Rejection ABC: simulate from the prior, and keep what comes nearest to the data."""

import logging
import math
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace

import numpy as np
import pymc as pm

from pymc_abcfc._bridge.inference_data import Results
from pymc_abcfc._bridge.seeds import RandomSeed, seed_sequence
from pymc_abcfc.inference.blocks import weigh
from pymc_abcfc.inference.budget import Budget, check_counts
from pymc_abcfc.inference.convergence import NEGLIGIBLE, tolerance_effect
from pymc_abcfc.inference.distances import fit_metric
from pymc_abcfc.inference.mixtures import fit_clusters
from pymc_abcfc.inference.noise_check import refuse_raw_noise
from pymc_abcfc.inference.particles import Particles
from pymc_abcfc.inference.problem import Problem, read_problem
from pymc_abcfc.inference.proposals import PriorProposal
from pymc_abcfc.inference.results import StopReason, build_results, record_stage
from pymc_abcfc.inference.stages import (
    MOST_TO_LEARN_FROM,
    SAMPLE_SIZE,
    Population,
    Run,
    Stage,
    conclude,
    refuse_empty,
    run_stage,
)
from pymc_abcfc.inference.table import SimulationTable
from pymc_abcfc.inference.targets import Kernel, strictest_target
from pymc_abcfc.inference.warning_signs import rate_quantile
from pymc_abcfc.inference.workers import open_workers

_log = logging.getLogger("pymc.abcfc")
_DRAWS, _FEWEST_FOR_RATE = 1000, 250
_SIMULATIONS_PER_DRAW = 500


def sample_rejection_abc(
    draws: int | None = None,
    *,
    chains: int = 2,
    simulations: float | None = None,
    seconds: float | None = None,
    tolerance: float | None = None,
    quantile: float | None = None,
    kernel: Kernel = "indicator",
    table: SimulationTable | None = None,
    summaries: Sequence[str] | None = None,
    cores: int | None = None,
    executor: Executor | None = None,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
    model: pm.Model | None = None,
) -> Results:
    """Draw θ from the prior, simulate summaries s, and weight θ by K(s, s_obs).

    With a `tolerance`, or an `epsilon` in the model, it simulates until it has `draws` or the
    budget ends. Otherwise it spends the budget and keeps the nearest simulations: the share
    T^(−k/2) / ln T for T observations and k parameters, or as near to it as the budget allows.

    Parameters
    ----------
    draws
        Draws in each chain: by default all that the quantile keeps. The default quantile keeps at
        most 1,000, and at least 250 unless that is over 1% of the budget.
    simulations, seconds
        The budget over all chains: by default 500 simulations a draw, or what `quantile` needs.
    tolerance
        The distance to accept, in units of the summaries' prior spread. It overrides `epsilon`.
    quantile
        The share of the simulations to keep. It overrides `epsilon`.
    table
        Simulations from `simulate_table`, to use in place of new ones.
    summaries
        The names of the summaries to compare, if not all.

    The other arguments and the results are those of `sample_smc_abc`. Where a quantile is kept, the
    attributes add `quantile`, `rate_quantile` and `quantile_set_by`.
    """
    model = pm.modelcontext(model)
    check_counts(draws=_DRAWS if draws is None else draws, chains=chains)
    if quantile is not None and (tolerance is not None or not 0 < quantile <= 1):
        raise ValueError(
            f"`quantile` is {quantile}. Give a share in (0, 1], and no `tolerance` with it."
        )
    if quantile is not None and seconds is not None:
        raise ValueError(
            "`quantile` is a share of a known budget. Give `simulations`, not `seconds`."
        )
    whole = read_problem(model, use_epsilon=tolerance is None and quantile is None)
    problem = whole if summaries is None else whole.restrict(summaries)
    if table is not None:
        table.check_serves(whole)
        simulations = min(simulations or math.inf, len(table))
    default = (
        chains * (draws or _DRAWS) / quantile
        if quantile
        else _SIMULATIONS_PER_DRAW * max(chains * (draws or _DRAWS), _DRAWS)
    )
    budget = Budget(simulations, seconds, math.ceil(default))

    size: float = draws or _DRAWS
    rate = rate_quantile(model, problem.space.size)
    if quantile is not None:
        size = max(round(quantile * budget.simulations / chains), 1)
        draws = draws or int(size)
    elif draws is None and tolerance is None and problem.needs_tolerance:
        # On a small budget, fewer draws beat a wide tolerance.
        each = budget.simulations / chains
        most = np.clip(each / 100, 50, _DRAWS)
        by_rate = rate * each if seconds is None else most
        size = draws = int(np.clip(by_rate, min(_FEWEST_FOR_RATE, most), most))

    with (
        open_workers(problem, 1 if table else cores, executor) as workers,
        budget.shown(progressbar and table is None),
    ):
        run = Run(problem, tolerance, kernel, seed_sequence(random_seed), budget, workers)
        stage = Stage(0, [PriorProposal()] * chains, run.affordable(chains), size, last=True)
        if table is None:
            refuse_raw_noise(run)
            population = run_stage(run, stage)
        else:
            population = _select_from(table, whole, run, stage)
    effect = _effect(run, population)
    stop_reason: StopReason = (
        "converged" if effect <= NEGLIGIBLE and run.seeks_tolerance else "budget"
    )
    if population.target == run.goal:
        stop_reason = "target"
    records = [record_stage(run, population, effect)]
    return build_results(
        model,
        run,
        population,
        records,
        draws=draws or _DRAWS,
        sampler="rejection",
        stop_reason=stop_reason,
        notes=_compare_with_rate(population, rate, effect, quantile) if run.seeks_tolerance else {},
    )


def _compare_with_rate(
    population: Population, rate: float, effect: float, asked: float | None
) -> dict[str, float | str]:
    kept = population.size / population.proposed
    set_by = "user" if asked else "rate" if kept <= 1.05 * rate else "budget"
    if set_by == "budget":
        needed = _FEWEST_FOR_RATE * len(population.chains) / rate
        _log.info(
            f"The budget set the quantile, at {kept:.2g}. The rate for this much data is "
            f"{rate:.2g}, which takes {needed:.2g} simulations"
            + (", but this seems small enough." if effect <= NEGLIGIBLE else ".")
        )
    return {"quantile": kept, "rate_quantile": rate, "quantile_set_by": set_by}


def _select_from(table: SimulationTable, whole: Problem, run: Run, stage: Stage) -> Population:
    problem, count = run.problem, len(stage.proposals)
    rows = int(run.budget.simulations)
    position, stored = table.position[:rows], table.summaries.to_numpy()[:rows]
    summaries = np.hstack(
        [
            c.select(stored[:, columns])
            for c, columns in zip(problem.comparisons, whole.columns, strict=True)
        ]
    )
    log_factor = problem.space.log_factor(position)
    particles = Particles.unmeasured(position, np.zeros(rows), log_factor, summaries[:, None])
    particles = weigh(problem, particles).particles
    sample = particles[:SAMPLE_SIZE]
    if problem.learned.any():
        split = min(MOST_TO_LEARN_FROM, -(-len(particles) // 4))
        sample, particles, rows = particles[:split], particles[split:], rows - split
    refuse_empty(problem, [particles[count - 1 :]], rows, 0)
    metric = fit_metric(problem, sample)
    particles = replace(particles, distance=metric(particles.summaries))
    chains = [particles[chain::count] for chain in range(count)]
    target = strictest_target(chains, stage.size, run.goal, 0.0)
    population = Population(tuple(chains), target, sample, metric, rows // count, 0)
    return conclude(population, run.goal, stage)


def _effect(run: Run, population: Population) -> float:
    if population.target.tolerance == 0:
        return 0.0
    particles = population.chains[0]
    weights = population.target.weights(particles)
    clusters = fit_clusters(particles.position, weights, np.random.default_rng(0))
    return tolerance_effect(run.problem, population, clusters)
