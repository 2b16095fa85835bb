"""Distributions that are defined by simulation."""

from pymc_abcfc.distributions.simulator import Simulator

__all__ = ["Simulator"]
