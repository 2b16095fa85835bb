"""Continuous-time states, advanced between observations in small steps."""

from collections.abc import Callable
from typing import Any

import pymc as pm
import pytensor.tensor as pt

from pymc_abcfc._kernels.lowering import shape_of

# The sub-steps are unrolled, so compilation grows with their number.
MOST_SUBSTEPS = 200


def euler(
    x: Any,
    drift: Callable[[Any], Any],
    diffusion: Callable[[Any], Any],
    *,
    dt: Any = 1.0,
    substeps: int = 10,
) -> Any:
    """Advance dx = drift(x) dt + diffusion(x) dW over a time `dt`, inside a `transition`.

    Each of the `substeps` Euler-Maruyama steps has its own shocks. For a vector `x`, `diffusion`
    gives either one scale for each entry, or a matrix with one column for each Brownian motion.
    """
    if not 1 <= substeps <= MOST_SUBSTEPS:
        raise ValueError(f"`substeps` is {substeps}. Give between 1 and {MOST_SUBSTEPS}.")
    step, shape = pt.as_tensor(dt).astype("float64") / substeps, shape_of(x)
    for _ in range(substeps):
        scale = pt.as_tensor(diffusion(x))
        if scale.ndim == 2:
            shock = scale @ pm.Normal.dist(size=scale.shape[1:])
        else:
            shock = scale * pm.Normal.dist(size=shape)
        x = x + pt.as_tensor(drift(x)) * step + shock * pt.sqrt(step)
    return x
