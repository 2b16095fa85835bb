"""Predictive distributions and their scores."""

from pymc_abcfc.forecasting.backtesting import backtest
from pymc_abcfc.forecasting.comparison import compare_forecasts
from pymc_abcfc.forecasting.coverage import check_coverage
from pymc_abcfc.forecasting.holdout import predictive_density, score_holdout
from pymc_abcfc.forecasting.predictive import sample_approximate_predictive
from pymc_abcfc.forecasting.risk import forecast_table
from pymc_abcfc.forecasting.scores import score_forecast
from pymc_abcfc.forecasting.selection import Selection, select_summaries

__all__ = [
    "Selection",
    "backtest",
    "check_coverage",
    "compare_forecasts",
    "forecast_table",
    "predictive_density",
    "sample_approximate_predictive",
    "score_forecast",
    "score_holdout",
    "select_summaries",
]
