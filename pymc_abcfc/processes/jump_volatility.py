"""Volatility with stable shocks and self-exciting jumps, seen through two series."""

from typing import Any

import pymc as pm
import pytensor.tensor as pt

from pymc_abcfc.processes.process import Parameter, Process, State
from pymc_abcfc.processes.stochastic_volatility import stationary
from pymc_abcfc.stable import Stable

# Stable shocks can drive h to ±14,000, where exp(h) is zero or infinite.
_LOG_VARIANCE_RANGE = (-30.0, 200.0)


class JumpStochasticVolatility(Process):
    """Percentage returns and the log of their bipower variation::

        returnsₜ = exp(hₜ/2) εₜ + ΔNₜ Zₜ          εₜ ~ N(0, 1),  Zₜ ~ N(μ, σ_z²)
        log_bvₜ  = ψ₀ + ψ₁ hₜ + σ_bv ζₜ           ζₜ ~ N(0, 1)
        hₜ       = ω + ρ hₜ₋₁ + σ_h ηₜ            ηₜ ~ Stable(α, skew)
        P(ΔNₜ = 1) = δₜ = δ + β δₜ₋₁ + γ ΔNₜ₋₁

    It starts with h stationary and δₜ at its mean δ/(1 − β − γ). The intensity is capped at 1,
    and the return's log variance is held between −30 and 200. The measure `jump_variation` is
    (ΔNₜZₜ)².
    """

    psi0: Parameter
    psi1: Parameter
    sigma_bv: Parameter
    omega: Parameter
    rho: Parameter
    sigma_h: Parameter
    alpha: Parameter
    delta: Parameter
    beta: Parameter
    gamma: Parameter
    mu: Parameter
    sigma_z: Parameter
    skew: Parameter = -1.0

    def initial(self) -> State:
        h = stationary(self.omega / (1 - self.rho), self.rho, self.sigma_h, self.alpha, self.skew)
        return self._with_jump(h, self.delta / (1 - self.beta - self.gamma))

    def transition(self, state: State, previous: Any) -> State:
        h = Stable.dist(self.alpha, self.skew, self.omega + self.rho * state["h"], self.sigma_h)
        intensity = self.delta + self.beta * state["intensity"] + self.gamma * state["jump"]
        return self._with_jump(h, intensity)

    def _with_jump(self, h: Any, intensity: Any) -> State:
        intensity = pt.minimum(intensity, 1)
        jump, size = pm.Bernoulli.dist(intensity), pm.Normal.dist(self.mu, self.sigma_z)
        return {"h": h, "intensity": intensity, "jump": jump, "size": size}

    def observation(self, state: State) -> Any:
        return {
            "returns": pm.Normal.dist(state["jump"] * state["size"], _volatility(state)),
            "log_bv": pm.Normal.dist(self.psi0 + self.psi1 * state["h"], self.sigma_bv),
        }

    def measures(self, state: State) -> State:
        return {"jump_variation": (state["jump"] * state["size"]) ** 2}

    def proposal(self, state: State, previous: Any, value: Any) -> State:
        """The jump and its size given h and the return, so that no rare jump is missed."""
        drawn, r = self.transition(state, previous), value["returns"]
        variance, intensity = _volatility(drawn) ** 2, drawn["intensity"]
        total = variance + self.sigma_z**2
        log_odds = pt.log(intensity / (1 - intensity) * pt.sqrt(variance / total))
        log_odds += (r**2 / variance - (r - self.mu) ** 2 / total) / 2
        jump = pm.Bernoulli.dist(pt.sigmoid(log_odds))
        gain = jump * self.sigma_z**2 / total
        spread = self.sigma_z * pt.sqrt(pt.switch(jump, variance / total, 1))
        return drawn | {
            "jump": jump,
            "size": pm.Normal.dist(self.mu + gain * (r - self.mu), spread),
        }


def _volatility(state: State) -> Any:
    return pt.exp(pt.clip(state["h"], *_LOG_VARIANCE_RANGE) / 2)
