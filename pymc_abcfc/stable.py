"""The α-stable law, which is easy to draw from and has no density in closed form."""

from functools import cache
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.tensor.random.op import RandomVariable

from pymc_abcfc._kernels.scan import Scan

# Closer to α = 1 than this, the draw follows the formula for α = 1 itself.
_NEAR_ONE = 1e-9


def _chambers_mallows_stuck(alpha: Any, beta: Any, mu: Any, sigma: Any) -> Variable:
    """One formula for every α, of which α = 1 is the limit once the drift is taken out."""
    angle, weight = pm.Uniform.dist(-np.pi / 2, np.pi / 2), pm.Exponential.dist(1.0)
    at_one = abs(alpha - 1) < _NEAR_ONE
    gap = pt.switch(at_one, _NEAR_ONE, 1 - alpha)
    drift = beta / pt.tan(np.pi / 2 * gap)  # β tan(πα/2), with no loss of digits near α = 1
    cos, sin, cos_gap, sin_gap = (f(x) for x in (angle, gap * angle) for f in (pt.cos, pt.sin))
    base = (cos_gap + drift * sin_gap) / (weight * cos)
    scaled = (sin * cos_gap - cos * sin_gap + drift * (cos * cos_gap + sin * sin_gap)) / cos
    draw = scaled * pt.exp(gap / (1 - gap) * pt.log(base))
    shift = pt.switch(at_one, 2 / np.pi * beta * pt.log(sigma) - drift, 0)
    valid = (alpha > 0) & (alpha <= 2) & (abs(beta) <= 1) & (sigma > 0)
    return pt.switch(valid, mu, np.nan) + sigma * (draw + shift)


@cache
def _recipe() -> list[Variable]:
    arguments = pt.dscalars(4)
    return [*arguments, _chambers_mallows_stuck(*arguments)]


@cache
def _scan() -> Scan:
    *arguments, draw = _recipe()
    return Scan(parameters=arguments, outputs=[draw])


class StableRV(RandomVariable):
    name = "stable"
    signature = "(),(),(),()->()"
    dtype = "floatX"
    _print_name = ("Stable", "\\operatorname{Stable}")
    recipe = staticmethod(_recipe)

    @classmethod
    def rng_fn(cls, rng: np.random.Generator, *arguments: Any) -> np.ndarray:
        *parameters, size = arguments
        shape = np.broadcast(*parameters).shape if size is None else tuple(size)
        count = int(np.prod(shape))
        if all(np.size(x) == 1 for x in parameters):  # Work on the parameters is then done once.
            lanes, values = min(count, 64), [np.ravel(x) for x in parameters]
        else:
            lanes, values = count, [np.broadcast_to(x, shape).ravel() for x in parameters]
        run = _scan()(lanes, -(-count // max(lanes, 1)), parameters=values, rng=rng)
        draws = run.outputs[0].ravel()[:count].reshape(shape)
        if np.isnan(draws).any():
            raise ValueError("Stable needs 0 < alpha <= 2, -1 <= beta <= 1 and sigma > 0.")
        return draws


class Stable(pm.Continuous):
    """The α-stable law, in SciPy's default (S1) form.

    For α ≠ 1 its characteristic function is exp(iμt − abs(σt)^α (1 − iβ sign(t) tan(πα/2))). At
    α = 2 it is normal with variance 2σ². It can be drawn from, also inside a process, but has no
    `logp`.

    Parameters
    ----------
    alpha
        The tail index, in (0, 2].
    beta
        The skew, in [−1, 1].
    mu, sigma
        The location and the scale.
    """

    rv_op = StableRV()

    @classmethod
    def dist(
        cls, alpha: Any, beta: Any = 0.0, mu: Any = 0.0, sigma: Any = 1.0, **kwargs: Any
    ) -> Any:
        arguments = [pt.as_tensor(x).astype("float64") for x in (alpha, beta, mu, sigma)]
        return super().dist(arguments, **kwargs)

    @staticmethod
    def support_point(rv: Any, size: Any, alpha: Any, beta: Any, mu: Any, sigma: Any) -> Any:
        return pt.full_like(rv, mu)
