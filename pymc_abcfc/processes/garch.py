"""The GARCH family: the variance is a known function of the past, so the likelihood is exact."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pymc_abcfc.processes.process import Parameter, Process, State


def _returns(mean: Any, volatility: Any, nu: Any) -> Any:
    """Normal or Student-t, with standard deviation `volatility`."""
    if nu is None:
        return pm.Normal.dist(mean, volatility)
    return pm.StudentT.dist(nu, mu=mean, sigma=volatility * pt.sqrt((nu - 2) / nu))


class GARCH(Process):
    """yₜ = mean + eₜ, where eₜ has variance vₜ = ω + (α + γ[eₜ₋₁ < 0]) e²ₜ₋₁ + βvₜ₋₁.

    Parameters
    ----------
    omega, alpha, beta, mean
        As in the formula.
    gamma
        Adds the threshold term on negative returns.
    nu
        Makes the errors Student-t, with these degrees of freedom (above 2).
    backcast
        The variance before the first step, as in `arch`. By default it is the long-run variance,
        which needs α + β + γ/2 < 1.
    """

    omega: Parameter
    alpha: Parameter
    beta: Parameter
    mean: Parameter = 0.0
    gamma: Parameter | None = None
    nu: Parameter | None = None
    backcast: Parameter | None = None

    def initial(self) -> State:
        persistence = self.alpha + self.beta + (0 if self.gamma is None else self.gamma / 2)
        if self.backcast is None:
            return {"variance": self.omega / (1 - persistence)}
        return {"variance": self.omega + persistence * self.backcast}

    def transition(self, state: State, previous: Any) -> State:
        error = previous - self.mean
        slope = self.alpha if self.gamma is None else self.alpha + self.gamma * (error < 0)
        return {"variance": self.omega + slope * error**2 + self.beta * state["variance"]}

    def observation(self, state: State) -> Any:
        return _returns(self.mean, pt.sqrt(state["variance"]), self.nu)


class EGARCH(Process):
    """yₜ = mean + exp(hₜ/2) zₜ, with hₜ = ω + α(abs(zₜ₋₁) − √(2/π)) + γzₜ₋₁ + βhₜ₋₁.

    `nu` and `backcast` are as in `GARCH`. By default h starts at ω/(1 − β).
    """

    omega: Parameter
    alpha: Parameter
    beta: Parameter
    gamma: Parameter = 0.0
    mean: Parameter = 0.0
    nu: Parameter | None = None
    backcast: Parameter | None = None

    def initial(self) -> State:
        if self.backcast is None:
            return {"h": self.omega / (1 - self.beta)}
        return {"h": self.omega + self.beta * pt.log(self.backcast)}

    def transition(self, state: State, previous: Any) -> State:
        z = (previous - self.mean) / pt.exp(state["h"] / 2)
        news = self.alpha * (abs(z) - np.sqrt(2 / np.pi)) + self.gamma * z
        return {"h": self.omega + news + self.beta * state["h"]}

    def observation(self, state: State) -> Any:
        return _returns(self.mean, pt.exp(state["h"] / 2), self.nu)


class RealizedGARCH(Process):
    """Returns, and a realised measure that drives their variance::

        returnsₜ = mean + exp(hₜ/2) eₜ                           eₜ ~ N(0, 1)
        hₜ       = g₀ + g₁ log_bvₜ₋₁ + g₂ hₜ₋₁
        log_bvₜ  = g₃ + g₄ hₜ + g₅ eₜ + g₆ (eₜ² − 1) + uₜ        uₜ ~ N(0, σ_u²)

    `backcast` is the first variance. By default h starts at its long-run mean.
    """

    g0: Parameter
    g1: Parameter
    g2: Parameter
    g3: Parameter
    g4: Parameter
    g5: Parameter
    g6: Parameter
    sigma_u: Parameter
    mean: Parameter = 0.0
    backcast: Parameter | None = None

    def initial(self) -> State:
        if self.backcast is None:
            return {"h": (self.g0 + self.g1 * self.g3) / (1 - self.g2 - self.g1 * self.g4)}
        return {"h": pt.log(self.backcast)}

    def transition(self, state: State, previous: Any) -> State:
        return {"h": self.g0 + self.g1 * previous["log_bv"] + self.g2 * state["h"]}

    def observation(self, state: State) -> Any:
        volatility = pt.exp(state["h"] / 2)
        returns = pm.Normal.dist(self.mean, volatility)
        e = (returns - self.mean) / volatility
        centre = self.g3 + self.g4 * state["h"] + self.g5 * e + self.g6 * (e**2 - 1)
        return {"returns": returns, "log_bv": pm.Normal.dist(centre, self.sigma_u)}
