"""The log-likelihood of a process with a determined state, and its score, in one pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors

from pymc_abcfc._kernels.derivatives import jacobian_rows
from pymc_abcfc._kernels.layout import Layout
from pymc_abcfc._kernels.scan import Carry, Scan
from pymc_abcfc.processes.equations import Equations, fresh, pair, substitute
from pymc_abcfc.summaries.statistic import FoldGraph


def _moving(equations: Equations, free: tuple[str, ...]) -> list[str]:
    """The states that depend on the `free` parameters. Others, such as lags, have no derivative."""
    sources = {
        name: set(ancestors([equations.initial[name], equations.transition[name]]))
        for name in equations.state
    }
    reached = {equations.parameters[name] for name in free}
    for _ in sources:
        reached |= {x for name, x in equations.state.items() if sources[name] & reached}
    return [name for name, x in equations.state.items() if x in reached]


@cache
def _derivatives(equations: Equations, free: tuple[str, ...]) -> dict[str, Variable]:
    """The step's log density, and the Jacobians of it and of the state in (`free`, state)."""
    assert equations.log_densities is not None
    parameters = [equations.parameters[name] for name in free]
    moving = _moving(equations, free)
    inputs = [*parameters, *(equations.state[name] for name in moving)]
    term = pt.add(*equations.log_densities.values(), 0.0)

    def jacobian(outputs: Sequence[Variable], inputs: Sequence[Variable]) -> Variable:
        rows = [row for output in outputs for row in jacobian_rows(output, inputs)]
        return pt.stack(rows) if rows else pt.zeros((0, Layout(inputs).size))

    return {
        "term": term,
        "of term": jacobian([term], inputs)[0],
        "of initial": jacobian([equations.initial[name] for name in moving], parameters),
        "of transition": jacobian([equations.transition[name] for name in moving], inputs),
    }


@dataclass(frozen=True)
class LikelihoodFold:
    """Sums the score in the `free` parameters, by carrying the state's derivatives forward.

    The constants are all the parameters. With `full`, the result also has the log-likelihood
    before the score, and the upper triangle of the scores' outer product after it.
    """

    equations: Equations
    free: tuple[str, ...]
    full: bool = False

    def graph(self, values: Sequence[Variable], seen: Variable) -> FoldGraph:
        equations = self.equations
        parameters, state = fresh(equations.parameters), fresh(equations.state)
        own = pair(equations.parameters, parameters) | pair(equations.state, state)
        read = {
            x: y.astype(x.dtype) for x, y in zip(equations.values.values(), values, strict=True)
        }
        initial, transition, found = (
            substitute(substitute(graphs, own), read)
            for graphs in (
                equations.initial,
                equations.transition,
                _derivatives(equations, self.free),
            )
        )

        size = Layout(parameters[name] for name in self.free).size
        moving = Layout(state[name] for name in _moving(equations, self.free))
        tangents = pt.tensor(dtype="float64", shape=(moving.size, size))
        chain = pt.concatenate([np.eye(size), tangents])
        terms, length = found["of term"] @ chain, size
        if self.full:
            rows, columns = np.triu_indices(size)
            terms = pt.concatenate([found["term"][None], terms, terms[rows] * terms[columns]])
            length += 1 + len(rows)
        sums = pt.tensor(dtype="float64", shape=(length,))
        carries = [
            *(Carry(x, initial[name], transition[name]) for name, x in state.items()),
            Carry(tangents, found["of initial"], found["of transition"] @ chain),
            Carry(sums, pt.zeros(length), sums + terms),
        ]
        return FoldGraph(list(parameters.values()), carries, sums)


@cache
def likelihood_scan(equations: Equations, free: tuple[str, ...]) -> Scan:
    """The full fold, for a path and parameters in each lane."""
    values = pt.tensor(dtype="float64", shape=(len(equations.values),))
    columns = [values[k] for k in range(len(equations.values))]
    graph = LikelihoodFold(equations, free, full=True).graph(columns, pt.dscalar())
    return Scan(
        parameters=graph.constants, paths=[values], carries=graph.carries, results=[graph.result]
    )
