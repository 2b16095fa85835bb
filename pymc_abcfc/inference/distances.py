"""The distance of one stage, fitted to the simulations of the stage before."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from pymc_abcfc.inference.comparisons import Comparison
from pymc_abcfc.inference.particles import Particles
from pymc_abcfc.inference.problem import Problem
from pymc_abcfc.inference.projection import Projection, learn_projection
from pymc_abcfc.inference.scales import robust_scale

_OUTLIER = 4.0

Squares = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Metric:
    """Maps rows of summaries to distances, as the root of a sum of squares over the simulators."""

    parts: tuple[tuple[slice | np.ndarray, Squares], ...]
    scale: np.ndarray
    """Each summary's unit: infinite if it is dropped, and NaN if no unit is fitted."""
    projection: Projection | None = None

    def __call__(self, summaries: np.ndarray) -> np.ndarray:
        total = np.zeros(len(summaries))
        with np.errstate(all="ignore"):
            for columns, squares in self.parts:
                total += squares(summaries[:, columns])
        return np.sqrt(np.nan_to_num(total, nan=np.finfo(float).max))


def fit_metric(problem: Problem, sample: Particles) -> Metric:
    """Scale the summaries by their spread in `sample`, which no tolerance has filtered."""
    scale = np.full(len(problem.observed), np.nan)
    free = [
        (comparison, columns)
        for comparison, columns in zip(problem.comparisons, problem.columns, strict=True)
        if problem.needs_tolerance and not comparison.fixed and len(comparison.observed)
    ]
    parts: list[tuple[slice | np.ndarray, Squares]] = []
    projection, learned = None, problem.learned
    if learned.any():
        position = problem.space.rounded(sample.position)
        projection = learn_projection(
            position, sample.summaries[:, learned], problem.observed[learned]
        )
        scale[learned] = projection.scale
        if problem.needs_tolerance:
            parts.append((slice(None) if learned.all() else learned, projection.squares))
    for comparison, columns in free:
        if comparison.simulator.learns:
            continue
        summaries = sample.summaries[:, columns]
        if comparison.has_own_distance:
            unit = 1.0 if len(free) == 1 else float(np.median(comparison.own_distance(summaries)))
            parts.append((columns, partial(_own_squares, comparison, unit or 1.0)))
            continue
        scale[columns] = robust_scale(summaries, comparison.observed)
        # With many more summaries than parameters, whitening would magnify directions of noise.
        few = comparison.distance != "euclidean" and summaries.shape[1] <= 2 * problem.space.size
        whiten = few or comparison.distance == "mahalanobis"
        rotation = _whitening(summaries / scale[columns]) if whiten else None
        parts.append(
            (columns, partial(_scaled_squares, comparison.observed, scale[columns], rotation))
        )
    return Metric(tuple(parts), scale, projection)


def _whitening(scaled: np.ndarray) -> np.ndarray | None:
    """A matrix that decorrelates the columns, and counts identical ones once."""
    centred = scaled - np.median(scaled, axis=0)
    usual = centred[(np.abs(centred) < _OUTLIER).all(axis=1)]
    if len(usual) < 5 * scaled.shape[1] or scaled.shape[1] == 1:
        return None
    covariance = np.cov(usual, rowvar=False)
    covariance += np.diag(np.diag(covariance) < 1e-12)
    variances, directions = np.linalg.eigh(covariance)
    kept = variances > 1e-10 * variances[-1]
    return directions[:, kept] / np.sqrt(variances[kept])


def _scaled_squares(
    observed: np.ndarray, scale: np.ndarray, rotation: np.ndarray | None, summaries: np.ndarray
) -> np.ndarray:
    scaled = (summaries - observed) / scale
    if rotation is not None:
        scaled = scaled @ rotation
    return np.einsum("nd,nd->n", scaled, scaled)


def _own_squares(comparison: Comparison, unit: float, summaries: np.ndarray) -> np.ndarray:
    return (comparison.own_distance(summaries) / unit) ** 2
