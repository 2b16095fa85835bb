"""ArviZ's plots, whose names and arguments differ between its versions."""

from collections.abc import Mapping
from typing import Any

import arviz as az
import xarray as xr

from pymc_abcfc._bridge.inference_data import to_results


def overlay_densities(posteriors: Mapping[str, xr.Dataset], canvas: Any) -> Any:
    """Each variable's densities on one panel: axes on ArviZ 0, and a `PlotCollection` after."""
    results = {label: to_results({"posterior": draws}) for label, draws in posteriors.items()}
    if az.__version__.startswith("0."):
        return az.plot_density(
            list(results.values()),
            data_labels=list(results),
            hdi_prob=0.999,
            point_estimate=None,
            outline=False,
            ax=canvas,
        )
    hidden = dict.fromkeys(["credible_interval", "point_estimate", "point_estimate_text"], False)
    plots = az.plot_dist(results, visuals=hidden, plot_collection=canvas, backend="matplotlib")
    plots.add_legend("model", title="")
    return plots
