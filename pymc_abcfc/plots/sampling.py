"""Pictures of posteriors, and of how a sampler reached them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from pymc_abcfc._bridge.inference_data import Results, groups_of
from pymc_abcfc._bridge.plots import overlay_densities
from pymc_abcfc.forecasting.posterior import read_posterior
from pymc_abcfc.inference.convergence import NEGLIGIBLE
from pymc_abcfc.plots.canvas import Axes, add_legend, by_label, choose, panels


def plot_posteriors(
    fits: Mapping[str, Results], var_names: Sequence[str] | None = None, *, ax: Any = None
) -> Any:
    """Overlay the marginal posteriors of fits given by name, such as ABC and exact ones.

    By default it shows the variables that all the fits share. `ax` and the return value are
    ArviZ's: an array of axes before version 1, and a `PlotCollection` from then on.
    """
    posteriors = {label: read_posterior(idata) for label, idata in by_label(fits).items()}
    first, *others = posteriors.values()
    shared = [str(name) for name in first if all(name in other for other in others)]
    if not shared:
        raise ValueError("The fits share no variable. Give fits of models with the same names.")
    names = choose(shared, var_names, "var_names")
    return overlay_densities({label: x[names] for label, x in posteriors.items()}, ax)


def plot_smc_progress(idata: Results, *, ax: Axes = None) -> np.ndarray:
    """Three panels against the simulations spent: the target, the acceptance, and what is left.

    The target is the tolerance, or the power β of the kernel where the model states `epsilon`. What
    is left is the tolerance's effect, as a share of the posterior variance. Each stage
    rescales the summaries, so the tolerance can rise while the target narrows.
    """
    stats = groups_of(idata).get("sample_stats", xr.Dataset())
    if "stage_tolerance" not in stats:
        raise ValueError("`idata` has no stages. Give the results of `sample_smc_abc`.")
    axes = panels(ax, 1, 3)[0]
    tempered = not (stats["stage_tolerance"] > 0).any()
    target = (
        {"power β of the kernel": "beta"}
        if tempered
        else {"tolerance (stage's units)": "tolerance"}
    )
    shown = target | {
        "draws per simulation": "acceptance",
        "tolerance effect": "tolerance_effect",
    }
    for panel, (label, name) in zip(axes, shown.items(), strict=True):
        panel.plot(stats["stage_simulations"].cumsum(), stats[f"stage_{name}"], "o-")
        panel.set(xlabel="simulations", ylabel=label, xscale="log")
        panel.tick_params(axis="x", which="minor", labelbottom=False)
    axes[0].set_yscale("log")
    axes[1].set_yscale("log")
    axes[2].axhline(NEGLIGIBLE, color="grey", linestyle=":", label="negligible")
    axes[2].set_ylim(-0.03, 1.03)
    add_legend(axes[2])
    return axes


def plot_tolerance_path(
    path: xr.Dataset, var_names: Sequence[str] | None = None, *, ax: Axes = None
) -> np.ndarray:
    """The result of `tolerance_path`: a column for each parameter, with its mean above its sd.

    Bands are two standard errors. A dotted line marks where a smaller tolerance stops helping.
    """
    if not isinstance(path, xr.Dataset) or "excess" not in path:
        raise TypeError("`path` must be the result of `tolerance_path(idata)`.")
    names = choose(path["parameter"].to_numpy().tolist(), var_names, "var_names")
    axes, tolerance = panels(ax, 2, len(names), (3.8, 2.4)), path["tolerance"]
    for column, name in zip(axes.T, names, strict=True):
        one = path.sel(parameter=name)
        for panel, moment in zip(column, ("mean", "sd"), strict=True):
            value, error = one[moment], 2 * one[f"{moment}_error"]
            panel.plot(tolerance, value, ".-")
            panel.fill_between(tolerance, value - error, value + error, alpha=0.2, linewidth=0)
            if np.isfinite(path.enough):
                panel.axvline(path.enough, color="grey", linestyle=":", label="small enough")
            panel.set_ylabel(f"posterior {moment}")
            if tolerance[0] > 10 * tolerance[-1] > 0:
                panel.set_xscale("log")
        column[0].set_title(name)
        column[1].set(xlabel="tolerance", ylim=(0, None))
    add_legend(axes[1, 0])
    return axes
