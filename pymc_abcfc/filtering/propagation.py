"""Step filtered particles into the future."""

from collections.abc import Mapping
from functools import cache

import numpy as np

from pymc_abcfc._kernels.scan import Carry, Scan
from pymc_abcfc.filtering.many_draws import Particles
from pymc_abcfc.processes.equations import Equations, fresh, pair, substitute


@cache
def _forward_scan(equations: Equations) -> Scan:
    values = substitute(equations.observation, pair(equations.state, equations.transition))
    carried = [*equations.state.values(), *equations.values.values()]
    first = [*fresh(equations.state).values(), *fresh(equations.values).values()]
    following = [*equations.transition.values(), *values.values()]
    return Scan(
        parameters=[*equations.parameters.values(), *first],
        paths=list(equations.covariates.values()),
        carries=list(map(Carry, carried, first, following)),
        outputs=following,
    )


def propagate(
    equations: Equations,
    parameters: Mapping[str, np.ndarray],
    start: Particles,
    covariates: Mapping[str, np.ndarray],
    *,
    steps: int,
    rng: np.random.Generator,
) -> Particles:
    """The next `steps` states and values, (lanes, steps, ...), after each particle in `start`.

    `start` is (lanes, ...). `parameters` broadcast to that, and the `covariates` of the steps to
    come broadcast to (lanes, steps, ...). It runs on the calling thread, without the GIL.
    """
    outputs = _forward_scan(equations)(
        len(start.values),
        steps,
        parameters=[
            *(parameters[name] for name in equations.parameters),
            *(start.state[name] for name in equations.state),
            *start.values.T,
        ],
        paths=[covariates[name] for name in equations.covariates],
        rng=rng,
    ).outputs
    state = dict(zip(equations.state, outputs, strict=False))
    return Particles(state, np.stack(outputs[len(state) :], axis=-1))
