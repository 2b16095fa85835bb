"""Time-series models, each written once with PyMC distributions."""

from pymc_abcfc.processes.arma import ARMA, MA
from pymc_abcfc.processes.counts import INAR, NegativeBinomialCounts
from pymc_abcfc.processes.diffusion import euler
from pymc_abcfc.processes.garch import EGARCH, GARCH, RealizedGARCH
from pymc_abcfc.processes.jump_volatility import JumpStochasticVolatility
from pymc_abcfc.processes.process import Covariate, Parameter, Process
from pymc_abcfc.processes.simulation import simulate
from pymc_abcfc.processes.square_root_volatility import SquareRootVolatility
from pymc_abcfc.processes.stochastic_volatility import StochasticVolatility

__all__ = [
    "ARMA",
    "EGARCH",
    "GARCH",
    "INAR",
    "MA",
    "Covariate",
    "JumpStochasticVolatility",
    "NegativeBinomialCounts",
    "Parameter",
    "Process",
    "RealizedGARCH",
    "SquareRootVolatility",
    "StochasticVolatility",
    "euler",
    "simulate",
]
