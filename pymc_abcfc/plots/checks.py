"""Pictures of the checks of identification, fit and calibration."""

from collections.abc import Sequence

import numpy as np

from pymc_abcfc.diagnostics import Calibration, Fit, Identification
from pymc_abcfc.plots.canvas import Axes, add_legend, choose, one_panel, panels

_MOST_SUMMARIES = 30


def plot_binding(
    identification: Identification,
    var_names: Sequence[str] | None = None,
    summaries: Sequence[str] | None = None,
    *,
    ax: Axes = None,
) -> np.ndarray:
    """The binding function from `check_identification`: each summary against each parameter.

    The other parameters stay at one plausible value. A band is one standard deviation of a data
    set's summary, and the dashed line is the observed one. A level curve says nothing.
    """
    binding = identification.binding
    known = binding["parameter"].to_numpy().tolist()
    columns = [known.index(name) for name in choose(known, var_names, "var_names")]
    rows = choose(binding["summary"].to_numpy().tolist(), summaries, "summaries")
    axes = panels(ax, len(rows), len(columns), (3.0, 1.9))
    for (row, column), panel in np.ndenumerate(axes):
        one = binding.sel(summary=rows[row]).isel(parameter=columns[column])
        panel.plot(one["value"], one["mean"])
        band = one["mean"] - one["sd"], one["mean"] + one["sd"]
        panel.fill_between(one["value"], *band, alpha=0.2, linewidth=0)
        panel.axhline(one["observed"].item(), color="black", linestyle="--", linewidth=1)
        if column == 0:
            panel.set_ylabel(rows[row], fontsize="small")
        elif ax is None:
            panel.sharey(axes[row, 0])
        if row == len(rows) - 1:
            panel.set_xlabel(known[columns[column]])
    for panel in axes[:, 0]:
        panel.autoscale(axis="y")
    return axes


def plot_fit(fit: Fit, *, ax: Axes = None) -> Axes:
    """Where each observed summary lies among the simulated ones, from `check_fit`.

    Each is scaled so that the simulations' central 95% has length 4, about their median.
    """
    table = fit.summaries
    table = table.iloc[np.sort(np.argsort(-table["z"].abs().to_numpy())[:_MOST_SUMMARIES])]
    ax, rows = one_panel(ax, (7, 1.4 + 0.25 * len(table))), np.arange(len(table))
    unit = ((table["upper"] - table["lower"]) / 4).replace(0, 1)
    lower, upper, observed = (
        (table[x] - table["median"]) / unit for x in ("lower", "upper", "observed")
    )
    ax.hlines(rows, lower, upper, linewidth=6, alpha=0.3, label="95% of simulations")
    inside = (lower <= observed) & (observed <= upper)
    ax.scatter(observed, rows, c=np.where(inside, "black", "C3"), zorder=3, label="observed")
    if observed.abs().max() > 20:
        ax.set_xscale("symlog", linthresh=2)
    ax.set_yticks(rows, table.index)
    ax.set(xlabel="distance from the simulated median", ylim=(len(rows) - 0.5, -0.5))
    ax.legend(frameon=False, fontsize="small", ncols=2, loc="lower left", bbox_to_anchor=(0, 1))
    ax.set_title(f"p = {fit.p_value:.2g}", loc="right")
    return ax


def plot_acceptance(fit: Fit, *, ax: Axes = None) -> Axes:
    """Acceptance against tolerance, from `check_fit`.

    If the model can't produce the data, the curve lies to the right of the band, and acceptance
    dies out while the tolerance is still large.
    """
    ax, table = one_panel(ax, (5.5, 3.8)), fit.acceptance
    ax.fill_betweenx(
        table.index, table["lower"], table["upper"], alpha=0.2, label="95% of the model's data sets"
    )
    ax.plot(table["tolerance"], table.index, "o-", color="black", label="observed data")
    ax.set(xlabel="tolerance", ylabel="share accepted", yscale="log", xlim=(0, None))
    add_legend(ax)
    return ax


def plot_calibration(
    calibration: Calibration, var_names: Sequence[str] | None = None, *, ax: Axes = None
) -> Axes:
    """How often each central interval held the true value, from `check_calibration`."""
    ax, ranks = one_panel(ax, (4.6, 4.4)), calibration.ranks
    nominal = np.linspace(0, 1, 101)
    error = 1.96 * np.sqrt(nominal * (1 - nominal) / len(ranks))
    ax.fill_between(nominal, nominal - error, nominal + error, color="0.85", label="95% if right")
    for name in choose(list(ranks), var_names, "var_names"):
        off_centre = np.abs(2 * ranks[name].to_numpy() - 1)
        ax.plot(nominal, (off_centre[:, None] <= nominal).mean(axis=0), label=name)
    ax.set(xlabel="probability of the interval", ylabel="coverage", xlim=(0, 1), ylim=(0, 1))
    add_legend(ax)
    return ax
