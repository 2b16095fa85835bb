"""Results in the type that `pm.sample` returns: ArviZ 0's `InferenceData` or a `DataTree`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from pymc.backends.arviz import find_constants

from pymc_abcfc._bridge.simulators import observed_values

Results = Any


def to_results(groups: Mapping[str, xr.Dataset]) -> Results:
    if pm.__version__.startswith("5."):
        import arviz as az  # PyMC 6 doesn't import it, and that takes seconds.

        return az.InferenceData(**groups)
    return xr.DataTree.from_dict(dict(groups))


def groups_of(results: Results) -> dict[str, xr.Dataset]:
    if isinstance(results, xr.DataTree):
        return {name: node.to_dataset() for name, node in results.children.items()}
    if not callable(getattr(results, "groups", None)):
        raise TypeError(
            f"Got {type(results).__name__} in place of a sampler's results. Give all that the "
            "sampler returned, not one of its groups or variables."
        )
    return {name: results[name] for name in results.groups()}


def labelled(
    model: pm.Model, values: Mapping[str, np.ndarray], leading: Sequence[str] = ()
) -> xr.Dataset:
    """A dataset of the model's variables, with their dims and coords after the `leading` dims."""
    variables = {}
    for name, value in values.items():
        named = model.named_vars_to_dims.get(name) or [None] * (np.ndim(value) - len(leading))
        dims = [dim or f"{name}_dim_{axis}" for axis, dim in enumerate(named)]
        variables[name] = ([*leading, *dims], value)
    dataset = xr.Dataset(variables)
    return dataset.assign_coords(
        {
            dim: _coordinate(str(dim), model.coords.get(dim), size)
            for dim, size in dataset.sizes.items()
        }
    )


def data_groups(model: pm.Model) -> dict[str, xr.Dataset]:
    observed = {rv.name: observed_values(model, rv) for rv in model.observed_RVs}
    groups = {"observed_data": observed, "constant_data": find_constants(model)}
    return {name: labelled(model, values) for name, values in groups.items() if values}


def _coordinate(dim: str, labels: Sequence[Any] | None, size: int) -> xr.Variable:
    """The labels in a form that netCDF can hold."""
    if labels is None or len(labels) != size:
        return xr.Variable(dim, np.arange(size))
    index, attrs = pd.Index(list(labels), tupleize_cols=False), {}
    if isinstance(index, pd.PeriodIndex):
        index, attrs = index.to_timestamp(), {"period": index.freqstr}
    elif isinstance(index, pd.DatetimeIndex) and index.tz is not None:
        index, attrs = index.tz_localize(None), {"time_zone": str(index.tz)}
    elif index.dtype.kind not in "biufMm":
        return xr.Variable(dim, np.array([str(label) for label in index]))
    return xr.Variable(dim, index.to_numpy(), attrs)
