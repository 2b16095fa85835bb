"""Processes that serve only as auxiliary models."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pymc_abcfc.processes.process import Parameter, Process, State


class Autoregression(Process):
    """yₜ = mean + Σφᵢ(yₜ₋ᵢ − mean) + σeₜ, with the values before the first equal to `before`."""

    mean: Parameter
    phi: Parameter
    sigma: Parameter
    before: Parameter

    def initial(self) -> State:
        return {"latest": pt.full(self.phi.type.shape, self.before)}

    def transition(self, state: State, previous: Any) -> State:
        return {"latest": pt.concatenate([previous[None], state["latest"][:-1]])}

    def observation(self, state: State) -> Any:
        return pm.Normal.dist(self.mean + self.phi @ (state["latest"] - self.mean), self.sigma)


class LogSquaredReturns(Process):
    """ln(yₜ² + offset) = hₜ + noise, for an autoregression h: a Kalman filter for volatility.

    The offset keeps returns near zero from dominating. The density is that of the log square.
    """

    mu: Parameter
    rho: Parameter
    sigma: Parameter
    noise: Parameter
    offset: Parameter

    def initial(self) -> State:
        return {"mean": self.mu, "variance": self.sigma**2 / (1 - self.rho**2)}

    def transition(self, state: State, previous: Any) -> State:
        gain = state["variance"] / (state["variance"] + self.noise**2)
        mean = state["mean"] + gain * (pt.log(previous**2 + self.offset) - state["mean"])
        return {
            "mean": self.mu + self.rho * (mean - self.mu),
            "variance": self.rho**2 * gain * self.noise**2 + self.sigma**2,
        }

    def _log_square(self, state: State) -> Any:
        return pm.Normal.dist(state["mean"], pt.sqrt(state["variance"] + self.noise**2))

    def observation(self, state: State) -> Any:
        size = pt.sqrt(pt.maximum(pt.exp(self._log_square(state)) - self.offset, 0))
        return size * pt.sign(pm.Normal.dist(np.float64(0)))

    def log_density(self, state: State, value: Any) -> Any:
        return pm.logp(self._log_square(state), pt.log(value**2 + self.offset))
