"""Square-root (Cox-Ingersoll-Ross) volatility, with its exact transition."""

from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor.random.op import RandomVariable

from pymc_abcfc.processes.process import Parameter, Process, State


class NoncentralChiSquaredRV(RandomVariable):
    name = "noncentral_chisquare"
    signature = "(),()->()"
    dtype = "floatX"


class _NoncentralChiSquared(pm.Continuous):
    rv_op = NoncentralChiSquaredRV()


class SquareRootVolatility(Process):
    """dV = κ(θ − V)dt + σ√V dW, seen at unit intervals through yₜ = mean + √Vₜ εₜ.

    Parameters
    ----------
    kappa, theta, sigma
        The rate of mean reversion, the long-run variance, and the volatility of the variance.
    mean
        The mean return.
    """

    kappa: Parameter
    theta: Parameter
    sigma: Parameter
    mean: Parameter = 0.0

    def initial(self) -> State:
        rate = 2 * self.kappa / self.sigma**2
        return {"variance": pm.Gamma.dist(self.theta * rate, rate)}

    def transition(self, state: State, previous: Any) -> State:
        scale = -pt.expm1(-self.kappa) * self.sigma**2 / (4 * self.kappa)
        freedom = 4 * self.kappa * self.theta / self.sigma**2
        offset = state["variance"] * (pt.exp(-self.kappa) / scale)
        return {"variance": scale * _NoncentralChiSquared.dist([freedom, offset])}

    def observation(self, state: State) -> Any:
        return pm.Normal.dist(self.mean, pt.sqrt(state["variance"]))
