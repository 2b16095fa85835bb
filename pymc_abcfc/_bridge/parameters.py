"""A model's free variables as one unconstrained vector, with the prior's density over it."""

from collections.abc import Mapping, Sequence

import numpy as np
import pymc as pm
from pymc.logprob.transforms import CircularTransform
from pytensor.tensor import TensorVariable

from pymc_abcfc._bridge.batching import BatchedGraph
from pymc_abcfc._bridge.model_graphs import model_graphs
from pymc_abcfc._bridge.prior_draws import PriorDraws

_PILOT_DRAWS = 200
_MOST_PILOT_DRAWS = 2_000_000
_EDGE = 800.0  # exp(-800) is 0, so a transform maps this to the very edge of the support.


class ParameterSpace:
    """Maps between a model's free variables and *positions*, rows of real numbers.

    A position holds the variables under the model's own transforms. A discrete value k is spread
    evenly over (k − ½, k + ½), so that one continuous proposal serves every prior.
    """

    def __init__(self, model: pm.Model, simulators: Sequence[TensorVariable]) -> None:
        free = model.free_RVs
        if not free:
            raise ValueError("The model has no free variables. Give a parameter a prior.")
        self.names = [rv.name for rv in free]
        self.value_names = [model.rvs_to_values[rv].name for rv in free]
        self._draws = PriorDraws(model)
        pilot = self._draws(_PILOT_DRAWS, np.random.default_rng(0))
        self.has_density = not any(_lacks_density(model, rv, pilot[rv.name]) for rv in free)

        transforms = [model.rvs_to_transforms[rv] for rv in free]
        forward = [
            rv if t is None else t.forward(rv, *rv.owner.inputs)
            for rv, t in zip(free, transforms, strict=True)
        ]
        self._forward = BatchedGraph(free, forward, [pilot[name][0] for name in self.names])
        examples = self._forward(*(pilot[name][:1] for name in self.names))
        self._shapes = [example.shape[1:] for example in examples]
        self._dtypes = [np.dtype(model.rvs_to_values[rv].dtype) for rv in free]
        sizes = [example.size for example in examples]
        self._ends = np.cumsum(sizes)
        self.size = int(self._ends[-1])
        self.discrete = np.repeat([dtype.kind != "f" for dtype in self._dtypes], sizes)
        self._angles = np.repeat([isinstance(t, CircularTransform) for t in transforms], sizes)

        self.example = self._find_example()
        self._build_graphs(model, simulators)
        self._check_round_trip(pilot)

    def _build_graphs(self, model: pm.Model, simulators: Sequence[TensorVariable]) -> None:
        inputs = [model.rvs_to_values[rv] for rv in model.free_RVs]
        example = [value[0] for value in self.split(self.example)]

        graphs = model_graphs(model, simulators, self.has_density)
        self._log_priors = [BatchedGraph(inputs, [logp], example) for logp in graphs.log_priors]
        self._log_factor = BatchedGraph(inputs, [graphs.log_factor], example)
        self._parameters = [BatchedGraph(inputs, ps, example) for ps in graphs.parameters]
        self._values = BatchedGraph(inputs, list(graphs.values.values()), example)
        self._reported = list(graphs.values)
        self.has_factors = bool(model.potentials) or len(model.observed_RVs) > len(simulators)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Prior positions: fewer than `count` if a transform restricts the prior, as order does."""
        position = self.position_of(self._draws(count, rng), rng)
        finite = np.isfinite(position)
        return position if finite.all() else position[finite.all(axis=1)]

    def position_of(self, values: Mapping[str, np.ndarray], rng: np.random.Generator) -> np.ndarray:
        parts = self._forward(*(values[name] for name in self.names))
        position = np.concatenate([x.reshape(len(x), -1) for x in parts], axis=1, dtype=float)
        position[:, self.discrete] += rng.uniform(-0.5, 0.5, (len(position), self.discrete.sum()))
        if not self.has_density:
            return np.nan_to_num(position, nan=np.nan, posinf=_EDGE, neginf=-_EDGE)
        return position

    def rounded(self, position: np.ndarray) -> np.ndarray:
        if not self.discrete.any():
            return position
        return np.where(self.discrete, np.rint(position.clip(-(2**53), 2**53)), position)

    def split(self, position: np.ndarray) -> list[np.ndarray]:
        """The values of the model's value variables."""
        parts = np.split(self.rounded(position), self._ends[:-1], axis=1)
        return [
            part.reshape(len(part), *shape).astype(dtype)
            for part, shape, dtype in zip(parts, self._shapes, self._dtypes, strict=True)
        ]

    def log_prior(self, position: np.ndarray) -> np.ndarray:
        """The log density of each position, Jacobian included, up to a constant."""
        total = np.where((np.abs(position[:, self._angles]) > np.pi).any(axis=1), -np.inf, 0.0)
        for graph in self._log_priors:
            inside = np.isfinite(total)
            if inside.all():
                total += graph.first(*self.split(position))
            elif inside.any():
                total[inside] += graph.first(*self.split(position[inside]))
        return np.where(np.isfinite(total), total, -np.inf)

    def log_factor(self, position: np.ndarray) -> np.ndarray:
        """The sum of the potentials and the ordinary log-likelihoods."""
        factor = self._log_factor.first(*self.split(position))
        return np.where(np.isnan(factor), -np.inf, factor)

    def parameters(self, position: np.ndarray) -> list[list[np.ndarray]]:
        """Each simulator's parameters."""
        values = self.split(position)
        return [graph(*values) for graph in self._parameters]

    def values(self, position: np.ndarray) -> dict[str, np.ndarray]:
        """The free variables and the deterministics, by name."""
        return dict(zip(self._reported, self._values(*self.split(position)), strict=True))

    def _find_example(self) -> np.ndarray:
        rng, count = np.random.default_rng(0), 20
        while count <= _MOST_PILOT_DRAWS:
            if len(position := self.draw(count, rng)):
                return position[:1]
            count *= 10
        raise ValueError(
            f"No prior draw of {self.names} obeys the variables' transforms. Give priors that put "
            "more of their mass where the transforms allow, such as increasing means if ordered."
        )

    def _check_round_trip(self, pilot: Mapping[str, np.ndarray]) -> None:
        position = self.position_of(pilot, np.random.default_rng(0))
        valid = np.isfinite(position).all(axis=1)
        if not valid.any():
            return
        restored = self.values(position[valid])
        for name in self.names:
            if np.isclose(restored[name], pilot[name][valid], rtol=1e-3).mean() < 0.5:
                raise ValueError(
                    f"The transform of `{name}` confines it to values that its distribution does "
                    "not draw. Use a distribution that has the constraint, such as `pm.Dirichlet`."
                )


def _lacks_density(model: pm.Model, rv: TensorVariable, draws: np.ndarray) -> bool:
    """Whether `rv` can only be drawn, or is continuous with point masses, as if censored."""
    if hasattr(rv.owner.op, "sum_stat"):
        return True
    if "float" in rv.dtype:
        columns = np.sort(draws.reshape(len(draws), -1), axis=0)
        if (columns[1:] == columns[:-1]).any() or type(rv.owner.op).__name__ == "CensoredRV":
            return True
    if not type(rv.owner.op).__module__.startswith(("pymc.", "pytensor.")):
        try:
            model.logp([rv])
        except NotImplementedError:
            return True
    return False
