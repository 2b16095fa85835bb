"""The binding function b(θ) = E[summaries | θ], and the search for equal values of it."""

from dataclasses import dataclass

import numpy as np

from pymc_abcfc.diagnostics.replication import (
    Standardiser,
    Whitener,
    allowed,
    measurement_noise,
    replicate,
)
from pymc_abcfc.inference.problem import Problem

ROUNDS = 12
_DIFFERENCE = 0.2
_LONGEST_STEP = 3.0
_DAMPING = 0.01
_HOME = 0.3


@dataclass(frozen=True)
class BindingFunction:
    """b(θ), in units of the noise in one data set's summaries."""

    problem: Problem
    standardise: Standardiser
    whiten: Whitener
    cores: int | None

    @classmethod
    def near(
        cls,
        problem: Problem,
        position: np.ndarray,
        repeats: int,
        seed: int,
        cores: int | None,
    ) -> "BindingFunction":
        """With the noise that the summaries have at these positions."""
        summaries = replicate(problem, position, repeats, seed, cores)
        standardise = Standardiser.fit(summaries.reshape(-1, summaries.shape[2]))
        scaled = _with_spreads(problem, standardise(summaries))
        residuals = (scaled - _mean(scaled)[:, None]).reshape(-1, scaled.shape[2])
        # A simulator with no noise at all is resolved to a small part of its range.
        noise = measurement_noise(problem, summaries) / standardise.scale
        floor = _with_spreads(problem, noise) ** 2 + 1e-4
        whiten = Whitener.fit(residuals[~np.isnan(residuals).any(axis=1)], floor)
        return cls(problem, standardise, whiten, cores)

    def __call__(self, position: np.ndarray, repeats: int, seed: int) -> np.ndarray:
        summaries = replicate(self.problem, position, repeats, seed, self.cores)
        return self.whiten(_mean(_with_spreads(self.problem, self.standardise(summaries))))

    def gap(
        self, first: np.ndarray, second: np.ndarray, repeats: int, rng: np.random.Generator
    ) -> np.ndarray:
        """‖b(first) − b(second)‖, from two independent estimates so that noise adds no bias."""
        one, other = (
            self(first, repeats, seed) - self(second, repeats, seed)
            for seed in rng.integers(2**63, size=2)
        )
        return np.sqrt(np.nan_to_num((one * other).sum(axis=1), nan=np.inf).clip(0))

    def match(
        self,
        anchors: np.ndarray,
        starts: np.ndarray,
        axes: np.ndarray,
        replicates: int,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """From each start, a θ with b(θ) near b(anchor), by damped Gauss-Newton steps.

        The rows of `axes` are the unit moves. Damping keeps a start from sliding along a flat
        direction, so it ends away from its anchor unless b leads it there.
        """
        found, share = starts.copy(), np.ones(len(starts))
        unit = np.where(self.problem.space.discrete, 1, np.linalg.norm(axes, axis=0))
        for repeats in np.geomspace(replicates / 32, replicates, ROUNDS).astype(int).clip(4):
            away = (np.abs(found - anchors) / unit).max(axis=1)
            live = np.flatnonzero(away > _HOME)
            if not len(live) or not len(axes):
                break
            here, seed = found[live], int(rng.integers(2**63))
            target = self(anchors[live], repeats, seed)
            residual = self(here, repeats, seed) - target
            step = _gauss_newton(self._slopes(here, axes, max(repeats // 4, 4), seed), residual)
            reach = np.maximum(away[live], _LONGEST_STEP)
            step /= np.maximum(np.linalg.norm(step, axis=1) / reach, 1)[:, None]
            trial, _ = self._move(here, share[live, None] * step @ axes)
            before = np.nan_to_num((residual**2).sum(axis=1), nan=np.inf)
            better = ((self(trial, repeats, seed) - target) ** 2).sum(axis=1) < before
            found[live[better]] = trial[better]
            share[live] = np.minimum(share[live] * np.where(better, 3, 0.3), 1)
        return found

    def _slopes(self, here: np.ndarray, axes: np.ndarray, repeats: int, seed: int) -> np.ndarray:
        slopes = []
        for axis in axes:
            (up, rose), (down, fell) = (self._move(here, s * _DIFFERENCE * axis) for s in (1, -1))
            span = _DIFFERENCE * np.maximum(1.0 * rose + fell, 1)
            slopes.append((self(up, repeats, seed) - self(down, repeats, seed)) / span[:, None])
        return np.stack(slopes, axis=1)

    def _move(self, here: np.ndarray, step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        moved = allowed(self.problem, here + step)
        return np.where(moved[:, None], here + step, here), moved


def _with_spreads(problem: Problem, scaled: np.ndarray) -> np.ndarray:
    """Raw values, unlike statistics that settle as the data grow, tell by their spread too."""
    raw = [
        scaled[..., columns]
        for c, columns in zip(problem.comparisons, problem.columns, strict=True)
        if c.simulator.compares_values
    ]
    return np.concatenate([scaled, *map(np.abs, raw)], axis=-1)


def _gauss_newton(slopes: np.ndarray, residual: np.ndarray) -> np.ndarray:
    slopes, residual = np.nan_to_num(slopes), np.nan_to_num(residual)
    curvature = slopes @ slopes.transpose(0, 2, 1) + _DAMPING * np.eye(slopes.shape[1])
    return -np.linalg.solve(curvature, slopes @ residual[..., None])[..., 0]


def _mean(summaries: np.ndarray) -> np.ndarray:
    """Over the repeats that did not fail."""
    with np.errstate(invalid="ignore"):
        return np.nansum(summaries, axis=1) / (~np.isnan(summaries)).sum(axis=1)
