"""The filter for a state that the data determine. The parameter draws are the lanes."""

from functools import cache

import pytensor.tensor as pt

from pymc_abcfc._kernels.scan import Carry, Scan
from pymc_abcfc.processes.equations import Equations, fresh, pair, substitute


@cache
def exact_kernel(equations: Equations, *, report: bool) -> Scan:
    """A scan that starts from a given state, and ends with the log-likelihood and the last state.

    Its parameters are the process's, then the first state. Its sequences are the values, the
    covariates, and the covariates one step later. With `report`, it records each step's term
    and state.
    """
    assert equations.log_densities is not None
    term = pt.add(*equations.log_densities.values(), 0.0)
    term = pt.switch(pt.isnan(term), -float("inf"), term)
    first, later, last = fresh(equations.state), fresh(equations.covariates), fresh(equations.state)
    moved = substitute(equations.transition, pair(equations.covariates, later))
    total = pt.dscalar()
    return Scan(
        parameters=[*equations.parameters.values(), *first.values()],
        sequences=[*equations.values.values(), *equations.covariates.values(), *later.values()],
        carries=[
            Carry(total, pt.zeros(()), total + term),
            *(Carry(x, first[name], moved[name]) for name, x in equations.state.items()),
            *(Carry(last[name], first[name], x) for name, x in equations.state.items()),
        ],
        outputs=[term, *equations.state.values()] if report else [],
        results=[total, *last.values()],
    )


@cache
def entering_state(equations: Equations, *, begins: bool) -> Scan:
    """A run's first state, from the parameters, the covariates and the last particle."""
    before = [] if begins else [*equations.state.values(), *equations.values.values()]
    return Scan(
        parameters=[*equations.parameters.values(), *equations.covariates.values(), *before],
        results=list((equations.initial if begins else equations.transition).values()),
    )
