"""Carry a sample from a proposal q to a target p, through q^(1 − β) p^β.

The target's density may be an unbiased estimate. A point then keeps the estimate that it was
accepted on, which leaves the end of the path exact.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pymc_abcfc.inference.mixtures import StudentMixture, fit_clusters
from pymc_abcfc.inference.particles import effective_size, relative_weights, resample

LogDensity = Callable[[np.ndarray], np.ndarray]

_MOST_STEPS = 50
_MOST_MOVES = 6
_KEPT_SHARE = 0.3


@dataclass(frozen=True)
class Weighted:
    """Points with ln(p / q) at each."""

    position: np.ndarray
    log_weights: np.ndarray

    @property
    def weights(self) -> np.ndarray:
        return relative_weights(self.log_weights)

    @property
    def size(self) -> float:
        return effective_size(self.weights)

    def __add__(self, other: "Weighted") -> "Weighted":
        return Weighted(
            np.vstack([self.position, other.position]),
            np.append(self.log_weights, other.log_weights),
        )


def fit_mixture(
    position: np.ndarray, weights: np.ndarray, rng: np.random.Generator
) -> StudentMixture:
    """The sample's clusters, and a tenth of something much wider, so that weights are bounded."""
    clusters = fit_clusters(position, weights, rng)
    mean = clusters.shares @ clusters.means
    whole = np.atleast_2d(np.cov(position, rowvar=False, aweights=weights, ddof=0))
    whole += np.tensordot(clusters.shares, clusters.covariances, 1)
    return StudentMixture(
        shares=np.append(0.9 * clusters.shares, 0.1),
        means=np.vstack([clusters.means, mean]),
        scales=np.concatenate([clusters.covariances, [whole]]),
        degrees=np.append(np.full(len(clusters.shares), 6.0 + len(mean)), 3.0),
    )


def temper(
    sample: Weighted, proposal: StudentMixture, target: LogDensity, rng: np.random.Generator
) -> tuple[Weighted, int]:
    """A weighted sample from the target, and the number of steps that it took."""

    def log_densities(position: np.ndarray) -> np.ndarray:
        log_proposal = proposal.log_density(position)
        return np.column_stack([log_proposal, target(position) - log_proposal])

    position, beta, steps = sample.position, 0.0, 0
    densities = np.column_stack([proposal.log_density(position), sample.log_weights])
    while (rise := _rise(densities[:, 1], 1 - beta)) < 1 - beta and steps < _MOST_STEPS:
        beta, steps, weights = beta + rise, steps + 1, relative_weights(rise * densities[:, 1])
        fitted = fit_mixture(position, weights, rng)
        rows = resample(weights, len(position), rng)
        position, densities = position[rows], densities[rows]
        _move(position, densities, np.array([1, beta]), log_densities, fitted, rng)
    return Weighted(position, rise * densities[:, 1]), steps


def _rise(log_weights: np.ndarray, most: float) -> float:
    """The largest step in β that keeps a fixed share of the possible points."""
    from scipy.optimize import brentq

    possible = log_weights[np.isfinite(log_weights)]

    def surplus(log_rise: float) -> float:
        weights = relative_weights(np.exp(log_rise) * possible)
        return effective_size(weights) - _KEPT_SHARE * len(possible)

    if surplus(np.log(most)) >= 0:
        return most
    return float(np.exp(brentq(surplus, -700, np.log(most), xtol=1e-2)))


def _move(
    position: np.ndarray,
    densities: np.ndarray,
    powers: np.ndarray,
    log_densities: LogDensity,
    fitted: StudentMixture,
    rng: np.random.Generator,
) -> None:
    """Metropolis-Hastings in place, by independent draws and by walks, until most points moved."""
    count, dimension = position.shape
    moved = np.zeros(count, bool)
    for move in range(_MOST_MOVES):
        if move % 2:
            jumps = position[rng.permutation(count)] - position[rng.permutation(count)]
            proposed, correction = position + jumps / np.sqrt(dimension), np.zeros(count)
        else:
            proposed = fitted.draw(count, rng)
            correction = fitted.log_density(position) - fitted.log_density(proposed)
        found = log_densities(proposed)
        accepted = (found - densities) @ powers + correction > -rng.standard_exponential(count)
        position[accepted], densities[accepted] = proposed[accepted], found[accepted]
        moved |= accepted
        if moved.mean() > 0.6:
            return
