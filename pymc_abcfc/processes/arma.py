"""Gaussian ARMA models, from a stationary start.

Both forms write yₜ = mean + σ(uₜ + Σθⱼuₜ₋ⱼ), where uₜ = Σφᵢuₜ₋ᵢ + eₜ and eₜ ~ N(0, 1).
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pymc_abcfc.processes.process import Parameter, Process, State


def _entries(coefficients: Any) -> list[Any]:
    if coefficients.ndim == 0:
        return [coefficients]
    return [coefficients[i] for i in range(coefficients.type.shape[0])]


def _stationary_loadings(phi: list[Any], size: int) -> Any:
    """L such that `size` successive values of u are L times independent standard normals.

    The Durbin-Levinson recursion, run backwards, gives each shorter predictor and its variance.
    A variance is negative, and L is NaN, exactly where φ is not stationary.
    """
    predictors, variances = [phi], [1.0]
    while phi:
        *rest, last = phi
        phi = [(a + last * b) / (1 - last**2) for a, b in zip(rest, reversed(rest), strict=True)]
        predictors.insert(0, phi)
        variances.insert(0, variances[0] / (1 - last**2))
    rows: list[Any] = []
    for k, unit in enumerate(np.eye(size)):
        order = min(k, len(predictors) - 1)
        earlier = (a * row for a, row in zip(predictors[order], reversed(rows), strict=False))
        rows.append(sum(earlier, pt.sqrt(variances[order]) * unit))
    return pt.stack(rows)


class _Shocks(Process):
    """The state is the latest values of u. The observation is a function of it, with no density."""

    phi: list[Any]
    theta: list[Any]
    sigma: Parameter
    mean: Parameter

    @property
    def size(self) -> int:
        return max(len(self.phi), len(self.theta) + 1)

    @property
    def weights(self) -> Any:
        return pt.stack([np.float64(1), *self.theta, *np.zeros(self.size - len(self.theta) - 1)])

    def advance(self, u: Any, shock: Any = 0.0) -> Any:
        """The next u, along the first axis."""
        newest = sum((a * u[i] for i, a in enumerate(self.phi)), pt.zeros_like(u[0]) + shock)
        return pt.stack([newest, *(u[i] for i in range(self.size - 1))])

    def initial(self) -> State:
        return {"u": _stationary_loadings(self.phi, self.size) @ pm.Normal.dist(size=self.size)}

    def transition(self, state: State, previous: Any) -> State:
        return {"u": self.advance(state["u"], pm.Normal.dist())}

    def observation(self, state: State) -> Any:
        return self.mean + self.sigma * (self.weights @ state["u"])


class _Innovations(Process):
    """The state is the Kalman filter's mean and covariance of u, so the likelihood is exact."""

    def simulation_form(self) -> _Shocks:
        raise NotImplementedError

    def initial(self) -> State:
        form = self.simulation_form()
        loadings = _stationary_loadings(form.phi, form.size)
        return {"u_mean": pt.zeros(form.size), "u_covariance": loadings @ loadings.T}

    def transition(self, state: State, previous: Any) -> State:
        form, mean, covariance = self.simulation_form(), state["u_mean"], state["u_covariance"]
        link = covariance @ form.weights
        gain = link * (1 / (form.weights @ link))
        mean = mean + gain * ((previous - form.mean) / form.sigma - form.weights @ mean)
        covariance = form.advance(form.advance(covariance - pt.outer(gain, link)).T)
        return {"u_mean": form.advance(mean), "u_covariance": covariance[0, 0].inc(1.0)}

    def observation(self, state: State) -> Any:
        form = self.simulation_form()
        spread = pt.sqrt(form.weights @ state["u_covariance"] @ form.weights)
        centre = form.mean + form.sigma * (form.weights @ state["u_mean"])
        return pm.Normal.dist(centre, form.sigma * spread)


class ARMA(_Innovations):
    """yₜ − mean = Σφᵢ(yₜ₋ᵢ − mean) + eₜ + Σθⱼeₜ₋ⱼ, with eₜ ~ N(0, σ²).

    The likelihood is exact, also where the MA part is not invertible. Draws of `phi` that are not
    stationary count as failed simulations.

    Parameters
    ----------
    phi, theta
        The coefficients, lag 1 first: a vector, a list, or one number.
    sigma, mean
        The standard deviation of the shocks, and the mean of the series.
    """

    phi: Parameter
    theta: Parameter = ()
    sigma: Parameter = 1.0
    mean: Parameter = 0.0

    def simulation_form(self) -> _Shocks:
        return _Shocks(_entries(self.phi), _entries(self.theta), self.sigma, self.mean)


class MA(_Innovations):
    """yₜ = mean + eₜ + Σθⱼeₜ₋ⱼ, with eₜ ~ N(0, σ²): an `ARMA` with no autoregression."""

    theta: Parameter
    sigma: Parameter = 1.0
    mean: Parameter = 0.0

    def simulation_form(self) -> _Shocks:
        return _Shocks([], _entries(self.theta), self.sigma, self.mean)
