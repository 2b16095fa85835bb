"""Models for series of counts."""

from typing import Any

import pymc as pm
import pytensor.tensor as pt

from pymc_abcfc.processes.process import Covariate, Parameter, Process, State


class INAR(Process):
    """yₜ = Binomial(yₜ₋₁, ρ) + Poisson(λ), from its stationary law Poisson(λ/(1 − ρ)).

    Parameters
    ----------
    rho
        The chance that a unit survives to the next step.
    lam
        The mean number of arrivals in a step.
    """

    rho: Parameter
    lam: Parameter

    def initial(self) -> State:
        return {"last": 0, "rate": self.lam / (1 - self.rho)}

    def transition(self, state: State, previous: Any) -> State:
        return {"last": previous, "rate": self.lam}

    def observation(self, state: State) -> Any:
        return pm.Binomial.dist(state["last"], self.rho) + pm.Poisson.dist(state["rate"])

    def log_density(self, state: State, value: Any) -> Any:
        survivors = pt.arange(pt.minimum(state["last"], value) + 1)
        return pt.logsumexp(
            pm.logp(pm.Binomial.dist(state["last"], self.rho), survivors)
            + pm.logp(pm.Poisson.dist(state["rate"]), value - survivors)
        )


class NegativeBinomialCounts(Process):
    """yₜ ~ NegativeBinomial(exp(xₜ + seasonₜ · effects), α), where x is an autoregression.

    Parameters
    ----------
    mu, rho, sigma
        xₜ₊₁ = μ + ρ(xₜ − μ) + σηₜ, from a stationary start.
    alpha
        The shape: given its mean m, a count has variance m + m²/α.
    effects, season
        One coefficient for each column of the covariates, such as sines, cosines or dummies.
    """

    mu: Parameter
    rho: Parameter
    sigma: Parameter
    alpha: Parameter
    effects: Parameter | None = None
    season: Covariate | None = None

    def __post_init__(self) -> None:
        if (self.effects is None) != (self.season is None):
            raise ValueError("`effects` and `season` go together. Give both or neither.")

    def initial(self) -> State:
        return {"x": pm.Normal.dist(self.mu, self.sigma / pt.sqrt(1 - self.rho**2))}

    def transition(self, state: State, previous: Any) -> State:
        return {"x": pm.Normal.dist(self.mu + self.rho * (state["x"] - self.mu), self.sigma)}

    def observation(self, state: State) -> Any:
        log_mean = state["x"]
        if self.effects is not None and self.season is not None:
            if self.effects.type.shape != self.season.type.shape:
                raise ValueError(
                    f"`effects` has shape {self.effects.type.shape}, but a row of `season` has "
                    f"{self.season.type.shape}. Give one effect for each column."
                )
            log_mean += (self.season * self.effects).sum()
        return pm.NegativeBinomial.dist(mu=pt.exp(log_mean), alpha=self.alpha)
