"""A block of simulations: the unit of work, and a pure function of its stage and its index."""

from dataclasses import dataclass, replace

import numpy as np

from pymc_abcfc.inference.distances import Metric
from pymc_abcfc.inference.particles import Particles, roulette
from pymc_abcfc.inference.problem import Parameters, Problem
from pymc_abcfc.inference.proposals import Proposal
from pymc_abcfc.inference.targets import Target

_MOST_PROPOSALS = 5_000_000
_PROPOSALS_AT_ONCE = 50_000


@dataclass(frozen=True)
class Sieve:
    """Thins out particles whose weight under `target` is below a floor, so they need no memory."""

    target: Target
    log_floor: float

    def __call__(self, particles: Particles, rng: np.random.Generator) -> Particles:
        log_weights = self.target.log_weights(particles)
        possible = np.flatnonzero(log_weights > -np.inf)
        rows, correction = roulette(log_weights[possible], self.log_floor, rng)
        kept = particles[possible[rows]]
        return replace(kept, log_ratio=kept.log_ratio + correction)


@dataclass(frozen=True)
class Block:
    seed: np.random.SeedSequence
    size: int
    proposal: Proposal
    metric: Metric | None = None
    sieve: Sieve | None = None


@dataclass(frozen=True)
class Outcome:
    particles: Particles
    failed: int


def simulate_block(problem: Problem, block: Block) -> Outcome:
    # A generator that spawns changes its seed sequence, which must serve again on a retry.
    rng = np.random.default_rng(block.seed.generate_state(4))
    position, log_ratio, log_factor, parameters = propose(problem, block, rng)
    outcome = simulate_at(problem, position, log_ratio, log_factor, parameters, block.metric, rng)
    particles = outcome.particles
    if block.metric is not None:
        particles = replace(particles, distance=block.metric(particles.summaries))
    if block.sieve is not None:
        particles = block.sieve(particles, rng)
    return Outcome(particles, outcome.failed)


def simulate_at(
    problem: Problem,
    position: np.ndarray,
    log_ratio: np.ndarray,
    log_factor: np.ndarray,
    parameters: Parameters,
    metric: Metric | None,
    rng: np.random.Generator,
) -> Outcome:
    """Particles at the positions whose simulations succeed, with no distances yet."""
    summaries = problem.simulate(position, parameters, rng)
    failed = 0
    if not np.isfinite(summaries).all():
        finite = np.isfinite(summaries).all(axis=2)
        failed, rows = int((~finite).sum()), finite.all(axis=1)
        position, log_ratio, log_factor, summaries = (
            x[rows] for x in (position, log_ratio, log_factor, summaries)
        )
    return Outcome(weigh(problem, position, log_ratio, log_factor, summaries, metric), failed)


def weigh(
    problem: Problem,
    position: np.ndarray,
    log_ratio: np.ndarray,
    log_factor: np.ndarray,
    summaries: np.ndarray,
    metric: Metric | None = None,
) -> Particles:
    """Particles from finite summaries of shape (n, replicates, d)."""
    with np.errstate(over="ignore"):
        log_factor = log_factor + problem.log_kernel(
            summaries, metric.projection if metric else None
        )
    particles = Particles(position, log_ratio, log_factor, summaries[:, 0], np.zeros(len(position)))
    possible = np.isfinite(log_factor)
    return particles if possible.all() else particles[possible]


def propose(
    problem: Problem, block: Block, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray, Parameters]:
    """Exactly `block.size` positions that the prior and the potentials allow."""
    space = problem.space
    parts, found, tried = [], 0, 0
    while found < block.size:
        if tried > _MOST_PROPOSALS and found < 1e-5 * tried:
            raise ValueError(
                f"Only {found} of {tried} draws of {space.names} are allowed by the model's "
                "potentials, transforms and likelihoods. Give priors that keep to that region."
            )
        count = min(
            int(1.1 * (block.size - found) * (tried + 1) / (found + 1)) + 8, _PROPOSALS_AT_ONCE
        )
        position, log_ratio = block.proposal.draw(space, count, rng)
        tried += count
        if len(position):
            log_factor = space.log_factor(position)
            rows = np.flatnonzero(np.isfinite(log_factor))[: block.size - found]
            parts.append((position.take(rows, axis=0), log_ratio[rows], log_factor[rows]))
            found += len(rows)
    position, log_ratio, log_factor = map(np.concatenate, zip(*parts, strict=True))
    return position, log_ratio, log_factor, space.parameters(position)
