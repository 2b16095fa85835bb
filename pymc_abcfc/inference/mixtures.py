"""Mixtures of multivariate normals fitted to weighted points, and of Student's t to draw from."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from pymc_abcfc.inference.particles import effective_size, log_sum_exp

_ITERATIONS = 8
_MOST_COMPONENTS = 16


@dataclass(frozen=True)
class Clusters:
    """A normal mixture, with arrays of shapes (k,), (k, p) and (k, p, p)."""

    shares: np.ndarray
    means: np.ndarray
    covariances: np.ndarray

    def log_terms(self, points: np.ndarray) -> np.ndarray:
        """ln(share · density) of each cluster at each point, up to a constant: shape (k, n)."""
        roots = np.linalg.cholesky(self.covariances)
        squares = _squares(np.linalg.inv(roots), self.means, points)
        return (np.log(self.shares) - _log_determinants(roots))[:, None] - 0.5 * squares


def fit_clusters(points: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> Clusters:
    """Fit by EM with 1, 2, 4, ... clusters, and keep the best by an information criterion."""
    weights = weights / weights.sum()
    size, dimension = effective_size(weights), points.shape[1]
    cost = 8 + 1.5 * (dimension + dimension * (dimension + 1) / 2)
    spread = np.sqrt(weights @ (points - weights @ points) ** 2)
    spread = np.maximum(spread, 1e-14 * np.abs(points).max(axis=0) + 1e-150)

    best = _maximise(points, weights[None], spread, size)
    best_score = size * weights @ best.log_terms(points)[0] - cost
    count = 2
    # Symmetric modes may gain nothing from two clusters and much from four.
    while count <= min(max(4, 2 * len(best.shares)), _MOST_COMPONENTS, size / (5 * dimension + 5)):
        memberships = _seed_memberships(points / spread, weights, count, rng)
        score = -np.inf
        for _ in range(_ITERATIONS):
            clusters = _maximise(points, memberships * weights, spread, size)
            terms = clusters.log_terms(points)
            total = log_sum_exp(terms)
            memberships = np.exp(terms - total)
            before, score = score, size * weights @ total - cost * len(clusters.shares)
            if score + _ITERATIONS * (score - before) < best_score:
                break  # At this pace it would not catch up.
        if score > best_score:
            best, best_score = clusters, score
        count *= 2
    return best


def extend_clusters(clusters: Clusters, points: np.ndarray, weights: np.ndarray) -> Clusters:
    """The same clusters in more dimensions. The first columns of `points` are their own."""
    terms = clusters.log_terms(points[:, : clusters.means.shape[1]])
    shares = np.exp(terms - log_sum_exp(terms)) * weights / weights.sum()
    return _maximise(points, shares, points.std(axis=0) + 1e-150, effective_size(weights))


def _seed_memberships(
    points: np.ndarray, weights: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Each point's nearest seed, for seeds that are spread out as in k-means++."""
    squares: list[np.ndarray] = []
    chances = weights
    for _ in range(count):
        cumulative = np.cumsum(chances)
        seed = points[np.searchsorted(cumulative, rng.random() * cumulative[-1])]
        squares.append(((points - seed) ** 2).sum(axis=1))
        chances = weights * np.min(squares, axis=0)
    return np.argmin(squares, axis=0) == np.arange(count)[:, None]


def _maximise(points: np.ndarray, weights: np.ndarray, spread: np.ndarray, size: float) -> Clusters:
    """The clusters for weights of shape (k, n). A cluster with few points borrows from the rest."""
    shares = weights.sum(axis=1)
    weights, shares = weights[shares > 1e-9], shares[shares > 1e-9]
    weights = weights / shares[:, None]
    means = weights @ points
    centred = points.T - means[:, :, None]
    covariances = (centred * weights[:, None]) @ centred.transpose(0, 2, 1)
    borrowed = (1 / (1 + shares * size / (1 + points.shape[1])))[:, None, None] ** 2
    covariances += borrowed * (np.einsum("k,kpq->pq", shares, covariances) - covariances)
    variances = np.diagonal(covariances, axis1=1, axis2=2)
    covariances += (1e-10 * variances + 1e-12 * spread**2)[:, None] * np.eye(len(spread))
    return Clusters(shares, means, covariances)


class StudentMixture:
    def __init__(
        self, shares: np.ndarray, means: np.ndarray, scales: np.ndarray, degrees: np.ndarray
    ) -> None:
        self.shares, self.means, self.degrees = shares / shares.sum(), means, degrees
        self.roots = np.linalg.cholesky(scales)
        self.inverse_roots = np.linalg.inv(self.roots)
        self.powers = (degrees + means.shape[1]) / 2
        self.log_peaks = (
            np.log(self.shares)
            + gammaln(self.powers)
            - gammaln(degrees / 2)
            - means.shape[1] / 2 * np.log(np.pi * degrees)
            - _log_determinants(self.roots)
        )

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Independent draws, in random order."""
        parts = []
        for k, size in enumerate(rng.multinomial(count, self.shares)):
            normal = self.roots[k] @ rng.standard_normal((self.means.shape[1], size))
            stretch = np.sqrt(self.degrees[k] / rng.chisquare(self.degrees[k], size))
            parts.append(self.means[k, :, None] + normal * stretch)
        return np.hstack(parts).take(rng.permutation(count), axis=1).T

    def log_parts(self, points: np.ndarray) -> np.ndarray:
        """ln(share · density) of each component at each point: shape (k, n)."""
        squares = _squares(self.inverse_roots, self.means, points) / self.degrees[:, None]
        return self.log_peaks[:, None] - self.powers[:, None] * np.log(1 + squares)

    def log_density(self, points: np.ndarray) -> np.ndarray:
        return log_sum_exp(self.log_parts(points))


def _squares(inverse_roots: np.ndarray, means: np.ndarray, points: np.ndarray) -> np.ndarray:
    whitened = inverse_roots @ (np.ascontiguousarray(points.T) - means[:, :, None])
    return np.einsum("kpn,kpn->kn", whitened, whitened)


def _log_determinants(roots: np.ndarray) -> np.ndarray:
    return np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1)
