"""Sequential Monte Carlo ABC, as adaptive importance sampling."""

from concurrent.futures import Executor
from dataclasses import replace

import pymc as pm

from pymc_abcfc._bridge.inference_data import Results
from pymc_abcfc._bridge.seeds import RandomSeed, seed_sequence
from pymc_abcfc.inference.budget import Budget, check_counts
from pymc_abcfc.inference.checkpoints import Checkpoint
from pymc_abcfc.inference.problem import Problem, read_problem
from pymc_abcfc.inference.results import (
    build_results,
)
from pymc_abcfc.inference.sequential import SequentialSampler
from pymc_abcfc.inference.stages import Run
from pymc_abcfc.inference.storage import PathLike
from pymc_abcfc.inference.targets import Kernel
from pymc_abcfc.inference.workers import open_workers


def sample_smc_abc(
    draws: int = 1000,
    *,
    chains: int = 2,
    simulations: float | None = None,
    seconds: float | None = None,
    tolerance: float | None = None,
    kernel: Kernel = "indicator",
    synthetic_likelihood: bool | int = False,
    start: Results | None = None,
    checkpoint: PathLike | None = None,
    cores: int | None = None,
    executor: Executor | None = None,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
    model: pm.Model | None = None,
) -> Results:
    """Draw from the ABC posterior by sequential Monte Carlo.

    Each stage draws θ from a proposal q fitted to the stage before, simulates summaries s, and
    weights θ by prior(θ) K(s, s_obs) / q(θ). If the model states `epsilon`, K is its kernel, and
    the target is that of `pm.sample_smc`. If not, K accepts within a tolerance, which falls until a
    lower one would no longer change the posterior. For a process, the last stages also let q see
    each simulation's noise, which spares most of the simulations.

    Parameters
    ----------
    draws
        Draws in each chain. The last stage runs until they are worth as many independent ones.
    chains
        Samples with their own proposals and simulations, and a common target.
    simulations, seconds
        The budget over all chains. By default it is 250 simulations a draw where the sampler
        chooses the tolerance, and 1,000 where the target is given.
    tolerance
        The distance to reach, in units of the summaries' spread. It overrides `epsilon`.
    kernel
        How the tolerance weights a distance: `"indicator"`, `"gaussian"` or `"epanechnikov"`.
    synthetic_likelihood
        Replace K by a normal density fitted to repeated simulations at each θ. Give True, or the
        number of repeats.
    start
        Earlier results, whose draws shape the first proposal. The target is unchanged.
    checkpoint
        A netCDF file that keeps the finished stages. If it exists, the run resumes from it.
    cores, executor
        The number of local workers, or a `concurrent.futures` executor. Neither changes a draw.

    Returns
    -------
    Results as from `pm.sample`. `posterior.attrs` holds `stop_reason`, `tolerance`, `simulations`
    and `effective_draws`, and `sample_stats` holds the summaries and each stage's figures.
    """
    model = pm.modelcontext(model)
    check_counts(draws=draws, chains=chains)
    problem = read_smc_problem(model, tolerance, synthetic_likelihood)
    budget = Budget(simulations, seconds, default_budget(problem, tolerance, draws * chains))
    with open_workers(problem, cores, executor) as workers, budget.shown(progressbar):
        run = Run(problem, tolerance, kernel, seed_sequence(random_seed), budget, workers)
        store = None if checkpoint is None else Checkpoint(checkpoint, run, chains)
        saved = store.load(None if random_seed is None else run.seed) if store else None
        sampler = SequentialSampler(replace(run, seed=saved.seed) if saved else run, draws, chains)
        if start is not None:
            sampler.start_from(start)
        if saved:
            sampler.resume(saved)
        stop_reason = sampler.sample(store)
    assert sampler.population is not None
    return build_results(
        model,
        sampler.run,
        sampler.population,
        sampler.records,
        draws=draws,
        sampler="smc",
        stop_reason=stop_reason,
    )


def read_smc_problem(
    model: pm.Model, tolerance: float | None, synthetic_likelihood: bool | int
) -> Problem:
    if synthetic_likelihood is not False and tolerance is not None:
        raise ValueError("Synthetic likelihood has no `tolerance`. Give one of the two.")
    return read_problem(
        model, use_epsilon=tolerance is None, synthetic_likelihood=synthetic_likelihood
    )


def default_budget(problem: Problem, tolerance: float | None, draws: int) -> int:
    per_draw = 250 if problem.needs_tolerance and tolerance is None else 1000
    return max(per_draw, 50 * problem.replicates) * max(draws, 1000)
