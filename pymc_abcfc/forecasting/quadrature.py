"""From a density to its cdf and to ∫p², at a few hundred points at most.

A predictive density is an average over thousands of components. Formulas for such mixtures sum
over pairs of components; a quadrature visits each component once a point.
"""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev

from pymc_abcfc.forecasting.cdf import Cdf

LogDensity = Callable[[np.ndarray], np.ndarray]

_MOST_COUNTS = 4096
_MOST_PANELS = 160
_PANEL_ERROR = 1e-5
_MASS_ERROR = 1e-3
_FIRST_EDGES = np.array([0, 0.03, 0.2, 0.5, 0.8, 0.97, 1])
_TAIL_EDGES = np.array([1.0, 4.0, 12.0])

_DEGREE = 10
_NODES = chebyshev.chebpts2(_DEGREE + 1)
_KNOTS = np.linspace(-1, 1, 129)[1:]
_TO_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(_NODES, _DEGREE)).T
_TO_INTEGRALS = chebyshev.chebval(_KNOTS, chebyshev.chebint(_TO_COEFFICIENTS.T, lbnd=-1))
_WEIGHTS = _TO_INTEGRALS[:, -1]


def integrate_density(log_density: LogDensity, draws: np.ndarray) -> tuple[Cdf, float] | None:
    """The cdf and ∫p² of a density, or None if it is too spiky to resolve.

    The sorted `draws` show where the mass lies. In u = asinh((y − centre) / scale), even a power
    tail decays quickly. Each panel of u holds a polynomial, and is halved until that fits.
    """
    marks = draws[(_FIRST_EDGES * (len(draws) - 1)).astype(int)]
    centre, scale = marks[3], marks[4] - marks[2]
    if scale == 0:
        return None
    inner = np.arcsinh((marks - centre) / scale)
    edges = np.concatenate([inner[0] - _TAIL_EDGES[::-1], inner, inner[-1] + _TAIL_EDGES])
    middles, radii = (edges[1:] + edges[:-1]) / 2, np.diff(edges) / 2
    panels, visited = [], 0
    while len(middles):
        visited += len(middles)
        if visited > _MOST_PANELS:
            return None
        u = middles[:, None] + radii[:, None] * _NODES
        density = np.exp(log_density(centre + scale * np.sinh(u).ravel())).reshape(u.shape)
        if not np.isfinite(density).all():
            return None
        mass = density * scale * np.cosh(u) * radii[:, None]
        fits = np.abs(mass @ _TO_COEFFICIENTS[:, -2:]).sum(axis=1) < _PANEL_ERROR
        panels.append((middles[fits], radii[fits], mass[fits], density[fits]))
        middles, radii = middles[~fits], radii[~fits] / 2
        middles, radii = np.concatenate([middles - radii, middles + radii]), np.tile(radii, 2)

    middles, radii, mass, density = map(np.concatenate, zip(*panels, strict=True))
    order = np.argsort(middles)
    within = mass[order] @ _TO_INTEGRALS
    totals = np.cumsum(within[:, -1])
    if abs(totals[-1] - 1) > _MASS_ERROR:
        return None
    levels = np.append(0, within + (totals - within[:, -1])[:, None]) / totals[-1]
    u = np.append(edges[0], middles[order, None] + radii[order, None] * _KNOTS)
    cdf = Cdf(centre + scale * np.sinh(u), np.maximum.accumulate(levels).clip(max=1))
    return cdf, float(((mass * density) @ _WEIGHTS).sum())


def sum_masses(log_mass: LogDensity, draws: np.ndarray) -> tuple[Cdf, float] | None:
    """The cdf and Σp² of a law on the counts, or None if it covers too many of them."""
    margin = (draws[-1] - draws[0]) // 2 + 4
    while draws[-1] - draws[0] + 2 * margin <= _MOST_COUNTS:
        values = np.arange(max(draws[0] - margin, 0), draws[-1] + margin + 1)
        masses = np.exp(log_mass(values))
        if abs(masses.sum() - 1) < 1e-7:
            return Cdf.of_masses(values, masses), float(masses @ masses)
        margin *= 4
    return None
