"""Statistics that stand for a data set when it is compared with simulations."""

from pymc_abcfc.summaries.autocovariances import Autocovariances
from pymc_abcfc.summaries.auxiliary import Auxiliary
from pymc_abcfc.summaries.auxiliary_summaries import AuxiliaryMLE, AuxiliaryScore
from pymc_abcfc.summaries.bank import Learned
from pymc_abcfc.summaries.binding import bind_summaries as bind_summaries
from pymc_abcfc.summaries.moments import Moments
from pymc_abcfc.summaries.realized_measures import RealizedMeasures, realized_series
from pymc_abcfc.summaries.statistic import Summary as Summary

__all__ = [
    "Autocovariances",
    "Auxiliary",
    "AuxiliaryMLE",
    "AuxiliaryScore",
    "Learned",
    "Moments",
    "RealizedMeasures",
    "realized_series",
]
