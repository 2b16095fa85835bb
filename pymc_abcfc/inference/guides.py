"""Proposals that look at a simulation's noise before they choose its parameters.

A simulation is a function s(θ, u) of the parameters and of random numbers u. One run at a fixed
*anchor* θ₀ shows where u pushes the summaries, and so which θ would bring them back to the observed
ones. A second run, with the same u and θ ~ q(θ | s(θ₀, u)), is then far likelier to be accepted.
Its weight is prior(θ) K(s) / q(θ | s(θ₀, u)), so the target is that of any other proposal.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from pymc_abcfc._bridge.parameters import ParameterSpace
from pymc_abcfc.inference.mixtures import Clusters, StudentMixture, extend_clusters
from pymc_abcfc.inference.particles import (
    Particles,
    effective_size,
    log_sum_exp,
    roulette,
    truncate,
)
from pymc_abcfc.inference.proposals import FittedProposal

Reader = Callable[[np.ndarray], np.ndarray]
"""Maps rows of summaries to the few numbers that the distance compares."""

_PLAIN_SHARE = 0.2
"""Of values that ignore the noise, which bounds the weights where the guide is wrong."""
_LEAST_GAIN = 2.5
_DRAWS_PER_COLUMN = 4
_OUTLIER = 8.0
_PROBES = 400
_SCORES = np.array([-_OUTLIER, -2, -1, 0, 1, 2, _OUTLIER])


@dataclass(frozen=True)
class _NormalScores:
    """Bends each column to be near a standard normal, as a logarithm does for a variance."""

    knots: np.ndarray

    @classmethod
    def fit(cls, columns: np.ndarray) -> "_NormalScores":
        knots = np.quantile(columns, ndtr(_SCORES[1:-1]), axis=0)
        ends = knots[[0, -1]] + (_SCORES[-1] - _SCORES[-2]) * (knots[[0, -1]] - knots[[1, -2]])
        return cls(np.vstack([ends[0], knots, ends[1]]))

    def __call__(self, columns: np.ndarray) -> np.ndarray:
        pairs = zip(columns.T, self.knots.T, strict=True)
        return np.nan_to_num(np.column_stack([np.interp(x, knots, _SCORES) for x, knots in pairs]))


@dataclass(frozen=True)
class Guide:
    """q(θ | s₀), as linear regressions with heavy-tailed errors, among which s₀ chooses."""

    read: Reader
    scores: _NormalScores
    gates: StudentMixture
    means: np.ndarray
    slopes: np.ndarray
    errors: list[StudentMixture]

    def propose(
        self, anchored: np.ndarray, others: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """A position for each row, which now and then is that of `others`, and ln q at each."""
        shown = self.scores(self.read(anchored))
        log_gates = self.gates.log_parts(shown)
        log_gates -= log_sum_exp(log_gates)
        centres = self.means[:, None] + (shown - self.gates.means[:, None]) @ self.slopes
        chosen = (np.exp(log_gates[:-1]).cumsum(axis=0) < rng.random(len(shown))).sum(axis=0)
        guided, position = rng.random(len(shown)) > _PLAIN_SHARE, others.copy()
        # A line is furthest from a curve at its ends, so unusual noise gets a wider error.
        excess = (shown**2).sum(axis=1, keepdims=True) - shown.shape[1]
        widths = np.sqrt(1 + excess.clip(0) / (2 * shown.shape[1] ** 0.5))
        for k, errors in enumerate(self.errors):
            rows = np.flatnonzero(guided & (chosen == k))
            position[rows] = centres[k, rows] + widths[rows] * errors.draw(len(rows), rng)
        parts = [
            errors.log_density((position - centre) / widths)
            for errors, centre in zip(self.errors, centres, strict=True)
        ]
        return position, log_sum_exp(log_gates + parts) - position.shape[1] * np.log(widths[:, 0])


@dataclass(frozen=True)
class AnchoredProposal:
    """Without a `guide` it proposes as `plain` does, and its simulations serve to fit one."""

    anchor: np.ndarray
    plain: FittedProposal
    guide: Guide | None = None
    log_floor: float = -np.finfo(float).max
    log_ceiling: float = np.inf
    """With the floor, the limits of a guided ratio, as in `FittedProposal`."""

    def draw_given(
        self, space: ParameterSpace, anchored: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """A position for each row of summaries, and ln(prior / proposal): −∞ for one to skip."""
        plain = self.plain
        position = plain.mixture.draw(len(anchored), rng)
        if self.guide is not None:
            position, log_guided = self.guide.propose(anchored, position, rng)
        log_plain = plain.mixture.log_density(position)
        log_ratio = np.minimum(space.log_prior(position) - log_plain, plain.log_ceiling)
        if self.guide is not None:
            odds = np.log1p(-_PLAIN_SHARE) + log_guided - log_plain
            log_ratio -= np.logaddexp(np.log(_PLAIN_SHARE), odds)
        rows, correction = roulette(log_ratio, (self if self.guide else plain).log_floor, rng)
        kept = np.full(len(position), -np.inf)
        kept[rows] = np.minimum(log_ratio[rows] + correction, self.log_ceiling)
        return position, kept

    def limited(
        self, space: ParameterSpace, anchored: np.ndarray, factor: float, rng: np.random.Generator
    ) -> "AnchoredProposal":
        """With no ratio above `factor` times the median, as in truncated importance sampling."""
        log_ratio = self.draw_given(space, anchored[:_PROBES], rng)[1]
        low, median = np.quantile(log_ratio[log_ratio > -np.inf], [0.1, 0.5])
        return replace(self, log_floor=low - 3, log_ceiling=median + np.log(factor))


def choose_anchor(clusters: Clusters, particles: Particles) -> np.ndarray:
    """The most central of the accepted values, which the model is known to allow."""
    return particles.position[log_sum_exp(clusters.log_terms(particles.position)).argmax()]


def fit_guide(
    particles: Particles,
    weights: np.ndarray,
    clusters: Clusters,
    read: Reader,
    rng: np.random.Generator,
    *,
    narrowing: float,
    centred: bool,
) -> Guide | None:
    """A guide from accepted simulations, or None if their noise says too little of their θ.

    It is made for a tolerance of `narrowing` times theirs. If `centred`, the next ones will lie
    about a reading of zero, and otherwise about the same centre as these.
    """
    weights, size = truncate(weights), particles.position.shape[1]
    with np.errstate(all="ignore"):
        columns = np.hstack([read(particles.anchored), read(particles.summaries)])
    width, count = columns.shape[1] // 2, effective_size(weights)
    finite = columns[np.isfinite(columns).all(axis=1)]
    if min(count, len(finite)) < _DRAWS_PER_COLUMN * (size + 2 * width):
        return None
    scores, centre = _NormalScores.fit(finite[:, :width]), np.median(finite[:, width:], axis=0)
    scale = np.abs(finite[:, width:] - centre).mean(axis=0)
    scale[scale == 0] = 1
    misses = np.nan_to_num((columns[:, width:] - centre) / scale).clip(-_OUTLIER, _OUTLIER)
    # A little noise keeps summaries that are constant or alike from making the fit singular.
    columns = np.hstack([scores(columns[:, :width]), misses]) + 1e-3 * rng.standard_normal(
        columns.shape
    )
    clusters = extend_clusters(clusters, np.hstack([particles.position, columns]), weights)
    means, shown, reached = np.split(clusters.means, [size, size + width], axis=1)
    joint, last = clusters.covariances, size + width

    # The noise shrinks the posterior to the regression's error, which the final tolerance blurs.
    posterior, error = (_regress(joint, size, first, count)[1] for first in (last, size))
    volumes = np.linalg.slogdet(1.1 * posterior)[1] - np.linalg.slogdet(error + posterior / 10)[1]
    if clusters.shares @ volumes / 2 < np.log(_LEAST_GAIN):
        return None

    # A lower tolerance acts as a noisy measurement of the summaries that are reached.
    precision, blurred = max(1 - narrowing**2, 0.1), joint.copy()
    blurred[:, last:, last:] /= precision
    slopes, spread = _regress(blurred, size, size, count)
    if centred:
        shift = (-centre / scale - reached) / precision
        means = means + np.einsum("kd,kdp->kp", shift, slopes[:, width:])
    degrees = np.full(len(joint), 6.0)
    gates = StudentMixture(clusters.shares, shown, joint[:, size:last, size:last], degrees)
    errors = list(map(_errors, spread))
    return Guide(read, scores, gates, means, slopes[:, :width], errors)


def _regress(
    covariances: np.ndarray, size: int, first: int, count: float
) -> tuple[np.ndarray, np.ndarray]:
    """Of the first `size` entries on those from `first` on: slopes, and the error in new cases."""
    links = covariances[:, first:, :size]
    slopes = np.linalg.solve(covariances[:, first:, first:], links)
    left = covariances[:, :size, :size] - links.transpose(0, 2, 1) @ slopes
    return slopes, left * count / (count - 2 * links.shape[1])


def _errors(covariance: np.ndarray) -> StudentMixture:
    size = len(covariance)
    return StudentMixture(
        shares=np.array([0.65, 0.35]),
        means=np.zeros((2, size)),
        scales=np.array([covariance, 2.5 * covariance]),
        degrees=np.array([5.0 + 2 * size, 3.0]),
    )
