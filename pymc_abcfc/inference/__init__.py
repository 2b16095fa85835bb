"""Samplers for models with simulators, and what corrects or compares their results."""

from pymc_abcfc.inference.adjustment import regression_adjust
from pymc_abcfc.inference.metropolis import ABCMetropolis
from pymc_abcfc.inference.model_choice import ModelChoice, choose_model
from pymc_abcfc.inference.refinement import refine
from pymc_abcfc.inference.rejection import sample_rejection_abc
from pymc_abcfc.inference.smc import sample_smc_abc
from pymc_abcfc.inference.table import SimulationTable, simulate_table

__all__ = [
    "ABCMetropolis",
    "ModelChoice",
    "SimulationTable",
    "choose_model",
    "refine",
    "regression_adjust",
    "sample_rejection_abc",
    "sample_smc_abc",
    "simulate_table",
]
