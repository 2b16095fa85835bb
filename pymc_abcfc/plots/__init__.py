"""Pictures of fits, forecasts and checks. Each function takes `ax`, and returns what it drew on."""

from pymc_abcfc.plots.checks import plot_acceptance, plot_binding, plot_calibration, plot_fit
from pymc_abcfc.plots.forecasts import (
    plot_forecast,
    plot_pit,
    plot_predictive_densities,
    plot_score_differences,
    plot_volatility,
)
from pymc_abcfc.plots.sampling import plot_posteriors, plot_smc_progress, plot_tolerance_path

__all__ = [
    "plot_acceptance",
    "plot_binding",
    "plot_calibration",
    "plot_fit",
    "plot_forecast",
    "plot_pit",
    "plot_posteriors",
    "plot_predictive_densities",
    "plot_score_differences",
    "plot_smc_progress",
    "plot_tolerance_path",
    "plot_volatility",
]
