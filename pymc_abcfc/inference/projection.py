"""Learned summaries: a regression of the parameters on many statistics, near the observed ones.

The regression estimates the posterior mean m(s). The summaries are R^(−1/2) (m(s) − m(s_obs)),
where R is the covariance of its residuals. So their unit is one posterior standard deviation, and
a parameter that the data say little about takes up little of the tolerance.
"""

from dataclasses import dataclass

import numpy as np

from pymc_abcfc.inference.misfit import misfit_noise
from pymc_abcfc.inference.scales import median, robust_scale

MOST_STATISTICS = 2000
_MOST_PRODUCTS = 80
_ROWS_PER_FEATURE = 25
_OUTLIER = 6.0
_PENALTIES = np.geomspace(1e-9, 100, 23)
_WEAK = 0.3
"""A direction of the parameters is weak if the regression explains less than this share of it."""


@dataclass(frozen=True)
class Projection:
    """Maps rows of statistics to learned summaries, which are zero for the observed data."""

    observed: np.ndarray
    scale: np.ndarray
    bounds: np.ndarray
    """The range, low and high, of the scaled statistics in which the regression was fitted."""
    pairs: np.ndarray
    """The statistics whose products are regressors too."""
    coefficients: np.ndarray
    weights: np.ndarray
    """1 for each statistic that the model reproduces, and less for one that it can't."""

    def __call__(self, statistics: np.ndarray) -> np.ndarray:
        return _features((statistics - self.observed) / self.scale, self.pairs) @ self.coefficients

    def squares(self, statistics: np.ndarray) -> np.ndarray:
        """The squared distance. Terms can cancel in a wild simulation, so its excess counts too."""
        scaled = (statistics - self.observed) / self.scale
        learned = _features(scaled, self.pairs) @ self.coefficients
        scaled -= scaled.clip(*self.bounds)
        return np.einsum("nk,nk->n", learned, learned) + np.einsum("nd,nd->n", scaled, scaled)


def learn_projection(
    position: np.ndarray, statistics: np.ndarray, observed: np.ndarray
) -> Projection:
    """Fit, keep the simulations that are nearest by that fit, and fit again while that helps.

    Choosing simulations by their statistics alone leaves E[θ | s] as it was.
    """
    if len(observed) > MOST_STATISTICS:
        raise ValueError(
            f"Summaries would be learned from {len(observed):,} statistics, and the limit is "
            f"{MOST_STATISTICS:,}. Give a `sum_stat` with fewer."
        )
    while True:
        projection = _fit(position, statistics, observed)
        features, summaries = projection.coefficients.shape
        squares = projection.squares(statistics)
        count = max(len(position) // 3, _ROWS_PER_FEATURE * features, 500)
        # Within a few posterior standard deviations, too little signal would be left to fit.
        count = max(count, int((squares < 2 * (summaries + 2)).sum()))
        if count > 0.9 * len(position):
            return projection
        rows = np.argpartition(squares, count)[:count]
        position, statistics = position[rows], statistics[rows]


def _fit(position: np.ndarray, statistics: np.ndarray, observed: np.ndarray) -> Projection:
    scale = robust_scale(statistics[:: len(statistics) // 1000 + 1], observed)
    scaled = (statistics - observed) / scale
    centre = median(scaled[:: len(scaled) // 1000 + 1])
    reach = np.maximum(_OUTLIER, np.abs(centre) + _OUTLIER / 2)
    extremity = (np.abs(scaled - centre) / reach).max(axis=1)
    limit = max(1.0, np.quantile(extremity, 0.7))
    position, scaled = position[extremity <= limit], scaled[extremity <= limit]

    centred, mean, sd = _standardise(scaled)
    noise, weights = misfit_noise(centred, -mean / sd)
    pairs = _pairs(np.flatnonzero((noise == 0) & np.isfinite(sd)), len(scaled))
    features, _, sd = _standardise(_features(scaled, pairs)) if pairs.size else (centred, mean, sd)
    ridge = _Ridge(features, np.pad(noise, (0, pairs.shape[1])))
    coefficients = _directions(ridge, _standardise(position)[0]) / sd[:, None]
    bounds = centre + np.outer([-limit, limit], reach)
    return Projection(observed, scale, bounds, pairs, coefficients, weights)


def _pairs(usable: np.ndarray, rows: int) -> np.ndarray:
    """A few statistics, such as raw values, may tell of a spread only through their products."""
    if len(usable) <= 20:
        every = usable[np.array(np.triu_indices(len(usable)))]
        for pairs in (every, np.tile(usable, (2, 1))):
            if pairs.shape[1] <= min(_MOST_PRODUCTS, rows / _ROWS_PER_FEATURE):
                return pairs
    return np.empty((2, 0), int)


def _features(scaled: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    return np.hstack([scaled, scaled[:, pairs[0]] * scaled[:, pairs[1]]]) if pairs.size else scaled


def _standardise(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    mean = columns.mean(axis=0)
    centred = columns - mean
    sd = np.sqrt(np.einsum("nd,nd->d", centred, centred) / len(centred))
    sd = np.where(sd > 1e-12 * np.abs(mean), sd, np.inf)
    centred /= sd
    return centred, mean, sd


class _Ridge:
    """Least squares on standardised features, as if each had some independent `noise` variance."""

    def __init__(self, features: np.ndarray, noise: np.ndarray) -> None:
        self.features, self.unit = features, 1 / np.sqrt(1 + noise)[:, None]
        covariance = features.T @ features / len(features) + np.diag(noise)
        variances, directions = np.linalg.eigh(self.unit * covariance * self.unit.T)
        self.variances, self.directions = variances.clip(0), self.unit * directions

    def canonical(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Uncorrelated mixtures of the targets: their values, coefficients and unexplained shares.

        The penalty is chosen by generalised cross-validation, which also gives the shares.
        """
        rows = len(targets)
        variances, directions = np.linalg.eigh(targets.T @ targets / rows)
        kept = variances > 1e-12 * variances[-1]
        targets = targets @ (directions[:, kept] / np.sqrt(variances[kept]))
        links = self.directions.T @ (self.features.T @ targets) / rows

        penalised = self.variances + _PENALTIES[:, None]
        shrink = self.variances / penalised
        explained = (links.T * ((2 - shrink) / penalised)[:, None]) @ links
        spare = np.maximum(1 - (shrink.sum(axis=1) + 1) / rows, 1e-6)
        residuals = ((1 + 1e-9) * np.eye(targets.shape[1]) - explained) / spare[:, None, None] ** 2
        best = np.linalg.slogdet(residuals)[1].argmin()
        shares, mixtures = np.linalg.eigh(residuals[best])
        coefficients = self.directions @ (links / penalised[best, :, None])
        return targets @ mixtures, coefficients @ mixtures, shares.clip(1e-12)


def _directions(ridge: _Ridge, position: np.ndarray) -> np.ndarray:
    """The coefficients of the learned summaries."""
    targets, coefficients, unexplained = ridge.canonical(position)
    learned = coefficients / np.sqrt(unexplained)
    # Between mirrored modes the mean is the same for all data, and only squares can be learned.
    weak = targets[:, unexplained > 1 - _WEAK].clip(-3, 3)
    if not weak.size:
        return learned
    count = weak.shape[1]
    first, second = np.triu_indices(count) if count <= 6 else np.diag_indices(count)
    squares = _standardise(weak[:, first] * weak[:, second])[0]
    squares -= targets @ (targets.T @ squares) / len(targets)
    _, coefficients, unexplained = ridge.canonical(squares)
    best = np.flatnonzero(unexplained < 1 - _WEAK / 3)[:count]
    return np.hstack([learned, coefficients[:, best] / np.sqrt(unexplained[best])])
