"""One stage of importance sampling: simulate, then take the strictest target possible.

Chains share a stage's distance and target, so that they estimate one posterior. Each has its own
proposal and its own simulations.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pymc_abcfc._bridge.seeds import substream
from pymc_abcfc.inference.blocks import Block, Sieve
from pymc_abcfc.inference.budget import Budget
from pymc_abcfc.inference.distances import Metric, fit_metric
from pymc_abcfc.inference.guides import AnchoredProposal
from pymc_abcfc.inference.particles import Particles, join
from pymc_abcfc.inference.problem import Problem
from pymc_abcfc.inference.proposals import PriorProposal, Proposal
from pymc_abcfc.inference.targets import Kernel, Target, strictest_target
from pymc_abcfc.inference.workers import Workers

SAMPLE_SIZE = 2000
MOST_TO_LEARN_FROM = 50_000
_LEARNING_KEY = 2**30
_FEWEST_AT_GOAL = 50
_MOST_ACCEPTED = 0.7
_VALUES_IN_ROUND = 2**24
_STEPS_IN_BLOCK = 2.5e6
"""Enough to hide the Python work around a block."""


@dataclass(frozen=True)
class Population:
    """What a stage leaves: for each chain, particles that `target` weights."""

    chains: tuple[Particles, ...]
    target: Target
    sample: Particles
    """Simulations that no target has filtered, from which the next metric is fitted."""
    metric: Metric
    proposed: int
    """Parameter values simulated for each chain."""
    failed: int
    anchor: np.ndarray | None = None
    """Where each simulation's noise was run first, if anywhere."""

    @property
    def size(self) -> float:
        return self.target.least_size(self.chains)


@dataclass(frozen=True)
class Stage:
    number: int
    proposals: Sequence[Proposal] | Sequence[AnchoredProposal]
    proposed: float
    """The most parameter values to simulate for each chain. Reaching the goal ends it sooner."""
    size: float
    """The effective sample that each chain needs."""
    last: bool = False
    metric: Metric | None = None
    """Without one, the stage fits it to its own first simulations."""
    beta: float = 0.0
    """The power that the stage before reached."""
    sample: Particles | None = None
    """To hand on in place of guided simulations, which don't show the summaries' spread."""
    extend: Callable[[Population], float] | None = None
    """Given the result so far, a new value for `proposed`."""


@dataclass(frozen=True)
class Run:
    """What the stages of one run share."""

    problem: Problem
    tolerance: float | None
    kernel: Kernel
    seed: np.random.SeedSequence
    budget: Budget
    workers: Workers

    @property
    def goal(self) -> Target:
        return Target(self.tolerance or 0.0, 1.0, self.kernel)

    @property
    def seeks_tolerance(self) -> bool:
        """Whether the tolerance is the sampler's to choose."""
        return self.problem.needs_tolerance and self.tolerance is None

    def affordable(self, chains: int, passes: int = 1) -> float:
        """The parameter values that each chain can still simulate, `passes` times each."""
        share = self.budget.remaining / (chains * passes * self.problem.replicates)
        return share if math.isinf(share) else math.floor(share)

    def simulate(
        self,
        key: tuple[int, ...],
        proposals: Sequence[Proposal | AnchoredProposal],
        count: int,
        metric: Metric | None = None,
        sieves: Sequence[Sieve] | None = None,
    ) -> tuple[list[Particles], int]:
        """`count` parameter values for each chain: their particles, and the number of failures."""
        sizes = _block_sizes(self.problem, count)
        blocks = [
            Block(
                substream(self.seed, *key, chain, index),
                size,
                proposal,
                metric,
                sieves[chain] if sieves else None,
            )
            for chain, proposal in enumerate(proposals)
            for index, size in enumerate(sizes)
        ]
        parts, failed = [], 0
        for block, outcome in zip(blocks, self.workers(blocks), strict=True):
            self.budget.spend(block.size * self.problem.replicates * _passes(block.proposal))
            parts.append(outcome.particles)
            failed += outcome.failed
        return [join(parts[i : i + len(sizes)]) for i in range(0, len(parts), len(sizes))], failed


def run_stage(run: Run, stage: Stage) -> Population:
    """Simulate in rounds. Each round's target sieves the next, which keeps memory small."""
    goal, population = run.goal, _first_round(run, stage)
    limit, widest = stage.proposed, math.inf
    if run.seeks_tolerance and not isinstance(stage.proposals[0], PriorProposal):
        # One heavy weight can make the effective size grow only where the guards reach the prior.
        widest = np.quantile(
            np.concatenate([p.distance for p in population.chains]), _MOST_ACCEPTED
        )
    target = replace(population.target, tolerance=min(population.target.tolerance, widest))
    population = replace(population, target=target)
    while (at_goal := goal.least_size(population.chains)) < stage.size:
        done = population.proposed
        if done >= limit and stage.extend:
            limit = stage.extend(conclude(population, goal, stage))
        wanted = min(4 * done, limit - done)
        if at_goal > 10:
            wanted = min(wanted, done * (1.05 * stage.size / at_goal - 0.95))
        if not (more := _round_size(run, stage, wanted)):
            break
        chains = population.chains
        if target.least_size(chains) < stage.size:
            target = replace(target, tolerance=widest)
        sieves = [_sieve(target, particles) for particles in chains]
        if target.kernel == "indicator":
            chains = tuple(p[p.distance <= target.tolerance] for p in chains)
        found, lost = run.simulate(
            (stage.number, done), stage.proposals, more, population.metric, sieves
        )
        chains = tuple(map(join, zip(chains, found, strict=True)))
        target = strictest_target(chains, stage.size, goal, stage.beta)
        target = replace(target, tolerance=min(target.tolerance, widest))
        population = replace(
            population,
            chains=chains,
            target=target,
            proposed=done + more,
            failed=population.failed + lost,
        )
    return conclude(population, goal, stage)


def _first_round(run: Run, stage: Stage) -> Population:
    """Simulations that nothing has sieved, so that they show the summaries' spread."""
    problem, count, metric, failed = run.problem, len(stage.proposals), stage.metric, 0
    kept = -(-sample_size(problem) // count)
    wanted = stage.size * (10 if run.seeks_tolerance else 2)
    if problem.learned.any():
        wanted = max(wanted, kept)
        if metric is None:
            size = MOST_TO_LEARN_FROM if stage.last else sample_size(problem)
            size = int(min(size, count * stage.proposed))
            sample, failed = simulate_apart(run, stage.number, stage.proposals, size)
            metric = fit_metric(problem, sample)
    if run.budget.seconds is not None and not run.budget.spent:
        wanted = min(wanted, 100)  # Nothing is known yet of the simulator's speed.
    chains: list[Particles] = []
    done = 0
    while not done or (
        min(map(len, chains)) < 10
        and done < min(stage.proposed, 2000 / count)
        and run.affordable(count)
    ):
        more = max(_round_size(run, stage, min(wanted, stage.proposed - done)), 1)
        found, lost = run.simulate((stage.number, done), stage.proposals, more, metric)
        chains = [join(pair) for pair in zip(chains, found, strict=True)] if chains else found
        done, failed, wanted = done + more, failed + lost, 4 * (done + more)
    refuse_empty(problem, chains, done * count, failed)
    sample = join([particles[:kept] for particles in chains])
    if metric is None:
        metric = fit_metric(problem, sample)
        chains = [replace(p, distance=metric(p.summaries)) for p in chains]
    first = stage.proposals[0]
    return Population(
        tuple(chains),
        strictest_target(chains, stage.size, run.goal, stage.beta),
        sample if stage.sample is None else stage.sample,
        metric,
        done,
        failed,
        first.anchor if isinstance(first, AnchoredProposal) else None,
    )


def _passes(proposal: Proposal | AnchoredProposal) -> int:
    return 2 if isinstance(proposal, AnchoredProposal) else 1


def sample_size(problem: Problem) -> int:
    """The simulations to fit a metric to. Noise in a regression falls as statistics / rows."""
    if not problem.learned.any() or problem.replicates > 1:
        return SAMPLE_SIZE
    return int(np.clip(150 * problem.learned.sum(), 4 * SAMPLE_SIZE, MOST_TO_LEARN_FROM))


def simulate_apart(
    run: Run, stage: int, proposals: Sequence[Proposal | AnchoredProposal], simulations: float
) -> tuple[Particles, int]:
    """Simulations to learn from, as a regression flatters those that it was fitted to."""
    count, done, failed = len(proposals), 0, 0
    parts: list[Particles] = []
    wanted = simulations / count
    # With a deadline, a first few show the simulator's speed.
    for most in (wanted,) if run.budget.seconds is None else (min(wanted, 50), wanted):
        more = math.ceil(min(most - done, run.affordable(count) / 6))
        if more > 0 or not done:
            found, lost = run.simulate((_LEARNING_KEY + stage, done), proposals, max(more, 1))
            parts, done, failed = [*parts, *found], done + max(more, 1), failed + lost
    sample = join(parts)
    refuse_empty(run.problem, [sample], done * count, failed)
    return sample, failed


def conclude(population: Population, goal: Target, stage: Stage) -> Population:
    """Only the particles that count. At the end, few draws from the goal are best."""
    chains, target = population.chains, population.target
    if stage.last and goal.least_size(chains) >= _FEWEST_AT_GOAL:
        target = goal
    kept = tuple(particles[target.weights(particles) > 1e-9] for particles in chains)
    return replace(population, chains=kept, target=target)


def refuse_empty(problem: Problem, chains: Sequence[Particles], proposed: int, failed: int) -> None:
    if min(map(len, chains)) == 0:
        names = ", ".join(f"`{comparison.name}`" for comparison in problem.comparisons)
        raise ValueError(
            f"Too few simulations of {names} can be used: {failed} of "
            f"{proposed * problem.replicates} gave NaN or infinity, and the kernel was zero for "
            "any others. Check the simulator and its "
            "summaries at typical prior values, or narrow the priors."
        )


def _sieve(target: Target, particles: Particles) -> Sieve:
    """Keeps all that weighs over a twentieth of a typical member of the weighted sample."""
    log_weights, weights = target.log_weights(particles), target.weights(particles)
    if math.isinf(target.tolerance) or not weights.any():
        return Sieve(replace(target, tolerance=math.inf), -np.finfo(float).max)
    typical = np.quantile(log_weights, 0.25, weights=weights, method="inverted_cdf")
    return Sieve(target, float(typical) - 3)


def _round_size(run: Run, stage: Stage, wanted: float) -> int:
    chains = len(stage.proposals)
    affordable = run.affordable(chains, _passes(stage.proposals[0]))
    if run.budget.seconds is not None and affordable > 200:
        affordable /= 2  # The speed is an estimate, so look at the clock again halfway.
    width = len(run.problem.observed) + run.problem.space.size
    return math.ceil(max(min(wanted, affordable, _VALUES_IN_ROUND / (chains * width)), 0))


def _block_sizes(problem: Problem, count: int) -> list[int]:
    """Sizes that depend on the problem alone, so that the number of workers can't change a draw."""
    smallest, largest = 32, 2048
    if problem.batched:
        smallest = int(np.clip(_STEPS_IN_BLOCK / problem.steps, 64, 4096))
        largest = min(8 * smallest, 8192)
    simulations = np.clip(count * problem.replicates / 8, smallest, largest)
    blocks = math.ceil(count / max(simulations // problem.replicates, 1))
    return [count // blocks + (index < count % blocks) for index in range(blocks)]
