"""A block of simulations: the unit of work, and a pure function of its stage and its index."""

from dataclasses import dataclass, replace

import numpy as np

from pymc_abcfc.inference.distances import Metric
from pymc_abcfc.inference.guides import AnchoredProposal
from pymc_abcfc.inference.particles import Particles, roulette
from pymc_abcfc.inference.problem import Problem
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
    proposal: Proposal | AnchoredProposal
    metric: Metric | None = None
    sieve: Sieve | None = None


@dataclass(frozen=True)
class Outcome:
    particles: Particles
    failed: int


def simulate_block(problem: Problem, block: Block) -> Outcome:
    # A generator that spawns changes its seed sequence, which must serve again on a retry.
    words = block.seed.generate_state(8)
    rng = np.random.default_rng(words[:4])
    if isinstance(block.proposal, AnchoredProposal):
        outcome = _simulate_twice(problem, block.proposal, block.size, words[4:], rng)
    else:
        proposed = propose(problem, block.proposal, block.size, rng)
        outcome = simulate_at(problem, *proposed, block.metric, rng)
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
    metric: Metric | None,
    rng: np.random.Generator,
) -> Outcome:
    """Particles at the positions whose simulations succeed, with no distances yet."""
    summaries = problem.simulate(position, problem.space.parameters(position), rng)
    return weigh(problem, Particles.unmeasured(position, log_ratio, log_factor, summaries), metric)


def _simulate_twice(
    problem: Problem,
    proposal: AnchoredProposal,
    count: int,
    noise: np.ndarray,
    rng: np.random.Generator,
) -> Outcome:
    space, anchor = problem.space, proposal.anchor[None]
    at_anchor = [
        [np.broadcast_to(x, (count, *x.shape[1:])) for x in group]
        for group in space.parameters(anchor)
    ]
    anchors = anchor.repeat(count, axis=0)
    anchored = problem.simulate(anchors, at_anchor, np.random.default_rng(noise))[:, 0]
    position, log_ratio = proposal.draw_given(space, anchored, rng)
    # A row's noise goes with its place in the batch, so the anchor stands in for skipped values.
    wanted = np.isfinite(log_ratio)
    log_factor = space.log_factor(np.where(wanted[:, None], position, anchor))
    wanted &= np.isfinite(log_factor)
    position = np.where(wanted[:, None], position, anchor)
    summaries = problem.simulate(position, space.parameters(position), np.random.default_rng(noise))
    particles = Particles(position, log_ratio, log_factor, summaries, np.zeros(count), anchored)
    return weigh(problem, particles[wanted])


def weigh(problem: Problem, particles: Particles, metric: Metric | None = None) -> Outcome:
    """Drop failures and apply the fixed kernels, given summaries of shape (n, replicates, d)."""
    failed = 0
    if not np.isfinite(particles.summaries).all():
        finite = np.isfinite(particles.summaries).all(axis=2)
        failed, particles = int((~finite).sum()), particles[finite.all(axis=1)]
    with np.errstate(over="ignore"):
        log_factor = particles.log_factor + problem.log_kernel(
            particles.summaries, metric.projection if metric else None
        )
    particles = replace(particles, log_factor=log_factor, summaries=particles.summaries[:, 0])
    possible = np.isfinite(log_factor)
    return Outcome(particles if possible.all() else particles[possible], failed)


def propose(
    problem: Problem, proposal: Proposal, size: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Exactly `size` positions that the prior and the potentials allow, with their factors."""
    space = problem.space
    parts, found, tried = [], 0, 0
    while found < size:
        if tried > _MOST_PROPOSALS and found < 1e-5 * tried:
            raise ValueError(
                f"Only {found} of {tried} draws of {space.names} are allowed by the model's "
                "potentials, transforms and likelihoods. Give priors that keep to that region."
            )
        count = min(int(1.1 * (size - found) * (tried + 1) / (found + 1)) + 8, _PROPOSALS_AT_ONCE)
        position, log_ratio = proposal.draw(space, count, rng)
        tried += count
        if len(position):
            log_factor = space.log_factor(position)
            rows = np.flatnonzero(np.isfinite(log_factor))[: size - found]
            parts.append((position.take(rows, axis=0), log_ratio[rows], log_factor[rows]))
            found += len(rows)
    position, log_ratio, log_factor = map(np.concatenate, zip(*parts, strict=True))
    return position, log_ratio, log_factor
