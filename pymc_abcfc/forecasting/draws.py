"""Forecast draws from any source, in one layout."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pymc_abcfc.series import has_dates, time_coordinate

_SAMPLE_DIMS = ("chain", "draw", "sample")


def read_draws(forecast: Any, var_name: str | None, *, cumulative: bool) -> xr.DataArray:
    """Draws over (sample, time) or (sample, time, series), summed over time if `cumulative`."""
    draws = _find_variable(forecast, var_name)
    samples = [dim for dim in draws.dims if dim in _SAMPLE_DIMS]
    others = [dim for dim in draws.dims if dim not in (*_SAMPLE_DIMS, "series")]
    if not samples or len(others) > 1:
        raise ValueError(
            f"`forecast` has dimensions {draws.dims}. It needs `draw` or `sample`, and may have "
            "`chain`, `series` and one for time. Rename or select the others."
        )
    draws = draws.rename({others[0]: "time"}) if others else draws.expand_dims("time")
    draws = draws.transpose(*samples, "time", ...)
    values = draws.to_numpy().reshape(-1, *draws.shape[len(samples) :]).astype(float)
    if len(values) < 2 or not np.isfinite(values).all():
        raise ValueError(
            f"`forecast` has {len(values)} draws a step, and {(~np.isfinite(values)).sum()} values "
            "that are not finite. Give many draws, all finite."
        )
    index = draws.get_index("time")
    order = index.argsort() if has_dates(index) else slice(None)
    coords: dict[str, Any] = {"time": time_coordinate(index[order])}
    if "series" in draws.dims:
        coords["series"] = draws["series"].to_numpy()
    values = values[:, order].cumsum(axis=1) if cumulative else values[:, order]
    labelled = xr.DataArray(values, coords, ("sample", *coords))
    if "step" in draws.coords and draws["step"].dims == ("time",):
        return labelled.assign_coords(step=("time", draws["step"].to_numpy()[order]))
    return labelled.assign_coords(
        {"step": ("time", np.arange(len(index)) + 1)} if cumulative else {}
    )


def _find_variable(forecast: Any, var_name: str | None) -> xr.DataArray:
    for group in ("predictions", "posterior_predictive"):
        if hasattr(forecast, group):
            return _choose(getattr(forecast, group), var_name)
    if isinstance(forecast, xr.Dataset):
        return _choose(forecast, var_name)
    if isinstance(forecast, xr.DataArray):
        return forecast
    if hasattr(forecast, "posterior"):
        raise ValueError(
            "`forecast` holds a posterior and no predictions. "
            "Pass the result of `sample_approximate_predictive`, or use `score_holdout`."
        )
    if isinstance(forecast, pd.DataFrame) and has_dates(forecast.index):
        return xr.DataArray(forecast.to_numpy(), {"time": forecast.index}, ("time", "draw"))
    values = np.asarray(forecast, dtype=float)
    steps = values.shape[-1] if values.ndim > 1 else 1
    return xr.DataArray(values.reshape(-1, steps), dims=("draw", "time"))


def _choose(group: Any, var_name: str | None) -> xr.DataArray:
    names = list(group.data_vars)
    name = var_name or group.attrs.get("observed_variable", names[0] if len(names) == 1 else None)
    if name not in names:
        raise ValueError(f"`forecast` holds {names}. Choose one of them with `var_name`.")
    return group[name]
