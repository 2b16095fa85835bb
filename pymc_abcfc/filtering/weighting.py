"""One step of a particle: where it moves, and the weight that the data give it."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from pymc_abcfc._kernels import algebra
from pymc_abcfc._kernels.lanes import Number, Value, where
from pymc_abcfc._kernels.lowering import Scope
from pymc_abcfc._kernels.maths import is_nan
from pymc_abcfc._kernels.tensors import from_entries
from pymc_abcfc.processes.equations import Equations, Graphs, fresh

# The share of a count kernel's mass that lies off the simulated value, to keep weights positive.
_LEAK = 1e-4


def kernel_settings(values: np.ndarray, particles: int) -> np.ndarray:
    """For each series, its median, its spread and a bandwidth after Silverman's rule."""
    settings = []
    for column in values.T:
        seen = column[~np.isnan(column)]
        low, median, high = np.quantile(seen, [0.25, 0.5, 0.75]) if seen.size else (-1, 0, 1)
        spread = (high - low) / 1.349 or seen.std() or 1.0
        settings.append((median, spread, 0.7 * spread * particles**-0.2))
    return np.array(settings)


def _log_kernel(value: Variable, drawn: Variable, settings: Variable) -> Variable:
    """A Student-t kernel that widens in the tails, where draws are sparse. Counts must match."""
    if value.dtype == "int64":
        off = math.log(_LEAK / 2) - abs(value - drawn) * math.log(2)
        return pt.switch(pt.eq(value, drawn), math.log1p(-_LEAK), off)
    median, spread, bandwidth = settings[0], settings[1], settings[2]
    width = bandwidth * pt.sqrt(1 + ((value - median) / spread) ** 2 / 4)
    return pt.log(2 / math.pi / width) - 2 * pt.log1p(((value - drawn) / width) ** 2)


@dataclass(frozen=True)
class Weighting:
    """Each series' log weight: its density, or else a kernel about a value that is `drawn`."""

    equations: Equations
    terms: Graphs
    drawn: Graphs
    settings: Graphs

    def step(
        self, scope: Scope, observed: list[Value], *, first: bool, gaps: bool, fixed: Scope
    ) -> tuple[list[Number], Number]:
        """The new particle's entries (state, then values) and its log weight.

        `scope` knows the old particle, and `fixed` only the parameters and covariates.
        """
        equations, weight = self.equations, 0.0
        data = dict(zip(equations.values, observed, strict=True))
        moved = equations.initial if first else equations.transition
        if not first and not gaps and (proposal := equations.proposal):
            scope = scope.child(
                {x: from_entries([data[k]]) for k, x in equations.next_values.items()}
            )
            moved, (weight,) = proposal.state, scope.entries([proposal.log_ratio])
        now = fixed.child({x: scope[moved[name]] for name, x in equations.state.items()})

        for name in equations.series_order:
            value, graph = data[name], equations.observation[name]
            if gaps or self.drawn:
                (draw,) = now.entries([graph])
                value = where(is_nan(value), draw, value) if gaps else value
                now.known[graph] = from_entries([value])  # Later series build on this value.
                if self.drawn:
                    now.known[self.drawn[name]] = from_entries([draw])
            now.known[equations.values[name]] = from_entries([value])
        for name, term in zip(self.terms, now.entries(self.terms.values()), strict=True):
            weight = algebra.add(weight, where(is_nan(data[name]), 0, term) if gaps else term)
        return now.entries([*equations.state.values(), *equations.values.values()]), weight


@cache
def weighting(equations: Equations) -> Weighting:
    if equations.log_densities is not None:
        return Weighting(equations, equations.log_densities, {}, {})
    drawn = fresh(equations.values)
    settings = {name: pt.tensor(dtype="float64", shape=(3,)) for name in equations.values}
    terms = {k: _log_kernel(x, drawn[k], settings[k]) for k, x in equations.values.items()}
    return Weighting(equations, terms, drawn, settings)
