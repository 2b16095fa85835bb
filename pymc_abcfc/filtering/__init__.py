"""The state of a process given its data, for one or many draws of the parameters."""

from pymc_abcfc.filtering.many_draws import Cloud, FilterRun, Particles, run_filter
from pymc_abcfc.filtering.particle_filter import particle_filter
from pymc_abcfc.filtering.propagation import propagate

__all__ = ["Cloud", "FilterRun", "Particles", "particle_filter", "propagate", "run_filter"]
