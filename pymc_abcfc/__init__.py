"""Approximate Bayesian computation and forecasting for PyMC models."""

from pymc_abcfc.diagnostics import *  # noqa: F403
from pymc_abcfc.distributions import *  # noqa: F403
from pymc_abcfc.distributions.process_simulator import ProcessSimulator  # noqa: F401
from pymc_abcfc.filtering import particle_filter  # noqa: F401
from pymc_abcfc.forecasting import *  # noqa: F403
from pymc_abcfc.inference import *  # noqa: F403
from pymc_abcfc.inference.exact_model import exact_model  # noqa: F401
from pymc_abcfc.plots import *  # noqa: F403
from pymc_abcfc.processes import *  # noqa: F403
from pymc_abcfc.stable import Stable  # noqa: F401
from pymc_abcfc.summaries import *  # noqa: F403
