"""Summaries simulated afresh at given parameter values, in units of their own noise."""

from dataclasses import dataclass

import numpy as np

from pymc_abcfc._bridge.inference_data import Results
from pymc_abcfc._kernels.pool import thread_map
from pymc_abcfc.forecasting.posterior import read_posterior
from pymc_abcfc.inference.problem import Problem
from pymc_abcfc.inference.results import positions_of
from pymc_abcfc.inference.scales import robust_scale

_BLOCK = 4096
_LINEAR_RANGE = 4.0


def posterior_positions(problem: Problem, idata: Results, rng: np.random.Generator) -> np.ndarray:
    """The draws as positions, in random order."""
    space = problem.space
    position = positions_of(space, read_posterior(idata), rng).reshape(-1, space.size)
    if not (inside := allowed(problem, position)).any():
        raise ValueError("The model's priors rule out every draw. Give the model that was fitted.")
    return rng.permutation(position[inside])


def allowed(problem: Problem, position: np.ndarray) -> np.ndarray:
    """Which positions the priors and the potentials permit."""
    inside = np.isfinite(position).all(axis=1)
    if inside.any():
        inside[inside] = np.isfinite(problem.space.log_prior(position[inside]))
    if inside.any():
        inside[inside] = np.isfinite(problem.space.log_factor(position[inside]))
    return inside


def replicate(
    problem: Problem, position: np.ndarray, repeats: int, seed: int, cores: int | None
) -> np.ndarray:
    """Summaries of shape (n, repeats, d), NaN where a simulation fails.

    Two calls with one seed and one shape share their random numbers, so that their difference is
    far less noisy than either.
    """
    parameters = problem.space.parameters(position)
    rows = np.repeat(np.arange(len(position)), repeats)

    def simulate(first: int) -> np.ndarray:
        block = rows[first : first + _BLOCK]
        arguments = [[x[block] for x in group] for group in parameters]
        return problem.simulate(position[block], arguments, np.random.default_rng([seed, first]))

    blocks = thread_map(simulate, range(0, len(rows), _BLOCK), cores if problem.releases_gil else 1)
    summaries = np.concatenate(blocks).reshape(len(position), repeats, -1).astype(float)
    summaries[~np.isfinite(summaries).all(axis=2)] = np.nan
    return summaries


def measurement_noise(problem: Problem, summaries: np.ndarray) -> np.ndarray:
    """`epsilon` for each summary that no repeat changes, where it can only mean noise, else 0."""
    widths = np.concatenate([comparison.widths() for comparison in problem.comparisons])
    return np.where((np.abs(np.diff(summaries, axis=1)) > 0).any(axis=(0, 1)), 0.0, widths)


@dataclass(frozen=True)
class Standardiser:
    """Centres and scales summaries, and draws in their tails so that they have moments."""

    centre: np.ndarray
    scale: np.ndarray

    @classmethod
    def fit(cls, summaries: np.ndarray) -> "Standardiser":
        if len(summaries := summaries[~np.isnan(summaries).any(axis=1)]) < 20:
            raise ValueError(
                f"Only {len(summaries)} simulations at these parameter values are finite, which "
                "is too few to check anything. Check the simulator and its summaries there."
            )
        centre = np.median(summaries, axis=0)
        return cls(centre, robust_scale(summaries, centre))

    def __call__(self, summaries: np.ndarray) -> np.ndarray:
        return _LINEAR_RANGE * np.arcsinh((summaries - self.centre) / (_LINEAR_RANGE * self.scale))


@dataclass(frozen=True)
class Whitener:
    """Gives unit variance to every direction, or to every summary if they are very many."""

    sd: np.ndarray
    rotation: np.ndarray | None

    @classmethod
    def fit(cls, residuals: np.ndarray, floor: np.ndarray | float) -> "Whitener":
        """`floor` is a variance that is added to each summary's."""
        count, width = residuals.shape
        sd = np.sqrt((residuals**2).mean(axis=0) + floor)
        if width > count / 4:
            return cls(sd, None)
        correlation = (residuals / sd).T @ (residuals / sd) / count
        np.fill_diagonal(correlation, 1)
        variances, directions = np.linalg.eigh(correlation)
        return cls(sd, directions / np.sqrt(variances))

    def __call__(self, offsets: np.ndarray) -> np.ndarray:
        return offsets / self.sd if self.rotation is None else offsets / self.sd @ self.rotation
