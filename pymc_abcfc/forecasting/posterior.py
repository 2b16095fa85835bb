"""Expressions of a model's priors, evaluated at posterior draws from any sampler."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors

from pymc_abcfc._bridge.batching import BatchedGraph


def read_posterior(idata: Any) -> xr.Dataset:
    """The posterior group, with `chain` and `draw` first."""
    if not hasattr(idata, "posterior"):
        raise TypeError(
            f"`idata` is a {type(idata).__name__} with no `posterior` group. "
            "Pass a sampler's results."
        )
    posterior = xr.Dataset(dict(idata.posterior.data_vars), idata.posterior.coords)
    if not {"chain", "draw"} <= set(posterior.dims):
        raise ValueError("The posterior needs `chain` and `draw` dimensions. Select with lists.")
    return posterior.transpose("chain", "draw", ...)


def spread(total: int, wanted: int) -> np.ndarray:
    """`wanted` positions spread evenly over `total`, with repeats if there are too few."""
    return ((np.arange(wanted) + 0.5) * total / wanted).astype(int)


def stratify(values: Mapping[str, np.ndarray], total: int, wanted: int) -> np.ndarray:
    """`wanted` of the `total` draws, spread evenly along their first principal component."""
    columns = np.hstack([np.empty((total, 0)), *(x.reshape(total, -1) for x in values.values())])
    columns = columns[:, np.isfinite(columns).all(axis=0)]
    columns = columns[:, np.ptp(columns, axis=0) > 0]
    if not columns.size:
        return spread(total, wanted)
    scaled = (columns - columns.mean(axis=0)) / columns.std(axis=0)
    first = np.linalg.eigh(scaled.T @ scaled)[1][:, -1]
    return np.argsort(scaled @ first, kind="stable")[spread(total, wanted)]


def evaluate_at(
    model: pm.Model, expressions: Mapping[str, Variable], posterior: xr.Dataset, rows: np.ndarray
) -> dict[str, np.ndarray]:
    """The values of `expressions` at these positions among the draws of all chains."""
    used = set(ancestors(expressions.values(), blockers=model.free_RVs))
    priors, draws = [prior for prior in model.free_RVs if prior in used], []
    for prior in priors:
        if prior.name not in posterior or posterior[prior.name].ndim != 2 + prior.ndim:
            raise ValueError(
                f"The posterior has no draws of `{prior.name}` as the model defines it; it has "
                f"{list(posterior)}. Pass the model that was fitted, as `model`."
            )
        values = posterior[prior.name].to_numpy()
        draws.append(values.reshape(-1, *values.shape[2:])[rows].astype(prior.dtype))
    graph = BatchedGraph(priors, list(expressions.values()), [x[0] for x in draws])
    return dict(zip(expressions, graph(*draws, rows=len(rows)), strict=True))
