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


def kernel_bandwidths(values: np.ndarray, particles: int) -> np.ndarray:
    """Silverman's rule for each series, narrowed since the scale moves with the state."""
    spreads = []
    for column in values.T:
        seen = column[~np.isnan(column)]
        low, high = np.quantile(seen, [0.25, 0.75]) if seen.size else (0, 0)
        spreads.append((high - low) / 1.349 or (seen.size and seen.std()) or 1.0)
    return 0.7 * np.array(spreads) * particles**-0.2


def _log_kernel(gap: Variable, bandwidth: Variable, is_count: bool) -> Variable:
    """A logistic kernel, whose tails keep an outlier's weight finite. Counts must match."""
    if is_count:
        off = math.log(_LEAK / 2) - abs(gap) * math.log(2)
        return pt.switch(pt.eq(gap, 0), math.log1p(-_LEAK), off)
    scale = bandwidth * math.sqrt(3) / math.pi
    size = abs(gap) * (1 / scale)
    return -size - 2 * pt.log1p(pt.exp(-size)) - pt.log(scale)


@dataclass(frozen=True)
class Weighting:
    """Each series' log weight: its density, or else a kernel about a value that is `drawn`."""

    equations: Equations
    terms: Graphs
    drawn: Graphs
    bandwidths: Graphs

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
            scope = scope.child({x: from_entries([data[k]]) for k, x in equations.next_values.items()})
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
    drawn, bandwidths = fresh(equations.values), {name: pt.dscalar() for name in equations.values}
    terms = {
        name: _log_kernel(value - drawn[name], bandwidths[name], is_count)
        for (name, value), is_count in zip(equations.values.items(), equations.counts, strict=True)
    }
    return Weighting(equations, terms, drawn, bandwidths)
