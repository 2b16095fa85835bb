"""The joint density of a process's data and shocks, with its gradient, as one PyTensor Op."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import Op

from pymc_abcfc._bridge.densities import default_transform
from pymc_abcfc._kernels.derivatives import gradient
from pymc_abcfc._kernels.lowering import random_variables, shape_of
from pymc_abcfc._kernels.scan import Carry, Scan
from pymc_abcfc.processes.equations import Equations, Graphs, fresh, pair, substitute

_LOCATION_SCALE = ("NormalRV", "LogNormalRV", "StudentTRV", "LaplaceRV", "CauchyRV")


@dataclass(frozen=True)
class NonCentred:
    """A state as a function of standard normal `shocks`.

    `log_ratio` corrects their density for the draws that are not normal.
    """

    state: Graphs
    shocks: list[Variable]
    log_ratio: Variable


def non_centre(state: Graphs, process: str) -> NonCentred:
    shocks: list[Variable] = []
    graphs = {**state, "": pt.zeros(())}
    # Children first, since a mixture's density takes its components with it.
    while draws := random_variables(graphs.values()):
        draw, op = draws[-1], draws[-1].owner.op
        shocks.append(z := pt.tensor(dtype="float64", shape=shape_of(draw)))
        kind, transform = type(op).__name__, default_transform(draw)
        value, log_jacobian = z, pt.zeros(())
        if kind in _LOCATION_SCALE:
            *_, mu, sigma = op.dist_params(draw.owner)
            value, log_jacobian = mu + sigma * z, (pt.log(sigma) + pt.zeros_like(z)).sum()
        if transform is not None:
            log_jacobian += transform.log_jac_det(value, *draw.owner.inputs).sum()
            value = transform.backward(value, *draw.owner.inputs)
        if kind not in ("NormalRV", "LogNormalRV"):
            density = _log_density(draw, value, graphs, process)
            graphs[""] += density.sum() + log_jacobian - pm.logp(pm.Normal.dist(), z).sum()
        graphs = substitute(graphs, {draw: value})
    log_ratio = graphs.pop("")
    return NonCentred(graphs, shocks, log_ratio)


def _log_density(draw: Variable, value: Variable, graphs: Graphs, process: str) -> Variable:
    cause = "is discrete"
    if "float" in draw.dtype:
        try:
            return pm.logp(draw, value, warn_rvs=False)
        except NotImplementedError:
            cause = "has no density"
    entry = next((k for k, x in graphs.items() if k and draw in random_variables([x])), "")
    raise ValueError(
        f"NUTS can't run on {process}: the {draw.owner.op.name} draw in its state `{entry}` "
        f"{cause}. Fit it with `sample_smc_abc`, and use `refine` for the exact posterior."
    )


@dataclass(frozen=True)
class _Passes:
    shocks: list[Variable]
    forward: Scan
    backward: Scan


@cache
def passes(equations: Equations) -> _Passes:
    """A forward scan for the states and the density, and a backward one for the gradient."""
    assert equations.log_densities is not None
    later, counted = fresh(equations.covariates), {k: pt.dscalar() for k in equations.values}
    moved = substitute(equations.transition, pair(equations.covariates, later))
    step = non_centre(moved, equations.name)
    term = step.log_ratio + sum(
        pt.switch(counted[name], density, 0) for name, density in equations.log_densities.items()
    )
    parameters, state = list(equations.parameters.values()), list(equations.state.values())
    varying = [*step.shocks, *equations.values.values()]
    sequences = [*varying, *counted.values(), *equations.covariates.values(), *later.values()]

    first, total = list(fresh(equations.state).values()), pt.dscalar()
    forward = Scan(
        parameters=[*parameters, *first],
        sequences=sequences,
        carries=[
            Carry(total, pt.zeros(()), total + term),
            *map(Carry, state, first, step.state.values()),
        ],
        outputs=state,
        results=[total],
    )

    sums, adjoints = (
        [pt.tensor(dtype="float64", shape=x.type.shape) for x in xs] for xs in (parameters, state)
    )
    cost = term + sum((a * x).sum() for a, x in zip(adjoints, step.state.values(), strict=True))
    slopes = iter(gradient(cost, [*parameters, *state, *varying]))
    updates = [*(x + next(slopes) for x in sums), *(next(slopes) for _ in adjoints)]
    carried = [*sums, *adjoints]
    backward = Scan(
        parameters=parameters,
        sequences=[*sequences, *state],
        carries=list(map(Carry, carried, (pt.zeros(x.type.shape) for x in carried), updates)),
        outputs=list(slopes),
        results=carried,
    )
    return _Passes(step.shocks, forward, backward)


class ExactLikelihood(Op):
    """From the parameters, the first state, the shocks and the series, to the log density.

    Its other outputs are the gradient in each input, and then the path of each state. `fixed`
    holds, over time, whether each series' density counts, and the covariates now and next.
    """

    def __init__(self, equations: Equations, fixed: Sequence[np.ndarray]) -> None:
        self._passes, self._fixed = passes(equations), fixed
        self._parameters = len(equations.parameters)
        self._shapes = [x.type.shape for x in equations.state.values()]

    def make_node(self, *inputs: Variable) -> Apply:
        tensors = [pt.as_tensor(x).astype("float64") for x in inputs]
        paths = [pt.tensor(dtype="float64", shape=(len(self._fixed[0]), *x)) for x in self._shapes]
        return Apply(self, tensors, [pt.dscalar(), *(x.type() for x in tensors), *paths])

    def perform(self, node: Apply, inputs: list[np.ndarray], storage: list[list[Any]]) -> None:
        steps, split = len(self._fixed[0]), self._parameters + len(self._shapes)
        sequences = [*inputs[split:], *self._fixed]
        forward = self._passes.forward(1, steps, parameters=inputs[:split], sequences=sequences)
        paths = [x[0] for x in forward.outputs]
        backward = self._passes.backward(
            1,
            steps,
            parameters=inputs[: self._parameters],
            sequences=[x[::-1] for x in (*sequences, *paths)],
        )
        total = forward.results[0][0]
        slopes = [*(x[0] for x in backward.results), *(x[0, ::-1] for x in backward.outputs)]
        results = [-math.inf if math.isnan(total) else total, *slopes, *paths]
        for cell, result in zip(storage, results, strict=True):
            cell[0] = np.array(result, order="C")

    def L_op(self, inputs: list[Variable], outputs: list[Variable], weights: list[Variable]) -> Any:
        if not all(isinstance(weight.type, DisconnectedType) for weight in weights[1:]):
            return [grad_not_implemented(self, i, x) for i, x in enumerate(inputs)]
        return [weights[0] * slope for slope in outputs[1 : 1 + len(inputs)]]

    pullback = L_op
