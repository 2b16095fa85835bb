"""How the simulated summaries of one observed variable are compared with those of its data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from pymc_abcfc._bridge.graphs import evaluate, has_random_inputs
from pymc_abcfc._bridge.simulators import is_pymc_simulator, observed_values, read_pymc_simulator
from pymc_abcfc.distributions.base import Distance, SummarySimulator, is_log_kernel
from pymc_abcfc.distributions.black_box import BlackBox
from pymc_abcfc.distributions.data_summaries import bind_data_summaries
from pymc_abcfc.distributions.user_functions import UserFunction
from pymc_abcfc.inference.wasserstein import wasserstein


@dataclass(frozen=True)
class Comparison:
    """One observed simulator. Its kernel is set by `epsilon` if `fixed`, else by a tolerance."""

    name: str
    simulator: SummarySimulator
    distance: Distance
    epsilon: np.ndarray | None
    fixed: bool
    chosen: np.ndarray | None = None
    """The positions of the summaries that are compared, if not all are."""

    @property
    def observed(self) -> np.ndarray:
        return self.select(self.simulator.observed)

    @property
    def has_own_distance(self) -> bool:
        return callable(self.distance) or self.distance == "wasserstein"

    def select(self, summaries: np.ndarray) -> np.ndarray:
        return summaries if self.chosen is None else summaries[..., self.chosen]

    def restrict(self, chosen: Sequence[int]) -> "Comparison":
        if self.has_own_distance:
            raise ValueError(
                f"The distance of `{self.name}` reads all of its summaries, so `summaries` can't "
                "choose among them. Change its `sum_stat` instead."
            )
        return replace(self, chosen=np.array(chosen, dtype=int))

    def widths(self) -> np.ndarray:
        """`epsilon` for each summary, or zeros if the kernel is not fixed."""
        epsilon = self.epsilon if self.fixed else 0.0
        return self.select(np.broadcast_to(np.asarray(epsilon), self.simulator.shape).ravel())

    def log_kernel(self, summaries: np.ndarray) -> np.ndarray:
        """The log of the kernel that `epsilon` fixes, for each row of summaries."""
        if is_log_kernel(self.distance):
            return self._call_distance(summaries, self.epsilon)
        if self.has_own_distance:
            return -0.5 * (self.own_distance(summaries) / self.epsilon) ** 2
        scaled = (summaries - self.observed) / self.widths()
        if self.distance == "laplace":
            return -np.abs(scaled).sum(axis=1)
        return -0.5 * np.einsum("nd,nd->n", scaled, scaled)

    def own_distance(self, summaries: np.ndarray) -> np.ndarray:
        if self.distance == "wasserstein":
            shape = self.simulator.shape
            return wasserstein(self.observed.reshape(shape), summaries.reshape(-1, *shape))
        if is_log_kernel(self.distance):
            peak = self.log_kernel(self.observed[None])
            return np.maximum(peak - self.log_kernel(summaries), 0)
        distances = self._call_distance(summaries)
        if (distances < 0).any():
            raise ValueError(
                f"The `distance` of `{self.name}` returned {distances.min():g}. A function of "
                "`(observed, simulated)` must return a distance, which is 0 or more."
            )
        return distances

    def _call_distance(self, summaries: np.ndarray, *first: np.ndarray | None) -> np.ndarray:
        assert callable(self.distance)
        shape = self.simulator.shape
        observed = self.observed.reshape(shape)
        rows = summaries.reshape(-1, *shape).copy()
        return np.array(
            [np.sum(self.distance(*first, observed.copy(), row)) for row in rows], float
        )


def read_comparison(model: pm.Model, variable: TensorVariable, use_epsilon: bool) -> Comparison:
    op = variable.owner.op
    distance: Distance
    simulator: SummarySimulator
    if is_pymc_simulator(op):
        data = observed_values(model, variable)
        parts = read_pymc_simulator(variable, data)
        function = UserFunction(
            parts.function, parts.parameter_ndims, data.shape, parts.size, as_arrays=True
        )
        simulator = BlackBox(function, bind_data_summaries(parts.sum_stat, data), data)
        distance, stated = parts.distance, parts.epsilon
    else:
        simulator = op.summary_simulator(model, variable)
        distance, stated = op.distance, op.epsilon
        if stated is None and is_log_kernel(distance):
            stated, use_epsilon = 1.0, False

    unusable = [
        n for n, x in zip(simulator.names, simulator.observed, strict=True) if not np.isfinite(x)
    ]
    if unusable or not len(simulator.observed):
        raise ValueError(
            f"The observed data of `{variable.name}` give no finite value for the summaries "
            f"{unusable[:5]}. Correct the data, or use other summaries."
        )
    epsilon = None if stated is None else _read_epsilon(variable.name, stated, simulator, distance)
    return Comparison(
        variable.name, simulator, distance, epsilon, use_epsilon and epsilon is not None
    )


def _read_epsilon(
    name: str, stated: object, simulator: SummarySimulator, distance: Distance
) -> np.ndarray:
    if has_random_inputs(stated):
        raise ValueError(
            f"The `epsilon` of `{name}` is random, and a kernel is not a density that could tell "
            "its value. Fix it, or draw the noise inside the simulator."
        )
    epsilon = evaluate(stated)
    if is_log_kernel(distance):
        return epsilon
    if not (epsilon > 0).all():
        raise ValueError(
            f"The `epsilon` of `{name}` is {epsilon}, and must be positive. For exact matches, "
            "give the sampler `tolerance=0`."
        )
    shape = () if callable(distance) or distance == "wasserstein" else simulator.shape
    if epsilon.size == 1:
        return epsilon.reshape(()).astype(float)
    try:
        return np.broadcast_to(epsilon.astype(float), shape)
    except ValueError:
        raise ValueError(
            f"The `epsilon` of `{name}` has shape {epsilon.shape}. Give one number, or an array "
            f"that broadcasts to {shape}."
        ) from None
