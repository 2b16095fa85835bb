"""Sequential Monte Carlo ABC, as adaptive importance sampling."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace

import numpy as np
import pymc as pm

from pymc_abcfc._bridge.inference_data import Results, groups_of
from pymc_abcfc._bridge.seeds import RandomSeed, seed_sequence
from pymc_abcfc.inference.budget import Budget, check_counts
from pymc_abcfc.inference.checkpoints import Checkpoint, Progress
from pymc_abcfc.inference.convergence import tolerance_effect
from pymc_abcfc.inference.noise_check import refuse_raw_noise
from pymc_abcfc.inference.problem import Problem, read_problem
from pymc_abcfc.inference.proposals import (
    FittedProposal,
    PriorProposal,
    Proposal,
    fit_proposal,
    prior_outline,
)
from pymc_abcfc.inference.results import (
    StageRecord,
    StopReason,
    build_results,
    positions_of,
    record_stage,
)
from pymc_abcfc.inference.schedule import Plan, Schedule
from pymc_abcfc.inference.stages import Population, Run, Stage, run_stage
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
    lower one would no longer change the posterior.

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
        if saved:
            sampler.resume(saved)
        elif start is not None:
            sampler.start_from(start)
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


class SequentialSampler:
    def __init__(self, run: Run, draws: int, chains: int) -> None:
        self.run = run
        self.schedule = Schedule(run, draws, chains)
        self.outline = prior_outline(run.problem.space)
        self.records: tuple[StageRecord, ...] = ()
        self.population: Population | None = None
        self.fitted: Sequence[FittedProposal | None] = [None] * chains
        self.acceptance: float | None = None

    def sample(self, checkpoint: Checkpoint | None = None) -> StopReason:
        if not self.records:
            refuse_raw_noise(self.run)
        plan = (
            self.schedule.next(self.records)
            if self.records
            else self.schedule.first(self.acceptance)
        )
        try:
            while isinstance(plan, Plan):
                self._advance(plan)
                if checkpoint and self.population:
                    checkpoint.save(
                        Progress(
                            self.run.seed, self.records, self.population, self.run.budget.spent
                        )
                    )
                plan = self.schedule.next(self.records)
        except KeyboardInterrupt:
            if not self.records:
                raise
            return "interrupted"
        return plan

    def _advance(self, plan: Plan) -> None:
        run = self.run
        stage = Stage(
            len(self.records),
            self.proposals(),
            plan.proposed,
            plan.size,
            self.population,
            plan.last,
        )
        population = run_stage(run, stage)
        fitted = self._fit_population(population, stage.number)
        effect = 0.0
        if population.target.tolerance > 0:
            effect = tolerance_effect(
                run.problem, population, fitted[0].clusters if fitted[0] else None
            )
        entropy = float(np.mean([proposal.entropy if proposal else np.nan for proposal in fitted]))
        record = record_stage(run, population, effect, entropy)
        self.population, self.fitted, self.records = population, fitted, (*self.records, record)
        reached = (
            f"tolerance {record.tolerance:.3g}"
            if run.problem.needs_tolerance
            else f"β {record.beta:.3g}"
        )
        run.budget.status = f", stage {len(self.records)}, {reached}"

    def proposals(self) -> list[Proposal]:
        """Each chain's next proposal."""
        # Where the data teach little, no fitted proposal is as good as the prior itself.
        settled = (
            len(self.records) == 1
            and self.acceptance is None
            and self.schedule.settled(self.records[0])
        )
        weak = settled and (self.run.seeks_tolerance or self.records[0].acceptance > 0.3)
        if weak or not self.run.problem.space.has_density:
            return [PriorProposal() for _ in self.fitted]
        return [proposal or PriorProposal() for proposal in self.fitted]

    def resume(self, saved: Progress) -> None:
        self.records, self.population, self.run.budget.spent = (
            saved.records,
            saved.population,
            saved.spent,
        )
        self.fitted = self._fit_population(saved.population, len(saved.records) - 1)

    def start_from(self, results: Results) -> None:
        posterior = groups_of(results)["posterior"]
        rng = np.random.default_rng(self.run.seed_for())
        space = self.run.problem.space
        by_chain = positions_of(space, posterior, rng)
        samples = [by_chain[chain % len(by_chain)] for chain in range(len(self.fitted))]
        self.fitted = [
            fit_proposal(
                space, self.outline, x, np.isfinite(x).all(axis=1) * 1.0, np.zeros(len(x)), rng
            )
            for x in samples
        ]
        self.acceptance = float(posterior.attrs.get("acceptance_rate", 1.0))

    def _fit_population(self, population: Population, stage: int) -> list[FittedProposal | None]:
        rng = np.random.default_rng(self.run.seed_for(stage))
        space, target = self.run.problem.space, population.target
        return [
            fit_proposal(
                space,
                self.outline,
                p.position,
                target.weights(p),
                target.log_weights(p) - p.log_ratio,
                rng,
                local=bool(self.run.problem.learned.any()),
            )
            for p in population.chains
        ]
