"""Forward draws of a model's free variables, many at once."""

from collections.abc import Sequence

import numpy as np
import pymc as pm
from pymc.distributions.custom import CustomDistRV
from pymc.distributions.shape_utils import change_dist_size
from pymc.distributions.transforms import Ordered
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor import TensorVariable, lscalar
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomGeneratorType

from pymc_abcfc._bridge.batching import BatchedGraph
from pymc_abcfc._bridge.graphs import Graph
from pymc_abcfc._bridge.simulators import is_pymc_simulator, observed_values


class PriorDraws:
    """Draws the variables in turn, each given its parents. Potentials play no part."""

    def __init__(self, model: pm.Model) -> None:
        known = {rv: observed_values(model, rv) for rv in model.observed_RVs}
        self.data = {rv.name: value for rv, value in known.items()}
        self.variables = []
        rng = np.random.default_rng(0)
        for node in toposort(model.free_RVs):
            for rv in set(node.outputs).intersection(model.free_RVs):
                variable = _Variable(rv, known, model.rvs_to_transforms[rv], rng)
                known[rv] = variable.example
                self.variables.append(variable)

    def __call__(self, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        values = {name: np.broadcast_to(x, (count, *x.shape)) for name, x in self.data.items()}
        for variable in self.variables:
            values[variable.name] = variable.draw([values[p] for p in variable.parents], count, rng)
        return values


class _Variable:
    def __init__(
        self,
        rv: TensorVariable,
        known: dict[TensorVariable, np.ndarray],
        transform: object,
        rng: np.random.Generator,
    ) -> None:
        self.name = rv.name
        self.dtype = rv.dtype
        op = rv.owner.op
        parents = [x for x in ancestors([rv], blockers=known) if x in known]
        self.parents = [parent.name for parent in parents]
        examples = [known[parent] for parent in parents]
        self.one = _Seeded(parents, rv)
        try:
            self.example = self.one(examples, rng)
        except NotImplementedError as error:
            raise ValueError(
                f"The prior of `{rv.name}` can't be drawn from ({error}). ABC starts from prior "
                "draws, so give it a proper prior, such as a wide `pm.Normal` or `pm.Uniform`."
            ) from error

        self.op = self.parameters = self.many = None
        foreign = isinstance(op, CustomDistRV) or is_pymc_simulator(op) or hasattr(op, "sum_stat")
        if isinstance(op, RandomVariable) and not foreign and self.one.generators == 1:
            self.op = op
            self.parameters = BatchedGraph(parents, op.dist_params(rv.owner), examples)
        elif not parents and not foreign:
            count = lscalar()
            self.many = _Seeded([count], change_dist_size(rv, (count,), expand=True))
        self.order = _exchangeable_order(rv, transform)

    def draw(self, parents: list[np.ndarray], count: int, rng: np.random.Generator) -> np.ndarray:
        if self.op is not None and self.parameters is not None:
            size = (count, *self.example.shape[: self.example.ndim - self.op.ndim_supp])
            values = self.op.rng_fn(rng, *self.parameters(*parents, rows=count), size)
        elif self.many is not None:
            values = self.many([np.asarray(count)], rng)
        else:
            values = [self.one([parent[row] for parent in parents], rng) for row in range(count)]
        values = np.asarray(values, dtype=self.dtype)
        return np.sort(values)[..., :: self.order] if self.order else values


class _Seeded:
    """A graph with random variables in it, which draw from the generator of each call."""

    def __init__(self, inputs: Sequence[TensorVariable], output: TensorVariable) -> None:
        generators = [
            x
            for x in ancestors([output], blockers=inputs)
            if x.owner is None and isinstance(x.type, RandomGeneratorType)
        ]
        self.generators = len(generators)
        self.graph = Graph([*inputs, *generators], [output])

    def __call__(self, inputs: Sequence[np.ndarray], rng: np.random.Generator) -> np.ndarray:
        return np.asarray(self.graph.first(*inputs, *rng.spawn(self.generators)))


def _exchangeable_order(rv: TensorVariable, transform: object) -> int:
    """1 or -1 if sorting the draws that way gives the ordered prior exactly, and otherwise 0."""
    op = rv.owner.op
    if not isinstance(op, RandomVariable) or op.ndim_supp or rv.ndim == 0:
        return 0
    if not all(parameter.broadcastable[-1] for parameter in op.dist_params(rv.owner)):
        return 0
    for part in getattr(transform, "transform_list", [transform]):
        if isinstance(part, Ordered):
            return 1 if part.ascending else -1
    return 0
