"""Checks of whether an ABC result can be trusted."""

from pymc_abcfc.diagnostics.calibration import Calibration, check_calibration
from pymc_abcfc.diagnostics.identification import Identification, check_identification
from pymc_abcfc.diagnostics.merging import predictive_distances
from pymc_abcfc.diagnostics.misspecification import Fit, adjustment_gap, check_fit
from pymc_abcfc.diagnostics.report import Report, diagnose
from pymc_abcfc.diagnostics.tolerance import tolerance_path

__all__ = [
    "Calibration",
    "Fit",
    "Identification",
    "Report",
    "adjustment_gap",
    "check_calibration",
    "check_fit",
    "check_identification",
    "diagnose",
    "predictive_distances",
    "tolerance_path",
]
