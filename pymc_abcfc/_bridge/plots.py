"""ArviZ's plots, whose names and arguments differ between its versions."""

from collections.abc import Mapping
from typing import Any

import xarray as xr

from pymc_abcfc._bridge.inference_data import to_results


def overlay_densities(posteriors: Mapping[str, xr.Dataset], canvas: Any) -> Any:
    """Each variable's densities on one panel: axes on ArviZ 0, and a `PlotCollection` after."""
    import arviz as az

    if az.__version__.startswith("0."):
        return az.plot_density(
            [to_results({"posterior": draws}) for draws in posteriors.values()],
            data_labels=list(posteriors),
            hdi_prob=0.999,
            point_estimate=None,
            ax=canvas,
        )
    # ArviZ stacks the fits, so the shorter ones are padded with NaN, which it skips.
    padded = xr.align(*posteriors.values(), join="outer")
    plots = az.plot_dist(
        {label: to_results({"posterior": x}) for label, x in zip(posteriors, padded, strict=True)},
        visuals=dict.fromkeys(
            ["credible_interval", "point_estimate", "point_estimate_text"], False
        ),
        plot_collection=canvas,
        backend="matplotlib",
        figure_kwargs={"layout": "constrained"},
    )
    plots.add_legend("model", title="", loc="outside right upper")
    return plots
