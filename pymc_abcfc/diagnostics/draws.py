"""Posterior draws as plain columns, one for each scalar."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from pymc_abcfc._bridge.inference_data import Results, groups_of, labelled
from pymc_abcfc._bridge.parameters import ParameterSpace
from pymc_abcfc.forecasting.posterior import read_posterior
from pymc_abcfc.inference.adjustment import linear_fit


def scalar_columns(dataset: xr.Dataset, leading: Sequence[str]) -> pd.DataFrame:
    """A row for each entry of the `leading` dims, and columns with names such as `theta[0]`."""
    columns = {}
    for name, variable in dataset.items():
        variable = variable.transpose(*leading, ...)
        labels = [variable.get_index(dim) for dim in variable.dims[len(leading) :]]
        values = variable.to_numpy().reshape(-1, *map(len, labels))
        for entry in np.ndindex(values.shape[1:]):
            inside = ", ".join(str(axis[i]) for axis, i in zip(labels, entry, strict=True))
            columns[f"{name}[{inside}]" if entry else str(name)] = values[:, *entry]
    return pd.DataFrame(columns, dtype=float)


def parameters_at(
    model: pm.Model, space: ParameterSpace, position: np.ndarray, names: Sequence[str]
) -> pd.DataFrame:
    values = space.values(position)
    return scalar_columns(labelled(model, {k: values[k] for k in names}, ["_row"]), ["_row"])


def has_accepted(idata: Results) -> bool:
    """Whether each draw comes, unchanged, with the one simulation that got it accepted."""
    groups = groups_of(idata)
    attrs = groups["posterior"].attrs
    return (
        "summaries" in groups.get("sample_stats", ())
        and attrs.get("replicates") == 1
        and "adjustment" not in attrs
    )


@dataclass(frozen=True)
class Accepted:
    """A sampler's distinct draws, nearest first, with how often each was drawn."""

    parameters: pd.DataFrame
    offsets: np.ndarray
    """s − s_obs."""
    distance: np.ndarray
    counts: np.ndarray

    def within(self, tolerance: float) -> "Accepted":
        rows = slice(np.searchsorted(self.distance, tolerance, "right"))
        return Accepted(
            self.parameters[rows], self.offsets[rows], self.distance[rows], self.counts[rows]
        )

    def moments(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean = np.average(values, 0, self.counts)
        return mean, np.sqrt(np.average((values - mean) ** 2, 0, self.counts))

    def adjusted(self) -> np.ndarray:
        """The draws, moved along a ridge regression on the summaries to s = s_obs."""
        values, spread = self.parameters.to_numpy(), self.offsets.std(axis=0)
        varies = spread > 1e-12 * np.abs(self.offsets).max(axis=0)
        if not varies.any():
            return values
        offsets = self.offsets[:, varies] / spread[varies]
        at_observed, residuals = linear_fit(offsets, values, self.counts, penalised=True)
        return at_observed + residuals


def read_accepted(idata: Results) -> Accepted:
    parameters = scalar_columns(read_posterior(idata), ["chain", "draw"])
    if not has_accepted(idata):
        raise ValueError(
            "`idata` holds no accepted simulations. Give the unadjusted results of "
            "`sample_rejection_abc`, or of `sample_smc_abc` without synthetic likelihood."
        )
    stats = groups_of(idata)["sample_stats"]
    parameters = parameters.loc[:, np.isfinite(parameters).all() & (parameters.nunique() > 1)]
    offsets = stats.get(
        "learned_summaries", stats["summaries"] - stats["observed_summaries"]
    ).values
    offsets, distance = offsets.reshape(len(parameters), -1), stats["distance"].to_numpy().ravel()
    _, rows, counts = np.unique(
        np.column_stack([distance, parameters]), axis=0, return_index=True, return_counts=True
    )
    return Accepted(parameters.iloc[rows], offsets[rows], distance[rows], counts)
