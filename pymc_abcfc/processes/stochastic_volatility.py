"""Stochastic volatility: the log variance is an autoregression that is never seen."""

from typing import Any

import pymc as pm
import pytensor.tensor as pt

from pymc_abcfc.processes.process import Parameter, Process, State
from pymc_abcfc.stable import Stable


class StochasticVolatility(Process):
    """yₜ = mean + exp(hₜ/2) εₜ and hₜ₊₁ = μ + ρ(hₜ − μ) + σηₜ, from a stationary start.

    Both shocks are standard normal, unless an option says otherwise.

    Parameters
    ----------
    mu, rho, sigma
        The level, persistence and shock scale of the log variance.
    mean
        The mean return.
    nu
        Makes ε Student-t, with unit scale and these degrees of freedom.
    leverage
        The correlation of εₜ with ηₜ, which moves the next day's variance.
    return_alpha, return_skew
        Make ε stable, with this tail index and skew.
    shock_alpha, shock_skew
        Make η stable, with this tail index and skew.
    """

    mu: Parameter
    rho: Parameter
    sigma: Parameter
    mean: Parameter = 0.0
    nu: Parameter | None = None
    leverage: Parameter | None = None
    return_alpha: Parameter | None = None
    return_skew: Parameter = 0.0
    shock_alpha: Parameter | None = None
    shock_skew: Parameter = -1.0

    def __post_init__(self) -> None:
        if self.nu is not None and self.return_alpha is not None:
            raise ValueError("Returns are Student-t or stable. Give `nu` or `return_alpha`.")
        stable = self.return_alpha is not None or self.shock_alpha is not None
        if stable and self.leverage is not None:
            raise ValueError("`leverage` is a correlation, which stable shocks lack. Drop one.")

    def initial(self) -> State:
        if self.shock_alpha is not None:
            return {
                "h": stationary(self.mu, self.rho, self.sigma, self.shock_alpha, self.shock_skew)
            }
        return {"h": pm.Normal.dist(self.mu, self.sigma / pt.sqrt(1 - self.rho**2))}

    def transition(self, state: State, previous: Any) -> State:
        centre = self.mu + self.rho * (state["h"] - self.mu)
        if self.shock_alpha is not None:
            return {"h": Stable.dist(self.shock_alpha, self.shock_skew, centre, self.sigma)}
        if self.leverage is None:
            return {"h": pm.Normal.dist(centre, self.sigma)}
        shock = (previous - self.mean) / pt.exp(state["h"] / 2)
        if self.nu is not None:
            shock *= pt.sqrt((self.nu - 2) / self.nu)
        centre += self.sigma * self.leverage * shock
        return {"h": pm.Normal.dist(centre, self.sigma * pt.sqrt(1 - self.leverage**2))}

    def observation(self, state: State) -> Any:
        scale = pt.exp(state["h"] / 2)
        if self.return_alpha is not None:
            return self.mean + scale * Stable.dist(self.return_alpha, self.return_skew)
        if self.nu is not None:
            return pm.StudentT.dist(self.nu, mu=self.mean, sigma=scale)
        return pm.Normal.dist(self.mean, scale)


def stationary(level: Any, rho: Any, sigma: Any, alpha: Any, skew: Any) -> Any:
    """The stationary law of an autoregression with stable shocks, for α ≠ 1 or no skew."""
    decay = abs(rho) ** alpha
    skew *= (1 - decay) / (1 - pt.sign(rho) * decay)  # A negative ρ flips every other shock.
    return Stable.dist(alpha, skew, level, sigma / (1 - decay) ** (1 / alpha))
