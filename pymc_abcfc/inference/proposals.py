"""Where the next parameter values come from: the prior, or a mixture fitted to the last sample."""

from dataclasses import astuple, dataclass, replace

import numpy as np

from pymc_abcfc._bridge.parameters import ParameterSpace
from pymc_abcfc.inference.mixtures import Clusters, StudentMixture, fit_clusters
from pymc_abcfc.inference.particles import (
    effective_size,
    log_sum_exp,
    relative_weights,
    resample,
    roulette,
    truncate,
)

_GUARD_SHARES = (0.14, 0.08, 0.03)
"""Of a component over all the clusters, a wider one, and one over the prior."""
_PRIOR_DRAWS = 200
_MOST_POINTS = 1500
_LOCAL_REACH = 2.0


class PriorProposal:
    def draw(
        self, space: ParameterSpace, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """At most `count` positions, and ln(prior / proposal) at each."""
        position = space.draw(count, rng)
        return position, np.zeros(len(position))


@dataclass(frozen=True)
class FittedProposal:
    """Heavy-tailed clusters, with wider components that guard against a missed tail or mode."""

    clusters: Clusters
    mixture: StudentMixture
    log_floor: float
    """Values with a smaller ratio are mostly skipped, so that absurd ones are never simulated."""
    entropy: float
    """Of the sample that it was fitted to, up to a constant."""
    log_ceiling: float = np.inf
    """The most that a ratio may be."""

    def draw(
        self, space: ParameterSpace, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        position = self.mixture.draw(count, rng)
        log_ratio = space.log_prior(position) - self.mixture.log_density(position)
        rows, correction = roulette(log_ratio, self.log_floor, rng)
        log_ratio = np.minimum(log_ratio[rows] + correction, self.log_ceiling)
        return position.take(rows, axis=0), log_ratio

    def focused(self) -> "FittedProposal":
        """The clusters alone, a little wider: where a regression should be fitted."""
        shares, means, covariances = astuple(self.clusters)
        mixture = StudentMixture(shares, means, 1.5 * covariances, np.full(len(shares), 12.0))
        return replace(self, mixture=mixture)


Proposal = PriorProposal | FittedProposal


def prior_outline(space: ParameterSpace) -> tuple[np.ndarray, np.ndarray]:
    """A centre and variances that cover the prior."""
    draws = np.vstack([space.example, space.draw(_PRIOR_DRAWS, np.random.default_rng(0))])
    low, centre, high = np.quantile(draws, [0.16, 0.5, 0.84], axis=0)
    return centre, np.where(high > low, (high - low) / 2, 1) ** 2


def fit_proposal(
    space: ParameterSpace,
    outline: tuple[np.ndarray, np.ndarray],
    position: np.ndarray,
    weights: np.ndarray,
    log_kernel: np.ndarray,
    rng: np.random.Generator,
    local: bool = False,
) -> FittedProposal | None:
    """A proposal for the weighted sample, or None if that is too small to show a shape.

    `log_kernel` is the part of each log weight that does not depend on the proposal. `local` is
    for summaries that were learned near the sample. Far from it they can match by accident, so the
    prior is cut down there to a multiple of the proposal.
    """
    rows = np.flatnonzero(weights)
    plain, weights = weights, truncate(weights[rows])
    log_kernel = log_kernel.copy()
    log_kernel[rows] += np.log(plain[rows] / weights)  # Thin spots show in the heavy weights.
    if effective_size(weights) < space.size + 4:
        return None
    if len(rows) > (most := max(_MOST_POINTS, 2 * space.size**2)):
        picks, weights = np.unique(resample(weights, most, rng), return_counts=True)
        rows = rows[picks]
    position, weights = position[rows], weights / weights.sum()

    # An exact likelihood is best served by the posterior itself, and a noisy one by the geometric
    # mean of posterior and prior. The weights' second moment under each tells which this is.
    clusters = fit_clusters(position, weights, rng)
    log_prior = space.log_prior(position)
    close, wide = (_mixture(clusters, outline, share) for share in (0.1, 0.5))
    at_close, at_wide = close.log_density(position), wide.log_density(position)
    log_terms = np.log(weights) + log_kernel[rows] + log_prior
    close_wins = log_sum_exp(log_terms - at_close) < log_sum_exp(log_terms - at_wide) - 0.2
    mixture = _rebalanced(close if close_wins else wide, position, log_terms)
    log_density = mixture.log_density(position)

    low, high = np.quantile(
        log_prior - log_density, [0.02, 0.9], weights=weights, method="inverted_cdf"
    )
    ceiling = high + _LOCAL_REACH if local else np.inf
    return FittedProposal(clusters, mixture, float(low) - 2, float(-weights @ at_close), ceiling)


def _rebalanced(
    mixture: StudentMixture, position: np.ndarray, log_terms: np.ndarray
) -> StudentMixture:
    """Move the shares most of the way to those that minimise Σ exp(log_terms) / q.

    That sum estimates the second moment of the next weights, which thin spots in q inflate.
    """
    log_parts = mixture.log_parts(position)
    log_density = log_sum_exp(log_parts)
    parts, terms = np.exp(log_parts - log_density), relative_weights(log_terms - log_density)
    factors = np.ones(len(parts))
    for _ in range(10):
        factors *= np.sqrt(parts @ (terms / (factors @ parts) ** 2) / mixture.shares + 1e-300)
        factors /= factors @ mixture.shares
    scales = mixture.roots @ mixture.roots.transpose(0, 2, 1)
    return StudentMixture(
        mixture.shares * (0.6 * factors + 0.4), mixture.means, scales, mixture.degrees
    )


def _mixture(
    clusters: Clusters, outline: tuple[np.ndarray, np.ndarray], share: float
) -> StudentMixture:
    """The clusters, with their precisions moved this `share` of the way to the prior's."""
    centre, variances = outline
    # In the prior's units, a direction that the data leave alone has variance 1, and keeps it.
    roots = np.linalg.cholesky(clusters.covariances)
    squared = roots.transpose(0, 2, 1) @ (roots / variances[:, None])
    relative, directions = np.linalg.eigh(squared)
    widened = roots @ directions / np.sqrt(1 - share + share * relative.clip(0, 1))[:, None]
    scales = widened @ widened.transpose(0, 2, 1)

    mean = clusters.shares @ clusters.means
    offsets = clusters.means - mean
    whole = np.tensordot(clusters.shares, scales + offsets[:, :, None] * offsets[:, None], 1)
    # A ladder of scales up to the prior's, so that a broad skirt under a sharp peak is not lost.
    root = np.linalg.cholesky(whole)
    relative, directions = np.linalg.eigh(root.T @ (root / variances[:, None]))
    between = root @ directions * np.sqrt(np.clip(relative.clip(1e-300) ** -0.5, 1, 25))
    return StudentMixture(
        shares=np.append((1 - sum(_GUARD_SHARES)) * clusters.shares, _GUARD_SHARES),
        means=np.vstack([clusters.means, mean, mean, centre]),
        scales=np.concatenate([scales, [1.5 * whole, between @ between.T, np.diag(variances)]]),
        degrees=np.append(np.full(len(scales), 8.0 + 3 * len(centre)), [3.0, 2.0, 3.0]),
    )
