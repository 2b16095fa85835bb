"""Predictive distributions and their scores."""

from pymc_abcfc.forecasting.coverage import check_coverage
from pymc_abcfc.forecasting.risk import forecast_table
from pymc_abcfc.forecasting.scores import score_forecast

__all__ = ["check_coverage", "forecast_table", "score_forecast"]
