"""Whether a lower tolerance would still change the posterior.

At tolerance zero the accepted summaries are all equal. So whatever share of the parameters'
variance they still explain, among the accepted particles, is due to the tolerance. So is
any shift between the mean of all accepted particles and that of the nearest.
"""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from pymc_abcfc.inference.mixtures import Clusters
from pymc_abcfc.inference.particles import effective_size, join, log_sum_exp, truncate
from pymc_abcfc.inference.problem import Problem
from pymc_abcfc.inference.stages import Population

NEGLIGIBLE = 0.1
"""This share of the variance makes a standard deviation 5% too large."""
_SHIFT_WEIGHT = 10
"""Makes a shift of a tenth of a standard deviation count as much as that share."""
_MOST_REGRESSORS = 30


def tolerance_effect(problem: Problem, population: Population, clusters: Clusters | None) -> float:
    """The share of the posterior variance that the tolerance causes, for the worst parameter."""
    if clusters is None:
        return 1.0
    particles = join(population.chains)
    weights = np.concatenate(
        [w / w.sum() for w in map(truncate, map(population.target.weights, population.chains))]
    )
    position = problem.space.rounded(particles.position)
    # Summaries with no scale, beside some that have one, are compared by a fixed `epsilon`.
    scaled = ~np.isnan(population.metric.scale)
    summaries = particles.summaries[:, scaled] if scaled.any() else particles.summaries
    if projection := population.metric.projection:
        learned = projection(particles.summaries[:, problem.learned])
        summaries = np.hstack([particles.summaries[:, scaled & ~problem.learned], learned])
    regressors = np.column_stack([particles.distance, _leading(summaries, weights)])
    # Normal scores keep a long tail, such as a transform makes at an edge, from hiding an effect.
    scores = ndtri(pd.DataFrame(position).rank().to_numpy() / (len(position) + 1))
    effects = [_explained(x, regressors, weights) for x in (position, scores)]
    effects.append(
        _SHIFT_WEIGHT * _squared_shift(scores, regressors[:, 1:], particles.distance, weights)
    )

    # Across modes or along a curve, the dependence is linear only within each cluster.
    terms = clusters.log_terms(particles.position)
    labels = terms.argmax(axis=0)
    if len(terms) > 1:
        members = [labels == label for label in np.unique(labels)]
        local = [_explained(position[m], regressors[m], weights[m]) for m in members]
        effects.append(np.average(local, weights=[weights[m].sum() for m in members]))

    # Where summaries are even functions of a parameter, only its spread follows the distance.
    spread = np.column_stack([np.abs(_standardise(position, weights)), log_sum_exp(terms)])
    correlations = (
        (weights * _standardise(particles.distance[:, None], weights)[:, 0])
        @ _standardise(spread, weights)
        / weights.sum()
    )
    noise = (1 + 2 * np.log(spread.shape[1])) / effective_size(weights)
    effects.append(6 * ((correlations**2).max() - noise))
    return float(np.clip(max(effects), 0, 1))


def _explained(position: np.ndarray, regressors: np.ndarray, weights: np.ndarray) -> float:
    """Adjusted R², of the worst parameter or on average over uncorrelated directions."""
    size = effective_size(weights)
    root = np.sqrt(weights / weights.sum())[:, None]
    basis = _orthonormal(root * _standardise(regressors, weights))
    if size < 3 * basis.shape[1] + 3:
        return 0.0
    responses = root * _standardise(position, weights)
    marginal = ((basis.T @ responses) ** 2).sum(axis=0).max()
    directions = _orthonormal(responses)
    joint = ((basis.T @ directions) ** 2).sum() / max(directions.shape[1], 1)
    chance = basis.shape[1] / size
    return (max(marginal, joint) - chance) / (1 - chance)


def _squared_shift(
    position: np.ndarray, summaries: np.ndarray, distance: np.ndarray, weights: np.ndarray
) -> float:
    """How far a linear fit at the nearest summaries lies from the mean, in standard deviations.

    The observed summaries themselves may be out of the model's reach.
    """
    root = np.sqrt(weights / weights.sum())[:, None]
    basis = _orthonormal(root * _standardise(summaries, weights))
    nearest = distance <= np.quantile(distance, 0.05, weights=weights, method="inverted_cdf")
    offset = np.average(basis[nearest] / root[nearest], axis=0, weights=weights[nearest])
    shifts = offset @ basis.T @ (root * _standardise(position, weights))
    noise = offset @ offset * (1 + 2 * np.log(len(shifts))) / effective_size(weights)
    return (shifts**2).max() - noise


def _leading(summaries: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The summaries, or as many principal components as the sample can bear."""
    count = int(np.clip(effective_size(weights) / 10, 1, _MOST_REGRESSORS))
    if summaries.shape[1] <= count:
        return summaries
    scaled = _standardise(summaries, weights)
    sketch = np.random.default_rng(0).normal(size=(summaries.shape[1], count))
    return scaled @ np.linalg.qr(scaled.T @ (scaled @ sketch))[0]


def _standardise(columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
    shares = weights / weights.sum()
    mean = shares @ columns
    centred = columns - mean
    sd = np.sqrt(shares @ centred**2)
    return centred / np.where(sd > 1e-13 * np.abs(mean), sd, np.inf)


def _orthonormal(columns: np.ndarray) -> np.ndarray:
    variances, directions = np.linalg.eigh(columns.T @ columns)
    kept = variances > 1e-10
    return columns @ (directions[:, kept] / np.sqrt(variances[kept]))
