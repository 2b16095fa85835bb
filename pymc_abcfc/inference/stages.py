"""One stage of importance sampling: simulate, then take the strictest target possible.

Chains share a stage's distance and target, so that they estimate one posterior. Each has its own
proposal and its own simulations.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pymc_abcfc.inference.blocks import Block, Sieve
from pymc_abcfc.inference.budget import Budget
from pymc_abcfc.inference.distances import Metric, fit_metric
from pymc_abcfc.inference.particles import Particles, join
from pymc_abcfc.inference.problem import Problem
from pymc_abcfc.inference.proposals import Proposal
from pymc_abcfc.inference.targets import Kernel, Target, strictest_target
from pymc_abcfc.inference.workers import Workers

SAMPLE_SIZE = 2000
MOST_TO_LEARN_FROM = 50_000
_LEARNING_KEY = 2**30
_FEWEST_AT_GOAL = 50
_VALUES_IN_ROUND = 2**24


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

    @property
    def size(self) -> float:
        return self.target.least_size(self.chains)


@dataclass(frozen=True)
class Stage:
    number: int
    proposals: Sequence[Proposal]
    proposed: float
    """The most parameter values to simulate for each chain. Reaching the goal ends it sooner."""
    size: float
    """The effective sample that each chain needs."""
    previous: Population | None = None
    last: bool = False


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

    def seed_for(self, *key: int) -> np.random.SeedSequence:
        return np.random.SeedSequence(self.seed.entropy, spawn_key=key)

    def affordable(self, chains: int) -> float:
        """The parameter values that each chain can still simulate."""
        share = self.budget.remaining / (chains * self.problem.replicates)
        return share if math.isinf(share) else math.floor(share)

    def simulate(
        self,
        key: tuple[int, ...],
        proposals: Sequence[Proposal],
        count: int,
        metric: Metric | None = None,
        sieves: Sequence[Sieve] | None = None,
    ) -> tuple[list[Particles], int]:
        """`count` parameter values for each chain: their particles, and the number of failures."""
        sizes = _block_sizes(self.problem, count)
        blocks = [
            Block(
                self.seed_for(*key, chain, index),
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
            self.budget.spend(block.size * self.problem.replicates)
            parts.append(outcome.particles)
            failed += outcome.failed
        return [join(parts[i : i + len(sizes)]) for i in range(0, len(parts), len(sizes))], failed


def run_stage(run: Run, stage: Stage) -> Population:
    """Simulate in rounds. Each round's target sieves the next, which keeps memory small."""
    problem, goal, previous, count = run.problem, run.goal, stage.previous, len(stage.proposals)
    metric = fit_metric(problem, previous.sample) if previous else None
    failed = 0
    if previous is None and problem.learned.any():
        metric, failed = _learn_first_metric(run, stage)
    beta = previous.target.beta if previous else 0.0
    chains: list[Particles] = []
    sieves, proposed = None, 0
    wanted = stage.size * (10 if run.seeks_tolerance else 2)
    kept = -(-sample_size(problem) // count)
    if problem.learned.any():
        wanted = max(wanted, kept)
    if run.budget.seconds is not None and not run.budget.spent:
        wanted = min(wanted, 100)  # Nothing is known yet of the simulator's speed.
    while (more := _round_size(run, count, min(wanted, stage.proposed - proposed))) or not proposed:
        more = max(more, 1)
        found, lost = run.simulate((stage.number, proposed), stage.proposals, more, metric, sieves)
        chains = [join(pair) for pair in zip(chains, found, strict=True)] if chains else found
        proposed, failed, wanted = proposed + more, failed + lost, 4 * (proposed + more)
        if sieves is None:
            if (
                min(map(len, chains)) < 10
                and proposed < min(stage.proposed, 2000 / count)
                and run.affordable(count)
            ):
                continue
            refuse_empty(problem, chains, proposed * count, failed)
            sample = join([particles[:kept] for particles in chains])
            if metric is None:
                metric = fit_metric(problem, sample)
                chains = [replace(p, distance=metric(p.summaries)) for p in chains]
        target = strictest_target(chains, stage.size, goal, beta)
        at_goal = goal.least_size(chains)
        if at_goal >= stage.size:
            break
        if at_goal > 10:
            wanted = min(wanted, proposed * (1.05 * stage.size / at_goal - 0.95))
        loosest = (
            target
            if target.least_size(chains) >= stage.size
            else replace(target, tolerance=math.inf)
        )
        sieves = [_sieve(loosest, particles) for particles in chains]
        if loosest.kernel == "indicator":
            chains = [p[p.distance <= loosest.tolerance] for p in chains]
    assert metric is not None
    return Population(*conclude(chains, target, goal, stage), sample, metric, proposed, failed)


def sample_size(problem: Problem) -> int:
    """The simulations to fit a metric to. Noise in a regression falls as statistics / rows."""
    if not problem.learned.any() or problem.replicates > 1:
        return SAMPLE_SIZE
    return int(np.clip(150 * problem.learned.sum(), 4 * SAMPLE_SIZE, MOST_TO_LEARN_FROM))


def _learn_first_metric(run: Run, stage: Stage) -> tuple[Metric, int]:
    """From simulations of its own, as a regression flatters those that it was fitted to."""
    count, done, failed = len(stage.proposals), 0, 0
    parts: list[Particles] = []
    wanted = (MOST_TO_LEARN_FROM if stage.last else sample_size(run.problem)) / count
    wanted = min(wanted, stage.proposed)
    # With a deadline, a first few show the simulator's speed.
    for most in (wanted,) if run.budget.seconds is None else (min(wanted, 50), wanted):
        more = math.ceil(min(most - done, run.affordable(count) / 6))
        if more > 0 or not done:
            found, lost = run.simulate((_LEARNING_KEY, done), stage.proposals, max(more, 1))
            parts, done, failed = [*parts, *found], done + max(more, 1), failed + lost
    sample = join(parts)
    refuse_empty(run.problem, [sample], done * count, failed)
    return fit_metric(run.problem, sample), failed


def conclude(
    chains: Sequence[Particles], target: Target, goal: Target, stage: Stage
) -> tuple[tuple[Particles, ...], Target]:
    """The particles that count, and their target. At the end, few draws from the goal are best."""
    if stage.last and goal.least_size(chains) >= _FEWEST_AT_GOAL:
        target = goal
    return tuple(particles[target.weights(particles) > 1e-9] for particles in chains), target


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


def _round_size(run: Run, chains: int, wanted: float) -> int:
    affordable = run.affordable(chains)
    if run.budget.seconds is not None and affordable > 200:
        affordable /= 2  # The speed is an estimate, so look at the clock again halfway.
    width = len(run.problem.observed) + run.problem.space.size
    return math.ceil(max(min(wanted, affordable, _VALUES_IN_ROUND / (chains * width)), 0))


def _block_sizes(problem: Problem, count: int) -> list[int]:
    """Sizes that depend on the problem alone, so that the number of workers can't change a draw."""
    smallest, largest = (4096, 8192) if problem.batched else (32, 2048)
    simulations = np.clip(count * problem.replicates / 8, smallest, largest)
    blocks = math.ceil(count / max(simulations // problem.replicates, 1))
    return [count // blocks + (index < count % blocks) for index in range(blocks)]
