"""The targets that lead from the prior to the posterior, and the choice of the next one.

A target is  prior(θ) · factor(θ, s)^β · K(distance(s) / tolerance),  where `factor` holds all that
the model itself fixes: potentials, ordinary likelihoods, and kernels with a stated `epsilon`.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Literal, get_args

import numpy as np

from pymc_abcfc.inference.particles import Particles, effective_size, relative_weights

Kernel = Literal["indicator", "gaussian", "epanechnikov"]
_BISECTIONS = 9


@dataclass(frozen=True)
class Target:
    tolerance: float = 0.0
    beta: float = 1.0
    kernel: Kernel = "indicator"

    def __post_init__(self) -> None:
        if self.kernel not in get_args(Kernel):
            raise ValueError(f"`kernel` is {self.kernel!r}. Give one of {get_args(Kernel)}.")
        if not (isinstance(self.tolerance, Real) and self.tolerance >= 0):
            raise ValueError(f"`tolerance` is {self.tolerance!r}. Give a distance of 0 or more.")

    def log_weights(self, particles: Particles) -> np.ndarray:
        tempered = particles.log_ratio + self.beta * particles.log_factor
        if self.kernel == "indicator" or self.tolerance == 0:
            return np.where(particles.distance <= self.tolerance, tempered, -np.inf)
        with np.errstate(divide="ignore", over="ignore"):
            squared = (particles.distance / self.tolerance) ** 2
            if self.kernel == "gaussian":
                return tempered - 0.5 * squared
            return tempered + np.log1p(-np.minimum(squared, 1))

    def weights(self, particles: Particles) -> np.ndarray:
        return relative_weights(self.log_weights(particles))

    def least_size(self, chains: Sequence[Particles]) -> float:
        """The effective sample size of the chain that has the least."""
        return min(effective_size(self.weights(particles)) for particles in chains)


def strictest_target(
    chains: Sequence[Particles], size: float, goal: Target, previous_beta: float
) -> Target:
    """The target nearest to `goal` that leaves each chain an effective sample of `size`."""
    if goal.least_size(chains) >= size:
        return goal
    if not any(particles.log_factor.any() for particles in chains):
        return _lowest_tolerance(chains, size, goal)
    target = goal
    if any(particles.distance.any() for particles in chains):
        # Both must move, so the tolerance leaves half of the sample for β to spend.
        share = 1 if previous_beta == 1 else 2
        target = _lowest_tolerance(chains, share * size, replace(goal, beta=previous_beta))
    return _first_with(
        size, chains, lambda beta: replace(target, beta=beta), 8.0 ** -np.arange(100)
    )


def _lowest_tolerance(chains: Sequence[Particles], size: float, goal: Target) -> Target:
    distances = np.sort(np.concatenate([particles.distance for particles in chains]))
    ranks = size * len(chains) * 2.0 ** np.arange(np.log2(max(len(distances) / size, 2)) + 1)
    ladder = distances[np.minimum(ranks.astype(int), len(distances)) - 1]
    if goal.kernel == "gaussian":
        ladder = np.concatenate([ladder[0] / 2.0 ** np.arange(6, 0, -1), ladder])
    ladder = np.unique(np.maximum(np.append(ladder, goal.tolerance), goal.tolerance))
    target = _first_with(size, chains, lambda h: replace(goal, tolerance=h), ladder)
    if goal.kernel == "indicator" and target.tolerance > max(goal.tolerance, distances[0]):
        largest_kept = distances[np.searchsorted(distances, target.tolerance, "right") - 1]
        return replace(target, tolerance=max(float(largest_kept), goal.tolerance))
    return target


def _first_with(
    size: float,
    chains: Sequence[Particles],
    target_at: Callable[[float], Target],
    ladder: Iterable[float],
) -> Target:
    """Climb from strict to lax until the sample suffices, or else take the rung with the most.

    The effective size is not monotone: a lax target needs tails that the proposal lacks.
    """
    sizes: dict[float, float] = {}
    for lax in map(float, ladder):
        if (found := target_at(lax).least_size(chains)) >= size:
            break
        sizes[lax] = found
    else:
        enough = 0.9 * max(sizes.values())
        return target_at(next(rung for rung, found in sizes.items() if found >= enough))
    strict = next(reversed(sizes), lax)
    for _ in range(_BISECTIONS if sizes else 0):
        middle = (strict + lax) / 2
        if target_at(middle).least_size(chains) >= size:
            lax = middle
        else:
            strict = middle
    return target_at(lax)
