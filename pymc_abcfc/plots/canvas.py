"""What all the plots share. Matplotlib is slow to import, so that waits for the first one."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

Axes = Any
MOST_PANELS = 8


def panels(ax: Axes, rows: int, columns: int, size: tuple[float, float] = (3.4, 2.6)) -> np.ndarray:
    """The given axes as a grid, or new ones with each panel of this `size` in inches."""
    if ax is None:
        import matplotlib.pyplot as plt

        inches = size[0] * columns, size[1] * rows
        return plt.subplots(rows, columns, figsize=inches, squeeze=False, layout="constrained")[1]
    if np.size(ax) != rows * columns:
        raise ValueError(f"`ax` holds {np.size(ax)} axes, and this plot needs {rows} × {columns}.")
    return np.reshape(ax, (rows, columns))


def one_panel(ax: Axes, size: tuple[float, float] = (7, 3.8)) -> Axes:
    return panels(ax, 1, 1, size)[0, 0]


def by_label(datasets: Any) -> Mapping[str, Any]:
    """One result as a dict of one, without a label."""
    return datasets if isinstance(datasets, dict) else {"": datasets}


def add_legend(ax: Axes) -> None:
    if ax.get_legend_handles_labels()[0]:
        ax.legend(frameon=False, fontsize="small")


def label_time(ax: Axes, time: np.ndarray) -> None:
    if time.dtype.kind != "M":
        ax.set_xlabel("time")
        return
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    ax.xaxis.set_major_locator(locator := AutoDateLocator())
    ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))


def select(data: xr.DataArray, series: str | None, horizon: int | None = None) -> xr.DataArray:
    """One series and one horizon: by default the first."""
    for dim, label in {"series": series, "horizon": horizon}.items():
        known = np.atleast_1d(data.coords.get(dim, [1] * (dim == "horizon"))).tolist()
        if label is not None and label not in known:
            raise ValueError(f"`{dim}` is {label!r}, and the results have {known or 'only one'}.")
        if dim in data.dims:
            data = data.sel({dim: known[0] if label is None else label})
    return data


def choose(known: Sequence[str], wanted: Sequence[str] | str | None, argument: str) -> list[str]:
    """The wanted names, where `theta` stands for all of `theta[0]`, ...; or else the first few."""
    if wanted is None:
        return list(known[:MOST_PANELS])
    chosen = []
    for name in [wanted] if isinstance(wanted, str) else wanted:
        if not (matches := [x for x in known if x == name or x.startswith(f"{name}[")]):
            raise ValueError(f"`{argument}` has {name!r}. Choose from {list(known)}.")
        chosen += matches
    return chosen
