"""Simulated parameter values, and the weights that make them a sample from a target."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np


@dataclass(frozen=True)
class Particles:
    position: np.ndarray
    log_ratio: np.ndarray
    """ln(prior / proposal), corrected for any thinning."""
    log_factor: np.ndarray
    """The log of the potentials, the ordinary likelihoods and the kernels that `epsilon` fixes."""
    summaries: np.ndarray
    distance: np.ndarray
    anchored: np.ndarray
    """The summaries that each one's noise gave at the stage's anchor. With none, no columns."""

    @classmethod
    def unmeasured(
        cls,
        position: np.ndarray,
        log_ratio: np.ndarray,
        log_factor: np.ndarray,
        summaries: np.ndarray,
    ) -> "Particles":
        count = len(position)
        return cls(
            position, log_ratio, log_factor, summaries, np.zeros(count), np.empty((count, 0))
        )

    def __len__(self) -> int:
        return len(self.position)

    def __getitem__(self, rows: np.ndarray | slice) -> "Particles":
        return Particles(*(getattr(self, field.name)[rows] for field in fields(self)))


def join(parts: Sequence[Particles]) -> Particles:
    return Particles(
        *(
            np.concatenate([getattr(part, field.name) for part in parts])
            for field in fields(Particles)
        )
    )


def relative_weights(log_weights: np.ndarray) -> np.ndarray:
    """Weights whose largest is 1, or all zeros."""
    peak = log_weights.max(initial=-np.inf)
    return np.exp(log_weights - peak) if np.isfinite(peak) else np.zeros(len(log_weights))


def log_sum_exp(terms: np.ndarray) -> np.ndarray:
    """Over the first axis. SciPy's costs more than a simulation."""
    peak = np.maximum(terms.max(axis=0), -np.finfo(float).max)
    with np.errstate(divide="ignore"):
        return peak + np.log(np.exp(terms - peak).sum(axis=0))


def log_mean_exp(terms: np.ndarray) -> np.ndarray:
    return log_sum_exp(terms) - np.log(len(terms))


def effective_size(weights: np.ndarray) -> float:
    """(Σw)² / Σw²."""
    total = weights.sum()
    return float(total**2 / (weights @ weights)) if total > 0 else 0.0


def truncate(weights: np.ndarray) -> np.ndarray:
    """Cap each weight at 1 / √n of their sum, so that no few of them decide a fit."""
    return np.minimum(weights, weights.sum() / np.sqrt(max(len(weights), 1)))


def resample(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Rows by systematic resampling, which repeats as few as it can, in random order."""
    cumulative = np.cumsum(weights)
    points = (np.arange(count) + rng.random()) / count * cumulative[-1]
    return rng.permutation(np.searchsorted(cumulative, points).clip(max=len(weights) - 1))


def roulette(
    log_weights: np.ndarray, log_floor: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Thin out weights below a floor without bias: keep each with chance w / floor, at the floor.

    Returns the rows that stay, and what to add to their log weights.
    """
    shortfall = np.maximum(log_floor - log_weights, 0)
    rows = np.flatnonzero(shortfall < rng.standard_exponential(len(log_weights)))
    return rows, shortfall[rows]
