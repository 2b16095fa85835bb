"""The forecast of one value: from an average of densities where there is one, else from draws."""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from pymc_abcfc.forecasting.cdf import Cdf
from pymc_abcfc.forecasting.quadrature import LogDensity, integrate_density, sum_masses
from pymc_abcfc.inference.particles import log_mean_exp

_BINS = 16
"""Bins in a bandwidth."""
_REACH = 8
"""Bandwidths beyond which a kernel is nothing."""


@dataclass(frozen=True, eq=False)
class Marginal:
    """The predictive distribution of one series at one step."""

    log_density: LogDensity
    cdf: Cdf
    squared_density: float
    """∫p², or Σp² for counts."""


def from_density(log_density: LogDensity, draws: np.ndarray, *, counts: bool) -> Marginal:
    """The forecast with this density, of which `draws` are a sample."""
    table = (sum_masses if counts else integrate_density)(log_density, np.sort(draws).astype(float))
    if table is not None:
        return Marginal(log_density, *table)
    # Narrow components average to a row of spikes, and smoothed draws are then nearer the truth.
    # Counts that range too widely to list still have the right mass at each value.
    smoothed = from_draws(draws, counts=counts)
    return replace(smoothed, log_density=log_density) if counts else smoothed


def from_draws(draws: np.ndarray, *, counts: bool) -> Marginal:
    """The forecast with the empirical cdf of `draws`, and a smoothed density."""
    values, repeats = np.unique(draws.astype(float), return_counts=True)
    cdf = Cdf.of_masses(values, repeats)
    lower, median, upper = cdf.quantile(np.array([0.25, 0.5, 0.75]))
    spread = min(draws.std(), (upper - lower) / 1.34) or draws.std()
    bandwidth = 0.9 * spread * len(draws) ** -0.2
    # Counts with a bandwidth of several units seldom repeat, and are as good as continuous.
    if counts and bandwidth < 2:
        return _from_frequencies(cdf, draws)
    if len(values) == 1:
        raise ValueError(
            f"Every draw of a forecast is {values[0]}, so it has no density to score. "
            "Give draws of the values, and not of their mean."
        )

    # A normal kernel all but rules out values beyond the draws, so one more draw is a wide Cauchy.
    share, width = 1 / (len(draws) + 1), 4 * spread

    def log_spare(points: np.ndarray) -> np.ndarray:
        return np.log(share / (np.pi * width)) - np.log1p(((points - median) / width) ** 2)

    def log_density(points: np.ndarray) -> np.ndarray:
        kernels = log_mean_exp(-0.5 * ((points - draws[:, None]) / bandwidth) ** 2)
        constant = np.log((1 - share) / (bandwidth * np.sqrt(2 * np.pi)))
        return np.logaddexp(kernels + constant, log_spare(points))

    squared = (1 - share) ** 2 * _squared_kernel_density(values, repeats, bandwidth)
    return Marginal(log_density, cdf, squared + 2 * np.exp(log_spare(draws)).mean())


def _squared_kernel_density(values: np.ndarray, repeats: np.ndarray, bandwidth: float) -> float:
    # Draws further apart than two kernels' reach don't interact, so wider gaps are closed up.
    gaps = np.minimum(np.diff(values) / bandwidth, 2 * _REACH)
    positions = _BINS * np.cumsum(np.append(_REACH, gaps))
    bins, shares = positions.astype(int), positions % 1
    size = bins[-1] + _BINS * _REACH
    masses = np.bincount(bins, repeats * (1 - shares), size)
    masses += np.bincount(bins + 1, repeats * shares, size)
    # Sharing a draw between two bins already adds a variance of 1/6.
    smooth = scipy.ndimage.gaussian_filter1d(
        masses / repeats.sum(), np.sqrt(_BINS**2 - 1 / 6), truncate=5
    )
    return float(smooth @ smooth) * _BINS / bandwidth


def _from_frequencies(cdf: Cdf, draws: np.ndarray) -> Marginal:
    """Frequencies, plus one more draw spread over all integers so that none is impossible."""
    centre, size = np.round(np.median(draws)), len(draws)
    decay = 1 / (1 + np.abs(draws - centre).mean())

    def log_mass(points: np.ndarray) -> np.ndarray:
        spare = np.log(np.tanh(decay / 2)) - decay * np.abs(points - centre)
        with np.errstate(divide="ignore"):
            seen = np.log(size * (cdf(points) - cdf(points - 0.5)))
        return np.logaddexp(seen, spare) - np.log(size + 1)

    masses = np.exp(log_mass(cdf.knots[::2]))
    return Marginal(log_mass, cdf, float(masses @ masses))
