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
    parts = [x[name] for x in (first, second) for name in ("density", "cdf")]
    try:
        parts = list(xr.broadcast(*xr.align(*parts, join="exact")))
    except ValueError:
        raise ValueError(
            "The predictives differ in their grids, horizons or series. Compute them alike."
        ) from None
    grid, order = np.unique(first["value"].to_numpy(), return_index=True)
    p, first_cdf, q, second_cdf = (x.transpose(..., "value").to_numpy()[..., order] for x in parts)
    p, q = _masses(p, grid), _masses(q, grid)
    total_variation = np.abs(p - q).sum(axis=-1) / 2
    distances = {
        "rmse": np.sqrt(((first_cdf - second_cdf) ** 2).mean(axis=-1)),
        "total_variation": total_variation,
        "hellinger": np.sqrt(((np.sqrt(p) - np.sqrt(q)) ** 2).sum(axis=-1) / 2),
        "overlap": 1 - total_variation,
    }
    labels = parts[0].isel(value=0, drop=True)
    return xr.Dataset({name: (labels.dims, x) for name, x in distances.items()}, labels.coords)


def _masses(density: np.ndarray, grid: np.ndarray) -> np.ndarray:
    masses = density * (np.gradient(grid) if len(grid) > 1 else 1)
    totals = masses.sum(axis=-1, keepdims=True)
    worst = totals.flat[np.abs(totals - 1).argmax()]
    if not abs(worst - 1) <= _LOST_MASS:
        raise ValueError(
            f"A density integrates to {worst:.3g} over the grid, so the distances would be wrong. "
            "Give a wider or finer grid, or consecutive whole numbers for counts."
        )
    return masses / totals
