"""The stages of sequential Monte Carlo ABC: each adapts its distance and proposals to the last."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from pymc_abcfc._bridge.inference_data import Results, groups_of
from pymc_abcfc._bridge.seeds import substream
from pymc_abcfc.inference.checkpoints import Checkpoint, Progress
from pymc_abcfc.inference.convergence import tolerance_effect
from pymc_abcfc.inference.distances import Metric, fit_metric
from pymc_abcfc.inference.guides import AnchoredProposal, choose_anchor, fit_guide
from pymc_abcfc.inference.noise_check import refuse_raw_noise
from pymc_abcfc.inference.particles import Particles, truncate
from pymc_abcfc.inference.problem import compared
from pymc_abcfc.inference.proposals import (
    FittedProposal,
    PriorProposal,
    Proposal,
    fit_proposal,
    prior_outline,
)
from pymc_abcfc.inference.results import StageRecord, StopReason, positions_of, record_stage
from pymc_abcfc.inference.schedule import Plan, Schedule, was_guided
from pymc_abcfc.inference.stages import Population, Run, Stage, run_stage, simulate_apart

_GUIDE_KEY = 2**29
_LEAST_CEILING = 15.0
_RELAPSE = 1.5
"""A rise in entropy, for each parameter, that no mere correction of the last stage explains."""


class SequentialSampler:
    """If `guided`, and the simulators allow it, its last stages use the proposals of `guides`."""

    def __init__(self, run: Run, draws: int, chains: int, guided: bool = True) -> None:
        # Under a tolerance much below the one that we seek, a guide would miss the tails.
        self.run, self.guided = run, guided and run.seeks_tolerance and run.problem.can_be_guided
        self.schedule = Schedule(run, draws, chains)
        self.outline = prior_outline(run.problem.space)
        self.records: tuple[StageRecord, ...] = ()
        self.population: Population | None = None
        self.fitted: Sequence[FittedProposal | None] = [None] * chains
        self.acceptance: float | None = None
        """That of the fit which this one starts from, if any."""

    def resume(self, saved: Progress) -> None:
        self.records, self.population = saved.records, saved.population
        self.run.budget.spent = saved.spent
        self.fitted = self._fit_population(saved.population, saved.records[:-1])

    def start_from(self, results: Results) -> None:
        posterior, space = groups_of(results)["posterior"], self.run.problem.space
        rng = np.random.default_rng(substream(self.run.seed))
        by_chain = positions_of(space, posterior, rng)
        samples = [by_chain[chain % len(by_chain)] for chain in range(len(self.fitted))]
        self.fitted = [
            fit_proposal(
                space, self.outline, x, np.isfinite(x).all(axis=1) * 1.0, np.zeros(len(x)), rng
            )
            for x in samples
        ]
        self.acceptance = float(posterior.attrs.get("acceptance_rate", 1.0))

    def sample(self, checkpoint: Checkpoint | None = None) -> StopReason:
        run = self.run
        if not self.records:
            refuse_raw_noise(run)
        try:
            while isinstance(stage := self._next_stage(), Stage):
                if (population := self._advance(stage)) is None:
                    return "budget"
                if checkpoint:
                    checkpoint.save(Progress(run.seed, self.records, population, run.budget.spent))
        except KeyboardInterrupt:
            if not self.records:
                raise
            return "interrupted"
        return stage

    def _next_stage(self) -> Stage | StopReason:
        previous, records, schedule = self.population, self.records, self.schedule
        proposals = self._plain_proposals()
        if previous is None:
            first = schedule.first(self.acceptance)
            return Stage(0, proposals, first.proposed, first.size, first.last)
        if not isinstance(ending := schedule.next(records, records[-1].passes), Plan):
            return ending
        fitted = [x for x in proposals if isinstance(x, FittedProposal)]
        can_guide = self.guided and len(fitted) == len(proposals)
        sample = previous.sample
        # The last regression should be fitted near the posterior, and guided runs can't serve.
        learns = was_guided(records) or (previous.anchor is not None and ending.last)
        learns = learns and can_guide and bool(self.run.problem.learned.any())
        if learns and schedule.can_afford(size := schedule.learning_size(ending.last)):
            focused = [x.focused() for x in fitted]
            sample, _ = simulate_apart(self.run, len(records), focused, size)
        metric = fit_metric(self.run.problem, sample)
        anchored = self._anchored_proposals(previous, fitted, metric) if can_guide else []
        if not isinstance(plan := schedule.next(records, 2 if anchored else 1), Plan):
            return plan
        guided = bool(anchored and anchored[0].guide)

        def extend(so_far: Population) -> float:
            effect = tolerance_effect(self.run.problem, so_far, fitted[0].clusters)
            return schedule.extended(plan, so_far.proposed, effect)

        return Stage(
            len(records),
            anchored or proposals,
            plan.proposed,
            plan.size,
            plan.last,
            metric,
            previous.target.beta,
            sample if guided else None,
            extend if guided and plan.last else None,
        )

    def _advance(self, stage: Stage) -> Population | None:
        """The stage's result, or None if it spent the budget on one far worse than the last."""
        run = self.run
        population = run_stage(run, stage)
        fitted = self._fit_population(population, self.records)
        effect = 0.0
        if population.target.tolerance > 0:
            clusters = fitted[0].clusters if fitted[0] else None
            effect = tolerance_effect(run.problem, population, clusters)
        entropy = float(np.mean([proposal.entropy if proposal else np.nan for proposal in fitted]))
        # Short of draws, the tolerance may have opened up until it accepts the prior.
        short = stage.last and run.seeks_tolerance and population.size < stage.size
        rise = entropy - self.records[-1].entropy if self.records else 0.0
        if short and rise > _RELAPSE * run.problem.space.size:
            return None
        record = record_stage(run, population, effect, entropy)
        self.population, self.fitted, self.records = population, fitted, (*self.records, record)
        reached = (
            f"tolerance {record.tolerance:.3g}"
            if run.problem.needs_tolerance
            else f"β {record.beta:.3g}"
        )
        run.budget.status = f", stage {len(self.records)}, {reached}"
        return population

    def _plain_proposals(self) -> list[Proposal]:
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

    def _anchored_proposals(
        self, previous: Population, fitted: list[FittedProposal], metric: Metric
    ) -> list[AnchoredProposal]:
        """Proposals that look at the noise, if that is worth a try or has proved useful."""
        run, problem = self.run, self.run.problem
        if previous.anchor is None:
            if not self.schedule.should_anchor(self.records, warm=self.acceptance is not None):
                return []
            anchor = choose_anchor(fitted[0].clusters, previous.chains[0])
            return [AnchoredProposal(anchor, plain) for plain in fitted]
        rng = np.random.default_rng(substream(run.seed, _GUIDE_KEY, len(self.records)))
        fit = partial(
            fit_guide,
            read=partial(compared, problem.learned, metric.projection),
            rng=rng,
            narrowing=self.schedule.narrowing(self.records[-1]),
            centred=bool(problem.learned.all()),
        )
        ceiling, proposals = max(self.schedule.draws**0.5, _LEAST_CEILING), []
        for particles, plain in zip(previous.chains, fitted, strict=True):
            if not (guide := fit(particles, previous.target.weights(particles), plain.clusters)):
                return []
            proposal = AnchoredProposal(previous.anchor, plain, guide)
            proposals.append(proposal.limited(problem.space, particles.anchored, ceiling, rng))
        return proposals

    def _fit_population(
        self, population: Population, earlier: Sequence[StageRecord]
    ) -> list[FittedProposal | None]:
        run, target = self.run, population.target
        rng = np.random.default_rng(substream(run.seed, len(earlier)))
        # A guide lowers the tolerance so quickly that a proposal must look ahead to keep up.
        given_up = population.anchor is None and any(record.passes > 1 for record in earlier)
        looks_ahead = self.guided and not given_up
        return [
            fit_proposal(
                run.problem.space,
                self.outline,
                self._ahead(p, population) if looks_ahead else p.position,
                target.weights(p),
                target.log_weights(p) - p.log_ratio,
                rng,
                local=bool(run.problem.learned.any()),
            )
            for p in population.chains
        ]

    def _ahead(self, particles: Particles, population: Population) -> np.ndarray:
        """The positions, moved part of the way along their regression on the learned summaries."""
        problem, position = self.run.problem, particles.position
        if not problem.learned.all() or len(particles) < 20 * problem.space.size:
            return position
        learned = problem.compared(particles.summaries, population.metric.projection)
        root = np.sqrt(truncate(population.target.weights(particles)))[:, None]
        regressors = np.column_stack([np.ones(len(learned)), learned])
        slopes = np.linalg.lstsq(root * regressors, root * position)[0][1:]
        moved = position - min(1 - 0.07 ** (1 / problem.space.size), 0.6) * learned @ slopes
        allowed = np.isfinite(problem.space.log_prior(moved))
        return np.where(allowed[:, None], moved, position)
