"""Distances between two predictive distributions."""

import numpy as np
import xarray as xr

_LOST_MASS = 0.01


def predictive_distances(first: xr.Dataset, second: xr.Dataset) -> xr.Dataset:
    """How far apart two results of `predictive_density` on one grid are.

    With densities p and q, and cdfs P and Q:

    - `rmse` is the root mean square of P − Q over the grid's points, so it depends on the grid;
    - `total_variation` is ½∫|p − q|, the most by which any event's probability differs;
    - `hellinger` is √(½∫(√p − √q)²);
    - `overlap` is ∫min(p, q), which is 1 where they agree.

    For counts, give a grid of consecutive whole numbers. Other dimensions, such as `horizon`, stay.
    """
    for name, predictive in {"first": first, "second": second}.items():
        if not isinstance(predictive, xr.Dataset) or not {"density", "cdf"} <= set(predictive):
            raise TypeError(f"`{name}` has no `density` and `cdf`. Use `predictive_density`.")
    try:
        first, second = xr.align(first.sortby("value"), second.sortby("value"), join="exact")
    except ValueError:
        raise ValueError(
            "The predictives differ in their grids, horizons or series. Compute them alike."
        ) from None
    grid = first["value"].to_numpy()
    widths = xr.DataArray(np.gradient(grid) if len(grid) > 1 else [1.0], dims="value")
    p, q = (_masses(predictive["density"] * widths) for predictive in (first, second))
    total_variation = abs(p - q).sum("value") / 2
    return xr.Dataset(
        {
            "rmse": ((first["cdf"] - second["cdf"]) ** 2).mean("value") ** 0.5,
            "total_variation": total_variation,
            "hellinger": (((p**0.5 - q**0.5) ** 2).sum("value") / 2) ** 0.5,
            "overlap": 1 - total_variation,
        }
    )


def _masses(masses: xr.DataArray) -> xr.DataArray:
    totals = masses.sum("value", skipna=False)
    worst = totals.to_numpy().flat[np.abs(totals.to_numpy() - 1).argmax()]
    if not abs(worst - 1) <= _LOST_MASS:
        raise ValueError(
            f"A density integrates to {worst:.3g} over the grid, so the distances would be wrong. "
            "Give a wider or finer grid, or consecutive whole numbers for counts."
        )
    return masses / totals
