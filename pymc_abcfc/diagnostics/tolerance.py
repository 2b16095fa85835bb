"""The posterior as a function of the tolerance."""

import numpy as np
import xarray as xr

from pymc_abcfc._bridge.inference_data import Results
from pymc_abcfc.diagnostics.draws import Accepted, read_accepted
from pymc_abcfc.inference.convergence import NEGLIGIBLE
from pymc_abcfc.inference.particles import effective_size

_FEWEST_DRAWS = 50
_RUNGS = 12


def tolerance_path(idata: Results) -> xr.Dataset:
    """The posterior that each smaller tolerance would have given, from the nearest draws.

    It needs no simulation. To see a long path, fit with a generous `quantile` and many draws.

    Returns
    -------
    Over `tolerance`, from the fit's own downwards: each `parameter`'s `mean`, `sd` and their
    standard errors, the `share` and the effective number of `draws` kept, and the `excess`. That is
    the largest share of a parameter's variance that a regression on the summaries, or a smaller
    tolerance, would remove. The attribute `enough` is the tolerance from which the excess stays
    under 10%, so that a smaller one stops helping. It is NaN if the path doesn't get there.
    Select with `path.sel({"tolerance": value})`, as xarray has a keyword of that name.
    """
    accepted = read_accepted(idata)
    if not accepted.distance.any():
        raise ValueError(
            "`idata` has no tolerance to lower: its draws match exactly, or the model's `epsilon` "
            "set the kernel. Fit with `quantile=` or `tolerance=`, which override `epsilon`."
        )
    total = len(accepted.distance)
    ranks = np.geomspace(total, min(_FEWEST_DRAWS, total), _RUNGS).round().astype(int)
    tolerances = np.unique(accepted.distance[ranks - 1])[::-1]
    rungs = [accepted.within(tolerance) for tolerance in tolerances]
    draws = np.array([effective_size(rung.counts) for rung in rungs])
    mean, sd, sd_error, adjusted_sd = map(np.array, zip(*map(_describe, rungs), strict=True))

    # A smaller tolerance counts only by what it removes beyond its own Monte Carlo error.
    narrowest = np.minimum.accumulate((sd + 2 * sd_error)[::-1])[::-1]
    with np.errstate(invalid="ignore", divide="ignore"):
        excess = np.nan_to_num(1 - (np.minimum(adjusted_sd, narrowest) / sd) ** 2).clip(0)
    excess = excess.max(axis=1, initial=0)
    # The last rung has none below to compare with, and short ones may be off by chance.
    noise = 2 * np.sqrt(4 * NEGLIGIBLE / draws)
    stays = np.logical_and.accumulate((excess <= NEGLIGIBLE + noise)[::-1])[::-1]
    enough = tolerances[stays & (excess <= NEGLIGIBLE) & (draws >= 2 * _FEWEST_DRAWS)]

    dims = ("tolerance", "parameter")
    return xr.Dataset(
        {
            "mean": (dims, mean),
            "sd": (dims, sd),
            "mean_error": (dims, sd / np.sqrt(draws)[:, None]),
            "sd_error": (dims, sd_error),
            "excess": ("tolerance", excess),
            "draws": ("tolerance", draws),
            "share": ("tolerance", [r.counts.sum() / accepted.counts.sum() for r in rungs]),
        },
        {"tolerance": tolerances, "parameter": list(accepted.parameters)},
        {"enough": float(enough[0]) if len(enough) else np.nan},
    )


def _describe(rung: Accepted) -> tuple[np.ndarray, ...]:
    values = rung.parameters.to_numpy()
    mean, sd = rung.moments(values)
    _, spread_of_squares = rung.moments((values - mean) ** 2)
    sd_error = spread_of_squares / (2 * sd.clip(1e-300) * np.sqrt(effective_size(rung.counts)))
    return mean, sd, sd_error, rung.moments(rung.adjusted())[1]
